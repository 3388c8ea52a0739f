"""The only way in which an owner writes to its run: into the fold at once, and into the store in batches.

Whoever is about to act on the world calls `commit` first. Otherwise a batch is committed a moment after its first
event, so that a node's end and its dependants' starts share a transaction.

The fold has the exact text. All that leaves this process, for the store, the transcript or the observer, is masked.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from wf.engine.base.masking import masked, masked_document, sealed_event, sealed_launch, unsealed_event
from wf.engine.log.readers import Observer, Transcript
from wf.errors import WfError
from wf.host.files.vault import Vault
from wf.records.events import Event, EventType, NodePath, RunStatus
from wf.records.history import History
from wf.records.reader import RecordError, read_row
from wf.records.transcript import transcript_line
from wf.store.inbox import ACCEPTED, CHILDREN_MOVED
from wf.store.log import charged, new_event
from wf.store.rows import SEAL, Change, Message, RunRow, Usage, without_seal
from wf.store.store import Store

BATCH_SECONDS = 0.003
STREAM_BATCH_SECONDS = 0.25


def fold_history(store: Store, run_id: str, vault: Vault | None = None) -> History:
    """Masked, unless the run's vault is given."""
    history = History()
    store.log.require_whole(run_id)
    for stored in store.log.read(run_id, provider_events=False, as_stored=vault is not None):
        event = unsealed_event(stored, vault) if vault else stored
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
        vault: Vault,
        transcript: Transcript,
        observer: Observer,
        on_broken: Callable[[WfError], None],
    ) -> None:
        """`row` is the run as claimed, with the new epoch."""
        self.store, self.row, self.ancestors, self._vault = store, row, ancestors, vault
        self.history = fold_history(store, row.id, vault) if row.epoch > 1 or isinstance(self, Rehearsal) else History()
        self.status, self.document = row.status, row.document
        self._transcript, self._observer, self._on_broken = transcript, observer, on_broken
        self._change = Change()
        self._shown: list[dict[str, Any]] = []
        self._lines: list[Mapping[str, Any]] = []
        """Events, and lines for the transcript alone, in their order."""
        self._untold: list[Mapping[str, Any]] = []
        """The same, once committed."""
        self._totals_changed = False
        self._timer: asyncio.TimerHandle | None = None
        self._broken: WfError | None = None
        self._loop = asyncio.get_running_loop()

    def add(
        self, event_type: EventType, path: NodePath | None, data: Mapping[str, Any], within: float = BATCH_SECONDS
    ) -> None:
        event = new_event(self.row.id, event_type, path, data)
        self._totals_changed |= self.history.apply(event)
        self._change.events.append(event)
        self._lines.append(event)
        self._commit_within(within)

    def add_line(self, line: Mapping[str, Any]) -> None:
        """A line for the transcript alone."""
        self._lines.append(masked(line, self._vault.masker))

    def notice(self, path: NodePath | None, message: str) -> None:
        self.add("run_notice", path, {"message": message})

    def set_status(self, status: RunStatus) -> None:
        self.status = self._change.status = status

    def update_document(self, **keys: Any) -> None:
        self.document = self._change.document = {**self.document, **keys}

    def update_metadata(self, **keys: Any) -> None:
        """None removes a key."""
        merged = {**self.document["metadata"], **keys}
        self.update_document(metadata={key: value for key, value in merged.items() if value is not None})

    def update_launch(self, keys: Mapping[str, Any]) -> None:
        """With all the keys that this wf knows."""
        self._change.launch = {**self.store.runs.launch(self.row.id), **keys}
        self._change.launch.pop(SEAL, None)

    def set_ceilings(self, ceilings: dict[str, Any]) -> None:
        self._change.budget = ceilings

    def charge(self, usage: Usage) -> None:
        self._change.usage = charged(self._change.usage, usage)

    def show_attempts(self, attempts: list[dict[str, Any]]) -> None:
        """Commit what `wf status` lists as under way, if that has changed."""
        if attempts != self._shown:
            self._shown = self._change.active = attempts
            self.commit()

    def open_pause(self, occurrence: str, shown: dict[str, Any]) -> None:
        self._change.pauses[occurrence] = shown
        self._commit_within(BATCH_SECONDS)

    def close_pause(self, occurrence: str) -> None:
        self._change.pauses[occurrence] = None

    def settle_messages(self, subjects: Iterable[str], outcome: str | None = ACCEPTED) -> None:
        """Say what became of these messages in the inbox. None puts them back among those that wait."""
        self._change.outcomes.update(dict.fromkeys(subjects, outcome))

    def tell_parent(self, parent_id: str) -> None:
        """That this run's status changes with the next commit."""
        if self._change.usage:
            # Usage locks the ancestors' rows and this locks their inbox. One transaction with both could deadlock.
            self.commit()
        self._change.for_parent = Message(parent_id, CHILDREN_MOVED, {})

    def make_durable(self) -> None:
        """Have the next commit outlast a power cut."""
        self._change.durable = True

    def linger(self) -> None:
        """More is about to follow, and can share the transaction."""
        if self._timer is not None:
            self._timer.cancel()
            self._timer = self._loop.call_later(STREAM_BATCH_SECONDS, self._commit_unattended)

    def commit(self) -> None:
        """The transcript and the observer hear of it a moment later, so that they hold up no process's start."""
        if self._broken or not self._change.is_empty:
            self._write()
            self._loop.call_soon(self._tell)

    def heartbeat(self) -> None:
        """Commit even if there is nothing to write. It raises if another process has taken the run over."""
        self._write()
        self._tell()

    def release(self) -> None:
        """Commit, and give up ownership in the same transaction."""
        self._change.release = True
        self.heartbeat()

    def _commit_within(self, seconds: float) -> None:
        if self._timer is None or (seconds <= BATCH_SECONDS and self._timer.when() > self._loop.time() + seconds):
            if self._timer is not None:
                self._timer.cancel()
            self._timer = self._loop.call_later(seconds, self._commit_unattended)

    def _write(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if self._broken:
            raise self._broken
        change, self._change = self._change, Change()
        if self._totals_changed:
            change.totals, self._totals_changed = self.history.spend_metadata(), False
        try:
            self._mask(change)
            self.store.log.commit(self.row, self.row.epoch, change, self.ancestors)
        except WfError as error:
            # The fold is now ahead of the store, so nothing more may be written from it.
            self._broken = error
            self._on_broken(error)
            raise
        stored = map(without_seal, change.events)
        self._untold += [next(stored) if "event_type" in each else each for each in self._lines]
        self._lines = []

    def _mask(self, change: Change) -> None:
        vault, masker = self._vault, self._vault.masker
        vault.note_fingerprints()
        change.launch = change.launch and sealed_launch(change.launch, vault)
        change.events = [sealed_event(event, vault) for event in change.events]
        change.document = change.document and masked_document(change.document, masker)
        change.active = change.active and [masked(entry, masker) for entry in change.active]
        change.pauses = {key: pause and masked(pause, masker) for key, pause in change.pauses.items()}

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

    def _commit_unattended(self) -> None:
        with suppress(WfError):  # `on_broken` has stopped the run.
            self.heartbeat()


class Rehearsal(Journal):
    """Events go into the fold alone."""

    def _commit_within(self, seconds: float) -> None:
        pass

    def _write(self) -> None:
        pass
