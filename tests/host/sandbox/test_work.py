"""Real work goes through with no settings, and its processes begin and end as they do outside."""

import asyncio
import os
import subprocess
import sys
import time
import zipfile
from dataclasses import replace

import psutil
import pytest

from tests.support.programs import require
from wf.errors import RefusedError, WfError
from wf.host.sandbox import choice
from wf.host.sandbox.bubblewrap import Bubblewrap
from wf.host.sandbox.policy import Access
from wf.host.sandbox.reports import Report
from wf.host.sandbox.seatbelt import Seatbelt
from wf.host.sandbox.session import confine

WHEEL = {
    "tiny.py": "ANSWER = 42\n",
    "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
    "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "tiny-1.dist-info/RECORD": "",
}
ANSWER = "-c 'import tiny; print(tiny.ANSWER)'"


def sleepers(place):
    def is_ours(process):
        return process.info["name"] == "sleep" and process.info["cwd"] == str(place.checkout)

    return list(filter(is_ours, psutil.process_iter(["name", "cwd"])))


async def until(condition):
    while not condition():
        await asyncio.sleep(0.02)


def test_pip_uv_and_pytest(place):
    with zipfile.ZipFile(place.checkout / "tiny-1-py3-none-any.whl", "w") as wheel:
        for name, text in WHEEL.items():
            wheel.writestr(name, text)
    place.write(place.checkout / "test_a.py", "import os\ndef test_a(tmp_path):\n    os.openpty()\n")
    ran = place.run(f"""set -e
        {sys.executable} -m venv env && env/bin/pip install -q --no-index tiny-*.whl && env/bin/python {ANSWER}
        uv run -q --offline --no-project --python {sys.executable} --with ./tiny-*.whl python {ANSWER}
        uv tool run -q --offline --python {sys.executable} --from ./tiny-*.whl python {ANSWER}
        {sys.executable} -c 'import multiprocessing; multiprocessing.Lock()'
        {sys.executable} -m pytest -q --basetemp "$(mktemp -d)/t" test_a.py
    """)
    assert ran.status == 0 and ran.output.count("42\n") == 3 and "1 passed" in ran.output, ran.output


def test_npm_ci(place):
    require("npm")
    place.write(place.checkout / "lib/package.json", '{"name": "lib", "version": "1.0.0"}')
    place.write(place.checkout / "lib/index.js", "console.log(42)")
    place.write(place.checkout / "package.json", '{"dependencies": {"lib": "file:lib-1.0.0.tgz"}}')
    place.env |= {"npm_config_offline": "true", "npm_config_update_notifier": "false", "npm_config_audit": "false"}
    ran = place.run("npm pack ./lib && npm install --package-lock-only && npm ci && node -e 'require(\"lib\")'")
    assert ran.status == 0 and ran.output.endswith("42\n"), ran.output


def test_a_server_serves_later_commands_and_one_of_them_stops_it(place):
    closed = {"network": {"allowedDomains": []}} if place.mechanism == "bubblewrap" else {}
    serve = f"{sys.executable} -u -m http.server -b 127.0.0.1 0 > log 2>&1 & echo $! > pid"
    fetch = "until grep -qs port log; do sleep 0.05; done; curl -s $(grep -o 'http://[0-9.:]*' log)/a.txt; kill $(<pid)"

    async def attempt():
        async with place.open(settings=closed) as sandbox:
            assert await place.command(sandbox, serve) == (0, "")
            assert await place.command(sandbox, fetch) == (0, "one\n")

    asyncio.run(attempt())


def test_commands_end_as_they_do_outside(place):
    async def attempt():
        async with place.open() as sandbox:
            assert await place.command(sandbox, "echo é > /dev/stderr; cat; exit 3") == (3, "é\n")
            assert await place.command(sandbox, "yes | head -1; kill -9 $$") == (137, "y\n")
            assert (await place.command(sandbox, "ls /proc/$$/fd; true")).output.split() == ["0", "1", "2"]
            with pytest.raises(FileNotFoundError):
                await (await sandbox.start(["no-such-program"], "/", 1)).wait()
            with pytest.raises(OSError, match="ended before it answered: TypeError"):
                await (await sandbox.start(["echo", 1], "/", 1)).wait()
            assert await place.command(sandbox, "sleep 60 & echo $! > pid") == (0, "")
            assert (await place.command(sandbox, "kill -9 0")).status == 137
            assert await place.command(sandbox, "kill $(<pid)") == (0, "")
            await until(lambda: not sleepers(place))
            command = await sandbox.start(["bash", "-c", "setsid sleep 60 & sleep 60"], str(place.checkout), 1)
            await until(lambda: len(sleepers(place)) == 2)
            command.kill()
            assert await command.wait() == 137
            await until(lambda: not sleepers(place))
            await place.command(sandbox, "kill -9 $(ps -o ppid= $PPID)")
            await until(lambda: sandbox._resident._processes[0].poll() is not None)
            assert await place.command(sandbox, "echo again") == (0, "again\n")

    asyncio.run(attempt())
    assert place.run("yes | head -1; echo ${LC_CTYPE-none}; exit 4") == (4, "y\nnone\n")


