"""`workflow`: a child run, or with `fan_out` one child run per item."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from wf.engine.base.failures import NodeError
from wf.engine.base.launch import Launch
from wf.engine.base.outputs import Output, capped, result_of, stored
from wf.engine.context.attempt import Attempt
from wf.engine.execute.graph import run_items
from wf.engine.execute.kind import Kind, Work
from wf.engine.nodes.children import Children
from wf.engine.nodes.fan_out import FailedItem, joined
from wf.engine.work.pauses import unheeded_outcome
from wf.errors import RefusedError
from wf.language.plan import Child, FanOut
from wf.records.traces import FILES_OF


def prepare(attempt: Attempt[Child]) -> Work:
    return partial(attempt.world.children, attempt, partial(_run_children, attempt))


async def _run_children(attempt: Attempt[Child]) -> Output:
    run, action = attempt.run, attempt.action
    children = Children(attempt, action)
    await children.look_back()
    if action.fan_out:
        return await _fan_out(attempt, action.fan_out, children)
    attempt.diagnostics["childRunId"] = child_id = children.id_of(0)
    await children.see_to_its_end(0)
    children.record_their_files()
    result = await _result(attempt, children, 0)
    if isinstance(result, FailedItem):
        verb = "was cancelled" if result.status == "cancelled" else "failed"
        raise NodeError("child_failed", f"The child run {child_id[:8]} of '{action.target}' {verb}: {result.error}")
    # A spill belongs to the run that made it, so this run takes a copy.
    own = stored(result.chunks, run.spills, attempt.path) if result.size else result
    return capped(own._replace(structured=result.structured, paths=result.paths), run.spills, attempt.path)


async def _result(attempt: Attempt[Child], children: Children, index: int) -> Output | FailedItem:
    run = attempt.run
    row = run.store.runs.get(children.id_of(index))
    if row.document["outcome"] == "failed":
        field = run.services.plan(Launch.load(run.store, row.id)).outcome_field
        if problem := unheeded_outcome(attempt, field):
            return FailedItem(problem)
    if row.status != "completed":
        return FailedItem(row.document["metadata"].get("error", row.status), row.status)
    output = result_of(run.store, run.services.home, row, run.vault)
    if output.size is not None and run.placement:
        await run.placement.fetch_files(row)
    return output


async def _fan_out(attempt: Attempt[Child], fan_out: FanOut, children: Children) -> Output:
    attempt.diagnostics["fanOut"] = True
    items = children.terms.items
    to_do = [index for index in range(len(items)) if not children.has_completed(index)]
    refused: dict[int, RefusedError] = {}

    async def run_item(position: int) -> None:
        try:
            await children.see_to_its_end(to_do[position])
        except RefusedError as error:
            refused[to_do[position]] = error

    await run_items(attempt.run, len(to_do), fan_out.max_parallel, run_item)
    children.record_their_files()
    attempt.run.budgets.fail_if_refused()
    if items and len(refused) == len(items):
        raise refused[0]
    # Only now are results read: a parent that is woken for each child must not read them all each time.
    results = [
        FailedItem(refused[index].message) if index in refused else await _result(attempt, children, index)
        for index in range(len(items))
    ]
    return joined(attempt, fan_out, results)


def outlasts(action: Child, changed: Sequence[str]) -> bool:
    """A worktree is cut once, so a child that has its own cannot follow its parent's files."""
    return not (action.own_worktree and any(name.startswith(FILES_OF) for name in changed))


CHILD = Kind(
    name="workflow",
    describe=lambda action: {"fanOut": True} if action.fan_out else {},
    prepare=prepare,
    outlasts=outlasts,
)
