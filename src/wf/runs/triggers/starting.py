"""The one operation: start a trigger's workflow once for a key, from the base as it is now."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

from wf.engine.context.services import surroundings_of
from wf.errors import WfError
from wf.host.processes.identity import this_process
from wf.host.processes.process_tree import Guardian
from wf.language.plan import NOTHING, Json
from wf.records.clock import now
from wf.runs.context import Context
from wf.runs.detach import detach
from wf.runs.remote.submit import submit_run
from wf.runs.start import Request, run_id_for, start_run
from wf.runs.triggers.base import open_base
from wf.runs.triggers.catalog import Trigger, read_catalog
from wf.runs.triggers.dispatch import Dispatcher
from wf.runs.triggers.memory import SERVER, Memory

FRESH_SECONDS = 1.0
"""Starts that come this close together share a fetch."""
FETCH_PATIENCE_SECONDS = 4.0
"""Gitea gives up on a delivery after 5 seconds, and GitHub after 10."""


class Started(NamedTuple):
    run_id: str
    is_new: bool


class Starter:
    """Safe to use from any thread."""

    def __init__(self, context: Context, remote: bool = False) -> None:
        self.context, self._remote = context, remote
        self.env, self.masker = surroundings_of(context.places)
        self.memory, self.guardian = Memory(context), Guardian()
        self.dispatcher = Dispatcher(context, self.memory)
        self.base = open_base(context.places)
        self.catalog = read_catalog(self.base, context.places)
        self._refreshed_at, self._refreshing = -FRESH_SECONDS, threading.Lock()
        self._announce()

    def refresh(self, patience: float = FETCH_PATIENCE_SECONDS) -> None:
        """Fetch the base and read its triggers. While the remote fails or is slow, what was last fetched stands."""
        if time.monotonic() - self._refreshed_at >= FRESH_SECONDS:
            if self._refreshing.acquire(blocking=False):
                threading.Thread(target=self._refresh, daemon=True).start()
            if self._refreshing.acquire(timeout=patience):
                self._refreshing.release()

    def _refresh(self) -> None:
        try:
            problem = None
            try:
                self.base.fetch()
            except (WfError, OSError) as error:
                problem = str(error)
            try:
                self.catalog = read_catalog(self.base, self.context.places, self.catalog)
            except (WfError, OSError) as error:
                problem = str(error)
            self.report(SERVER, problem)
            self._announce()
        finally:
            self._refreshed_at = time.monotonic()
            self._refreshing.release()

    def _announce(self) -> None:
        owner, lacking = this_process()._asdict(), self.catalog.without_secret(self.env)
        self.memory.states.update(SERVER, owner=owner, seen_at=now(), branch=self.base.branch, without_secret=lacking)

    def current(self, trigger: Trigger) -> Trigger | None:
        """As the freshly fetched base has it."""
        self.refresh()
        return self.catalog.triggers.get(trigger.id)

    def report(self, trigger_id: str, error: str | None) -> None:
        self.memory.set_error(trigger_id, error and self.masker.mask(error))

    def earlier_run(self, trigger: Trigger, key: str) -> str | None:
        run_id = run_id_for(self.context, trigger.compiled, self._request(trigger, key))
        return run_id if self.memory.started.get(run_id) else None

    def start(self, trigger: Trigger, key: str, inputs: Mapping[str, Json]) -> Started:
        """Returns once the run is stored. Raises WfError, and then the key is still unused."""
        if earlier := self.earlier_run(trigger, key):
            return Started(earlier, is_new=False)
        context, compiled, request = self.context, trigger.compiled, self._request(trigger, key, inputs)
        self.dispatcher.expect(run_id_for(context, compiled, request), trigger.id, compiled.require())
        row = (submit_run if self._remote else start_run)(context, compiled, request)
        self.memory.states.update(trigger.id, last_run=row.id)
        self.memory.started.swap(row.id, None, True)
        self.dispatcher.notice()
        if row.is_remote:
            detach(context, row)
        return Started(row.id, is_new=True)

    def _request(self, trigger: Trigger, key: str, inputs: Mapping[str, Json] = NOTHING) -> Request:
        branch, ref, key = self.base.branch, self.base.ref, f"{trigger.label}:{key}"
        return Request(inputs=inputs, worktree=True if branch else None, base=branch, cut_from=ref, key=key)
