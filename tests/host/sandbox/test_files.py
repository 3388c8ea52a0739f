import asyncio
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import wf
from wf.errors import RefusedError, WorkflowError
from wf.host.sandbox.agent_files import agent_paths
from wf.host.sandbox.landlock import Landlock, kernel_version
from wf.host.sandbox.places import without_secrets

CONNECT = f"{sys.executable} -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])'"


def filesystem(**keys):
    return {"filesystem": keys}


def test_credentials_are_hidden_by_any_name(place):
    (place.checkout / "link").symlink_to(place.stores[0])
    place.write(place.home / "dotfiles/key", place.secret)
    (place.home / ".ssh/linked").symlink_to(place.home / "dotfiles/key")
    stores = " ".join(map(str, place.stores))
    ran = place.run(f"cat {stores} link ~/dotfiles/key; ln ~/.netrc hard; cat hard ~/.gitconfig; env")
    assert place.secret not in ran.output and "test@example.com" in ran.output


def test_the_environment_of_an_outside_process_is_hidden(place, started):
    outside = started.popen(["sleep", "60"], env=place.env)
    ran = place.run(f"cat /proc/{outside.pid}/environ /proc/{outside.pid}/root/$HOME/.netrc; kill {outside.pid}")
    assert place.secret not in ran.output
    if kernel_version() >= 6:
        assert ran.status != 0 and outside.poll() is None


def test_only_the_work_is_writable(place):
    artifacts = place.wf_home / "projects/p/artifacts/run"
    profile = place.write(place.home / ".profile", "")
    script = f"""
        echo x >> ~/.profile; touch ~/new ~/.wf/new; mv ~ ~.moved; truncate -s0 ~/.gitconfig
        set -e; echo x > new; echo x > {artifacts}/note; mkdir $XDG_CACHE_HOME/tool; rm "$(mktemp)"; echo x > /dev/null
    """
    ran = place.run(script, writable=[str(artifacts)])
    assert ran.status == 0, ran.output
    assert profile.read_text() == "" and (artifacts / "note").exists() and (place.home / ".gitconfig").read_text()
    assert not (place.home / "new").exists() and not (place.wf_home / "new").exists()


def test_the_author_widens_and_narrows(place):
    place.write(place.home / "notes/a.key", place.secret)
    settings = filesystem(allowRead=["~/.aws"], allowWrite=["~/out/**"], denyRead=["~/notes/*.key"])
    ran = place.run("cat ~/.aws/credentials ~/notes/* ~/.netrc; touch ~/out/made ~/.aws/made", settings=settings)
    assert ran.output.count(place.secret) == 1
    assert (place.home / "out/made").exists() and not (place.home / ".aws/made").exists()


def test_a_link_that_an_agent_left_widens_nothing(place):
    (place.checkout / "out").symlink_to(place.home)
    with pytest.raises(WorkflowError, match="link that an agent could have made"):
        place.policy(settings=filesystem(allowWrite=["./out"]))
    place.env["UV_CACHE_DIR"] = str(place.checkout / "out")
    assert not place.policy().may_write(str(place.home / ".profile"))


def test_a_program_keeps_its_own_login_and_no_other(place):
    place.write(place.home / ".claude/.credentials.json", "claude's")
    ran = place.run("cat ~/.codex/auth.json ~/.claude/.cred*; touch ~/.codex/new", own=agent_paths("codex", place.env))
    assert place.secret in ran.output and "claude's" not in ran.output and ran.status == 0


def test_a_tool_that_knows_only_the_usual_cache_folder_can_fill_it(place):
    assert place.run("mkdir -p ~/.cache/tool && echo x > ~/.cache/tool/entry").status == 0


