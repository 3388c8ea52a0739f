"""Patches that `git apply` takes. Making one changes nothing in the repository."""

import os
import tempfile
from collections.abc import Mapping

from wf.host.git import add_all, failure, git, try_git
from wf.host.git_locks import copy_index
from wf.host.inner_repositories import strays_in

_OPTIONS = ("--patch", "--binary", "--find-renames", "--ignore-submodules=untracked")
_PLACEHOLDER = ".wf-placeholder"


def patch_between(repository: str, old: str, new: str) -> bytes:
    return _output(repository, "diff-tree", *_OPTIONS, old, new, "--")


def patch_of_checkout(checkout: str, base: str) -> bytes:
    """From `base` to the files as they stand. New files are shown by way of a copy of the index."""
    with tempfile.TemporaryDirectory(prefix="wf-diff-") as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        copy_index(checkout, env["GIT_INDEX_FILE"])
        _open_up_strays(checkout, base, env)
        add_all(checkout, "--intent-to-add", env=env)
        return _output(checkout, "diff-index", *_OPTIONS, base, "--", env=env)


def _open_up_strays(checkout: str, base: str, env: Mapping[str, str]) -> None:
    """Have the files of a repository that is no submodule shown like any others, where git would show none or fail.

    Git looks into any folder in which the index has an entry. No file backs ours, so `git add` drops it again.
    """
    opened: set[str] = set()
    while strays := set(strays_in(checkout, base, env)) - opened:
        empty = git(checkout, "hash-object", "--stdin")
        entries = "".join(f"100644 {empty}\t{path}/{_PLACEHOLDER}\0" for path in strays)
        git(checkout, "update-index", "--replace", "-z", "--index-info", stdin=os.fsencode(entries), env=env)
        opened |= strays


def _output(cwd: str, *args: str, env: Mapping[str, str] | None = None) -> bytes:
    done = try_git(cwd, *args, env=env)
    if done.returncode != 0:
        raise failure(cwd, done)
    return done.stdout
