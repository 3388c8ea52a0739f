"""What a remote run did to its checkout, read from its last snapshot."""

from __future__ import annotations

import os
from typing import NamedTuple

from wf.engine.launch import Launch
from wf.errors import WfError
from wf.host import snapshots
from wf.host.branches import HEADS, branch_tips, missing_identity, trial_merge
from wf.host.folders import worktree_name
from wf.host.git import commit_of, find_root, git, is_ancestor
from wf.host.patches import patch_between
from wf.host.worktrees import Workspace
from wf.runs.context import Context
from wf.runs.remote.files import snapshots_of
from wf.runs.remote.own_work import own_work
from wf.runs.remote.terms import GitTerms, git_terms
from wf.runs.remote.trees import changes
from wf.store.rows import RunRow

MOST_PATHS_NAMED = 20


class _Work(NamedTuple):
    terms: GitTerms
    latest: snapshots.Snapshot


def remote_diff(context: Context, row: RunRow) -> bytes:
    terms, latest = _work_of(context, row)
    repository = find_root(context.places.cwd)
    if repository and commit_of(repository, terms.start.head):
        snapshots.fetch(repository, terms.remote, latest)
    else:
        repository = snapshots.fill_mirror(f"{context.home}/mirrors", terms.remote, latest, refresh=False)
    return patch_between(repository, terms.start.tree, latest.tree)


def bring_branch(context: Context, row: RunRow, message: str) -> Workspace:
    """Put the work on a branch of the repository that this command runs in. The result has no folder."""
    terms, latest = _work_of(context, row)
    root = find_root(context.places.cwd)
    if root is None:
        raise WfError("not_a_repository", f"Run {row.id[:8]} is merged from a clone of {terms.remote.url}.")
    snapshots.fetch(root, terms.remote, latest)
    # With the snapshot's own date, a second merge makes the same commit.
    date = git(root, "log", "-1", "--no-show-signature", "--format=%cI", latest.commit)
    env = {**missing_identity(root), "GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}

    def commit(tree: str, *parents: str) -> str:
        options = (word for parent in parents for word in ("-p", parent))
        return git(root, "commit-tree", *options, tree, stdin=message.encode(errors="replace"), env=env)

    tip, own = latest.head, own_work(root, terms.start, latest)
    if own.tree != _tree_of(root, tip):
        tip = commit(own.tree, tip)
    targets = branch_tips(root, terms.source_branch) if terms.source_branch else []
    if unshown := _not_committed_since(root, terms.start, targets, tip, own.entangled):
        raise _unshown_error(row, unshown)
    if targets and own.changes_the_uncommitted:
        # Git would merge from the last commit, and so take the undoing of such a change for no change at all.
        start = commit(terms.start.tree)
        tree, conflicts = trial_merge(root, commit(_tree_of(root, targets[0]), start), commit(latest.tree, start))
        if conflicts is None and tree != _tree_of(root, targets[0]):
            tip = commit(tree, *dict.fromkeys((targets[0], tip)))
        elif conflicts is not None and not (own.entangled and is_ancestor(root, tip, targets[0])):
            advice = f"To resolve it by hand: wf diff {row.id[:8]} | git apply --3way"
            raise WfError("merge_conflict", f"Run {row.id[:8]} conflicts with {terms.source_branch}. {advice}")
    branch = f"wf/{worktree_name(row.document['workflow_name'], row.id)}"
    existing = commit_of(root, HEADS + branch)
    if existing and not is_ancestor(root, existing, tip):
        branch = f"{branch}-{tip[:12]}"  # The branch has commits that this snapshot lacks, and keeps them.
    git(root, "branch", "--force", "--no-track", branch, tip)
    nowhere = os.path.join(context.folders(row).worktrees, row.id)
    return Workspace(nowhere, branch, terms.start.head, terms.source_branch, root)


def _tree_of(root: str, commit: str) -> str:
    return git(root, "rev-parse", f"{commit}^{{tree}}")


def _not_committed_since(
    root: str, start: snapshots.Snapshot, targets: list[str], tip: str, paths: set[str]
) -> list[str]:
    """Those of the files that the run began with which the source branch still lacks."""
    if not (targets and paths):
        return sorted(paths)
    if is_ancestor(root, tip, targets[0]):
        return []
    only_staged = changes(root, start.head, start.staged).keys() - changes(root, start.head, start.tree).keys()
    return sorted(paths & (changes(root, targets[0], start.tree).keys() | only_staged))


def _unshown_error(row: RunRow, paths: list[str]) -> WfError:
    named = os.fsencode(", ".join(paths[:MOST_PATHS_NAMED])).decode(errors="replace")
    more = f" and {len(paths) - MOST_PATHS_NAMED} more" if len(paths) > MOST_PATHS_NAMED else ""
    return WfError(
        "uncommitted_start",
        f"Run {row.id[:8]} began with your uncommitted changes to {named}{more}, and built on them or committed them."
        " A merge would land those too, though `wf diff` does not show them. Commit them as they were and merge again,"
        f" or take the run's work alone: wf diff {row.id[:8]} | git apply",
    )


def _work_of(context: Context, row: RunRow) -> _Work:
    if not row.is_placed:
        raise WfError("no_worktree", f"Run {row.id[:8]} works in the checkout of run {row.host_id[:8]}.")
    terms = git_terms(Launch.load(context.store, row.id).remote)
    if terms is None:
        raise WfError("no_worktree", f"Run {row.id[:8]} began outside a git repository, so it has no checkout.")
    logged = snapshots_of(context.store, row.id).checkout
    return _Work(terms, snapshots.Snapshot(**logged) if logged else terms.start)
