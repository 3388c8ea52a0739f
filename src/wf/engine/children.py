"""The child runs of one `workflow` node. Their ids follow from its invocation, so starting one twice is harmless."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from wf.engine.attempt import Attempt
from wf.engine.budget import REFUSED, note_refusal
from wf.engine.fan_out import FailedItem
from wf.engine.launch import Launch, create_run, frozen_plan, worktree_base
from wf.engine.outputs import Output
from wf.engine.ownership import claim, is_owned
from wf.engine.reload import reload_request
from wf.engine.results import result_of
from wf.engine.upkeep import TICK_SECONDS
from wf.errors import WorkflowError
from wf.host.folders import sources_folder
from wf.host.identity import this_process
from wf.language.compiler import Compiled, compile_child
from wf.language.plan import Child, Json
from wf.providers.catalog import capabilities
from wf.store.ids import derived_id
from wf.store.inbox import PARENTS_RESUME
from wf.store.rows import ENDED, Message, RunRow

DEEPEST_NESTING = 5


class Children:
    def __init__(self, attempt: Attempt, action: Child) -> None:
        self._attempt, self._action, self._run = attempt, action, attempt.run
        self._compiled: Compiled | None = None
        self._statuses: dict[str, str] = {}
        self._unsettled: Mapping[str, str] = {}

    async def look_back(self) -> None:
        """Find the children that exist. Once in each pass, ask the failed and the edited ones to go on."""
        attempt, store = self._attempt, self._run.store
        passes = self._run.history.passes
        self._statuses = {
            child_id: status for child_id, status, _ in store.runs.started_by(attempt.entry.invocation_id)
        }
        if passes and attempt.entry.progress.revisited_in_pass != passes:
            self._run.journal.flush_if_pending()  # A child on another machine finds this run's files in its log.
            standings = store.runs.unsettled_children(self._run.id)
            for child_id, status in self._statuses.items():
                if (request := await self._resume_request(child_id, status)) is not None:
                    store.inbox.post(self._run.row.root_id, Message(child_id, PARENTS_RESUME, request), replace=True)
                elif standings.get(child_id) == "resuming":
                    # An earlier pass asked for an edit that has been undone since.
                    store.inbox.dismiss(Message(child_id, PARENTS_RESUME, {}))
            attempt.log("children_revisited", {})
            self._run.journal.flush()
        if self._statuses:
            self._unsettled = store.runs.unsettled_children(self._run.id)

    def id_of(self, index: int) -> str:
        return derived_id(self._attempt.entry.invocation_id, index)

    def has_completed(self, index: int) -> bool:
        child_id = self.id_of(index)
        return self._statuses.get(child_id) == "completed" and child_id not in self._unsettled

    async def see_to_its_end(self, index: int, message: str, inputs: Mapping[str, Json]) -> None:
        """Raises `RefusedError` if the child cannot be created. While it is paused, so is this node."""
        run, child_id = self._run, self.id_of(index)
        is_new = child_id not in self._statuses
        row = await self._create(child_id, message, inputs) if is_new else run.store.runs.get(child_id)
        standing = "pending" if is_new else self._unsettled.get(child_id)
        if standing is not None and row.is_placed:
            # The log and the placement are two writes, so an owner that was cut short may have made only the first.
            if is_new or standing == "resuming" or run.was_interrupted:
                assert run.driver.placement is not None
                await run.driver.placement.place(row)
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
            note_refusal(run, stop_reason["budget_of"], row.document["metadata"]["error"])

    async def result(self, index: int) -> Output | FailedItem:
        run = self._run
        row = run.store.runs.get(self.id_of(index))
        if row.status != "completed":
            return FailedItem(row.document["metadata"].get("error", row.status), row.status)
        output = result_of(run.store, run.driver.home, row)
        if output.size is not None and run.driver.placement:
            await run.driver.placement.fetch_files(row)
        return output

    async def _drive(self, row: RunRow) -> RunRow:
        run = self._run
        while is_owned(row) or (claimed := claim(run.store, row)) is None:
            await asyncio.sleep(TICK_SECONDS)
            row = run.store.runs.get(row.id)
        self._attempt.wake()
        await run.driver.drive(claimed, self._attempt)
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

    def _target(self) -> Compiled:
        run, action = self._run, self._action
        if self._compiled is None:
            parent_folder = f"{sources_folder(run.driver.home)}/{run.launch.source}"
            where = (run.places, capabilities, parent_folder, run.cwd)
            self._compiled = compile_child(action.target, action.origin, *where, run.launch.overrides)
        return self._compiled

    @cached_property
    def _source(self) -> str:
        """The digest of the target, frozen and known to the driver."""
        driver, compiled = self._run.driver, self._target()
        plan = compiled.require()
        compiled.source.freeze(sources_folder(driver.home))
        driver.plans[compiled.source.digest, self._run.launch.overrides] = plan
        return compiled.source.digest

    async def _create(self, child_id: str, message: str, inputs: Mapping[str, Json]) -> RunRow:
        run, action, plan = self._run, self._action, self._target().require()
        callers = [run.launch.file, *run.launch.callers]
        if plan.file in callers:
            raise WorkflowError(f"The workflow '{action.target}' would end up calling itself.")
        if len(callers) > DEEPEST_NESTING:
            raise WorkflowError(f"Calling '{action.target}' is over the limit of {DEEPEST_NESTING} nested workflows.")
        launch = run.launch._replace(
            source=self._source,
            file=plan.file,
            cwd=run.cwd,
            message=message,
            max_parallel=None,
            worktree=action.own_worktree,
            worktree_base=run.launch.worktree_base or worktree_base(run.plan, run.launch.base_branch),
            ancestors=[run.id, *run.launch.ancestors],
            callers=callers,
            parent_source=run.launch.source,
        ).with_inputs(plan, inputs)
        if placement := run.driver.placement:
            launch = launch._replace(remote=await placement.terms_for_child(run, plan, launch.source, launch.worktree))
        self._attempt.wake()
        run.journal.flush_if_pending()
        creator, invocation = None if placement else this_process()._asdict(), self._attempt.entry.invocation_id
        return create_run(run.store, run.driver.home, child_id, plan, launch, creator, invocation)

    async def _resume_request(self, child_id: str, status: str) -> dict[str, Any] | None:
        run = self._run
        launch = Launch.load(run.store, child_id)
        if status == "cancelled" or launch.parent_source == run.launch.source or launch.source == self._source:
            return {} if status == "failed" else None
        if placement := run.driver.placement:
            await placement.fetch_source(launch.source)
            await placement.send_source(self._source)
        request = reload_request(launch, frozen_plan(launch, run.driver.home), self._target())
        request["launch"]["parent_source"] = run.launch.source
        return request
