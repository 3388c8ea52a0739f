"""A run's own worktree: making it, reading its work, and removing it. Everything here blocks."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from wf.errors import RefusedError, WfError
from wf.host.files.writing import write_atomically
from wf.host.git import worktree_files
from wf.host.git.branches import (
    HEADS,
    branch_tips,
    check_base,
    check_can_branch,
    contains_changes,
    default_base_branch,
    resolve_base,
)
from wf.host.git.commands import (
    ask_git,
    commit_of,
    failure,
    find_root,
    git,
    git_folders,
    is_ancestor,
    read_line,
    registered_worktrees,
    try_git,
)
from wf.host.git.inner_repositories import (
    has_unpushed_commits,
    hidden_by_gitlinks,
    holds_files,
    strays_between,
    strays_in,
)
from wf.host.git.locks import clear_ref_locks, repository_lock, state_folder
from wf.language.places import is_within

__all__ = [
    "Workspace",
    "check_base",
    "check_can_branch",
    "create_worktree",
    "default_base_branch",
    "has_landed",
    "is_dirty",
    "is_present",
    "is_untouched",
    "remove_worktree",
    "require_present",
    "was_removed",
]

_MOST_OF_A_HOOKS_OUTPUT = 1000


class Workspace(NamedTuple):
    path: str
    branch: str
    base_sha: str
    source_branch: str | None
    repository: str
    """The main checkout, which outlasts any worktree."""


class _Note(NamedTuple):
    """Written before anything else is made, so that a second call knows what is ours and what it was cut from."""

    workspace: Workspace
    whole: bool


def create_worktree(
    cwd: str,
    path: str,
    branch: str,
    base: str | None,
    *,
    remote: str | None,
    copy_files: Sequence[str],
    submodules: bool,
    warn: Callable[[str], None] = lambda message: None,
) -> Workspace:
    """Cut a new branch from `base` (None for the HEAD of `cwd`) and check it out at `path`. Safe to repeat."""
    check_can_branch(cwd)
    worktree_files.check_copy_files(copy_files)
    checkout = find_root(cwd) or cwd
    path = os.path.realpath(os.path.join(cwd, path))
    with repository_lock(checkout):
        note = _read_note(checkout, path)
        if note is None or note.workspace.branch != branch:
            _check_free(checkout, path, branch)
            start = resolve_base(checkout, base, remote)
            workspace = Workspace(path, branch, start.commit, start.branch, _main_checkout(checkout))
        elif note.whole and os.path.exists(path):
            require_present(note.workspace)
            return note.workspace
        else:
            workspace = note.workspace
            clear_ref_locks(checkout, branch)
        _write_note(_Note(workspace, whole=False))
        try:
            _check_out(workspace, submodules, warn)
            worktree_files.copy_into(checkout, path, copy_files)
        except (WfError, OSError):
            with suppress(WfError, OSError):
                _discard(workspace)
            raise
        _write_note(_Note(workspace, whole=True))
    return workspace


def is_present(workspace: Workspace) -> bool:
    return os.path.isfile(os.path.join(workspace.path, ".git"))


def was_removed(workspace: Workspace) -> bool:
    """Whether nothing is left of it. A folder that was deleted by hand leaves git's entry and our note."""
    return not os.path.lexists(workspace.path) and _read_note(workspace.repository, workspace.path) is None


def require_present(workspace: Workspace) -> None:
    if not is_present(workspace):
        by_us = " by `wf clean`" if was_removed(workspace) and os.path.isdir(workspace.repository) else ""
        kept = f"; its commits are still on the branch {workspace.branch}" if _moved_tips(workspace) else ""
        raise WfError("worktree_missing", f"the worktree {workspace.path} is missing: it has been deleted{by_us}{kept}")


def is_dirty(workspace: Workspace) -> bool:
    """Whether the worktree has uncommitted changes, untracked files included."""
    if not is_present(workspace):
        # Git cannot vouch for files in a folder that has lost its link to the repository.
        return holds_files(workspace.path)
    status = git(workspace.path, "status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none")
    return bool(status or hidden_by_gitlinks(workspace.path))


def is_untouched(workspace: Workspace) -> bool:
    """Whether it is clean and still at `base_sha`."""
    return not _moved_tips(workspace) and not is_dirty(workspace)


def has_landed(workspace: Workspace) -> bool:
    """Whether there is work past `base_sha`, and all of it is in the source branch, here or on a remote."""
    repository = workspace.repository
    tips = [tip for tip in _moved_tips(workspace) if not is_ancestor(repository, tip, workspace.base_sha)]
    if not tips or workspace.source_branch is None or is_dirty(workspace):
        return False
    targets = branch_tips(repository, workspace.source_branch)
    is_merged = all(any(contains_changes(repository, target, tip) for target in targets) for tip in tips)
    return is_merged and not _strays(workspace)


def _strays(workspace: Workspace) -> list[str]:
    """The repositories made inside it, of which a merge brings only an empty folder."""
    if is_present(workspace):
        return strays_in(workspace.path, workspace.base_sha)
    return [
        path for tip in _moved_tips(workspace) for path in strays_between(workspace.repository, workspace.base_sha, tip)
    ]


def remove_worktree(workspace: Workspace, force: bool) -> None:
    """Delete the worktree. Its branch stays unless it is still at `base_sha`, so no commit is lost even by force."""
    if not os.path.isdir(workspace.repository) and not os.path.lexists(workspace.path):
        return
    with repository_lock(workspace.repository):
        _check_holds_no_worktree(workspace)
        if not force and os.path.lexists(workspace.path) and (work := _work_at_risk(workspace)):
            raise WfError("unlanded_work", f"the worktree {workspace.path} holds {work}; --force removes it anyway")
        if not force and (waiting := _cut_from(workspace)):
            problem = f"the worktree {workspace.path} is where the work on {waiting[0].branch} would be merged"
            raise WfError("merge_target", f"{problem}; merge or clean that first, or --force removes it anyway")
        _keep_detached_commits(workspace)
        _discard(workspace)


