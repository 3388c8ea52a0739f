"""Keeps the ledgers and plans of the runs last looked at, so that a live page costs only its new events."""

from __future__ import annotations

import threading
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from wf.engine.base.launch import Launch
from wf.engine.base.masking import learn_given_secrets
from wf.errors import WfError
from wf.host.secrets import Masker
from wf.language.plan import Plan
from wf.runs.context import Context
from wf.runs.masking import vault_for_reading
from wf.runs.review import plan_of
from wf.runs.status import liveness
from wf.server.view.files import Files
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

    def __init__(self, context: Context, root: RunRow) -> None:
        self.context = context
        self.lock = threading.Lock()
        self._vault = vault_for_reading(context, root)
        self.masker = self._vault.masker
        """It also learns the secrets of each run that is read."""
        self._ledgers: dict[str, Ledger] = {}
        self._plans: dict[str, Plan] = {}

    def read(self, row: RunRow) -> Reading:
        """The log is read after `row` was, so a run never shows as ended before its nodes do."""
        ledger = self._ledgers.setdefault(row.id, Ledger())
        for event in self.context.store.log.read(row.id, ledger.length):
            ledger.apply(event)
        return Reading(row, ledger, *self.terms(row), status_of(row))

    def terms(self, row: RunRow) -> tuple[Launch, Plan | None]:
        launch = Launch.load(self.context.store, row.id)
        self._vault.recall_fingerprints()
        if launch.source not in self._plans:
            with suppress(WfError):
                self._plans[launch.source] = plan = plan_of(self.context, row, launch)
                learn_given_secrets(self.masker, plan, launch.inputs)
        return launch, self._plans.get(launch.source)

    def masker_of(self, *rows: RunRow) -> Masker:
        """Knowing the secrets of each of these runs."""
        with self.lock:
            for row in rows:
                self.terms(row)
        return self.masker

    def masker_for(self, files: Files) -> Masker:
        return self.masker_of(files.row, *(each.row for each in files.children))


class Libraries:
    def __init__(self, context: Context) -> None:
        self._by_root = lru_cache(MOST_FAMILIES)(lambda root_id: Library(context, context.store.runs.get(root_id)))

    def of(self, row: RunRow) -> Library:
        return self._by_root(row.root_id)
