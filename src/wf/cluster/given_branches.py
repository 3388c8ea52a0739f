"""The branches that wf creates in each checkout of a run: its source, its base and its children's.

If the run moves or deletes one, that change survives a move to another worker: the checkout records where wf put each
branch, and snapshots carry the differences. No other branch survives a move. Everything here blocks.
"""

from __future__ import annotations

import os
from collections.abc import Mapping

from wf.engine.base.launch import Launch
from wf.host.git.branches import HEADS, current_branch
from wf.host.git.commands import git, is_ancestor
from wf.runs.remote.files import snapshots_of
from wf.runs.remote.snapshots import MovedBranches, Snapshot, git_terms
from wf.store.rows import ENDED
from wf.store.store import Store

GIVEN = "refs/wf-given/"


def give(root: str, commits: Mapping[str, str]) -> list[str]:
    """Point each branch at its commit, unless the run has moved it. Returns those that have now gone two ways."""
    (given, tips), current = _read(root), current_branch(root)
    updates: dict[str, str | None] = {}
    diverged = []
    for branch, commit in commits.items():
        before, tip = given.get(branch), tips.get(branch)
        if before == commit:
            continue
        if branch != current and (before is None or tip in (None, before)):
            updates |= {GIVEN + branch: commit, HEADS + branch: commit}
        elif before is None or (tip and is_ancestor(root, commit, tip)):
            updates[GIVEN + branch] = commit
        else:
            diverged.append(branch)
    _write(root, updates)
    return diverged


def moved(root: str, current: str | None) -> MovedBranches | None:
    """Those that the run has moved or deleted, except the current branch, which a snapshot has anyway."""
    given, tips = _read(root)
    others = {branch: commit for branch, commit in given.items() if branch != current}
    return {
        branch: [commit, tips.get(branch)] for branch, commit in others.items() if tips.get(branch) != commit
    } or None


def restore(root: str, branches: MovedBranches) -> None:
    updates: dict[str, str | None] = {}
    for branch, (given, tip) in branches.items():
        updates |= {GIVEN + branch: given, HEADS + branch: tip}
    _write(root, updates)


def _read(root: str) -> tuple[dict[str, str], dict[str, str]]:
    """By branch: where it was put, and where it is."""
    listing = git(root, "for-each-ref", "--format=%(refname) %(objectname)", GIVEN, HEADS)
    refs = dict(line.split(" ") for line in listing.split("\n") if line)

    def under(prefix: str) -> dict[str, str]:
        return {ref.removeprefix(prefix): commit for ref, commit in refs.items() if ref.startswith(prefix)}

    return under(GIVEN), under(HEADS)


def _write(root: str, updates: Mapping[str, str | None]) -> None:
    if lines := [f"update {ref} {commit}\n" if commit else f"delete {ref}\n" for ref, commit in updates.items()]:
        git(root, "update-ref", "--stdin", stdin=os.fsencode("".join(lines)))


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
