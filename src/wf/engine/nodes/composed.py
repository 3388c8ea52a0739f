"""`fan_out` on an include or on a single node: one instance per item, inside this run."""

from __future__ import annotations

import hashlib
from collections import Counter
from typing import Any

from wf.engine.admission import admit
from wf.engine.attempt import Attempt
from wf.engine.dropping import drop_former_items
from wf.engine.failures import NodeError
from wf.engine.fan_out import FailedItem, items_of, joined, warn_if_items_changed
from wf.engine.graph import run_items
from wf.engine.lifecycle import run_node
from wf.engine.nodes.instance import NO_RESULT, Instance
from wf.engine.nodes.kind import Kind, plain
from wf.engine.outputs import Output
from wf.engine.references import as_json
from wf.engine.scope import Scope
from wf.language.plan import Composed, Graph, Node
from wf.language.values import canonical
from wf.records.history import fan_out_scope


class InstancesScope(Scope):
    """Holds the instances. They are not written in the plan, so each has the site of the node that fans out."""

    def site(self, node_id: str) -> str:
        assert self.container is not None
        return self.container.site


async def perform(attempt: Attempt) -> Output:
    run, action, progress = attempt.run, attempt.node.action, attempt.entry.progress
    assert isinstance(action, Composed)
    scope_path = fan_out_scope(attempt.path, attempt.node.id, attempt.scope.loop_path)
    if progress.instances is None:
        listed = _instances(attempt, action)
        if attempt.entry.seen:
            await drop_former_items(run, f"{scope_path}__", {instance["identity"] for instance in listed})
        snapshot = {"instances": listed, "path": attempt.path, "loopPath": attempt.scope.loop_path}
        run.journal.add("fan_out_instances", scope_path, snapshot)
    else:
        warn_if_items_changed(attempt, action.fan_out, [instance["item"] for instance in progress.instances])
    instances = progress.instances or ()
    scope = InstancesScope(run, Graph({}, (), ()), attempt.reader.inputs(), attempt, f"{scope_path}__", progress.floor)
    results: list[Output | FailedItem | None] = [None] * len(instances)
    without_result: list[str] = []

    async def run_instance(index: int) -> None:
        identity = instances[index]["identity"]
        node = Node(identity, Instance(action.block, instances[index]["inputs"], index))  # type: ignore[arg-type]
        if instance := await admit(scope, node):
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


KIND = Kind(plain("compose_fan_out"), perform, accounting="aggregate", pause_point="fan_out")
