"""Every mark here is a new UUID and every output file is new, so a sweep can find only what its test started."""

import asyncio
import os
import signal
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.processes import eventually, running
from tests.support.programs import require
from wf.host.processes import process_table, sweep
from wf.host.processes.child import exit_notice
from wf.host.processes.process_tree import end_marked

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="best effort elsewhere")

STAY = "echo $$ > $1.pid; exec sleep 60"
ESCAPES = {
    "plain": "sh stay plain &",
    "session": "setsid sh stay session &",
    "double_fork": "(setsid sh -c 'sh stay double_fork &' &)",
    "cleared": "env -i sh stay cleared &",
    "deaf": "(trap '' TERM HUP INT; sh stay deaf) &",
    "everything": "(trap '' TERM; env -i setsid sh -c 'sh stay everything &' >/dev/null 2>&1 &)",
    "stopped": "sh -c 'echo $$ > stopped.pid; kill -STOP $$' &",
}
ESCAPING = "\n".join(["until [ -e go ]; do sleep 0.01; done", *ESCAPES.values(), "echo so far; exec sh stay shell"])
RUNNER = """
import os, sys, time, uuid
from wf.host.processes.process_tree import Guardian
guardian = Guardian()
for script in sys.argv[1:]:
    tree = guardian.watch(str(uuid.uuid4()))
    tree.spawn(["sh", "-c", script], os.getcwd(), os.environ | tree.env, "out", "err")
    if "released" in script:
        tree.release()
open("go", "w").close()
time.sleep(60)
"""
BYSTANDER = """
import os, signal, sys, time
for number in (signal.SIGTERM, signal.SIGCONT, signal.SIGHUP, signal.SIGINT):
    signal.signal(number, lambda *_: os._exit(1))
files = open("out", "a"), open("err")
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def stay_script(folder):
    (folder / "stay").write_text(STAY)


def new_tree(guardian):
    return guardian.watch(str(uuid.uuid4()))


def spawn(tree, folder, *argv, env=None):
    env = os.environ | tree.env | (env or {})
    return tree.spawn(argv, str(folder), env, str(folder / "out"), str(folder / "err"))


def status_of(guardian, folder, *argv, env=None):
    tree = new_tree(guardian)
    status = asyncio.run(spawn(tree, folder, *argv, env=env).wait())
    tree.release()
    return status


def start_bystanders(started):
    """Younger than the attempt, in its folder, with its files open; one in our session and one in its own."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    marked = os.environ | {sweep.MARKS_VARIABLE: str(uuid.uuid4())}
    bystanders = [
        started.python(BYSTANDER, **pipes),
        started.python(BYSTANDER, env=marked, start_new_session=True, **pipes),
    ]
    for bystander in bystanders:
        bystander.stdout.readline()
    return bystanders


def assert_never_signalled(bystanders):
    for bystander in bystanders:
        bystander.communicate()
        assert bystander.returncode == 0


