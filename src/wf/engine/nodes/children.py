"""The child runs of one `workflow` node. Their ids follow from its invocation, so starting one twice is harmless."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from functools import partial

from wf.engine.base.launch import child_base, create_run
from wf.engine.base.masking import sealed
from wf.engine.base.ownership import TICK_SECONDS, claim, is_owned
from wf.engine.context.attempt import Attempt
from wf.engine.context.run import CalledBy
from wf.engine.log.budgets import REFUSED
from wf.engine.log.watching import Writer
from wf.engine.nodes.child_terms import ChildTerms
from wf.engine.work.pauses import is_read
from wf.errors import WorkflowError
from wf.host.processes.identity import this_process
from wf.language.plan import Action, Child
from wf.records.file_changes import CHILDREN_OF
from wf.records.traces import digest
from wf.store.ids import child_id_of
from wf.store.inbox import PARENTS_RESUME
from wf.store.rows import ENDED, Message, RunRow

DEEPEST_NESTING = 5
ONLY_CHILD = [{"item": None}]


class Children:
    def __init__(self, attempt: Attempt[Action], action: Child) -> None:
        self._attempt, self._action, self._run = attempt, action, attempt.run
        self.terms = ChildTerms(attempt, action)
        self._statuses: dict[str, str] = {}
        self._unsettled: Mapping[str, str] = {}

    async def look_back(self) -> None:
        """Find the children that exist. Once in each pass, match them with the items, and ask some to go on."""
        attempt, store, progress = self._attempt, self._run.store, self._attempt.entry.progress
        self._statuses = {
            child_id: status for child_id, status, _ in store.runs.started_by(attempt.entry.invocation_id)
        }
        if progress.revisited_in_pass != self._run.history.passes:
            await self._revisit()
        elif self._action.fan_out and progress.instances is None:
            attempt.log("fan_out_children", {"instances": [{"item": item} for item in self.terms.items]})
        if self._statuses:
            self._unsettled = store.runs.unsettled_children(self._run.id)

    async def _revisit(self) -> None:
        attempt, run, inbox = self._attempt, self._run, self._run.store.inbox
        run.journal.commit()  # A child on another machine finds this run's files in its log.
        matches = await self.terms.match(self._statuses)
        standings = run.store.runs.unsettled_children(run.id)
        former = (self._statuses.keys() & standings.keys()) - {match.child_id for match in matches}
        await run.cancel_children(sorted(former), "what it was started with has changed")
        for _, child_id, request in matches:
            if child_id and request:
                if run.placement:
                    await run.placement.send_source(request["launch"]["source"])
                inbox.post(run.row.root_id, Message(child_id, PARENTS_RESUME, sealed(request, run.vault)), replace=True)
            elif child_id and standings.get(child_id) == "resuming":
                # An earlier pass asked for an edit that has been undone since.
                inbox.dismiss(Message(child_id, PARENTS_RESUME, {}))
        instances = [match.instance for match in matches]
        if instances != (attempt.entry.progress.instances or (None if self._action.fan_out else ONLY_CHILD)):
            attempt.log("fan_out_children", {"instances": instances})
        attempt.log("children_revisited", {})
        run.journal.commit()

    def id_of(self, index: int) -> str:
        entry = self._attempt.entry
        return child_id_of(entry.invocation_id, (entry.progress.instances or ONLY_CHILD)[index], index)

    def record_their_files(self) -> None:
        """What the children changed in their own worktrees and artifacts counts as this node's change."""
        attempt, run = self._attempt, self._run
        rows = map(run.store.runs.find, map(self.id_of, range(len(self.terms.items))))
        marks = sorted(row.document["files_mark"] for row in rows if row and "files_mark" in row.document)
        place, state = CHILDREN_OF + attempt.entry.invocation_id, {"files": digest(marks)}
        if marks and state != (before := run.history.files.latest.get(place)):
            run.files.log_change(place, before, state, [Writer(run.files, attempt.lineage)])

    def has_completed(self, index: int) -> bool:
        child_id = self.id_of(index)
        return self._statuses.get(child_id) == "completed" and child_id not in self._unsettled

    async def see_to_its_end(self, index: int) -> None:
        """Raises `RefusedError` if the child cannot be created. While it is paused, so is this node."""
        run, child_id = self._run, self.id_of(index)
        is_new = child_id not in self._statuses
        if is_new:
            await run.hold.wait_out()
        row = await self._create(child_id, index) if is_new else run.store.runs.get(child_id)
        standing = "pending" if is_new else self._unsettled.get(child_id)
        if standing is not None and row.is_placed:
            # The log and the placement are two writes, so an owner that was cut short may have made only the first.
            if is_new or standing == "resuming" or run.was_interrupted:
                assert run.placement is not None
                await run.placement.place(row)
            await self._wait_for(child_id)
            row = run.store.runs.get(child_id)
        elif standing == "resuming":
            row = await self._drive(row)
        while row.status not in ENDED:
            if row.status == "paused" or row.is_placed:
                await self._wait_for(child_id)
                row = run.store.runs.get(child_id)
            if not row.is_placed and row.status not in ENDED:
                row = await self._drive(row)
        stop_reason = row.document["metadata"].get("stop_reason", {})
        if stop_reason.get("reason") == REFUSED and stop_reason["budget_of"] != row.id:
            run.budgets.note_refusal(stop_reason["budget_of"], row.document["metadata"]["error"])

    async def _drive(self, row: RunRow) -> RunRow:
        run = self._run
        while is_owned(row) or (claimed := claim(run.store, row)) is None:
            await asyncio.sleep(TICK_SECONDS)
            row = run.store.runs.get(row.id)
        self._attempt.wake()
        attempt = self._attempt
        await run.drive_child(claimed, CalledBy(run, attempt, partial(is_read, attempt.scope, attempt.node)))
        if run.stop:
            raise asyncio.CancelledError
        return run.store.runs.get(row.id)

    async def _wait_for(self, child_id: str) -> None:
        attempt, run = self._attempt, self._run
        if not self._action.fan_out:
            attempt.diagnostics["blockedOnChildRunId"] = child_id
        # The suspended row is written once the whole run has nothing left to do but wait.
        attempt.note_pause("fan_out" if self._action.fan_out else "child_workflow")
        run.awaited_children.add(child_id)
        await run.activity.park(child_id)
        run.awaited_children.discard(child_id)
        attempt.diagnostics.pop("blockedOnChildRunId", None)

    async def _create(self, child_id: str, index: int) -> RunRow:
        run, action, plan = self._run, self._action, self.terms.target.require()
        callers = [run.launch.file, *run.launch.callers]
        if plan.file in callers:
            raise WorkflowError(f"The workflow '{action.target}' would end up calling itself.")
        if len(callers) > DEEPEST_NESTING:
            raise WorkflowError(f"Calling '{action.target}' is over the limit of {DEEPEST_NESTING} nested workflows.")
        own = f"{self._attempt.location.site}."
        launch = self.terms.given(run.launch, self.terms.target, index)._replace(
            cwd=run.cwd,
            max_parallel=None,
            approved=[site.removeprefix(own) for site in run.launch.approved if site.startswith(own)],
            worktree=action.own_worktree,
            worktree_base=child_base(run.plan, run.launch),
            ancestors=[run.id, *run.launch.ancestors],
            callers=callers,
        )
        if placement := run.placement:
            launch = launch._replace(remote=await placement.terms_for_child(run, plan, launch.source, launch.worktree))
        self._attempt.wake()
        run.journal.commit()
        creator, invocation = None if placement else this_process()._asdict(), self._attempt.entry.invocation_id
        return create_run(run.store, run.services.home, child_id, plan, launch, run.masker, creator, invocation)
