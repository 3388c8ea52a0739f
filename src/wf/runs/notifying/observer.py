"""Stands between a drive and its front end, and has notices sent as their events are committed.

A run without notifiers pays one look at the store for this, and loads none of the code that sends.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from wf.engine.base.launch import Launch
from wf.engine.context.services import Services
from wf.engine.log.readers import Relay
from wf.errors import WfError
from wf.records.events import Event
from wf.runs.context import Context
from wf.store.rows import RunRow
from wf.store.runs import NOTICES

if TYPE_CHECKING:
    from wf.runs.notifying.sending import Background

BEGINNINGS = ("workflow_started", "workflow_resumed")
NEWS = ("approval_requested", "wait_started", "run_taken_over")
"""An ending needs no place here: the drive ends with it."""


class Notifying(Relay):
    """Enter it around a drive. The last notices go out on leaving, by when the run has been given up."""

    def __init__(self, context: Context, services: Services, claimed: RunRow, waits: bool = True) -> None:
        """A process that lives on need not wait for them."""
        super().__init__(services.observer)
        self._context, self._services, self._claimed, self._waits = context, services, claimed, waits
        self._background: Background | None = None

    def __enter__(self) -> None:
        self._services.observer = self
        self._get_ready(reads_the_plan=self._claimed.epoch == 1, seen=None)

    def __exit__(self, *exception: object) -> None:
        if self._background:
            self._background.finish(self._waits)

    def event(self, event: Event) -> None:
        super().event(event)
        if event["event_type"] in BEGINNINGS and event["workflow_run_id"] == self._claimed.root_id:
            # A reload may have changed the plan, and a worker has only now fetched it.
            self._get_ready(reads_the_plan=True, seen=event["event_order"])
        elif event["event_type"] in NEWS and self._background:
            self._background.poke()

    def _get_ready(self, reads_the_plan: bool, seen: int | None) -> None:
        """`seen` is how far the log has been heard, if not to its end: one commit may begin a pass and end it."""
        store, row, plan = self._context.store, self._claimed, None
        with suppress(WfError):  # The engine meets the same fault, and says so.
            if reads_the_plan and row.parent_id is None:
                plan = self._services.plan(Launch.load(store, row.id))
        with suppress(WfError):
            if not ((plan and plan.notify) or store.notes.get(NOTICES + row.root_id)):
                return
            from wf.runs.notifying import sending

            if plan:
                sending.keep_ledger(store, row.id, plan, seen or store.log.length(row.id))
            if self._background is None:
                sending.watch(store, row)
                self._background = sending.Background(self._context, row, self.warn)
            self._background.poke()