class TestStarting:
    @pytest.mark.parametrize(("script", "status"), [("true", 0), ("exit 7", 7), ("kill -9 $$", 137)])
    def test_exit_status(self, guardian, folder, script, status):
        assert status_of(guardian, folder, "sh", "-c", script) == status

    def test_it_appends_reads_nothing_and_leads_a_session(self, guardian, folder):
        (folder / "out").write_text("before\n")
        source = "import os, sys; print(os.getcwd(), os.getsid(0) == os.getpid(), repr(sys.stdin.read()))"
        source += "; sys.exit(os.environ['VALUE'])"
        assert status_of(guardian, folder, sys.executable, "-c", source, env={"VALUE": "é $x"}) == 1
        assert (folder / "out").read_text() == f"before\n{folder} True ''\n"
        assert (folder / "err").read_text() == "é $x\n"

    def test_the_program_is_found_on_its_own_path(self, guardian, folder):
        (folder / "true").write_text("#!/bin/sh\nexit 9\n")
        (folder / "true").chmod(0o755)
        assert status_of(guardian, folder, "true", env={"PATH": str(folder)}) == 9

    @pytest.mark.parametrize(
        ("argv", "env", "cause"),
        [
            (["no-such-program"], {}, "no-such-program"),
            (["./stay"], {}, "Permission denied"),
            (["true", "a\0b"], {}, "null byte"),
            (["true"], {"X": "a\0b"}, "null byte"),
            (["true"], {"X": "x" * 3_000_000}, "too long"),
        ],
    )
    def test_a_failure_to_start_names_its_cause(self, guardian, folder, argv, env, cause):
        tree = new_tree(guardian)
        with pytest.raises(OSError, match=cause):
            spawn(tree, folder, *argv, env=env)
        tree.release()

    @pytest.mark.parametrize("name", ["HUP", "TERM", "PIPE"])
    def test_signals_that_we_ignore_reach_the_child(self, guardian, folder, name):
        number = signal.Signals[f"SIG{name}"]
        before = signal.signal(number, signal.SIG_IGN)
        try:
            call = (guardian, folder, "sh", "-c", f"kill -{name} $$")
            with ThreadPoolExecutor() as other_thread:
                assert status_of(*call) == other_thread.submit(status_of, *call).result() == 128 + number
            assert signal.getsignal(number) is signal.SIG_IGN
        finally:
            signal.signal(number, before)

    def test_a_chain_leaks_no_descriptor_or_zombie(self, guardian, folder):
        status_of(guardian, folder, "true")
        us = psutil.Process()
        descriptors, children = us.num_fds(), set(us.children())
        for _ in range(20):
            status_of(guardian, folder, "true")
        assert us.num_fds() <= descriptors
        assert set(us.children()) <= children

    def test_waiting_can_be_cancelled_and_repeated(self, guardian, folder):
        async def scenario():
            process = spawn(new_tree(guardian), folder, "sh", "-c", "until [ -e go ]; do sleep 0.01; done; exit 3")
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(process.wait(), 0.01)
            (folder / "go").touch()
            return await process.wait(), await process.wait()

        assert asyncio.run(scenario()) == (3, 3)


@linux_only
def test_a_child_does_not_get_descriptors_that_the_runner_inherited(started, folder):
    with open(folder / "inherited", "w") as file:
        started.python(RUNNER, "exec sh stay node", pass_fds=[file.fileno()])
    assert {os.path.basename(file.path) for file in started.find("node").open_files()} <= {"out", "err", "stay"}


@linux_only
def test_kill_9_of_the_runner_ends_its_open_attempts_and_nothing_else(started, folder):
    require("setsid")
    runner = started.python(RUNNER, "sh stay released &", ESCAPING, "sh stay second", start_new_session=True)
    doomed = [started.find(name) for name in [*ESCAPES, "shell", "second"]]
    released = started.find("released")
    doomed += psutil.Process(runner.pid).children()  # The guardian leaves too.
    bystanders = start_bystanders(started)
    os.killpg(runner.pid, signal.SIGKILL)
    eventually(lambda: not any(map(running, doomed)), seconds=5)
    assert running(released)
    assert (folder / "out").read_text() == "so far\n"
    assert_never_signalled(bystanders)


@linux_only
def test_ending_a_ward_ends_all_its_processes_and_nothing_else(guardian, started, folder):
    require("setsid")
    tree, sibling = new_tree(guardian), new_tree(guardian)
    process = spawn(tree, folder, "sh", "-c", ESCAPING)
    spawn(sibling, folder, "sh", "stay", "sibling")
    (folder / "go").touch()
    doomed = [started.find(name) for name in [*ESCAPES, "shell"]]
    bystanders = start_bystanders(started)
    asyncio.run(tree.end())
    assert not any(map(running, doomed))
    assert asyncio.run(process.wait()) == 128 + signal.SIGTERM
    assert running(started.find("sibling"))
    assert_never_signalled(bystanders)


