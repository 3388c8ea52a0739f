"""On one machine a child's worktree shares its branch with the parent. In a cluster the branch has to be fetched."""

from __future__ import annotations

from wf.engine.base.launch import Launch
from wf.runs.remote.files import snapshots_of
from wf.runs.remote.snapshots import Snapshot
from wf.runs.remote.terms import git_terms
from wf.store.rows import ENDED
from wf.store.store import Store


def branches_of_children(store: Store, invocation_id: str) -> dict[str, Snapshot]:
    """By branch, how the children of one `workflow` node left it. Empty until they have all ended."""
    children = store.runs.started_by(invocation_id)
    if any(status not in ENDED for _, status, _ in children):
        return {}
    branches = {}
    for child_id, _, _ in children:
        launch = Launch.load(store, child_id)
        if not launch.worktree or (terms := git_terms(launch.remote)) is None:
            return {}  # They are all alike.
        if workspace := store.runs.get(child_id).document["workspace"]:
            branches[workspace["branch"]] = terms.latest(snapshots_of(store, child_id))
    return branches
