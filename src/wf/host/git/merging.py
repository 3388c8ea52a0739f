"""Lands a worktree's branch in its source branch. Everything here blocks.

The merge commit is made first, in memory, so a conflict touches nothing. Applying it updates the target's files, then
its index, and moves the branch last: that one step decides whether an interrupted merge counts as done or is undone.

`git merge` cannot promise that. Killed midway, it leaves a lock and half of the files, which it can neither abort nor
merge over.
"""

import json
import os
from contextlib import suppress
from typing import NamedTuple

from wf.errors import WfError
from wf.host.files.writing import write_atomically
from wf.host.git.branches import HEADS, branch_tips, contains_changes, current_branch, missing_identity, trial_merge
from wf.host.git.commands import add_all, commit_of, git, git_folders, git_paths, is_ancestor, read_line, try_git
from wf.host.git.inner_repositories import hidden_by_gitlinks, is_repository, strays_between, strays_in
from wf.host.git.locks import clear_ref_locks, crashed_in, draft_index, repository_lock, state_folder
from wf.host.git.merge_undo import ABSENT, GITLINK, changes_between, undo_merge
from wf.host.git.worktrees import Workspace, require_present

_MOST_PATHS_NAMED = 20
_UNFINISHED = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}


class MergeIntent(NamedTuple):
    repository: str
    branch: str
    source_branch: str
    branch_sha: str
    target_sha: str
    """Where the source branch stood when the merge was planned."""
    merge_sha: str
    """Where it will stand: `branch_sha` for a fast-forward, otherwise a merge commit."""


def commit_work(workspace: Workspace, message: str) -> str:
    """Commit whatever is uncommitted in the worktree, and return the branch's tip."""
    require_present(workspace)
    path, branch = workspace.path, workspace.branch
    with repository_lock(workspace.repository):
        if crashed_in(path):
            clear_ref_locks(path, branch)
        _check_committable(workspace)
        with draft_index(path) as env:
            add_all(path, env=env)
            concluding = commit_of(path, "MERGE_HEAD") is not None
            # Not `git diff`, nor git's own test for an empty commit: `.gitmodules` can hide a submodule from those.
            if concluding or git(path, "write-tree", env=env) != git(path, "rev-parse", "HEAD^{tree}"):
                text = message.encode(errors="replace")
                git(
                    path, "commit", "--quiet", "--allow-empty", "--file=-", stdin=text, env=env | missing_identity(path)
                )
        tip = git(path, "rev-parse", "HEAD")
        if current_branch(path) != branch:
            git(path, "branch", "--force", branch, tip)  # A node switched branches, and built on this one.
    return tip


def plan_merge(workspace: Workspace) -> MergeIntent:
    """Work out the merge of the branch as committed, without touching the target."""
    _, branch, base_sha, source, repository = workspace
    if source is None:
        raise WfError("no_source_branch", f"{branch} was not cut from a branch; merge it with git where you want it")
    with repository_lock(repository):
        _settle_interrupted_merge(repository)
        tip = commit_of(repository, HEADS + branch)
        target = next(iter(branch_tips(repository, source)), None)
        if target is None:
            raise WfError("no_source_branch", f"the source branch {source} no longer exists; the work is on {branch}")
        if tip is None or is_ancestor(repository, tip, base_sha):
            raise WfError("nothing_to_merge", f"nothing to merge: {branch} has no changes")
        if contains_changes(repository, target, tip):
            raise WfError("nothing_to_merge", f"nothing to merge: the changes on {branch} are already in {source}")
        merged = tip if is_ancestor(repository, target, tip) else _merge_commit(workspace, target, tip)
        if strays := strays_between(repository, target, merged):
            raise _stray_error(strays, f"on {branch}")
        intent = MergeIntent(repository, branch, source, tip, target, merged)
        _ready_checkout(intent)
    return intent


