"""Takes a half-applied merge back out of a checkout, leaving whatever the user has done there since."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from wf.host.git.commands import git, git_paths, try_git
from wf.host.git.locks import draft_index

ABSENT, _SYMLINK, GITLINK = "000000", "120000", "160000"


class PathChange(NamedTuple):
    path: str
    old_mode: str
    new_mode: str
    old_object: str
    new_object: str


def changes_between(cwd: str, old: str, new: str) -> Iterator[PathChange]:
    fields = git_paths(cwd, "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new)
    for summary, path in zip(fields[::2], fields[1::2], strict=True):
        yield PathChange(path, *summary.removeprefix(":").split()[:4])


def undo_merge(checkout: str, old: str, new: str) -> None:
    """Restore each path that holds the merge's content, part of it, or nothing. Safe to repeat."""
    committed_since = {change.path for change in changes_between(checkout, old, "HEAD")}
    changes = [change for change in changes_between(checkout, old, new) if change.path not in committed_since]
    with draft_index(checkout) as env:
        unlike_the_merge = set(git_paths(checkout, "diff-index", "--cached", "--name-only", "-z", new, "--", env=env))
        staged = (change for change in changes if change.path not in unlike_the_merge)
        entries = "".join(f"{change.old_mode} {change.old_object}\t{change.path}\0" for change in staged)
        for change in changes:
            if _holds_merged_content(checkout, change):
                _delete(checkout, change.path)
        git(checkout, "update-index", "--replace", "-z", "--index-info", stdin=os.fsencode(entries), env=env)
        wanted = "".join(f"{change.path}\0" for change in changes if change.old_mode != ABSENT)
        # Without --force this fills gaps only, and reports failure for every file that it leaves alone.
        try_git(checkout, "checkout-index", "--quiet", "--index", "-z", "--stdin", stdin=os.fsencode(wanted), env=env)


def _holds_merged_content(checkout: str, change: PathChange) -> bool:
    path = os.path.join(os.path.realpath(checkout), change.path)
    if change.new_mode in (ABSENT, GITLINK) or os.path.realpath(os.path.dirname(path)) != os.path.dirname(path):
        return False
    if os.path.islink(path):
        return change.new_mode == _SYMLINK and os.readlink(path) == git(checkout, "cat-file", "blob", change.new_object)
    if not os.path.isfile(path):
        return False
    merged = try_git(checkout, "cat-file", "--filters", f"--path={change.path}", change.new_object).stdout
    with open(path, "rb") as file:
        return merged.startswith(file.read(len(merged) + 1))


def _delete(checkout: str, path: str) -> None:
    os.unlink(os.path.join(checkout, path))
    with suppress(OSError):
        while path := os.path.dirname(path):
            os.rmdir(os.path.join(checkout, path))
