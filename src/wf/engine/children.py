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
from wf.engine.reload import edited_sites
from wf.engine.results import result_of
from wf.engine.upkeep import TICK_SECONDS
from wf.errors import WorkflowError
from wf.host.folders import sources_folder
from wf.host.identity import this_process
from wf.language.compiler import Compiled, compile_child
from wf.language.inputs import check_inputs
from wf.language.plan import Child, Json
from wf.providers.catalog import capabilities
from wf.store.ids import derived_id
from wf.store.inbox import resume_subject
from wf.store.rows import ENDED, Message, RunRow

DEEPEST_NESTING = 5


class Children:
    def __init__(self, attempt: Attempt, action: Child) -> None:
        self._attempt, self._action, self._run = attempt, action, attempt.run
        self._compiled: Compiled | None = None

    def id_of(self, index: int) -> str:
        return derived_id(self._attempt.entry.invocation_id, index)

    async def run_to_its_end(self, index: int, message: str, inputs: Mapping[str, Json]) -> Output | FailedItem:
        """Raises `RefusedError` if the child cannot be created. While it is paused, so is this node."""
        run, child_id = self._run, self.id_of(index)
        row = run.store.runs.find(child_id)
        if row is None:
            row = await self._drive(self._create(child_id, message, inputs))
        elif (request := self._resume_request(row)) is not None:
            run.store.inbox.post(row.root_id, Message(child_id, resume_subject(row.epoch), request), replace=True)
            row = await self._drive(row)
        while row.status not in ENDED:
            if row.status == "paused":
                await self._wait_for(child_id)
            row = await self._drive(run.store.runs.get(child_id))
        return self._result(row)

    async def _drive(self, row: RunRow) -> RunRow:
        run = self._run
        if is_owned(row) or (claimed := claim(run.store, row)) is None:
            await asyncio.sleep(TICK_SECONDS)
        else:
            self._attempt.wake()
            await run.driver.drive(claimed, self._attempt)
            if run.stop:
                raise asyncio.CancelledError
        return run.store.runs.get(row.id)

    async def _wait_for(self, child_id: str) -> None:
        attempt = self._attempt
        if self._action.fan_out:
            # Other items may still be at work. The row is written once the whole run has only pauses left.
            attempt.note_pause("fan_out")
        else:
            attempt.diagnostics["blockedOnChildRunId"] = child_id
            attempt.suspend("child_workflow")
        await self._run.activity.park(child_id)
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

    def _create(self, child_id: str, message: str, inputs: Mapping[str, Json]) -> RunRow:
        run, action, plan = self._run, self._action, self._target().require()
        callers = [run.launch.file, *run.launch.callers]
        if plan.file in callers:
            raise WorkflowError(f"The workflow '{action.target}' would end up calling itself.")
        if len(callers) > DEEPEST_NESTING:
            raise WorkflowError(f"Calling '{action.target}' is over the limit of {DEEPEST_NESTING} nested workflows.")
        base = run.launch.worktree_base or worktree_base(run.plan, run.launch.base_branch)
        launch = Launch(
            source=self._source,
            file=plan.file,
            cwd=run.cwd,
            project=run.launch.project,
            inputs=check_inputs(plan, inputs, from_text=True),
            message=message,
            provider=run.launch.provider,
            model=run.launch.model,
            base_branch=run.launch.base_branch,
            worktree=action.own_worktree,
            worktree_base=base,
            conversation=run.launch.conversation,
            ancestors=[run.id, *run.launch.ancestors],
            callers=callers,
            parent_pass=run.history.passes,
            parent_source=run.launch.source,
        )
        run.journal.flush_if_pending()
        creator, invocation = this_process()._asdict(), self._attempt.entry.invocation_id
        return create_run(run.store, run.driver.home, child_id, plan, launch, creator, invocation)

    def _resume_request(self, row: RunRow) -> dict[str, Any] | None:
        """A resumed parent gives a failed child a new pass, and a reloaded one hands the edit down."""
        run = self._run
        if not run.history.passes or row.status == "cancelled":
            return None
        launch = Launch.load(run.store, row.id)
        if launch.parent_source != run.launch.source and launch.source != self._source:
            inputs = check_inputs(self._target().require(), launch.inputs, from_text=True)
            amended = {"source": self._source, "parent_source": run.launch.source, "inputs": inputs}
            return {**edited_sites(frozen_plan(launch, run.driver.home), self._target()), "launch": amended}
        return {} if row.status == "failed" and launch.parent_pass < run.history.passes else None

    def _result(self, row: RunRow) -> Output | FailedItem:
        metadata = row.document["metadata"]
        if row.status == "completed":
            return result_of(self._run.store, self._run.driver.home, row)
        stop_reason = metadata.get("stop_reason", {})
        if stop_reason.get("reason") == REFUSED and stop_reason["budget_of"] != row.id:
            note_refusal(self._run, stop_reason["budget_of"], metadata["error"])
        return FailedItem(metadata.get("error", row.status), row.status)
