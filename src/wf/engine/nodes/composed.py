"""`fan_out` on an include or on a single node: one instance per item, inside this run."""

from __future__ import annotations

import hashlib
from collections import Counter
from functools import partial
from typing import Any, Final

from wf.engine.base.failures import NodeError
from wf.engine.base.outputs import Output, as_json
from wf.engine.context.attempt import Attempt
from wf.engine.context.scope import Scope
from wf.engine.execute.admission import admit
from wf.engine.execute.graph import run_graph, run_items
from wf.engine.execute.kind import Kind, Work, judged_inside, only
from wf.engine.execute.lifecycle import run_node
from wf.engine.execute.recovery import drop_former_items
from wf.engine.nodes.fan_out import FailedItem, handed_down, items_of, joined
from wf.language.plan import Composed, Constant, Graph, Instance, Node
from wf.language.values import canonical
from wf.records.events import NodePath
from wf.records.history import fan_out_scope

NO_RESULT: Final = "output_contract"
"""How an instance fails when nothing in it failed, yet it has no value. No join forgives that."""


async def perform(attempt: Attempt[Composed]) -> Output:
    run, action = attempt.run, attempt.action
    instances = _instances(attempt, action)
    scope = _scope(attempt, action, instances)
    if instances != attempt.entry.progress.instances:
        if run.history.passes:
            await drop_former_items(run, scope.prefix, scope.graph.nodes)
        snapshot = {"instances": instances, "path": attempt.path, "loopPath": attempt.scope.loop_path}
        run.journal.add("fan_out_instances", NodePath(scope.prefix.removesuffix("__")), snapshot)
    results: list[Output | FailedItem | None] = [None] * len(instances)
    without_result: list[str] = []

    async def run_instance(index: int) -> None:
        identity = instances[index]["identity"]
        if instance := await admit(scope, scope.graph.nodes[identity], attempt.world):
            await run_node(instance)
        entry = scope.entry(identity)
        assert entry is not None
        results[index] = scope.output(entry) if entry.state == "completed" else FailedItem(entry.data["error"])
        if entry.data.get("failure_kind") == NO_RESULT:
            without_result.append(f"Item {index}: {entry.data['error']}")

    await run_items(run, len(instances), action.fan_out.max_parallel, run_instance)
    if without_result:
        raise NodeError("child_failed", without_result[0])
    return joined(attempt, action.fan_out, results)


def inner_scopes(attempt: Attempt[Composed]) -> list[Scope]:
    return [_scope(attempt, attempt.action, _instances(attempt, attempt.action))]


def _scope(attempt: Attempt[Composed], action: Composed, instances: list[dict[str, Any]]) -> Scope:
    nodes = {
        each["identity"]: Node(
            each["identity"],
            Instance(action.block, each["ordinal"]),
            frames=({name: Constant(value) for name, value in each["inputs"].items()},),
            allow_failure=attempt.is_recheck,
        )
        for each in instances
    }
    prefix = fan_out_scope(attempt.path, attempt.node.id, attempt.scope.loop_path) + "__"
    inherited = handed_down(attempt.scope.dependencies(attempt.node), action.fan_out)
    return attempt.inner_scope(Graph(nodes, (tuple(nodes),), ()), prefix, inherited=inherited)


def _instances(attempt: Attempt[Composed], action: Composed) -> list[dict[str, Any]]:
    items = items_of(attempt, action.fan_out)
    shared = {name: as_json(attempt.reader.bound(binding)) for name, binding in action.inputs.items()}
    seen: Counter[str] = Counter()
    instances = []
    for ordinal, item in enumerate(items):
        digest = hashlib.sha256(canonical(item).encode(errors="replace")).hexdigest()[:16]
        identity = f"{digest}-{seen[digest]}" if seen[digest] else digest
        seen[digest] += 1
        inputs = {**shared, action.fan_out.item_name or "item": item}
        instances.append({"ordinal": ordinal, "identity": identity, "item": item, "inputs": inputs})
    return instances


COMPOSED = Kind(
    name="compose_fan_out",
    prepare=only(perform),
    outlasts=judged_inside,
    inner_scopes=inner_scopes,
    accounting="aggregate",
    pause_point="fan_out",
)


def _prepare_item(attempt: Attempt[Instance]) -> Work:
    attempt.diagnostics |= {"identity": attempt.node.id, "ordinal": attempt.action.ordinal}
    return partial(_run_item, attempt)


async def _run_item(attempt: Attempt[Instance]) -> Output:
    [scope] = _item_scopes(attempt)
    await run_graph(scope, attempt.world)
    if scope.failed:
        raise NodeError("child_failed", scope.failure_summary())
    result_node = scope.graph.returns or scope.graph.sinks[0]
    if scope.settled[result_node].state != "completed":
        raise NodeError(NO_RESULT, f"The item has no result, because '{result_node}' did not complete.")
    return scope.output(scope.settled[result_node])


def _item_scopes(attempt: Attempt[Instance]) -> list[Scope]:
    return [attempt.inner_scope(attempt.action.block, f"{attempt.path}__", inherited=attempt.scope.inherited)]


INSTANCE = Kind(
    name="compose_fan_out_instance",
    prepare=_prepare_item,
    outlasts=judged_inside,
    inner_scopes=_item_scopes,
    accounting="instance",
)
