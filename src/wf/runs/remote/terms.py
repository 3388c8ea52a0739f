"""Where a run that the cluster places gets its first working files. Stored as `Launch.remote`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from wf.host.git.remotes import Remote
from wf.records.snapshots import Snapshots
from wf.runs.remote.snapshots import Snapshot


class GitTerms(NamedTuple):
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
