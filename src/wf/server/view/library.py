"""Keeps the ledgers and plans of the runs last looked at, so that a live page costs only its new events."""

from __future__ import annotations

import threading
from functools import lru_cache
from typing import NamedTuple

from wf.engine.launch import Launch
from wf.errors import WfError
from wf.language.plan import Plan
from wf.runs.context import Context
from wf.runs.review import plan_of
from wf.runs.status import liveness
from wf.server.view.ledger import Ledger
from wf.store.rows import ENDED, RunRow

MOST_FAMILIES = 16


class Reading(NamedTuple):
    """A run at one moment."""

    row: RunRow
    ledger: Ledger
    launch: Launch
    plan: Plan | None
    """None if the frozen source cannot be read."""
    status: str

    @property
    def is_going(self) -> bool:
        """Whether an attempt without an end may still get one."""
        return self.status not in (*ENDED, "abandoned")


def status_of(row: RunRow) -> str:
    return "abandoned" if liveness(row) == "abandoned" else row.status


class Library:
    """Of one top-level run and the runs under it. Hold `lock` for as long as a reading is in use."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.lock = threading.Lock()
        self._ledgers: dict[str, Ledger] = {}
        self._plans: dict[str, Plan] = {}

    def read(self, row: RunRow) -> Reading:
        """The log is read after `row` was, so a run never shows as ended before its nodes do."""
        store = self.context.store
        ledger = self._ledgers.setdefault(row.id, Ledger())
        for event in store.log.read(row.id, ledger.length):
            ledger.apply(event)
        launch = Launch.load(store, row.id)
        return Reading(row, ledger, launch, self._plan(row, launch), status_of(row))

    def _plan(self, row: RunRow, launch: Launch) -> Plan | None:
        if launch.source not in self._plans:
            try:
                self._plans[launch.source] = plan_of(self.context, row, launch)
            except WfError:
                return None
        return self._plans[launch.source]


class Libraries:
    def __init__(self, context: Context) -> None:
        self._by_root = lru_cache(MOST_FAMILIES)(lambda root_id: Library(context))

    def of(self, row: RunRow) -> Library:
        return self._by_root(row.root_id)
