"""What the servers of one project keep in the store. It outlives them, and the runs that they start."""

from __future__ import annotations

import logging
from typing import Any

from wf.host.files.folders import project_key
from wf.host.git.projects import filing_path
from wf.records.clock import iso
from wf.runs.context import Context
from wf.store.store import Notes

SERVER = "server"
"""Stands where a trigger's id does, for the state of the server that last looked at the base."""

log = logging.getLogger(__name__)


class Shelf:
    """The notes whose names share a prefix."""

    def __init__(self, notes: Notes, prefix: str) -> None:
        self._notes, self._prefix = notes, prefix

    def get(self, name: str) -> Any:
        return self._notes.get(self._prefix + name)

    def all(self) -> dict[str, Any]:
        return {name.removeprefix(self._prefix): value for name, value in self._notes.starting(self._prefix).items()}

    def swap(self, name: str, old: Any, new: Any) -> bool:
        return self._notes.swap(self._prefix + name, old, new)

    def first(self, name: str, value: Any) -> Any:
        """Store the value unless there is one, and return the one that stands."""
        return self.get(name) or (value if self.swap(name, None, value) else self.get(name))

    def update(self, name: str, **changes: Any) -> None:
        while True:
            old = self.get(name)
            if (new := {**(old or {}), **changes}) == old or self.swap(name, old, new):
                return


class Memory:
    def __init__(self, context: Context) -> None:
        self._clock, notes = context.clock, context.store.notes
        self.project = project_key(filing_path(context.home, context.places.project))
        self.states = Shelf(notes, f"triggers:{self.project}:state:")
        """By trigger: `last_run`, `error`, `error_at`, and the time up to which it is `done`."""
        self.started = Shelf(notes, f"triggers:{self.project}:started:")
        """The id of every run that a trigger has started, even if `wf clean` has deleted the run."""
        self.unfinished = Shelf(notes, f"triggers:{self.project}:unfinished:")
        """By run: its `trigger`, its `queue` with that queue's `capacity`, and the further `tries` that it has had."""
        self.bodies = Shelf(notes, f"triggers:{self.project}:body:")
        """By the digest of a signed body: the delivery that first brought it."""

    def set_error(self, trigger_id: str, error: str | None) -> None:
        """An error keeps the time at which it first came, and is logged then."""
        if (self.states.get(trigger_id) or {}).get("error") != error:
            self.states.update(trigger_id, error=error, error_at=error and iso(self._clock.time()))
            if error:
                log.warning("%s: %s", trigger_id, error)
