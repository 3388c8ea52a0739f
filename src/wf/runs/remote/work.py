"""What a remote run did to its checkout, read from its snapshots: as a patch, or as a branch that can be merged."""

from __future__ import annotations

import os
from typing import Final, NamedTuple

from wf.engine.base.launch import Launch
from wf.errors import WfError
from wf.host.checkpoints.checkout import Checkout
from wf.host.checkpoints.transfer import Depot
from wf.host.files.blobs import Blobs
from wf.host.files.folders import worktree_name
from wf.host.git import remotes
from wf.host.git.branches import HEADS, branch_tips, missing_identity, trial_merge
from wf.host.git.commands import commit_of, find_root, git, is_ancestor
from wf.host.git.worktrees import Workspace
from wf.runs.context import Context
from wf.runs.diffs import Tell, select, spans_of
from wf.runs.remote.files import snapshots_of
from wf.runs.remote.snapshots import GitTerms, Snapshot, git_terms, of_commit
from wf.runs.remote.unpacking import as_committed
from wf.store.rows import RunRow

MOST_PATHS_NAMED = 20
COMMITTED: Final = "work_committed"
"""Says which commit was made of which snapshot, so that a later merge can build on it."""


class _Work(NamedTuple):
    terms: GitTerms
    latest: Snapshot
    has_worktree: bool
    """Then all that differs from its first commit is its work, as on one machine."""

    def start(self, depot: Depot) -> Trees:
        start = self.terms.start
        return Trees.of(depot, of_commit(depot, start.head, start.anchor) if self.has_worktree else start)


class _Landed(NamedTuple):
    """What the source branch has of the run already. Before any merge, that is nothing."""

    commit: str | None
    tree: str
    own: OwnWork


class _Stored(Checkout):
    """A checkout on another machine, whose checkpoints borrow from the repository at `path`, which may be bare."""

    @property
    def root(self) -> str:
        return self.path


def remote_diff(context: Context, row: RunRow, node: str | None = None, tell: Tell = lambda note: None) -> bytes:
    """Of all that has left the worker, which a node's changes do when it ends."""
    if node is None and row.is_placed:
        work = _work_of(context, row)
        depot = _depot(context, row, work, _clone_for(context, work))
        trees = (work.start(depot).tree, Trees.of(depot, work.latest).tree)
        return depot.git("diff-tree", "--patch", "--binary", "--find-renames", "--ignore-submodules=none", *trees, "--")
    selection = select(context, row, node, tell)
    sent = snapshots_of(context.store, selection.host.id).changes  # First, so that the snapshot has them all.
    work = _work_of(context, selection.host)
    depot = _depot(context, row, work, _clone_for(context, work))
    place, changes = _Stored(depot.repository, depot.store), [each for each in selection.changes if each.id in sent]
    return b"".join(map(place.patch, spans_of(selection._replace(changes=changes), place)))


def bring_branch(context: Context, row: RunRow, message: str) -> Workspace:
    """Put the work on a branch of the repository that this command runs in. The result has no folder."""
    work, root = _work_of(context, row), find_root(context.places.cwd)
    if root is None:
        raise WfError("not_a_repository", f"Run {row.id[:8]} is merged from a clone of {work.terms.remote.url}.")
    source = work.terms.source_branch
    tip = _Commits(context, row, _depot(context, row, work, root), message, source).tip_for(work)
    branch = f"wf/{worktree_name(row.document['workflow_name'], row.id)}"
    existing = commit_of(root, HEADS + branch)
    if existing and not is_ancestor(root, existing, tip):
        branch = f"{branch}-{tip[:12]}"  # The branch has commits that this snapshot lacks, and keeps them.
    git(root, "branch", "--force", "--no-track", branch, tip)
    nowhere = os.path.join(context.folders(row).worktrees, row.id)
    return Workspace(nowhere, branch, work.terms.start.head, source, root)


