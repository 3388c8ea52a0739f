"""The one operation on a run: claim it, fold its log, and drive it until it ends or only pauses remain."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from wf.engine import closing, mail, opening
from wf.engine.crew import uninterrupted
from wf.engine.failures import Stop
from wf.engine.launch import Launch, frozen_plan
from wf.engine.observer import Observer
from wf.engine.ownership import claim, is_responsive
from wf.engine.run import Run
from wf.engine.scope import Scope
from wf.engine.upkeep import TICK_SECONDS, keep_up
from wf.errors import WfError
from wf.host.processes import Guardian
from wf.host.secrets import Masker
from wf.language.compiler import Compiled, Overrides, Source
from wf.language.config import load_dotenv_files
from wf.language.definitions import Definitions
from wf.language.places import Places
from wf.language.plan import Plan
from wf.store.inbox import CANCEL, PARENTS_RESUME
from wf.store.rows import ENDED, Change, Message, RunRow
from wf.store.store import Store

if TYPE_CHECKING:
    from wf.engine.attempt import Attempt
    from wf.engine.placement import Placement
    from wf.engine.stand_in import StandIn
    from wf.host.checkout_lock import CheckoutLock


class Surroundings(NamedTuple):
    env: Mapping[str, str]
    masker: Masker


def surroundings_of(places: Places) -> Surroundings:
    env = {**os.environ, **load_dotenv_files(places)}
    return Surroundings(env, Masker(env))


class Driver:
    """Drives one run, and the child runs under it that this process takes on."""

    def __init__(
        self,
        store: Store,
        home: str,
        observer: Observer,
        stand_in: StandIn | None = None,
        placement: Placement | None = None,
        surroundings: Surroundings | None = None,
    ) -> None:
        self.store, self.home, self.observer = store, home, observer
        self.stand_in, self.placement = stand_in, placement
        self.guardian = Guardian()
        self.runs: dict[str, Run] = {}
        """Those being driven, outermost first."""
        self.checkout_locks: dict[str, CheckoutLock] = {}
        self.plans: dict[tuple[str, Overrides], Compiled] = {}
        """By source. Whoever has just compiled one may add it."""
        self._definitions: dict[Source, Definitions] = {}
        self._surroundings = surroundings

    def surroundings(self, places: Places) -> Surroundings:
        """The same for child runs, whose worktrees lack the ignored `.env` files."""
        self._surroundings = self._surroundings or surroundings_of(places)
        return self._surroundings

    def compiled(self, launch: Launch) -> Compiled:
        key = (launch.source, launch.overrides)
        if key not in self.plans:
            compiled = frozen_plan(launch, self.home)
            compiled.require()
            self.plans[key] = compiled
        return self.plans[key]

    def plan(self, launch: Launch) -> Plan:
        return self.compiled(launch).require()

    def definitions(self, source: Source) -> Definitions:
        return self._definitions.setdefault(source, Definitions(source))

    def halt(self, stop: Stop) -> None:
        for run in self.runs.values():
            run.halt(stop)

    async def drive_top(self, row: RunRow, stay: float) -> Stop | None:
        """`row` is as claimed. `stay` is how many seconds off a deadline may be and still be waited for here."""
        upkeep = asyncio.create_task(keep_up(self))
        try:
            return await self.drive(row, stay=stay)
        finally:
            upkeep.cancel()
            self.guardian.close()

    async def drive(self, row: RunRow, caller: Attempt | None = None, stay: float = -1) -> Stop | None:
        """Returns why it stopped, or None if the run came to its end. Either way the run has no owner afterwards."""
        try:
            run = self.runs[row.id] = Run(self, row, caller)
            try:
                await self._see_through(run, stay)
            finally:
                del self.runs[row.id]
                closing.tidy_up(run)
        except WfError as error:
            self.halt(Stop("broken", error=error))
            self._give_up(row)
            raise
        return run.stop

    async def _see_through(self, run: Run, stay: float) -> None:
        body = asyncio.create_task(opening.open_and_work(run))
        body.add_done_callback(lambda _: run.stirred.set())
        try:
            await self._watch(run, body, stay)
        except asyncio.CancelledError:
            inherited = run.parent and run.parent.stop
            run.halt(inherited if inherited and inherited.kind != "pause" else Stop("abandon"))
            raise
        finally:
            await uninterrupted(closing.close(run, body))

    async def _watch(self, run: Run, body: asyncio.Task[Scope | None], stay: float) -> None:
        while not (body.done() or run.stop):
            await run.stirred.wait()
            run.stirred.clear()
            if not run.activity.tokens and not run.stop and not mail.wakes(run):
                closing.mark_paused(run)
                if not self._stays(run, stay):
                    run.halt(Stop("pause"))

    def _stays(self, run: Run, stay: float) -> bool:
        due = self.store.inbox.next_due(run.id) if stay >= 0 else None
        if due is None or due - time.time() > stay:
            return False
        return not (self.observer.asks_questions and any("form" in each for each in self.store.inbox.pending(run.id)))

    async def cancel_children(self, parent: Run, child_ids: Sequence[str], reason: str) -> None:
        """Returns once they have all ended, whoever had them."""
        inbox = self.store.inbox
        for child_id in child_ids:
            inbox.dismiss(Message(child_id, PARENTS_RESUME, {}))
            inbox.post(parent.row.root_id, Message(child_id, CANCEL, {"reason": reason}), replace=True)
        for child_id in child_ids:
            while (row := self.store.runs.get(child_id)).status not in ENDED:
                if not is_responsive(row) and (claimed := claim(self.store, row)):
                    await self.drive(claimed)
                else:
                    await asyncio.sleep(TICK_SECONDS)
            inbox.dismiss(Message(child_id, CANCEL, {}))
            await asyncio.sleep(0)

    def _give_up(self, row: RunRow) -> None:
        """A process that lives on, such as a server, must not go on reading as the owner."""
        change = Change()
        change.release = True
        with suppress(WfError):
            self.store.log.commit(row, row.epoch, change)
