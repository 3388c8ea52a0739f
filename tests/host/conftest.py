import os
import shlex
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.support.processes import process_in
from tests.support.programs import require
from tests.support.repository import Repository
from wf.host.git.worktrees import create_worktree
from wf.host.processes.process_tree import Guardian


@pytest.fixture
def repo(tmp_path):
    made = Repository.create(tmp_path / "my prøject é")
    made.commit({"a.txt": "one\n", "b.txt": "two\n", ".gitignore": ".env\ncache/\n"})
    return made


@pytest.fixture
def cut(repo, tmp_path):
    """Makes a worktree of `repo`."""

    def cut(name="task", base=None, *, copy_files=(), submodules=True, path=None):
        path = path or tmp_path / "wörk trees" / name
        options = {"remote": None, "copy_files": copy_files, "submodules": submodules}
        return create_worktree(str(repo.path), str(path), f"wf/{name}", base, **options)

    return cut


@pytest.fixture
def with_submodule(repo, tmp_path, scratch_home):
    (scratch_home / ".gitconfig").write_text('[protocol "file"]\nallow = always\n')
    library = Repository.create(tmp_path / "library")
    library.commit({"lib.txt": "lib\n"})
    repo.git("submodule", "--quiet", "add", library.path, "vendor/lib")
    repo.commit()
    return library


@pytest.fixture
def wrap_git(tmp_path, monkeypatch):
    """Puts a shell script before git on PATH. It finds the real one in $git."""

    def wrap(script):
        wrapper = tmp_path / "bin/git"
        wrapper.parent.mkdir()
        wrapper.write_text(f"#!/bin/sh\ngit={shlex.quote(require('git'))}\n{script}\n")
        wrapper.chmod(0o755)
        monkeypatch.setenv("PATH", f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}")

    return wrap


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "a földer"
    path.mkdir()
    return path


@pytest.fixture
def guardian():
    made = Guardian()
    yield made
    made.close()


class Started:
    """The processes that one test started, so that none outlives it."""

    def __init__(self, folder):
        self._folder = folder
        self._children = []
        self._found = []

    def popen(self, argv, **options):
        self._children.append(subprocess.Popen(argv, cwd=self._folder, **options))
        return self._children[-1]

    def python(self, source, *args, **options):
        return self.popen([sys.executable, "-c", source, *map(str, args)], **options)

    def find(self, name):
        """The process that wrote `<name>.pid`."""
        self._found.append(process_in(self._folder / f"{name}.pid"))
        return self._found[-1]

    def close(self):
        for child in self._children:
            with child:
                child.kill()
        for process in self._found:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.fixture
def started(folder):
    made = Started(folder)
    yield made
    made.close()
