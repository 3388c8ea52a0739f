"""Tells a remote run's work from the uncommitted files that it was started with. Everything here blocks."""

from __future__ import annotations

import os
from typing import NamedTuple

from wf.host.checkpoints.transfer import Depot
from wf.runs.remote.snapshots import Snapshot
from wf.runs.remote.unpacking import as_committed


class Trees(NamedTuple):
    """A snapshot as git would commit it."""

    head: str
    committed: str
    staged: str
    tree: str

    @classmethod
    def of(cls, depot: Depot, snapshot: Snapshot) -> Trees:
        return cls(snapshot.head, depot.tree_of(snapshot.head), snapshot.staged, as_committed(depot, snapshot))


class OwnWork(NamedTuple):
    tree: str
    """The run's last files, less the uncommitted changes that it began with and left alone."""
    entangled: set[str]
    """The paths of those that it built on or committed, which cannot be left out."""
    changes_the_uncommitted: bool = False
    """Whether it edited or undid any of them."""


def own_work(depot: Depot, start: Trees, latest: Trees) -> OwnWork:
    uncommitted = depot.changes(start.committed, start.tree).keys()
    staged = depot.changes(start.committed, start.staged).keys()
    if not (uncommitted or staged):
        return OwnWork(latest.tree, set())
    worked_on = depot.changes(start.tree, latest.tree)
    as_in_head = depot.changes(latest.tree, latest.committed)
    left_alone = {path: as_in_head[path] for path in uncommitted if path in as_in_head and path not in worked_on}
    tree = depot.with_changes(latest.tree, left_alone)
    # A deleted file that is put back takes the place of a folder which the run has made under its name.
    displaced = depot.changes(latest.tree, tree).keys() - left_alone.keys()
    built_on = uncommitted & worked_on.keys() & as_in_head.keys()
    committed = (uncommitted | staged) & _paths_in_commits(depot, start.head, latest.head)
    entangled = built_on | committed | (set(left_alone) if displaced else set())
    return OwnWork(latest.tree if displaced else tree, entangled, not uncommitted.isdisjoint(worked_on))


def _paths_in_commits(depot: Depot, base: str, tip: str) -> set[str]:
    commits = depot.git("rev-list", tip, f"^{base}", "--")
    options = ("--stdin", "--root", "-r", "-c", "-z", "--name-only", "--no-commit-id", "--no-renames")
    return set(os.fsdecode(depot.git("diff-tree", *options, stdin=commits)).split("\0"))
