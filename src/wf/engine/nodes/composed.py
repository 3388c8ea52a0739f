"""`fan_out` on an include or on a single node: one instance per item, inside this run."""

from __future__ import annotations

import hashlib
from collections import Counter
from typing import Any

from wf.engine.admission import admit
from wf.engine.attempt import Attempt
from wf.engine.dropping import drop_former_items
from wf.engine.failures import NodeError
from wf.engine.fan_out import FailedItem, handed_down, items_of, joined
from wf.engine.graph import run_items
from wf.engine.lifecycle import run_node
from wf.engine.nodes.instance import NO_RESULT
from wf.engine.nodes.kind import Kind, judged_inside, plain
from wf.engine.outputs import Output
from wf.engine.references import as_json
from wf.engine.scope import Scope
from wf.language.plan import Composed, Constant, Graph, Instance, Node
from wf.language.values import canonical
from wf.records.history import fan_out_scope


class InstancesScope(Scope):
    """Holds the instances. They are not written in the plan, so each has the site of the node that fans out."""

    def site(self, node_id: str) -> str:
        assert self.container is not None
        return self.container.site


async def perform(attempt: Attempt) -> Output:
    run, action = attempt.run, attempt.node.action
    assert isinstance(action, Composed)
    instances = _instances(attempt, action)
    scope = _scope(attempt, action, instances)
    if instances != attempt.entry.progress.instances:
        if run.history.passes:
            await drop_former_items(run, scope.prefix, scope.graph.nodes)
        snapshot = {"instances": instances, "path": attempt.path, "loopPath": attempt.scope.loop_path}
        run.journal.add("fan_out_instances", scope.prefix.removesuffix("__"), snapshot)
    results: list[Output | FailedItem | None] = [None] * len(instances)
    without_result: list[str] = []

    async def run_instance(index: int) -> None:
        identity = instances[index]["identity"]
        if instance := await admit(scope, scope.graph.nodes[identity]):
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


def inner_scopes(attempt: Attempt) -> list[Scope]:
    assert isinstance(attempt.node.action, Composed)
    return [_scope(attempt, attempt.node.action, _instances(attempt, attempt.node.action))]


def _scope(attempt: Attempt, action: Composed, instances: list[dict[str, Any]]) -> Scope:
    nodes = {
        each["identity"]: Node(
            each["identity"],
            Instance(action.block, each["ordinal"]),
            frames=({name: Constant(value) for name, value in each["inputs"].items()},),
            allow_failure=attempt.had_result,  # If the node completed, its join has forgiven them.
        )
        for each in instances
    }
    graph, floor = Graph(nodes, (tuple(nodes),), ()), attempt.entry.progress.floor
    prefix = fan_out_scope(attempt.path, attempt.node.id, attempt.scope.loop_path) + "__"
    inherited = handed_down(attempt.scope.dependencies(attempt.node), action.fan_out)
    return InstancesScope(attempt.run, graph, attempt.reader.inputs(), attempt, prefix, floor, inherited=inherited)


def _instances(attempt: Attempt, action: Composed) -> list[dict[str, Any]]:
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


KIND = Kind(
    plain("compose_fan_out"),
    perform,
    accounting="aggregate",
    pause_point="fan_out",
    outlasts=judged_inside,
    inner_scopes=inner_scopes,
)
