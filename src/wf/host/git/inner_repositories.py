"""Repositories inside a checkout. Git records one as a pointer to a commit, a gitlink, and none of its files.

A gitlink that `.gitmodules` does not list is a stray: nothing says where its files could be fetched from.
"""

import os
from collections.abc import Mapping

from wf.host.git.commands import ask_git, commit_of, git_paths
from wf.host.git.merge_undo import GITLINK, changes_between


def is_repository(folder: str) -> bool:
    return os.path.lexists(os.path.join(folder, ".git"))


def holds_files(folder: str) -> bool:
    return os.path.isdir(folder) and bool(os.listdir(folder))


def gitlinks(checkout: str) -> list[str]:
    entries = git_paths(checkout, "ls-files", "--stage", "-z")
    return [entry.partition("\t")[2] for entry in entries if entry.startswith(GITLINK)]


def strays_between(repository: str, old: str, new: str) -> list[str]:
    """Those that the commit `new` adds or moves."""
    moved = [change.path for change in changes_between(repository, old, new) if change.new_mode == GITLINK]
    registered = _registered(repository, f"--blob={new}:.gitmodules") if moved else set()
    return [path for path in moved if path not in registered]


def strays_in(checkout: str, base: str, env: Mapping[str, str] | None = None) -> list[str]:
    """Those that have appeared or moved since `base` and hold files, whether committed, staged or untracked."""
    fields = git_paths(checkout, "diff-index", "-z", "--ignore-submodules=dirty", base, "--", env=env)
    moved = [path for summary, path in zip(fields[::2], fields[1::2], strict=True) if summary.split()[1] == GITLINK]
    others = git_paths(checkout, "ls-files", "--others", "--exclude-standard", "-z", env=env)
    untracked = [path.removesuffix("/") for path in others if path.endswith("/")]
    if not (moved or untracked):
        return []
    # With no commit to point to, a repository cannot be a submodule whatever `.gitmodules` says.
    unborn = {path for path in untracked if commit_of(os.path.join(checkout, path), "HEAD") is None}
    submodules = _registered(checkout, "--file=.gitmodules") - unborn
    return sorted(path for path in {*moved, *untracked} - submodules if holds_files(os.path.join(checkout, path)))


def hidden_by_gitlinks(checkout: str) -> list[str]:
    """The submodules that are not checked out, and have had files put in their folders. Git shows none of those."""
    folders = {path: os.path.join(checkout, path) for path in gitlinks(checkout)}
    return [path for path, folder in folders.items() if holds_files(folder) and not is_repository(folder)]


def has_unpushed_commits(checkout: str) -> bool:
    """In any submodule, at any depth. `git submodule foreach` would fail at a stray."""
    folders = filter(is_repository, (os.path.join(checkout, path) for path in gitlinks(checkout)))
    unpushed = ("rev-list", "-1", "HEAD", "--not", "--remotes", "--tags")
    return any(ask_git(folder, *unpushed) != "" or has_unpushed_commits(folder) for folder in folders)


def _registered(cwd: str, source: str) -> set[str]:
    listing = ask_git(cwd, "config", "-z", source, "--get-regexp", r"^submodule\..*\.path$") or ""
    return {entry.partition("\n")[2] for entry in listing.split("\0")}