def test_caches_whose_code_runs_unconfined_are_left_as_they_are(place):
    kept = [place.write(place.home / ".cache" / name, "") for name in ("prompt.zsh", "uv/linked.py", "pre-commit/hook")]
    place.write(place.home / ".cache/ms-playwright/browser", "installed")
    ran = place.run(f"""
        for file in {" ".join(map(str, kept))}; do echo planted > $file; done
        mkdir -p ~/.cache/uv/planted ~/.npm/planted
        set -e; mkdir $UV_CACHE_DIR $NPM_CONFIG_CACHE $XDG_CACHE_HOME/tool; cat $XDG_CACHE_HOME/ms-playwright/browser
    """)
    assert ran.status == 0 and ran.output.endswith("installed")
    assert not any(file.read_text() for file in kept) and not list(place.home.rglob("planted"))
    shared = place.run("echo $UV_CACHE_DIR", settings=filesystem(allowWrite=["~/.cache/uv"]))
    assert shared.output == f"{place.home}/.cache/uv\n"


def test_wf_home_inside_the_checkout_stays_hidden(place):
    place.wf_home = place.checkout / "deep/wf"
    place.write(place.wf_home / ".env", place.secret)
    place.run("mv deep moved; echo two > a.txt")
    assert place.secret not in place.run("cat deep/wf/.env moved/wf/.env").output
    assert (place.checkout / "a.txt").read_text() == "two\n"
    assert bool(place.sandbox.warnings) == (place.mechanism == "Landlock")


def test_a_home_inside_the_checkout_is_not_part_of_it(place):
    place.env["HOME"] = str(shutil.move(place.home, place.checkout / "home"))
    place.wf_home = place.checkout / "home/.wf"
    ran = place.run("cat ~/.ssh/* ~/.wf/.env; touch ~/.profile")
    assert place.secret not in ran.output and not (place.checkout / "home/.profile").exists()


def test_an_env_file_in_the_checkout(place):
    dotenv = place.write(place.checkout / ".wf/.env", "MODE=fast\n")
    assert place.run("touch new .wf/new && git add -A", env_files=[str(dotenv)]).status == 0
    dotenv.write_bytes(f"\ufeffA_TOKEN={place.secret}\r\n".encode())
    if place.mechanism == "Landlock":
        with pytest.raises(RefusedError, match=r"holds secrets.*WF_HOME"):
            place.run("true", env_files=[str(dotenv)])
    else:
        assert place.secret not in place.run("mv .wf x; cat .wf/.env x/.env", env_files=[str(dotenv)]).output
        assert dotenv.exists()


def test_the_ssh_agents_socket_needs_listing(place):
    if place.mechanism == "Landlock" and kernel_version() < 9:
        assert any("Sockets" in lack for lack in Landlock(kernel_version()).lacks())
        return
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(path := f"{folder}/agent")
        server.listen()
        place.env["SSH_AUTH_SOCK"] = path
        assert place.run(f"{CONNECT} {path}").status != 0
        assert place.run(f"{CONNECT} $SSH_AUTH_SOCK", secrets=["SSH_AUTH_SOCK"], keep=["SSH_AUTH_SOCK"]).status == 0


def test_file_tools_obey_the_policy_even_if_a_link_is_swapped(place):
    (place.checkout / "link").symlink_to(place.stores[0])
    os.mkfifo(place.checkout / "pipe")

    async def use():
        async with place.open() as sandbox:
            with await sandbox.open("new földer/b.txt", "wb") as file:
                file.write(b"two")
            with await sandbox.open("new földer/b.txt") as file:
                assert file.read() == b"two"
            for path, mode, key in [("link", "rb", "allowRead"), (".git/config", "r+b", "allowWrite")]:
                with pytest.raises(PermissionError, match=key):
                    await sandbox.open(path, mode)
            for path in ("pipe", ".", "missing"):
                with pytest.raises(OSError, match=r"Not a regular file|No such file"):
                    await sandbox.open(path)
            # What is left of `open` if the link appears after its check.
            with pytest.raises((PermissionError, FileNotFoundError)):
                await sandbox._resident.open(str(place.checkout / "link"), os.O_RDONLY)

    asyncio.run(use())


