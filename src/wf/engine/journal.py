"""The owner's pen: events go into the fold at once, and into the store in batches.

Whoever is about to act on the world calls `flush` first. Otherwise a batch is committed a moment after its first
event, so that a node's end and its dependants' starts share a transaction.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from wf.engine.observer import Observer
from wf.engine.transcript import Transcript
from wf.errors import WfError
from wf.records.events import Event
from wf.records.history import History
from wf.records.reader import RecordError, read_row
from wf.records.transcript import transcript_line
from wf.store.log import charged, new_event
from wf.store.rows import Change, RunRow, Usage
from wf.store.store import Store

BATCH_SECONDS = 0.003
STREAM_BATCH_SECONDS = 0.25


def fold_history(store: Store, run_id: str) -> History:
    history = History()
    store.log.require_whole(run_id)
    for event in store.log.read(run_id, provider_events=False):
        row = read_row(event)
        if row and row.event_type == "node_completed" and "node_output" not in row.data:
            raise RecordError(run_id, row.path, "it lacks its output")
        history.apply(event)
    return history


class Journal:
    def __init__(
        self,
        store: Store,
        row: RunRow,
        ancestors: Sequence[str],
        transcript: Transcript,
        observer: Observer,
        on_broken: Callable[[WfError], None],
    ) -> None:
        """`row` is the run as claimed, with the new epoch."""
        self.history = fold_history(store, row.id) if row.epoch > 1 or isinstance(self, Rehearsal) else History()
        self.status = row.status
        self.document = row.document
        self.change = Change()
        self._store, self._row, self._ancestors = store, row, ancestors
        self._transcript, self._observer, self._on_broken = transcript, observer, on_broken
        self._lines: list[Mapping[str, Any]] = []
        """Events, and lines for the transcript alone, in their order."""
        self._untold: list[Mapping[str, Any]] = []
        """The same, once committed."""
        self._totals_changed = False
        self._timer: asyncio.TimerHandle | None = None
        self._broken: WfError | None = None
        self._loop = asyncio.get_running_loop()

    def add(self, event_type: str, path: str | None, data: Mapping[str, Any], within: float = BATCH_SECONDS) -> Event:
        event = new_event(self._row.id, event_type, path, data)
        self._totals_changed |= self.history.apply(event)
        self.change.events.append(event)
        self._lines.append(event)
        self.flush_soon(within)
        return event

    def add_line(self, line: Mapping[str, Any]) -> None:
        """A line for the transcript alone."""
        self._lines.append(line)

    def set_status(self, status: str) -> None:
        self.status = self.change.status = status

    def update_document(self, **keys: Any) -> None:
        self.document = self.change.document = {**self.document, **keys}

    def charge(self, usage: Usage) -> None:
        self.change.usage = charged(self.change.usage, usage)

    def flush_soon(self, within: float = BATCH_SECONDS) -> None:
        if self._timer is None or (within <= BATCH_SECONDS and self._timer.when() > self._loop.time() + within):
            if self._timer is not None:
                self._timer.cancel()
            self._timer = self._loop.call_later(within, self._flush_unattended)

    def postpone(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = self._loop.call_later(STREAM_BATCH_SECONDS, self._flush_unattended)

    def flush_if_pending(self) -> None:
        if self._timer is not None:
            self.flush()

    def flush_before_spawning(self) -> None:
        """The transcript and the observer hear of it a moment later, while the process is already starting up."""
        if self._timer is not None:
            self._commit()
            self._loop.call_soon(self._tell)

    def flush(self) -> None:
        """Commit now. With nothing to write, this is a heartbeat, which also notices a lost ownership."""
        self._commit()
        self._tell()

    def _commit(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if self._broken:
            raise self._broken
        change, self.change = self.change, Change()
        if self._totals_changed:
            change.totals, self._totals_changed = self.history.totals.metadata(), False
        try:
            self._store.log.commit(self._row, self._row.epoch, change, self._ancestors)
        except WfError as error:
            # The fold is now ahead of the store, so nothing more may be written from it.
            self._broken = error
            self._on_broken(error)
            raise
        self._untold += self._lines
        self._lines = []

    def _tell(self) -> None:
        untold, self._untold = self._untold, []
        if lines := [line for each in untold if (line := transcript_line(each) if "event_type" in each else each)]:
            try:
                self._transcript.append(lines)
            except OSError as error:
                self._observer.warn(f"The transcript could not be written ({error}). The run's events are safe.")
        for each in untold:
            if "event_type" in each:
                self._observer.event(cast(Event, each))

    def _flush_unattended(self) -> None:
        try:
            self.flush()
        except WfError:
            return  # `on_broken` has stopped the run.


class Rehearsal(Journal):
    """Events go into the fold alone."""

    def flush_soon(self, within: float = BATCH_SECONDS) -> None:
        pass

    def flush(self) -> None:
        pass