class _Commits:
    """Makes the commits that carry a run's work into its source branch."""

    def __init__(self, context: Context, row: RunRow, depot: Depot, message: str, source: str | None) -> None:
        self._log, self._row, self._depot, self._root = context.store.log, row, depot, depot.repository
        self._message, self._source = message.encode(errors="replace"), source
        self._target = next(iter(branch_tips(self._root, source)), None) if source else None
        # With the run's own date, a second merge makes the same commit.
        date = row.document["completed_at"] or row.document["started_at"]
        self._env = {**missing_identity(self._root), "GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
        events = self._log.read(row.id, provider_events=False)
        self._made = {each["data"]["tip"]: each["data"] for each in events if each["event_type"] == COMMITTED}

    def tip_for(self, work: _Work) -> str:
        start, latest = work.start(self._depot), Trees.of(self._depot, work.latest)
        own, landed = own_work(self._depot, start, latest), self._landed(start)
        self._depot.hand_over([*start, *latest, own.tree, landed.tree], [work.latest.anchor.commit])
        tip = commit = self._commit_work(own.tree, latest.head, landed.commit)
        if self._is_merged(commit) and (own.entangled or latest.tree == landed.tree):
            return commit
        if unshown := self._not_committed_since(start, landed, own.entangled - landed.own.entangled):
            raise _unshown_error(self._row, unshown)
        if self._target and (own.changes_the_uncommitted or landed.own.changes_the_uncommitted):
            tip = self._merged_from(landed.tree, latest.tree, commit, self._target)
        if tip not in self._made and not self._is_merged(tip):
            self._log.note(self._row.id, COMMITTED, None, {"tip": tip, "commit": commit, "of": work.latest.stored()})
        return tip

    def _landed(self, start: Trees) -> _Landed:
        if tip := next(filter(self._is_merged, reversed(self._made)), None):
            then = Trees.of(self._depot, Snapshot.load(self._made[tip]["of"]))
            return _Landed(self._made[tip]["commit"], then.tree, own_work(self._depot, start, then))
        return _Landed(None, start.tree, OwnWork(start.committed, set()))

    def _commit_work(self, tree: str, head: str, landed: str | None) -> str:
        """On top of what has landed, or git would take the run's two versions of a file for a conflict."""
        parents = [head]
        if landed and not is_ancestor(self._root, landed, head):
            parents = [landed] if is_ancestor(self._root, head, landed) else [landed, head]
        is_committed = len(parents) == 1 and tree == self._depot.tree_of(parents[0])
        return parents[0] if is_committed else self._commit(tree, *parents)

    def _merged_from(self, base: str, tree: str, tip: str, target: str) -> str:
        """Git would merge from the last commit, and so take the undoing of an uncommitted change for no change."""
        start, theirs = self._commit(base), self._depot.tree_of(target)
        merged, conflicts = trial_merge(self._root, self._commit(theirs, start), self._commit(tree, start))
        if conflicts is not None:
            run = self._row.id[:8]
            advice = f"To resolve it by hand: wf diff {run} | git apply --3way"
            raise WfError("merge_conflict", f"Run {run} conflicts with {self._source}. {advice}")
        return tip if merged == theirs else self._commit(merged, *dict.fromkeys((target, tip)))

    def _not_committed_since(self, start: Trees, landed: _Landed, paths: set[str]) -> list[str]:
        """Those of the files that the run began with which the source branch still lacks."""
        if not (self._target and paths):
            return sorted(paths)
        changes, theirs = self._depot.changes, self._depot.tree_of(self._target)
        only_staged = changes(start.committed, start.staged).keys() - changes(start.committed, start.tree).keys()
        lacking = changes(theirs, start.tree).keys() & changes(theirs, landed.tree).keys()
        return sorted(paths & (lacking | only_staged))

    def _is_merged(self, commit: str) -> bool:
        return self._target is not None and is_ancestor(self._root, commit, self._target)

    def _commit(self, tree: str, *parents: str) -> str:
        options = (word for parent in parents for word in ("-p", parent))
        return git(self._root, "commit-tree", *options, tree, stdin=self._message, env=self._env)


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
    launch = Launch.load(context.store, row.id)
    if (terms := git_terms(launch.remote)) is None:
        raise WfError("no_worktree", f"Run {row.id[:8]} began outside a git repository, so it has no checkout.")
    return _Work(terms, terms.latest(snapshots_of(context.store, row.id)), launch.worktree)


def _clone_for(context: Context, work: _Work) -> str | None:
    root = find_root(context.places.cwd)
    return root if root and commit_of(root, work.latest.anchor.commit) else None


def _depot(context: Context, row: RunRow, work: _Work, repository: str | None) -> Depot:
    """With all of the run's snapshots. Without a repository of the user's, it leans on this machine's mirror."""
    remote, anchor = work.terms.remote, work.latest.anchor
    if repository is None:
        repository = remotes.fill_mirror(context.home, remote, anchor)
    elif commit_of(repository, anchor.commit) is None:
        remotes.fetch(repository, remote, anchor.ref)
    return work.latest.depot(Blobs(), context.folders(row).checkpoints, repository)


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
    """Tells the run's work from the uncommitted files that it was started with."""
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
