"""One turn of a worker at one run: claim it, drive it with the ordinary engine, and say when it is next needed."""

from __future__ import annotations

import asyncio
import logging
import threading
import time

from wf.cluster.local_files import FINAL, InUse, drop_checkout
from wf.cluster.placement import WorkerPlacement
from wf.cluster.waker import Waker
from wf.engine.base.failures import Stop
from wf.engine.base.ownership import claim, is_responsive
from wf.engine.context.services import Services, surroundings_of
from wf.engine.drive.driver import Driver
from wf.engine.log.readers import Observer
from wf.errors import WfError
from wf.host.files.blobs import Blobs
from wf.language.compiler import Compiled, Overrides
from wf.language.places import Places
from wf.records.clock import now
from wf.runs.context import Context
from wf.runs.notifying.observer import Notifying
from wf.runs.telemetry import traced
from wf.store.inbox import ACCEPTED, CHILDREN_MOVED, PARENTS_RESUME, resume_subject
from wf.store.log import SupersededError, new_event
from wf.store.rows import ENDED, UNFINISHED, Change, Message, RunRow
from wf.store.store import Store, open_store

LOOK_AGAIN_SECONDS = 5.0
AT_ONCE = 0.0
MOST_PLANS_KEPT = 100
UNREADABLE_LOG = ("store_damaged", "workflow_events_unavailable", "invalid_record")
log = logging.getLogger(__name__)


class _LoggedWarnings(Observer):
    def warn(self, message: str) -> None:
        log.warning(message)


class Drives:
    """Each drive has a thread, an event loop and a connection to itself, since the engine's commits block."""

    def __init__(self, home: str, blobs: Blobs, waker: Waker) -> None:
        # Apart from the rest of WF_HOME, where reading a run on this machine puts copies of its files.
        self.home = f"{home}/worker"
        self.shutting_down = threading.Event()
        self.in_use = InUse()
        self._blobs, self._waker = blobs, waker
        self._places = Places(home, home, home)
        self._plans: dict[tuple[str, Overrides], Compiled] = {}
        self._thread = threading.local()

    @property
    def store(self) -> Store:
        if not hasattr(self._thread, "store"):
            self._thread.store = open_store(self.home)
        store: Store = self._thread.store
        return store

    def drive(self, run_id: str) -> float | None:
        """Blocks. Returns the seconds until the run needs a worker again; None if only a wake can tell."""
        row = self.store.runs.find(run_id)
        if row is None or not row.is_placed:
            return None
        if is_responsive(row):
            return LOOK_AGAIN_SECONDS  # Temporal lost touch with its worker, but the log has not.
        if row.status in ENDED and not self._is_asked_to_resume(row):
            self._dismiss_mail(row)
            return None
        if self.shutting_down.is_set() or (claimed := claim(self.store, row)) is None:
            return AT_ONCE
        try:
            with self.in_use.by(row.root_id):
                return asyncio.run(self._drive(claimed))
        except SupersededError as error:
            log.warning(error.message)
            return LOOK_AGAIN_SECONDS
        except WfError as error:
            if error.code not in UNREADABLE_LOG:
                raise
            log.warning(error.message)
            _fail_unreadable_run(self.store, claimed, error)
            return None

    async def _drive(self, row: RunRow) -> float | None:
        store = self.store
        placement = WorkerPlacement(store, self.home, self._blobs, self._waker)
        services = Services(store, self.home, _LoggedWarnings(), surroundings=surroundings_of(self._places))
        driver = Driver(services, placement=placement)
        if len(self._plans) > MOST_PLANS_KEPT:
            self._plans = {}
        driver.services.plans = self._plans
        leaving = asyncio.create_task(self._leave_on_shutdown(driver))
        try:
            with Notifying(self._context(), services, row, waits=False), traced(services, waits=False):
                stop = await driver.drive_top(row, stay=-1)
        finally:
            leaving.cancel()
        row = store.runs.get(row.id)
        log.info("%s %s: %s", row.id[:8], row.document["workflow_name"], row.status)
        if row.parent_id is not None:
            await self._waker.remind(store.runs.get(store.runs.get(row.parent_id).host_id))
        if row.status in FINAL:
            drop_checkout(self.home, row)
        return AT_ONCE if stop and stop.kind == "abandon" else self._seconds_until_needed(row)

    def _context(self) -> Context:
        context = Context(self._places)
        context.store = self.store
        return context

    async def _leave_on_shutdown(self, driver: Driver) -> None:
        while not self.shutting_down.is_set():
            await asyncio.sleep(0.1)
        driver.halt(Stop("abandon"))

    def _seconds_until_needed(self, row: RunRow) -> float | None:
        """Read after the release: whoever sent mail before it saw an owner, and so woke nobody."""
        if self._is_asked_to_resume(row):
            return AT_ONCE
        if row.status in ENDED:
            return None
        hosted = [row.id]
        for run_id in hosted:
            hosted += [child.id for child in self.store.runs.children(run_id, UNFINISHED) if not child.is_placed]
        here = set(hosted)
        if any(message.run_id in here for message in self.store.inbox.waiting(row.root_id)):
            return AT_ONCE
        deadlines = [due for run_id, due in self.store.inbox.deadlines(row.root_id) if run_id in here]
        return max(min(deadlines) - time.time(), AT_ONCE) if deadlines else None

    def _is_asked_to_resume(self, row: RunRow) -> bool:
        return not self.store.inbox.waiting_for(row.id).keys().isdisjoint((resume_subject(row.epoch), PARENTS_RESUME))

    def _dismiss_mail(self, row: RunRow) -> None:
        for subject in self.store.inbox.waiting_for(row.id):
            if not subject.startswith("resume:"):
                self.store.inbox.dismiss(Message(row.id, subject, {}))


def _fail_unreadable_run(store: Store, claimed: RunRow, error: WfError) -> None:
    """Left alone, it would be tried for ever. Its last event has no terminal record, which is made from the log."""
    document = store.runs.get(claimed.id).document
    change = Change()
    change.status, change.durable = "failed", True
    change.document = {**document, "completed_at": now(), "metadata": {**document["metadata"], "error": error.message}}
    change.events.append(new_event(claimed.id, "workflow_failed", None, {"error": error.message}))
    change.outcomes = dict.fromkeys((resume_subject(claimed.epoch - 1), PARENTS_RESUME), ACCEPTED)
    if claimed.parent_id is not None:
        change.for_parent = Message(claimed.parent_id, CHILDREN_MOVED, {})
    store.log.commit(claimed, claimed.epoch, change)
