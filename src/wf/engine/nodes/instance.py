"""One item of a composed fan-out: its block, run with that item's inputs."""

from __future__ import annotations

from typing import Final

from wf.engine.attempt import Attempt
from wf.engine.failures import NodeError
from wf.engine.graph import run_graph
from wf.engine.nodes.kind import Kind, judged_inside, plain
from wf.engine.outputs import Output
from wf.engine.scope import Scope
from wf.language.plan import Instance

NO_RESULT: Final = "output_contract"
"""How an instance fails when nothing in it failed, yet it has no value. No join forgives that."""


async def prepare(attempt: Attempt) -> None:
    assert isinstance(attempt.node.action, Instance)
    attempt.diagnostics.update(identity=attempt.node.id, ordinal=attempt.node.action.ordinal)


async def perform(attempt: Attempt) -> Output:
    [scope] = inner_scopes(attempt)
    await run_graph(scope)
    if scope.failed:
        raise NodeError("child_failed", scope.failure_summary())
    result_node = scope.graph.returns or scope.graph.sinks[0]
    if scope.settled[result_node].state != "completed":
        raise NodeError(NO_RESULT, f"The item has no result, because '{result_node}' did not complete.")
    return scope.output(scope.settled[result_node])


def inner_scopes(attempt: Attempt) -> list[Scope]:
    assert isinstance(attempt.node.action, Instance)
    block, inputs, floor = attempt.node.action.block, attempt.reader.inputs(), attempt.entry.progress.floor
    return [Scope(attempt.run, block, inputs, attempt, f"{attempt.path}__", floor, inherited=attempt.scope.inherited)]


KIND = Kind(
    plain("compose_fan_out_instance"),
    perform,
    prepare,
    accounting="instance",
    outlasts=judged_inside,
    inner_scopes=inner_scopes,
)