def _check_holds_no_worktree(workspace: Workspace) -> None:
    """Git ignores one that lies inside, so its work would go unseen. Force covers only this worktree's own work."""
    for other in registered_worktrees(workspace.repository).values():
        if other != workspace.path and is_within(other, workspace.path) and os.path.isdir(other):
            advice = "remove that first, with `wf clean RUN` or `git worktree remove`"
            raise WfError("worktree_in_use", f"the worktree {workspace.path} holds another, {other}; {advice}")


def _cut_from(workspace: Workspace) -> list[Workspace]:
    """The worktrees that are still there and have this one's branch as their source, whichever run they are of."""
    paths = registered_worktrees(workspace.repository).values()
    others = (note.workspace for path in paths if (note := _read_note(workspace.repository, path)))
    return [other for other in others if other.source_branch == workspace.branch and is_present(other)]


def _keep_detached_commits(workspace: Workspace) -> None:
    """Commits that only the worktree's HEAD leads to get a branch of their own, named after the run's."""
    head = commit_of(workspace.path, "HEAD") if is_present(workspace) else None
    if head is None or head == workspace.base_sha:
        return
    if git(workspace.repository, "rev-list", "-1", head, "--not", "--branches", "--remotes", "--tags", "--"):
        git(workspace.repository, "branch", "--no-track", f"{workspace.branch}-{head[:12]}", head)


def _work_at_risk(workspace: Workspace) -> str | None:
    if is_present(workspace) and (strays := _strays(workspace)):
        return f"the repository {strays[0]}, whose files have not landed"
    if is_dirty(workspace):
        return "uncommitted changes"
    if not _moved_tips(workspace):
        return None
    if not has_landed(workspace):
        return "commits that have not landed"
    # A worktree has its own copy of each submodule's repository, which goes with it.
    moved_submodule = is_present(workspace) and " 160000 " in git(
        workspace.path, "diff-index", "--ignore-submodules=dirty", workspace.base_sha, "--"
    )
    if moved_submodule and has_unpushed_commits(workspace.path):
        return "the only copy of a submodule's commits"
    return None


def _moved_tips(workspace: Workspace) -> set[str]:
    """The branch's commit, and HEAD's in case a node left the branch, unless they are still at the base."""
    if not os.path.isdir(workspace.repository):
        return set()
    tips = [commit_of(workspace.repository, HEADS + workspace.branch)]
    if is_present(workspace):
        tips.append(commit_of(workspace.path, "HEAD"))
    return {tip for tip in tips if tip and tip != workspace.base_sha}


def _check_free(checkout: str, path: str, branch: str) -> None:
    if branch.startswith("-") or ask_git(checkout, "check-ref-format", HEADS + branch) is None:
        raise RefusedError("bad_branch", f"{branch!r} is not a valid name for a branch")
    if commit_of(checkout, HEADS + branch):
        raise RefusedError("branch_exists", f"the branch {branch} already exists")
    if os.path.lexists(path) and (not os.path.isdir(path) or os.listdir(path)):
        raise RefusedError("worktree_exists", f"cannot make a worktree at {path}: something is already there")


def _check_out(workspace: Workspace, submodules: bool, warn: Callable[[str], None]) -> None:
    path, branch, base_sha, _, repository = workspace
    worktree_files.delete_worktree(repository, path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    worktree_files.set_ignored(path, True)
    if commit_of(repository, HEADS + branch) is None:
        git(repository, "branch", "--no-track", branch, base_sha)
    done = try_git(repository, "worktree", "add", "--quiet", path, branch)
    if done.returncode:
        # Git unlocks the worktree once it is whole, and then only runs the hook. A hook manager's often fails here.
        if not is_present(workspace) or os.path.exists(os.path.join(git_folders(path)[0], "locked")):
            raise failure(repository, done)
        said = done.stderr.decode(errors="replace").strip()[-_MOST_OF_A_HOOKS_OUTPUT:]
        warn(f"The post-checkout hook failed in the new worktree, and the run goes on.\n{said}".rstrip())
    if submodules and os.path.exists(os.path.join(path, ".gitmodules")):
        git(path, "submodule", "--quiet", "update", "--init", "--recursive")


def _discard(workspace: Workspace) -> None:
    path, branch, base_sha, _, repository = workspace
    worktree_files.delete_worktree(repository, path)
    worktree_files.set_ignored(path, False)
    if commit_of(repository, HEADS + branch) == base_sha and not _cut_from(workspace):
        ask_git(repository, "branch", "--delete", "--force", branch)  # Refused if it is checked out elsewhere.
    with suppress(FileNotFoundError):
        os.unlink(_note_path(repository, path))


def _main_checkout(checkout: str) -> str:
    own, shared = git_folders(checkout)
    if own == shared:
        return checkout
    return os.path.dirname(shared) if os.path.basename(shared) == ".git" else shared


def _note_path(repository: str, path: str) -> str:
    return os.path.join(state_folder(repository), f"worktree-{hashlib.sha256(os.fsencode(path)).hexdigest()[:24]}")


def _read_note(repository: str, path: str) -> _Note | None:
    try:
        fields, whole = json.loads(read_line(_note_path(repository, path)))
    except ValueError:
        return None
    return _Note(Workspace(*fields), whole)


def _write_note(note: _Note) -> None:
    write_atomically(_note_path(note.workspace.repository, note.workspace.path), [json.dumps(note).encode()])
