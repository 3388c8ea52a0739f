"""The git checkout of one placed run on this worker. Everything here blocks."""

from __future__ import annotations

import os
from collections.abc import Mapping

from wf.cluster import given_branches
from wf.cluster.visits import checkout_path
from wf.host import snapshots
from wf.host.branches import REMOTES, resolve_base
from wf.host.git import commit_of, git, try_git
from wf.host.merge_undo import GITLINK, changes_between
from wf.host.snapshots import Snapshot, State
from wf.runs.remote.terms import GitTerms, snapshot_ref


class TravellingCheckout:
    def __init__(self, home: str, run_id: str, epoch: int, terms: GitTerms, latest: Snapshot) -> None:
        self._home, self._run_id, self._epoch = home, run_id, epoch
        self.terms, self.latest = terms, latest
        self.root = checkout_path(home, run_id)
        self.cwd = os.path.normpath(f"{self.root}/{terms.subfolder}")

    @property
    def exists(self) -> bool:
        return os.path.isdir(f"{self.root}/.git")

    def create(self, is_top_level: bool, base_branch: str | None, submodules: bool) -> list[str]:
        """In place of any earlier one. Returns the submodules whose commit could not be fetched."""
        remote = self.terms.remote
        mirror = snapshots.fill_mirror(f"{self._home}/mirrors", remote, self.latest, refresh=is_top_level)
        snapshots.clone(mirror, remote, self.root)
        self._restore()
        # Workflows name these as local branches, as in `git diff $BASE_BRANCH`.
        named = {}
        if base_branch and (commit := commit_of(self.root, f"{REMOTES}{remote.name}/{base_branch}")):
            named[base_branch] = commit
        if self.terms.source_branch:
            named[self.terms.source_branch] = self._source_commit
        carried = self.latest.moved_branches or {}
        given_branches.give(self.root, {branch: commit for branch, commit in named.items() if branch not in carried})
        lost = self._check_out_submodules() if submodules and os.path.exists(f"{self.root}/.gitmodules") else []
        os.makedirs(self.cwd, exist_ok=True)
        return lost

    def undo_changes(self) -> None:
        if self.change():
            self._restore()
            os.makedirs(self.cwd, exist_ok=True)

    def add_branches(self, branches: Mapping[str, Snapshot]) -> list[str]:
        """Point each at its snapshot's HEAD. Returns those on which this run and the snapshot have both gone on."""
        snapshots.fetch_many(self.root, self.terms.remote, branches.values())
        return given_branches.give(self.root, {branch: snapshot.head for branch, snapshot in branches.items()})

    def change(self) -> State | None:
        state = snapshots.read_state(self.root)
        state = state._replace(moved_branches=given_branches.moved(self.root, state.branch))
        return None if state == self.latest.state else state

    def publish(self, state: State) -> Snapshot:
        ref = snapshot_ref(self._run_id, self._epoch)
        return snapshots.publish(self.root, self.terms.remote, ref, state, self.latest)

    def terms_for_copy(self) -> GitTerms:
        """For a child that only reads these files."""
        return self.terms._replace(start=self.latest, source_commit=self._source_commit)

    def terms_for_branch(self, base: str | None) -> GitTerms:
        """For a child with a branch of its own, cut from `base` or with None from HEAD."""
        commit, source_branch = resolve_base(self.root, base, self.terms.remote.name)
        state = snapshots.clean_state(self.root, commit)
        if commit == self.latest.head:
            start = Snapshot(self.latest.ref, self.latest.commit, *state)
        else:
            ref = snapshot_ref(self._run_id, f"{self._epoch}-{commit[:12]}")
            start = snapshots.publish(self.root, self.terms.remote, ref, state)
        return GitTerms(self.terms.remote, start, ".", source_branch)

    @property
    def _source_commit(self) -> str:
        return self.terms.source_commit or self.terms.start.head

    def _check_out_submodules(self) -> list[str]:
        update = ("submodule", "--quiet", "update", "--init", "--recursive")
        git(self.root, *update)
        state = self.latest.state
        moved = [each.path for each in changes_between(self.root, state.staged, state.tree) if each.new_mode == GITLINK]
        if not moved:
            return []
        # Git goes by the index, which lacks a move that was not staged.
        git(self.root, "read-tree", "--reset", state.tree)
        lost = [path for path in moved if try_git(self.root, *update, "--", f":(literal){path}").returncode]
        git(self.root, "read-tree", "--reset", state.staged)
        return lost

    def _restore(self) -> None:
        snapshots.restore(self.root, self.latest.state)
        given_branches.restore(self.root, self.latest.moved_branches or {})