def apply_merge(intent: MergeIntent) -> str:
    """Move the source branch, and its checkout if it has one, to the planned commit, and return that."""
    repository, source = intent.repository, intent.source_branch
    with repository_lock(repository):
        _settle_interrupted_merge(repository)
        if _is_applied(intent):
            return intent.merge_sha
        if branch_tips(repository, source)[:1] != [intent.target_sha]:
            raise WfError("target_moved", f"{source} moved while the merge was being prepared; merge again")
        checkout = _ready_checkout(intent)
        write_atomically(_journal(repository), [json.dumps([intent, checkout]).encode()])
        try:
            _apply(intent, checkout)
        except (WfError, OSError) as error:
            if isinstance(error, WfError) and error.code == "git_busy":
                os.unlink(_journal(repository))  # Nothing was touched, so what changes there now is the user's.
            with suppress(WfError, OSError):  # If undoing fails too, the journal stays for the next merge.
                _settle_interrupted_merge(repository, crashed=False)
            raise
        os.unlink(_journal(repository))
    if checkout:
        try_git(checkout, "hook", "run", "--ignore-missing", "post-merge", "--", "0")
    return intent.merge_sha


def recover_merge(intent: MergeIntent) -> bool:
    """After a crash: True if the merge is done, False if it has been undone or never began."""
    with repository_lock(intent.repository):
        _settle_interrupted_merge(intent.repository)
        return _is_applied(intent)


def _check_committable(workspace: Workspace) -> None:
    path, branch = workspace.path, workspace.branch
    status = ("status", "--porcelain=v2", "-z", "--no-renames")
    # Edits inside a submodule always count. Its untracked files do unless its `ignore` setting says otherwise.
    records = git_paths(path, *status, "-uno", "--ignore-submodules=untracked")
    if os.path.exists(f"{path}/.gitmodules"):
        records = list(dict.fromkeys([*records, *git_paths(path, *status, "-unormal")]))
    if unmerged := [record.split(" ", 10)[-1] for record in records if record.startswith("u ")]:
        raise WfError("merge_conflict", f"the worktree {path} has unresolved conflicts in {_listed(unmerged)}")
    if strays := strays_in(path, workspace.base_sha):
        raise _stray_error(strays, f"in {path}")
    if hidden := hidden_by_gitlinks(path):
        problem = f"the submodule {_listed(hidden)} of {path} is not checked out, so git cannot see the files in it"
        raise WfError("dirty_submodule", f"{problem}; move them first")
    changed = [record.split(" ", 8) for record in records if record.startswith("1 ")]  # Settings can add headers.
    if inner := sorted({fields[8] for fields in changed if fields[2][2:] != ".."}):
        raise WfError("dirty_submodule", f"commit the changes inside the submodule {_listed(inner)} of {path} first")
    if commit_of(path, HEADS + branch) and not is_ancestor(path, HEADS + branch, "HEAD"):
        raise WfError("worktree_moved", f"the worktree {path} has left its branch {branch}; switch it back first")


def _stray_error(paths: list[str], where: str) -> WfError:
    problem = (
        f"{_listed(paths)} {where} is a git repository of its own and not a submodule, so its files would not land"
    )
    advice = "Delete its .git folder and `git rm --cached` it if it was added, or register it with `git submodule add`"
    return WfError("nested_repository", f"{problem}. {advice}; then merge again")


def _merge_commit(workspace: Workspace, target: str, tip: str) -> str:
    path, branch, _, source, repository = workspace
    tree, conflicts = trial_merge(repository, target, tip)
    if conflicts is not None:
        where = f" in {_listed(conflicts)}" if conflicts else ""
        advice = f"Run `git merge {source}` in {path}, resolve it there, and merge again"
        if not os.path.isdir(path):
            advice = f"Run `git merge {branch}` on {source}, and resolve it there"
        raise WfError("merge_conflict", f"{branch} conflicts with {source}{where}; {source} is unchanged. {advice}")
    signed = git(repository, "config", "--type=bool", "--default=false", "commit.gpgSign") == "true"
    options = ("-p", target, "-p", tip, "-m", f"Merge branch '{branch}' into {source}", *(["-S"] if signed else []))
    return git(repository, "commit-tree", *options, tree, env=missing_identity(repository))


def _ready_checkout(intent: MergeIntent) -> str | None:
    """Where the source branch is checked out, if anywhere. Refuses if the user has work in the way."""
    checkout = _checkout_of(intent.repository, intent.source_branch)
    if checkout is None:
        return None
    own = git_folders(checkout)[0]
    for name, operation in _UNFINISHED.items():
        if os.path.exists(os.path.join(own, name)):
            raise WfError("dirty_target", f"{checkout} is in the middle of a {operation}; finish or abort it first")
    status = git_paths(checkout, "status", "--porcelain", "-z", "--no-renames", "-uno", "--ignore-submodules=all")
    if paths := [record[3:] for record in status] or _untracked_in_the_way(checkout, intent):
        problem = f"{intent.source_branch} is dirty: {checkout} has uncommitted changes in {_listed(paths)}"
        raise WfError("dirty_target", f"{problem}; commit, stash or move them, and merge again")
    return checkout