def test_a_process_may_clean_up_before_it_is_killed(guardian, started, folder):
    tree = new_tree(guardian)
    spawn(tree, folder, "sh", "-c", "trap 'sleep 0.1; echo tidy; exit' TERM; sh stay node & wait")
    started.find("node")
    asyncio.run(tree.end())
    assert (folder / "out").read_text() == "tidy\n"


def test_a_process_that_keeps_forking_is_ended(guardian, started, folder, monkeypatch):
    monkeypatch.setattr(sweep, "GRACE_SECONDS", 0.1)
    tree = new_tree(guardian)
    script = "trap '' TERM; echo $$ > node.pid; for i in $(seq 500); do sleep 20 & sleep 0.01; done"
    session = spawn(tree, folder, "sh", "-c", script).pid
    started.find("node")
    asyncio.run(tree.end())
    assert not [found for found in process_table.all_processes() if found.session == session and found.running]


def test_what_a_released_ward_left_lives_on(guardian, started, folder):
    first = new_tree(guardian)
    asyncio.run(spawn(first, folder, "sh", "-c", "sh stay server &").wait())
    server = started.find("server")
    first.release()
    asyncio.run(first.end())
    spawn(new_tree(guardian), folder, "sh", "stay", "open")
    still_open = started.find("open")
    guardian.close()
    assert running(server)
    assert not running(still_open)


def test_a_process_started_by_other_code_belongs_by_its_environment(guardian, started):
    tree = new_tree(guardian)
    child = started.popen(["sleep", "60"], env=os.environ | tree.env)
    asyncio.run(tree.end())
    assert child.wait(5) == -signal.SIGTERM


def test_a_takeover_ends_the_attempts_of_a_nested_runner_too(guardian, started, folder, monkeypatch):
    outer = str(uuid.uuid4())
    monkeypatch.setenv(sweep.MARKS_VARIABLE, outer)
    spawn(new_tree(guardian), folder, "sh", "stay", "inner")
    monkeypatch.delenv(sweep.MARKS_VARIABLE)
    inner = started.find("inner")
    bystanders = start_bystanders(started)
    asyncio.run(end_marked([outer, outer[:-1]]))
    assert not running(inner)
    assert_never_signalled(bystanders)


def test_a_guardian_that_died_is_replaced(guardian, started, folder):
    before = set(psutil.Process().children())
    tree = new_tree(guardian)
    [first] = set(psutil.Process().children()) - before
    spawn(tree, folder, "sh", "stay", "node")
    node = started.find("node")
    first.kill()
    eventually(lambda: not running(first))
    new_tree(guardian).release()
    guardian.close()
    assert not running(node)


@linux_only
def test_an_exit_is_noticed_without_polling():
    async def watch(process):
        notice = asyncio.create_task(exit_notice(process.pid))
        await asyncio.sleep(0)
        assert not notice.done()
        process.stdin.close()
        await notice
        assert process.poll() == 0

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        asyncio.run(watch(process))


def test_a_reused_pid_is_not_the_attempts_session(started, folder):
    (folder / "err").touch()
    earlier = process_table.process_clock() - 1
    bystanders = start_bystanders(started)
    sweep.end_claims([sweep.Claim(str(uuid.uuid4()), earlier, {bystanders[1].pid: earlier}, set())])
    assert_never_signalled(bystanders)


def test_without_proc_a_ward_still_ends_its_processes(guardian, started, folder, monkeypatch):
    monkeypatch.setattr(process_table, "HAS_PROC", False)
    # psutil's start times on Linux are only as exact as its whole-second boot time.
    monkeypatch.setattr(sweep, "_TICK_SLACK", 2)
    tree = new_tree(guardian)
    spawn(tree, folder, "sh", "-c", "env -i sh stay cleared & sh stay node")
    doomed = [started.find("cleared"), started.find("node")]
    asyncio.run(tree.end())
    tree.release()
    assert not any(map(running, doomed))
