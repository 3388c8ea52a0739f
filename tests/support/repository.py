"""A real git repository to test against."""

import os
import subprocess
from pathlib import Path

from tests.support.programs import require

IDENTITY = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")


class Repository:
    def __init__(self, path):
        self.path = Path(path)

    @classmethod
    def create(cls, path, *options):
        require("git")
        path.mkdir(parents=True)
        made = cls(path)
        made.git("init", "--quiet", "--template=", "--initial-branch=main", *options)
        return made

    def git(self, *args, check=True):
        done = subprocess.run(["git", *IDENTITY, *map(str, args)], cwd=self.path, capture_output=True)
        assert done.returncode == 0 or not check, done.stderr
        return os.fsdecode(done.stdout).rstrip("\n")

    def write(self, files):
        """Each name gets its text or bytes; None deletes it."""
        for name, content in files.items():
            path = self.path / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, files=None, message="change"):
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "-m", message)
        return self.head()

    def head(self):
        return self.git("rev-parse", "HEAD")

    def status(self):
        return self.git("--no-optional-locks", "status", "--porcelain", "--untracked-files=all")

    def files(self):
        paths = (path for path in self.path.rglob("*") if ".git" not in path.relative_to(self.path).parts)
        return {str(path.relative_to(self.path)): path.read_bytes() for path in paths if path.is_file()}

    def hook(self, name, script):
        self.write({f".git/hooks/{name}": f"#!/bin/sh\n{script}\n"})
        (self.path / ".git/hooks" / name).chmod(0o755)
