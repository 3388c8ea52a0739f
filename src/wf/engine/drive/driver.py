"""The one operation on a run: claim it, fold its log, and drive it until it ends or only pauses remain."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress

from wf.engine.base.failures import Stop
from wf.engine.base.ownership import TICK_SECONDS, claim, is_owned, is_responsive
from wf.engine.base.tasks import uninterrupted
from wf.engine.context.attempt import World
from wf.engine.context.run import CalledBy, Placement, Run
from wf.engine.context.scope import Scope
from wf.engine.context.services import Services
from wf.engine.drive import closing, inbox, opening
from wf.engine.drive.upkeep import keep_up
from wf.engine.resume.hand_edits import find_hand_edits
from wf.engine.work.cleanup import recording_files
from wf.engine.work.contracts import record_products
from wf.errors import WfError
from wf.records.cleanups import CLEANUP_DUE
from wf.records.file_changes import Lineage, lineage_of
from wf.store.inbox import CANCEL, PARENTS_RESUME
from wf.store.rows import ENDED, Change, Message, RunRow
from wf.store.summaries import summarise_at_the_end


class Driver:
    """Drives one run, and the child runs under it that this process takes on."""

    def __init__(self, services: Services, world: World | None = None, placement: Placement | None = None) -> None:
        self.services, self.store, self.placement = services, services.store, placement
        self._world = world or World()
        self.runs: dict[str, Run] = {}
        """Those being driven, outermost first."""

    def halt(self, stop: Stop) -> None:
        for run in self.runs.values():
            run.halt(stop)

    def hold_if_edited(self) -> None:
        """A run that has queued for a resource or its checkout may find that the run before it changed its work."""
        top = next(iter(self.runs.values()))
        if not top.files.checkout.writers and (edits := find_hand_edits(top)):
            top.journal.notice(None, edits.refusal(top.id).message)
            for run in self.runs.values():
                run.hold.place(now=False)

    async def drive_top(self, row: RunRow, stay: float) -> Stop | None:
        """`row` is as claimed. `stay` is how many seconds off a deadline may be and still be waited for here."""
        upkeep = asyncio.create_task(keep_up(self.runs))
        try:
            stop = await self.drive(row, stay=stay)
            if row.parent_id is None:
                summarise_at_the_end(self.store, row.id)
            return stop
        finally:
            upkeep.cancel()
            self.services.guardian.close()

    async def drive(
        self, row: RunRow, called_by: CalledBy | None = None, stay: float = -1, stop: Stop | None = None
    ) -> Stop | None:
        """Returns why it stopped, or None if the run came to its end. Either way the run has no owner afterwards."""
        try:
            run = self.runs[row.id] = Run(self.services, row, self, called_by)
            if stop:
                run.halt(stop)
            try:
                await self._drive_to_a_stop(run, stay)
            finally:
                del self.runs[row.id]
                closing.tidy_up(run)
        except WfError as error:
            self.halt(Stop("broken", error=error))
            self._give_up(row)
            raise
        return run.stop

    async def _drive_to_a_stop(self, run: Run, stay: float) -> None:
        body = asyncio.create_task(opening.open_and_work(run, self._world))
        body.add_done_callback(lambda _: run.activity.stirred.set())
        try:
            await self._watch(run, body, stay)
        except asyncio.CancelledError:
            inherited = run.parent and run.parent.stop
            run.halt(inherited if inherited and inherited.kind != "pause" else Stop("abandon"))
            raise
        finally:
            await uninterrupted(closing.close(run, body, self._world))

    async def _watch(self, run: Run, body: asyncio.Task[Scope | None], stay: float) -> None:
        while not (body.done() or run.stop):
            await run.activity.stirred.wait()
            run.activity.stirred.clear()
            if not run.activity.tokens and not run.stop and not inbox.wakes(run, self.runs):
                closing.mark_paused(run)
                if not self._stays(run, stay):
                    run.halt(Stop("pause"))

    def _stays(self, run: Run, stay: float) -> bool:
        due = self.store.inbox.next_due(run.id) if stay >= 0 and not run.hold else None
        if due is None or due - self.services.clock.time() > stay:
            return False
        return not (
            self.services.observer.asks_questions and any("form" in each for each in self.store.inbox.pending(run.id))
        )

    async def cancel_children(self, parent: Run, child_ids: Sequence[str], reason: str) -> None:
        """Returns once they have all ended, whoever had them."""
        reason = parent.masker.mask(reason)
        for child_id in child_ids:
            self.store.inbox.dismiss(Message(child_id, PARENTS_RESUME, {}))
            self.store.inbox.post(parent.row.root_id, Message(child_id, CANCEL, {"reason": reason}), replace=True)
        for child_id in child_ids:
            while (row := self.store.runs.get(child_id)).status not in ENDED:
                if not is_responsive(row) and (claimed := claim(self.store, row)):
                    await self.drive(claimed)
                else:
                    await asyncio.sleep(TICK_SECONDS)
            self.store.inbox.dismiss(Message(child_id, CANCEL, {}))
            await asyncio.sleep(0)

    async def stop_paused_children(self, parent: Run, stop: Stop) -> None:
        """Those that owe a cleanup fail with their parent, as those at work do. A resume finds their pauses again."""
        for row in self.store.runs.children(parent.id, ["paused"]):
            if (steps := list(self._last_steps_with_cleanup(row))) and not is_owned(row):
                async with recording_files(parent, *steps):
                    if claimed := claim(self.store, row):
                        await self.drive(claimed, stop=stop)
                record_products(parent)

    def _last_steps_with_cleanup(self, row: RunRow) -> Iterator[Lineage]:
        """Of this run, and of each paused run under it."""
        if due := self.store.log.last(row.id, [CLEANUP_DUE]):
            yield lineage_of(due["data"]["lineage"])
        for child in self.store.runs.children(row.id, ["paused"]):
            yield from self._last_steps_with_cleanup(child)

    def _give_up(self, row: RunRow) -> None:
        """A process that lives on, such as a server, must not go on reading as the owner."""
        change = Change()
        change.release = True
        with suppress(WfError):
            self.store.log.commit(row, row.epoch, change)
