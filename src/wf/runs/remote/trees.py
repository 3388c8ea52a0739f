"""Compares and combines git trees path by path, with no working tree. Everything here blocks."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping

from wf.host.git import git, git_paths


def changes(repository: str, old: str, new: str) -> dict[str, str]:
    """For each path that differs, its mode and object in `new`. Both are zeros if it is not there."""
    words = git_paths(repository, "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new, "--")
    return {path: " ".join(header.split()[1:4:2]) for header, path in zip(words[::2], words[1::2], strict=True)}


def with_changes(repository: str, tree: str, changed: Mapping[str, str]) -> str:
    """Where a file and a folder claim one name, the change wins."""
    if not changed:
        return tree
    entries = "".join(f"{entry}\t{path}\0" for path, entry in changed.items())
    with tempfile.TemporaryDirectory(prefix="wf-tree-") as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        git(repository, "read-tree", tree, env=env)
        git(repository, "update-index", "--replace", "-z", "--index-info", stdin=os.fsencode(entries), env=env)
        return git(repository, "write-tree", env=env)
