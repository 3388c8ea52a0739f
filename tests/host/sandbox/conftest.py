"""A scratch home with made-up secrets and a repository, under each real mechanism."""

import asyncio
import os
import subprocess
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.programs import require
from wf.host.sandbox.defaults import default_policy
from wf.host.sandbox.session import confine

STORES = (".ssh/id_ed25519", ".aws/credentials", ".config/gh/hosts.yml", ".netrc", ".npmrc", ".codex/auth.json")


class Ran(NamedTuple):
    status: int
    output: str


class Place:
    secret = "made-up-0123456789"

    def __init__(self, home, checkout, mechanism):
        self.home, self.checkout, self.mechanism = home, checkout, mechanism
        self.wf_home = home / ".wf"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "DEPLOY_TOKEN": self.secret}
        self.stores = [self.write(home / name, self.secret) for name in (*STORES, ".wf/.env")]
        self.write(home / ".gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
        self.write(checkout / "a.txt", "one\n")
        self.outside("git init -q -b main && git add -A && git commit -qm first")

    def write(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def outside(self, script):
        argv = ["bash", "-ec", script]
        return subprocess.run(argv, cwd=self.checkout, env=self.env, check=True, capture_output=True, text=True).stdout

    def use_worktree(self):
        path = self.wf_home / "projects/p/worktrees/task"
        self.outside(f"git worktree add -q -b task '{path}'")
        self.main, self.checkout = self.checkout, path

    def policy(self, **arguments):
        return default_policy(checkout=str(self.checkout), wf_home=str(self.wf_home), env=self.env, **arguments)

    @asynccontextmanager
    async def open(self, keep=(), on_report=None, **arguments):
        async with confine(self.policy(**arguments), self.env, keep=keep, on_report=on_report) as self.sandbox:
            assert self.sandbox.mechanism.name == self.mechanism
            yield self.sandbox

    async def command(self, sandbox, script):
        with tempfile.TemporaryFile("a+", dir=sandbox.policy.temp) as log:
            command = await sandbox.start(["bash", "-c", script], str(self.checkout), log.fileno())
            status = await command.wait()
            log.seek(0)
            return Ran(status, log.read())

    def run(self, script, **arguments):
        """In a sandbox of its own, as an agent's program is run."""

        async def run():
            async with self.open(**arguments) as sandbox:
                pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
                argv = sandbox.wrap(["bash", "-c", script])
                process = await asyncio.create_subprocess_exec(*argv, cwd=self.checkout, env=sandbox.env, **pipes)
                output = (await process.communicate())[0].decode()
                return Ran(process.returncode, output)

        return asyncio.run(run())


@pytest.fixture(params=["bubblewrap", "Landlock"])
def mechanism(request, tmp_path_factory, monkeypatch):
    require("bwrap")
    if request.param == "Landlock":
        folders = [Path(each) for each in os.get_exec_path()]
        stand_in = tmp_path_factory.getbasetemp() / "programs-but-bwrap"
        if not stand_in.exists():
            stand_in.mkdir()
            with_bwrap = [folder for folder in reversed(folders) if (folder / "bwrap").exists()]
            for name, program in {each.name: each for folder in with_bwrap for each in folder.iterdir()}.items():
                if name != "bwrap":
                    (stand_in / name).symlink_to(program)
        path = [stand_in if (folder / "bwrap").exists() else folder for folder in folders]
        monkeypatch.setenv("PATH", os.pathsep.join(map(str, path)))
    return request.param


@pytest.fixture
def place(scratch_home, tmp_path, mechanism):
    return Place(scratch_home, tmp_path / "my prøject", mechanism)
