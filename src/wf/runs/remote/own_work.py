"""Tells a remote run's work from the uncommitted files that it was started with. Everything here blocks."""

from __future__ import annotations

from typing import NamedTuple

from wf.host.git import git
from wf.host.snapshots import Snapshot
from wf.runs.remote.trees import changes, with_changes


class OwnWork(NamedTuple):
    tree: str
    """The run's last files, less the uncommitted changes that it began with and left alone."""
    entangled: set[str]
    """The paths of those that it built on or committed, which cannot be left out."""
    changes_the_uncommitted: bool = False
    """Whether it edited or undid any of them."""


def own_work(repository: str, start: Snapshot, latest: Snapshot) -> OwnWork:
    uncommitted = changes(repository, start.head, start.tree).keys()
    staged = changes(repository, start.head, start.staged).keys()
    if not (uncommitted or staged):
        return OwnWork(latest.tree, set())
    worked_on = changes(repository, start.tree, latest.tree)
    as_in_head = changes(repository, latest.tree, latest.head)
    left_alone = {path: as_in_head[path] for path in uncommitted if path in as_in_head and path not in worked_on}
    tree = with_changes(repository, latest.tree, left_alone)
    # A deleted file that is put back takes the place of a folder which the run has made under its name.
    displaced = changes(repository, latest.tree, tree).keys() - left_alone.keys()
    built_on = uncommitted & worked_on.keys() & as_in_head.keys()
    committed = (uncommitted | staged) & _paths_in_commits(repository, start.head, latest.head)
    entangled = built_on | committed | (set(left_alone) if displaced else set())
    return OwnWork(latest.tree if displaced else tree, entangled, not uncommitted.isdisjoint(worked_on))


def _paths_in_commits(repository: str, base: str, tip: str) -> set[str]:
    commits = git(repository, "rev-list", tip, f"^{base}", "--")
    options = ("--stdin", "--root", "-r", "-c", "-z", "--name-only", "--no-commit-id", "--no-renames")
    return set(git(repository, "diff-tree", *options, stdin=f"{commits}\n".encode()).split("\0")) if commits else set()
