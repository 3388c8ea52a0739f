"""Patches from a commit, of the files as git would commit them. Making one writes nothing to the repository.

Checkpoints cannot give these: they hold the bytes before git's conversions, and no large file or inner repository.
"""

import os
from collections.abc import Mapping

from wf.host.checkpoints.object_store import ObjectStore, format_of
from wf.host.files.folders import private_folder
from wf.host.git.branches import HEADS
from wf.host.git.commands import add_all, commit_of, failure, git, git_folders, try_git
from wf.host.git.inner_repositories import strays_in
from wf.host.git.locks import copy_index
from wf.host.git.worktrees import Workspace, require_present, was_removed

_OPTIONS = ("--patch", "--binary", "--find-renames", "--ignore-submodules=untracked")
_PLACEHOLDER = ".wf-placeholder"


def patch_of_worktree(workspace: Workspace) -> bytes:
    """From `base_sha` to the worktree as it stands, or to its branch once wf has removed it."""
    if was_removed(workspace) and (tip := commit_of(workspace.repository, HEADS + workspace.branch)):
        return patch_between(workspace.repository, workspace.base_sha, tip)
    require_present(workspace)
    return patch_of_checkout(workspace.path, workspace.base_sha)


def patch_between(repository: str, old: str, new: str) -> bytes:
    return _output(repository, "diff-tree", *_OPTIONS, old, new, "--")


def patch_of_checkout(checkout: str, base: str) -> bytes:
    """From `base` to the files as they stand. New files are shown by way of a copy of the index."""
    with private_folder("diff-") as scratch:
        objects = ObjectStore(scratch, format_of(base), f"{git_folders(checkout)[1]}/objects")
        env = {"GIT_INDEX_FILE": f"{scratch}/index", **objects.catching_writes(), **_settings(scratch)}
        copy_index(checkout, env["GIT_INDEX_FILE"])
        _open_up_strays(checkout, base, env)
        add_all(checkout, "--intent-to-add", env=env)
        return _output(checkout, "diff-index", *_OPTIONS, base, "--", env=env)


def _settings(scratch: str) -> dict[str, str]:
    """Against what else git would write: a shared index, Git LFS's copies of files, and whatever a hook does."""
    settings = {"core.splitIndex": "false", "lfs.storage": f"{scratch}/lfs", "core.hooksPath": os.devnull}
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    env = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings.items(), first):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env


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
