"""`workflow`: a child run, or with `fan_out` one child run per item."""

from __future__ import annotations

from typing import Any

from wf.engine.attempt import Attempt
from wf.engine.budget import fail_if_refused
from wf.engine.children import Children
from wf.engine.failures import NodeError
from wf.engine.fan_out import FailedItem, items_of, joined, warn_if_items_changed
from wf.engine.graph import run_items
from wf.engine.heeding import unheeded_outcome
from wf.engine.launch import Launch
from wf.engine.nodes.kind import Kind
from wf.engine.outputs import Output, capped, stored
from wf.engine.references import as_json
from wf.errors import RefusedError
from wf.language.plan import Child, FanOut, Json, Node
from wf.language.values import canonical


def identify(node: Node) -> dict[str, Any]:
    assert isinstance(node.action, Child)
    return {"id": node.id, "kind": "workflow", **({"fanOut": True} if node.action.fan_out else {})}


async def perform(attempt: Attempt) -> Output:
    run, action = attempt.run, attempt.node.action
    assert isinstance(action, Child)
    if run.driver.stand_in:
        return run.driver.stand_in.child(attempt)
    children = Children(attempt, action)
    await children.look_back()
    inputs = {name: as_json(attempt.reader.bound(binding)) for name, binding in action.inputs.items()}
    if action.fan_out:
        return await _fan_out(attempt, action.fan_out, children, inputs)
    attempt.diagnostics["childRunId"] = child_id = children.id_of(0)
    await children.see_to_its_end(0, attempt.reader.text(action.message) if action.message else "", inputs)
    result = await _result(attempt, children, 0)
    if isinstance(result, FailedItem):
        verb = "was cancelled" if result.status == "cancelled" else "failed"
        raise NodeError("child_failed", f"The child run {child_id[:8]} of '{action.target}' {verb}: {result.error}")
    # A spill belongs to the run that made it, so this run takes a copy.
    own = stored(result.chunks, run.folders, attempt.path) if result.size else result
    return capped(own._replace(structured=result.structured, paths=result.paths), run.folders, attempt.path)


async def _result(attempt: Attempt, children: Children, index: int) -> Output | FailedItem:
    run, child_id = attempt.run, children.id_of(index)
    if run.store.runs.get(child_id).document["outcome"] == "failed":
        field = run.driver.plan(Launch.load(run.store, child_id)).outcome_field
        if problem := unheeded_outcome(attempt, field):
            return FailedItem(problem)
    return await children.result(index)


async def _fan_out(attempt: Attempt, fan_out: FanOut, children: Children, inputs: dict[str, Json]) -> Output:
    attempt.diagnostics["fanOut"] = True
    items = _items_as_first_seen(attempt, fan_out)
    to_do = [index for index in range(len(items)) if not children.has_completed(index)]
    refused: dict[int, RefusedError] = {}

    async def run_item(position: int) -> None:
        index = to_do[position]
        given = {**inputs, fan_out.item_name: items[index]} if fan_out.item_name else inputs
        try:
            await children.see_to_its_end(index, canonical(items[index]), given)
        except RefusedError as error:
            refused[index] = error

    await run_items(attempt.run, len(to_do), fan_out.max_parallel, run_item)
    fail_if_refused(attempt.run)
    if items and len(refused) == len(items):
        raise refused[0]
    # Only now are results read: a parent that is woken for each child must not read them all each time.
    results = [
        FailedItem(refused[index].message) if index in refused else await _result(attempt, children, index)
        for index in range(len(items))
    ]
    return joined(attempt, fan_out, results)


def _items_as_first_seen(attempt: Attempt, fan_out: FanOut) -> list[Json]:
    """Children are keyed by index, so a list that changed midway would pair results with the wrong items."""
    progress = attempt.entry.progress
    if progress.instances is None:
        items = items_of(attempt, fan_out)
        attempt.log("fan_out_children", {"instances": [{"item": item} for item in items]})
        return items
    first_seen = [instance["item"] for instance in progress.instances]
    warn_if_items_changed(attempt, fan_out, first_seen)
    return first_seen


KIND = Kind(identify, perform)
