"""Which project a checkout belongs to. All the worktrees of a git repository are one, known by their common folder."""

from __future__ import annotations

import os
from contextlib import suppress

from wf.host.files.folders import project_folder, project_key
from wf.host.git.commands import git_folders, registered_worktrees


def project_of(checkout: str) -> str:
    """The path that stands for the project: as a rule the main checkout's. Outside git, the folder itself."""
    if not os.path.exists(os.path.join(checkout, ".git")):
        return checkout
    shared = git_folders(checkout)[1]
    return os.path.dirname(shared) if os.path.basename(shared) == ".git" else shared


def project_keys(checkout: str) -> list[str]:
    """Every key that the project's runs may be stored under: an earlier wf gave each checkout its own."""
    paths = [project_of(checkout), checkout]
    if os.path.exists(os.path.join(checkout, ".git")):
        paths += registered_worktrees(checkout).values()
    return [project_key(path) for path in dict.fromkeys(paths)]


def filing_path(home: str, checkout: str) -> str:
    """What a new run is filed under. A checkout that has state of its own keeps it, since two cannot be merged."""
    with suppress(OSError):
        if os.listdir(f"{project_folder(home, project_key(checkout))}/state"):
            return checkout
    return project_of(checkout)