def test_a_failure_names_the_key(place):
    ran = place.run("cat ~/.ssh/id_ed25519 missing; touch ~/new; : ${DEPLOY_TOKEN?}")
    read, write, variable = place.sandbox.explain(ran.output)
    assert ".ssh/id_ed25519" in read and "allowRead" in read
    assert f"{place.home}/new" in write and "allowWrite" in write
    assert "secrets: [DEPLOY_TOKEN]" in variable


def test_secret_variables_are_withheld():
    env = {"GH_TOKEN": "a", "API_KEY": "b", "SSH_AUTH_SOCK": "/s", "REDIS_URL": "redis://:pw@host", "LANG": "C"}
    assert without_secrets(env, ["GH_TOKEN"]) == {"GH_TOKEN": "a", "LANG": "C"}


DRIVER = """
import asyncio, os, subprocess, sys
sys.path.insert(0, sys.argv[1])
from dataclasses import replace
from wf.errors import RefusedError
from wf.host.sandbox.defaults import default_policy
from wf.host.sandbox.hosts import allowed_domain
from wf.host.sandbox.session import confine

async def main():
    policy = default_policy(checkout=os.getcwd(), wf_home=os.path.expanduser("~/.wf"), env=os.environ)
    async with confine(policy, os.environ) as sandbox:
        print(sandbox.mechanism.name, flush=True)
        await (await sandbox.start(["sh", "-c", sys.argv[2]], os.getcwd(), 1)).wait()
    print(*(f"{each.change}: {each.is_put_back}" for each in sandbox.undone), sep="\\n", file=sys.stderr)
    try:
        async with confine(replace(policy, domains=(allowed_domain("example.com"),)), os.environ):
            pass
    except RefusedError as error:
        print(error.code, file=sys.stderr)

subprocess.run("git init -q", shell=True, check=True)
asyncio.run(main())
"""


def test_it_holds_for_an_ordinary_user_with_wf_itself_under_tmp(mechanism):
    as_nobody = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.getuid() == 0 else {}
    path = os.pathsep.join(each for each in os.get_exec_path() if not as_nobody or each.startswith(("/usr", "/bin")))
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        shutil.copytree(Path(wf.__file__).parent, root / "lib/wf", ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("home/.ssh", "work", "bin"):
            (root / name).mkdir(parents=True)
        for name in ("git", "sh", "cat", "touch", "chmod"):
            (root / "bin" / name).symlink_to(shutil.which(name, path=os.defpath))
        (root / "home/.ssh/key").write_text("made-up")
        if as_nobody:
            subprocess.run(["chown", "-hR", "nobody", root], check=True)
        script = f"""
            cat ~/.ssh/key; touch ~/.profile {root}/lib/wf/planted.py {root}/bin/planted .git/hooks/planted work
            git add work && git -c user.name=a -c user.email=a@example.com commit -qm work && echo committed
            git config core.pager planted; chmod 111 .git/hooks; chmod 555 .git
        """
        python = "/usr/bin/python3" if as_nobody else sys.executable
        env = {"HOME": str(root / "home"), "PATH": f"{root}/bin:{path}"}
        argv = [python, "-c", DRIVER, root / "lib", script]
        ran = subprocess.run(argv, cwd=root / "work", env=env, capture_output=True, text=True, **as_nobody)
        assert ran.stdout.startswith(mechanism) and "\ncommitted\n" in ran.stdout, ran
        assert "made-up" not in ran.stdout and not [*root.glob("home/.profile"), *root.glob("[lbw]*/**/planted*")]
        assert "planted" not in (root / "work/.git/config").read_text() and ": False" not in ran.stderr
        assert ("created: True" in ran.stderr) == ("sandbox_unenforceable" in ran.stderr) == (mechanism == "Landlock")
