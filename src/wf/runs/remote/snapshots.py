"""A checkpoint of a checkout, with all that another machine needs to put it in place, and the one a run starts from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from wf.host.checkpoints.object_store import format_of
from wf.host.checkpoints.transfer import Depot
from wf.host.files.blobs import Blobs
from wf.host.git.remotes import Anchor, Remote
from wf.records.file_changes import State
from wf.records.snapshots import Snapshots

MovedBranches = Mapping[str, Sequence[str | None]]
"""By branch: the commit that the checkout was given it at, and its tip, or None if it has been deleted."""


class Snapshot(NamedTuple):
    state: State
    staged: str
    """The tree that a commit would have."""
    anchor: Anchor
    parcel: str | None = None
    """Has all the objects, of this snapshot and of those before it, that the anchor lacks."""
    converted: str | None = None
    """For files that no worker has had yet: a tree that git is to check out, with that machine's line ends and
    filters. Only where the state's files differ from it are they meant byte for byte. Such a state has no `index`."""
    unkept: Mapping[str, Mapping[str, Any]] = {}
    """What a checkpoint only notes, by path: a large file's `content` and `modified`, or a submodule's `commit`."""
    moved_branches: MovedBranches | None = None

    @classmethod
    def load(cls, stored: Mapping[str, Any]) -> Snapshot:
        if "state" in stored:
            return cls(**{**stored, "anchor": Anchor(*stored["anchor"])})
        # The first release pushed each snapshot to the git remote, as a commit whose tree is the working tree.
        state = {"head": stored["head"], "branch": stored["branch"], "files": stored["tree"]}
        if command := stored.get("unfinished"):
            state["operation"] = {command: ""}
        anchor, moved = Anchor(stored["ref"], stored["commit"]), stored.get("moved_branches")
        return cls(state, stored["staged"], anchor, converted=stored["tree"], moved_branches=moved)

    def stored(self) -> dict[str, Any]:
        return {**self._asdict(), "anchor": list(self.anchor)}

    @property
    def head(self) -> str:
        """On a branch that has no commit yet, the one that the run began with."""
        return str(self.state["head"] or self.anchor.commit)

    @property
    def files(self) -> str:
        return str(self.state["files"])

    @property
    def checked_out(self) -> str:
        """The tree that git writes out, before the files that differ from it are put on top."""
        return self.converted or self.staged

    @property
    def for_git(self) -> list[str]:
        """The commits and trees that the repository itself must have."""
        moved = (commit for commits in (self.moved_branches or {}).values() for commit in commits if commit)
        return [*commits_of(self.state), *moved, self.staged, self.checked_out]

    @property
    def objects(self) -> list[str]:
        """The commits and trees that lead to all of it."""
        return [self.anchor.commit, *self.for_git, *objects_of(self.state)]

    def on_branch(self, branch: str) -> Snapshot:
        return self._replace(state={**self.state, "branch": branch})

    def depot(self, blobs: Blobs, store: str, repository: str) -> Depot:
        """With this snapshot in it. The repository must have the anchor."""
        depot = Depot(blobs, store, repository, format_of(self.files))
        depot.receive(self.parcel)
        return depot


def of_commit(depot: Depot, commit: str, anchor: Anchor) -> Snapshot:
    """A clean checkout of it."""
    tree = depot.tree_of(commit)
    return Snapshot({"head": commit, "branch": None, "files": tree}, tree, anchor, converted=tree)


def commits_of(state: State) -> list[str]:
    """HEAD, and those that are being merged, picked or reverted."""
    return " ".join([state.get("head") or "", *state.get("operation", {}).values()]).split()


def objects_of(state: State) -> list[str]:
    return [*commits_of(state), *(state[key] for key in ("files", "index") if key in state)]


class GitTerms(NamedTuple):
    """Where a run that the cluster places gets its first checkout. Stored as `Launch.remote`."""

    remote: Remote
    start: Snapshot
    subfolder: str = "."
    """The working directory, within the checkout."""
    source_branch: str | None = None
    """What a run with a branch of its own is merged back into."""
    source_commit: str | None = None
    """Where that branch stood, for a read-only child, whose `start` has its parent's commits on top."""

    def stored(self) -> dict[str, Any]:
        terms = {**self._asdict(), "remote": self.remote._asdict(), "start": self.start.stored()}
        return {"placed": True, "git": terms}

    def latest(self, logged: Snapshots, own_branch: str | None = None) -> Snapshot:
        if logged.checkout:
            return Snapshot.load(logged.checkout)
        return self.start.on_branch(own_branch) if own_branch else self.start


def git_terms(remote: Mapping[str, Any] | None) -> GitTerms | None:
    """None for a run that was started outside a repository."""
    terms = (remote or {}).get("git")
    if terms is None:
        return None
    return GitTerms(**{**terms, "remote": Remote(**terms["remote"]), "start": Snapshot.load(terms["start"])})
