"""`loop_group`: a graph that repeats, each iteration in a scope of its own."""

from __future__ import annotations

import time
from collections.abc import Callable

from wf.engine.attempt import Attempt
from wf.engine.failures import NodeError
from wf.engine.graph import run_graph
from wf.engine.looping import Iteration, elapsed_ms, repeat
from wf.engine.nodes.kind import Kind, plain
from wf.engine.outputs import EMPTY, Output, capped
from wf.engine.references import Reader
from wf.engine.scope import Scope
from wf.engine.signals import without_signals
from wf.language.plan import Graph, LoopGroup, Question
from wf.records.history import Entry


async def perform(attempt: Attempt) -> Output:
    run, action = attempt.run, attempt.node.action
    assert isinstance(action, LoopGroup)
    body, inputs, floor = action.body, attempt.reader.inputs(), attempt.entry.progress.floor
    questions = [node_id for node_id in body.sinks if isinstance(body.nodes[node_id].action, Question)]
    speakers = _speakers(body, questions)

    def output_of(scope: Scope, find: Callable[[str], Entry | None]) -> Output:
        outputs = (scope.output(find(node_id)) for node_id in speakers)
        return next((each._replace(paths=None) for each in outputs if each.text.strip()), EMPTY)

    async def one_iteration(number: int, feedback: str) -> Iteration:
        began = time.monotonic()
        scope = Scope(run, body, inputs, attempt, f"{attempt.path}.", floor, iteration=number)
        previous = output_of(scope, lambda node_id: scope.earlier_entry(node_id, number - 1))
        own = {"LOOP_USER_INPUT": feedback, "LOOP_PREV_OUTPUT": without_signals(previous, action.control.until)}
        scope.variables = {**scope.variables, **own}
        await run_graph(scope)
        if scope.failed:
            error = f"Iteration {number}: {scope.failure_summary()}"
            about = {"nodeId": attempt.node.id, "iteration": number, "duration": elapsed_ms(began)}
            attempt.log("loop_iteration_failed", {**about, "error": error})
            raise NodeError("child_failed", error)
        return Iteration(
            output_of(scope, scope.settled.get),
            Reader(scope, strict=True),
            settled_at=max(entry.settled_at for entry in scope.settled.values()),
            earns_another=any(scope.settled[node_id].state == "completed" for node_id in questions),
        )

    return capped(await repeat(attempt, action.control, one_iteration), run.folders, attempt.path)


def _speakers(body: Graph, questions: list[str]) -> list[str]:
    """The nodes that an iteration's output may come from: its sinks, but looking through a closing question."""
    asked_about = {dependency for node_id in questions for dependency in body.nodes[node_id].depends_on}
    wanted = (set(body.sinks) - set(questions)) | asked_about
    return [node_id for node_id in body.nodes if node_id in wanted] or questions


KIND = Kind(plain("loop_group"), perform, accounting="aggregate")
