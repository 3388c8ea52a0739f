"""What became of a run's files, folded from its events: each change between two checkpoints, and who made it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Final, NamedTuple, TypeAlias

from wf.records.events import EventType

State: TypeAlias = Mapping[str, Any]
"""A checkpoint: small, plain JSON, equal exactly when the content is."""

CHANGED: Final = "files_changed"
KEPT: Final = "files_kept"
"""As `CHANGED`, for edits by hand that a person chose to go on with."""
REWIND_STARTED: Final = "rewind_started"
REWIND_FINISHED: Final = "rewind_finished"
SOURCES_WRITTEN: Final = "sources_written"
PRODUCTS_SEEN: Final = "products_seen"

CHECKOUT, ARTIFACTS = "checkout", "artifacts"
"""The places that have checkpoints. A change to any other only says that its nodes changed something."""
CHILDREN_OF = "children of "
"""With a `workflow` node's invocation, stands for the artifacts and worktrees of its child runs."""


class Address(NamedTuple):
    """One node of one run, in one iteration of the loops around it."""

    run_id: str
    path: str
    iterations: tuple[int, ...]


Lineage: TypeAlias = tuple[Address, ...]
"""A node after all that contain it, outermost first, across child runs."""


class FileChange(NamedTuple):
    id: str
    place: str
    before: State | None
    after: State | None
    """Either is None if the place could not be seen, so that a change had to be assumed."""
    by: tuple[Lineage, ...]
    """Every node that was at work. Empty for a change from outside, or by a cleanup."""
    at: int
    cleanups: tuple[Lineage, ...] = ()
    """The steps whose cleanup was at work. They are not charged, so that cleaning up makes nothing stale."""

    @property
    def is_recorded(self) -> bool:
        return self.before is not None and self.after is not None

    @property
    def is_cleanup(self) -> bool:
        return bool(self.cleanups) and not self.by

    @property
    def span(self) -> tuple[State, State]:
        assert self.before is not None and self.after is not None
        return self.before, self.after


class FileHistory:
    def __init__(self) -> None:
        self.changes: list[FileChange] = []
        """In order, without those that a rewind has undone."""
        self.latest: dict[str, State | None] = {ARTIFACTS: {}}
        self.is_rewind_due = False
        self.rewind: Mapping[str, Any] | None = None
        """The plan of one that has started and not finished."""
        self.written_sources: set[str] = set()
        """The files of child workflows that the run itself wrote, relative to its working directory."""
        self.products: dict[str, bool] = {}
        """By pattern: whether what a node `produces` was still there when the run last stopped."""

    def apply(self, kind: EventType, data: Mapping[str, Any], position: int) -> FileChange | None:
        """Returns the change that the event tells of, if any."""
        if kind in (CHANGED, KEPT):
            by, cleanups = (tuple(map(lineage_of, data.get(key, ()))) for key in ("by", "cleanups"))
            change = FileChange(data["id"], data["place"], data["before"], data["after"], by, position, cleanups)
            self.changes.append(change)
            if data["after"] is not None:
                self.latest[data["place"]] = data["after"]
            return change
        if kind == REWIND_STARTED:
            self.rewind, self.is_rewind_due = data, False
        elif kind == REWIND_FINISHED:
            undone = set(data["changes"])
            self.changes = [change for change in self.changes if change.id not in undone]
            self.latest.update(data["states"])
            self.rewind = None
        elif kind == SOURCES_WRITTEN:
            self.written_sources.update(data["files"])
        elif kind == PRODUCTS_SEEN:
            self.products.update(data["patterns"])
        return None

    def recorded(self, place: str) -> list[FileChange]:
        """The changes to a place that can be shown and undone."""
        return [each for each in self.changes if each.place == place and each.is_recorded]

    def by_nodes(self, place: str) -> list[FileChange]:
        """Those of them that the run's nodes made."""
        return [each for each in self.recorded(place) if each.by]


def lineage_of(stored: Iterable[Sequence[Any]]) -> Lineage:
    return tuple(Address(run_id, path, tuple(iterations)) for run_id, path, iterations in stored)
