"""Patches that `git apply` takes. Making one changes nothing in the repository."""

import tempfile
from collections.abc import Mapping

from wf.host.git import failure, git, try_git
from wf.host.git_locks import copy_index

_OPTIONS = ("--patch", "--binary", "--find-renames")


def patch_between(repository: str, old: str, new: str) -> bytes:
    return _output(repository, "diff-tree", *_OPTIONS, old, new, "--")


def patch_of_checkout(checkout: str, base: str) -> bytes:
    """From `base` to the files as they stand. New files are shown by way of a copy of the index."""
    with tempfile.TemporaryDirectory(prefix="wf-diff-") as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        copy_index(checkout, env["GIT_INDEX_FILE"])
        git(checkout, "add", "--all", "--intent-to-add", env=env)
        return _output(checkout, "diff-index", *_OPTIONS, base, "--", env=env)


def _output(cwd: str, *args: str, env: Mapping[str, str] | None = None) -> bytes:
    done = try_git(cwd, *args, env=env)
    if done.returncode != 0:
        raise failure(cwd, done)
    return done.stdout
