"""The git checkout of one placed run on this worker. Everything here blocks."""

from __future__ import annotations

import os
from collections.abc import Mapping

from wf.cluster.visits import checkout_path
from wf.host import snapshots
from wf.host.branches import REMOTES, resolve_base
from wf.host.git import git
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

    def create(self, is_top_level: bool, base_branch: str | None, submodules: bool) -> None:
        """In place of any earlier one."""
        remote = self.terms.remote
        mirror = snapshots.fill_mirror(f"{self._home}/mirrors", remote, self.latest, refresh=is_top_level)
        snapshots.clone(mirror, remote, self.root)
        snapshots.restore(self.root, self.latest.state)
        # Workflows name these as local branches, as in `git diff $BASE_BRANCH`.
        if self.terms.source_branch not in (None, self.latest.branch):
            git(self.root, "update-ref", f"refs/heads/{self.terms.source_branch}", self.terms.start.head)
        if base_branch not in (None, self.latest.branch, self.terms.source_branch):
            snapshots.ensure_branch(self.root, str(base_branch), f"{REMOTES}{remote.name}/{base_branch}")
        if submodules and os.path.exists(f"{self.root}/.gitmodules"):
            git(self.root, "submodule", "--quiet", "update", "--init", "--recursive")
        os.makedirs(self.cwd, exist_ok=True)

    def undo_changes(self) -> None:
        if self.change():
            snapshots.restore(self.root, self.latest.state)
            os.makedirs(self.cwd, exist_ok=True)

    def add_branches(self, branches: Mapping[str, Snapshot]) -> None:
        """But for the one that is checked out, which this run has made its own."""
        if others := {name: snapshot for name, snapshot in branches.items() if name != self.latest.branch}:
            snapshots.fetch_branches(self.root, self.terms.remote, others)

    def change(self) -> State | None:
        state = snapshots.read_state(self.root)
        return None if state == self.latest.state else state

    def publish(self, state: State) -> Snapshot:
        ref = snapshot_ref(self._run_id, self._epoch)
        return snapshots.publish(self.root, self.terms.remote, ref, state, self.latest)

    def terms_for_copy(self) -> GitTerms:
        """For a child that only reads these files."""
        return self.terms._replace(start=self.latest)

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