@pytest.mark.parametrize("old_kernel", [False, True])
def test_a_ward_ends_all_that_a_step_left(place, guardian, old_kernel):
    tree, log = guardian.watch(f"sandbox-{os.getpid()}"), str(place.wf_home / "log")
    with_own_pids = Bubblewrap("/usr/bin/bwrap", 0) if old_kernel else None

    async def attempt():
        async with confine(place.policy(), place.env | tree.env, mechanism=with_own_pids) as sandbox:
            argv = sandbox.wrap(["bash", "-c", "setsid sleep 60 & env -i sleep 60 & echo hello > /dev/stderr"])
            assert await tree.spawn(argv, str(place.checkout), sandbox.env, log, log).wait() == 0
            await place.command(sandbox, "setsid sleep 60 &")
        await until(lambda: len(sleepers(place)) == 3)
        await tree.end()

    asyncio.run(attempt())
    assert not sleepers(place) and (place.wf_home / "log").read_text() == "hello\n"


RUNNER = """
import asyncio, os
from wf.host.processes.process_tree import Guardian
from wf.host.sandbox.defaults import default_policy
from wf.host.sandbox.session import confine

async def main():
    tree = Guardian().watch(f"sandbox-{os.getpid()}")
    policy = default_policy(checkout=os.getcwd(), wf_home=os.path.expanduser("~/.wf"), env=os.environ)
    async with confine(policy, {**os.environ, **tree.env}) as sandbox:
        await (await sandbox.start(["bash", "-c", "(setsid sleep 60 &); sleep 60"], os.getcwd(), 1)).wait()

asyncio.run(main())
"""


def test_killing_the_runner_leaves_no_process(place):
    with subprocess.Popen([sys.executable, "-c", RUNNER], cwd=place.checkout, env=place.env) as runner:
        asyncio.run(until(lambda: len(sleepers(place)) == 2 or runner.poll() is not None))
        left = psutil.Process(runner.pid).children(recursive=True) + sleepers(place)
        runner.kill()
    while any(process.info["status"] != "zombie" for process in psutil.process_iter(["status"]) if process in left):
        time.sleep(0.02)
    assert not sleepers(place)
    place.run("true")
    assert not list(place.wf_home.glob("sandboxes/live-*"))


def test_a_wrapper_script_removes_the_secrets_that_an_sdk_adds(place, monkeypatch):
    monkeypatch.setenv("OTHER_TOKEN", place.secret)
    place.env["OWN_KEY"] = "own"

    async def attempt():
        async with place.open(keep=["OWN_KEY"]) as sandbox:
            argv = [sandbox.wrapper_script("bash"), "-c", "env; cat ~/.netrc"]
            return subprocess.run(argv, env=os.environ | place.env | sandbox.env, capture_output=True, text=True).stdout

    output = asyncio.run(attempt())
    assert "OWN_KEY=own" in output and place.secret not in output


def test_reports_get_out_and_refusals_get_back(place):
    place.wf_home = place.home / ("long" * 30)
    taken = []

    async def receive(report):
        if taken:
            raise WfError("report_ignored", "Too late.")
        taken.append(report)

    source = """
import os
from wf.errors import WfError
from wf.host.sandbox import REPORT_SOCKET
from wf.host.sandbox.reports import Report, send
for status in ("done", "done", "approved"):
    try:
        send(os.environ[REPORT_SOCKET], Report("run", "a", {"status": status, "data": "é" * 100_000}))
    except WfError as error:
        print(error.code)
"""
    assert place.run(f"{sys.executable} -c '{source}'", on_report=receive) == (0, "report_ignored\nbad_usage\n")
    assert taken == [Report("run", "a", {"status": "done", "data": "é" * 100_000})]


def test_a_bwrap_that_confines_nothing_is_passed_over(place, monkeypatch):
    fake = place.write(place.home / "bin/bwrap", '#!/bin/sh\nwhile [ "$1" != /bin/sh ]; do shift; done; exec "$@"\n')
    fake.chmod(0o755)
    env, policy = {"PATH": str(fake.parent)}, place.policy()
    finding = choice.examine(policy.folder, env)
    assert finding.name == "Landlock" and finding.lacks and "read a hidden file" in finding.passed_over[0]
    monkeypatch.setattr(choice, "kernel_version", lambda: 0)
    with pytest.raises(RefusedError, match=r"No sandbox works.*Install bubblewrap.*--no-sandbox.*container"):
        choice.choose(policy, env)


def test_a_bwrap_in_the_checkout_is_never_run_and_the_check_is_made_once(place, monkeypatch):
    place.write(place.checkout / "bin/bwrap", f"#!/bin/sh\ntouch {place.home}/ran\n").chmod(0o755)
    env = {"PATH": f"{place.checkout}/bin:{place.env['PATH']}"}
    assert choice.choose(place.policy(), env).name == place.mechanism and not (place.home / "ran").exists()
    monkeypatch.delattr(choice, "_fault")
    assert choice.choose(place.policy(), env).name == place.mechanism


def test_paths_never_become_part_of_a_macos_profile(place, tmp_path):
    policy = replace(place.policy(), rules={"/": Access.READ, '/a "b")': Access.WRITE})
    argv = Seatbelt().prefix(policy, str(tmp_path), None)
    assert any(word.endswith('=/a "b")') for word in argv) and '"b"' not in (tmp_path / "profile.sb").read_text()
