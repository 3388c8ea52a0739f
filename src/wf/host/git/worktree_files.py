"""The files around a worktree that git does not manage: copied-in files, its ignore rule, and its remains."""

import os
import re
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress

from wf.errors import RefusedError
from wf.host.files.writing import write_atomically
from wf.host.git.commands import find_root, git_folders, registered_worktrees


def check_copy_files(names: Sequence[str]) -> None:
    for name in names:
        if "\0" in name or os.path.isabs(name) or os.path.normpath(name).split(os.sep)[0] in (".", "..", ".git"):
            raise RefusedError("bad_copy_file", f"worktree.copyFiles: {name!r} is not a path inside the checkout")


def copy_into(checkout: str, worktree: str, names: Sequence[str]) -> None:
    """Copy files and folders to the same places in the worktree. Missing ones are skipped."""
    for name in map(os.path.normpath, names):
        source, destination = os.path.realpath(os.path.join(checkout, name)), os.path.join(worktree, name)
        parent = os.path.realpath(os.path.dirname(destination))
        # A tracked link may lead out of the worktree, and nothing is written there.
        if os.path.exists(source) and os.path.commonpath([worktree, parent]) == worktree:
            os.makedirs(parent, exist_ok=True)
            _copy(source, destination, os.path.dirname(worktree))


def _copy(source: str, destination: str, worktrees_folder: str) -> None:
    mode = os.lstat(source).st_mode
    if os.path.islink(destination) or source == worktrees_folder:
        return
    if stat.S_ISDIR(mode):
        os.makedirs(destination, exist_ok=True)
        for name in os.listdir(source):
            _copy(os.path.join(source, name), os.path.join(destination, name), worktrees_folder)
    elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
        with suppress(FileNotFoundError):
            os.unlink(destination)
        shutil.copy2(source, destination, follow_symlinks=False)


def set_ignored(worktree: str, ignored: bool) -> None:
    """Hide a worktree from the status of a checkout that it lies in, or drop that rule."""
    try:
        outer = find_root(os.path.dirname(worktree))
    except FileNotFoundError:
        return
    if outer is None or not os.path.isfile(os.path.join(shared := git_folders(outer)[1], "HEAD")):
        return
    rule = os.fsencode("/" + re.sub(r"([\\*?\[])", r"\\\1", os.path.relpath(worktree, outer)) + "/")
    path = os.path.realpath(os.path.join(shared, "info", "exclude"))
    rules: list[bytes] = []
    with suppress(FileNotFoundError), open(path, "rb") as file:
        rules = file.read().splitlines()
    if ignored != (rule in rules):
        rules = [*rules, rule] if ignored else [other for other in rules if other != rule]
        write_atomically(path, (line + b"\n" for line in rules))


def delete_worktree(repository: str, worktree: str) -> None:
    """Delete the folder and git's entry for it, however incomplete. `git worktree prune` would take others' too.

    The folder goes in one step, by a rename: in a half-deleted one, the missing files would pass for the run's work.
    """
    remains = os.path.join(os.path.dirname(worktree), f".{os.path.basename(worktree)}.removed")
    if os.path.lexists(remains):
        delete_folder(remains)
    if os.path.lexists(worktree):
        set_ignored(remains, True)
        os.rename(worktree, remains)
        delete_folder(remains)
    set_ignored(remains, False)
    for entry, path in registered_worktrees(repository).items():
        if path == worktree:
            os.unlink(os.path.join(entry, "gitdir"))  # Git overlooks an entry without it, whatever else is missing.
            shutil.rmtree(entry)


def delete_folder(path: str) -> None:
    try:
        shutil.rmtree(path)
    except PermissionError:
        # Some build caches are read-only folders.
        for parent, names, _ in os.walk(path):
            for folder in (os.path.join(parent, name) for name in names):
                if not os.path.islink(folder):
                    os.chmod(folder, stat.S_IRWXU)
        shutil.rmtree(path)