def _checkout_of(repository: str, branch: str) -> str | None:
    for block in git(repository, "worktree", "list", "--porcelain", "-z").split("\0\0")[:-1]:
        first, *facts = block.split("\0")
        path = first.removeprefix("worktree ")
        if git_folders(repository)[1] == path:
            path = repository  # Git names the git folder when that is kept apart from the checkout.
        if not os.path.lexists(os.path.join(path, ".git")):
            continue
        if f"branch {HEADS}{branch}" in facts:
            return path
        own = git_folders(path)[0]
        if HEADS + branch in (read_line(f"{own}/rebase-merge/head-name"), read_line(f"{own}/rebase-apply/head-name")):
            raise WfError("dirty_target", f"{branch} is being rebased in {path}; finish or abort that first")
    return None


def _untracked_in_the_way(checkout: str, intent: MergeIntent) -> list[str]:
    """Git would overwrite the ignored ones without a word."""
    changes = list(changes_between(checkout, intent.target_sha, intent.merge_sha))
    tracked = {change.path for change in changes if change.old_mode != ABSENT}
    # A file that takes a submodule's place takes all that is in its folder, of which git lists nothing.
    replaced = [
        change.path for change in changes if change.old_mode == GITLINK and change.new_mode not in (ABSENT, GITLINK)
    ]
    blocking = [path for path in replaced if is_repository(os.path.join(checkout, path))]
    for path in (change.path for change in changes if change.old_mode == ABSENT):
        full = os.path.join(checkout, path)
        if os.path.isdir(full) and not os.path.islink(full):
            blocking += git_paths(checkout, "ls-files", "--others", "-z", "--", f":(literal){path}")
            continue
        # The path itself, or a file where the merge needs one of its folders.
        while path:
            full = os.path.join(checkout, path)
            if path not in tracked and (os.path.islink(full) or os.path.isfile(full)):
                blocking.append(path)
            path = os.path.dirname(path)
    return sorted(set(blocking))


def _apply(intent: MergeIntent, checkout: str | None) -> None:
    repository, ref = intent.repository, HEADS + intent.source_branch
    if checkout:
        with draft_index(checkout) as env:
            try_git(checkout, "update-index", "-q", "--refresh", env=env)
            trees = (intent.target_sha, intent.merge_sha)
            git(checkout, "read-tree", "--no-recurse-submodules", "-m", "-u", *trees, env=env)
    # A source branch known only from a remote is created here.
    expected = intent.target_sha if commit_of(repository, ref) else ""
    git(checkout or repository, "update-ref", "-m", f"wf merge {intent.branch}", ref, intent.merge_sha, expected)


def _settle_interrupted_merge(repository: str, crashed: bool = True) -> None:
    """Clear up after the last merge in this repository, whichever run it was for, if it did not reach its end."""
    if not (entry := read_line(_journal(repository))):
        return
    fields, checkout = json.loads(entry)
    intent = MergeIntent(*fields)._replace(repository=repository)
    checkout = checkout if checkout and os.path.lexists(os.path.join(checkout, ".git")) else None
    if crashed:
        clear_ref_locks(checkout or repository, intent.source_branch)
    if checkout and commit_of(repository, intent.merge_sha) and not _is_applied(intent):
        undo_merge(checkout, intent.target_sha, intent.merge_sha)
    os.unlink(_journal(repository))


def _is_applied(intent: MergeIntent) -> bool:
    return is_ancestor(intent.repository, intent.merge_sha, HEADS + intent.source_branch)


def _journal(repository: str) -> str:
    return os.path.join(state_folder(repository), "merge")


def _listed(paths: list[str]) -> str:
    named = os.fsencode(", ".join(paths[:_MOST_PATHS_NAMED])).decode(errors="replace")
    return named + (f" and {len(paths) - _MOST_PATHS_NAMED} more" if len(paths) > _MOST_PATHS_NAMED else "")
