"""One item of a composed fan-out: its block, run with that item's inputs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final, NamedTuple

from wf.engine.attempt import Attempt
from wf.engine.failures import NodeError
from wf.engine.graph import run_graph
from wf.engine.nodes.kind import Kind, plain
from wf.engine.outputs import Output
from wf.engine.scope import Scope
from wf.language.plan import Graph, Json

NO_RESULT: Final = "output_contract"
"""How an instance fails when nothing in it failed, yet it has no value. No join forgives that."""


class Instance(NamedTuple):
    """The action of a node that is made at run time, and so is not one of the plan's."""

    block: Graph
    inputs: Mapping[str, Json]
    ordinal: int


async def prepare(attempt: Attempt) -> None:
    attempt.diagnostics.update(identity=attempt.node.id, ordinal=_action(attempt).ordinal)


async def perform(attempt: Attempt) -> Output:
    block, inputs, _ = _action(attempt)
    outer = attempt.scope
    scope = Scope(attempt.run, block, {**outer.inputs, **inputs}, attempt, f"{attempt.path}__", outer.floor)
    await run_graph(scope)
    if scope.failed:
        raise NodeError("child_failed", scope.failure_summary())
    result_node = block.returns or block.sinks[0]
    if scope.settled[result_node].state != "completed":
        raise NodeError(NO_RESULT, f"The item has no result, because '{result_node}' did not complete.")
    return scope.output(scope.settled[result_node])


def _action(attempt: Attempt) -> Instance:
    action: object = attempt.node.action
    assert isinstance(action, Instance)
    return action


KIND = Kind(plain("compose_fan_out_instance"), perform, prepare, accounting="instance")
