"""The git checkout of one placed run on this worker. Everything here blocks."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from wf.cluster import given_branches
from wf.cluster.local_files import checkout_path
from wf.host.checkpoints.checkout import Checkout
from wf.host.checkpoints.transfer import Depot
from wf.host.files.blobs import Blobs
from wf.host.files.writing import write_atomically
from wf.host.git import remotes
from wf.host.git.branches import REMOTES, resolve_base
from wf.host.git.commands import commit_of, git, try_git
from wf.language.places import is_within
from wf.records.file_changes import State
from wf.runs.remote import packing, unpacking
from wf.runs.remote.snapshots import GitTerms, Snapshot, of_commit

_ARRIVAL = ".git/wf-arrival"
"""No file of the checkout was younger than this one when it had been made and set up."""


class WorkerCheckout:
    def __init__(self, blobs: Blobs, home: str, run_id: str, store: str, terms: GitTerms, latest: Snapshot) -> None:
        self._blobs, self._home, self._store = blobs, home, store
        self.terms, self.latest = terms, latest
        self.root = checkout_path(home, run_id)
        self.cwd = os.path.normpath(f"{self.root}/{terms.subfolder}")

    @property
    def exists(self) -> bool:
        return os.path.isdir(f"{self.root}/.git")

    def create(self, is_top_level: bool, base_branch: str | None, submodules: bool, past: Sequence[State]) -> list[str]:
        """In place of any earlier one. Returns the submodules whose commit could not be fetched."""
        remote = self.terms.remote
        mirror = remotes.fill_mirror(self._home, remote, self.latest.anchor, refresh=is_top_level)
        unpacking.check_out(self._blobs, self._store, mirror, remote, self.root, self.latest, past)
        carried = self.latest.moved_branches or {}
        given_branches.restore(self.root, carried)
        # Workflows name these as local branches, as in `git diff $BASE_BRANCH`.
        named = {}
        if base_branch and (commit := commit_of(self.root, f"{REMOTES}{remote.name}/{base_branch}")):
            named[base_branch] = commit
        if self.terms.source_branch:
            self._depot.hand_over([self._source_commit], [self.latest.anchor.commit])
            named[self.terms.source_branch] = self._source_commit
        given_branches.give(self.root, {branch: commit for branch, commit in named.items() if branch not in carried})
        lost = self._check_out_submodules() if submodules and os.path.exists(f"{self.root}/.gitmodules") else []
        os.makedirs(self.cwd, exist_ok=True)
        return lost

    def note_arrival(self) -> None:
        write_atomically(f"{self.root}/{_ARRIVAL}", [])

    def was_brought(self, path: str, written_at: float, work: Sequence[tuple[State, State]]) -> bool:
        """Whether the file came with the checkout, and is none of those that changed in `work`."""
        root, arrival = os.path.realpath(self.root), f"{self.root}/{_ARRIVAL}"
        path = os.path.realpath(path)
        if not (is_within(path, root) and os.path.exists(arrival) and written_at <= os.stat(arrival).st_ctime):
            return False
        return not any(os.path.relpath(path, root) in paths for paths in Checkout(root, self._store).changed(work))

    def state(self) -> State:
        return Checkout(self.root, self._store).scan().state or {}

    def put_back(self, state: State) -> None:
        unpacking.put_back(self._depot, self.latest, state)
        given_branches.restore(self.root, self.latest.moved_branches or {})
        os.makedirs(self.cwd, exist_ok=True)

    def add_branches(self, branches: Mapping[str, Snapshot]) -> list[str]:
        """Point each at its snapshot's HEAD. Returns those on which this run and the snapshot have both gone on."""
        depot, heads = self._depot, {branch: snapshot.head for branch, snapshot in branches.items()}
        for anchor in {snapshot.anchor for snapshot in branches.values()}:
            remotes.fill_mirror(self._home, self.terms.remote, anchor)
        for snapshot in branches.values():
            depot.receive(snapshot.parcel)
        depot.hand_over(heads.values(), [self.latest.head])
        return given_branches.give(self.root, heads)

    def send(self, state: State, passed: Sequence[State]) -> None:
        """Make `state` the latest snapshot. The `passed` ones go with it."""
        moved = given_branches.moved(self.root, state["branch"])
        if passed or (state, moved) != (self.latest.state, self.latest.moved_branches):
            self.latest = packing.pack_next(self._depot, self.latest, state, moved, passed)

    def terms_for_copy(self) -> GitTerms:
        """For a child that only reads these files."""
        return self.terms._replace(start=self.latest, source_commit=self._source_commit)

    def terms_for_branch(self, base: str | None, work: Sequence[tuple[State, State]] | None) -> GitTerms:
        """For a child with a branch of its own, cut from `base`.

        With None it is cut from HEAD, and takes the uncommitted files that changed in `work`, or with None all of them.
        """
        depot, latest = self._depot, self.latest
        commit, source_branch = resolve_base(self.root, base or latest.head, self.terms.remote.name)
        start = of_commit(depot, commit, latest.anchor)
        if base is None:
            spans = [(start.files, latest.files)] if work is None else [(a["files"], b["files"]) for a, b in work]
            paths = {path for changes in depot.objects.differences(spans) for path in changes}
            start, source_branch = packing.with_files_of(depot, start, latest, paths), latest.state["branch"]
        return GitTerms(self.terms.remote, packing.send(depot, start, latest), ".", source_branch)

    @property
    def _depot(self) -> Depot:
        return self.latest.depot(self._blobs, self._store, self.root)

    @property
    def _source_commit(self) -> str:
        return self.terms.source_commit or self.terms.start.head

    def _check_out_submodules(self) -> list[str]:
        git(self.root, "submodule", "--quiet", "update", "--init", "--recursive")
        # Git goes by the index, which lacks a move that was not staged.
        noted = {path: note["commit"] for path, note in self.latest.unkept.items() if note.get("commit")}
        return [path for path, commit in noted.items() if not _move_submodule(f"{self.root}/{path}", commit)]


def _move_submodule(folder: str, commit: str) -> bool:
    if not os.path.lexists(f"{folder}/.git"):
        return False
    if commit_of(folder, commit) is None:
        try_git(folder, "fetch", "--quiet", "origin", commit)
    return try_git(folder, "checkout", "--quiet", "--detach", "--recurse-submodules", commit).returncode == 0
