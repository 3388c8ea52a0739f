"""`approval`: a person's decision, with rounds of rework in between if the gate has `on_reject`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wf.engine.attempt import Attempt
from wf.engine.failures import NodeError
from wf.engine.graph import run_graph
from wf.engine.nodes.kind import Kind, plain
from wf.engine.outputs import Output, json_output
from wf.engine.pauses import APPROVE, approval_style, cancel_run, offered, text_of, wait_for, wait_for_verdict
from wf.engine.scope import Scope
from wf.language.plan import Gate
from wf.language.walk import inner_graph


async def perform(attempt: Attempt) -> Output:
    gate = attempt.node.action
    assert isinstance(gate, Gate)
    answers = attempt.entry.progress.answers

    def describe() -> Mapping[str, Any]:
        question = {"kind": "approval", "form": "approval", "message": attempt.reader.text(gate.message)}
        return {**question, "form": "select", "options": offered(gate.decisions)} if gate.decisions else question

    if gate.decisions:
        answer = await wait_for_verdict(attempt, approval_style("approval"), describe)
        attempt.diagnostics["approvalDecision"] = answer["decision"]
        return json_output({"decision": answer["decision"], "text": text_of(answer)})
    round_number = max(answers, default=1)
    while True:
        answer = await wait_for(attempt, approval_style("approval"), describe, round_number)
        decision, text = answer["decision"], text_of(answer)
        if decision == APPROVE:
            attempt.diagnostics["approvalDecision"] = decision
            return Output(text if gate.capture_response else "")
        if gate.rework is None or round_number >= gate.max_rejections:
            await cancel_run(attempt, text or f"'{attempt.path}' was rejected.")
        await _rework(attempt, text, since=answers[round_number][1])
        round_number += 1


async def _rework(attempt: Attempt, reason: str, since: int) -> None:
    graph = inner_graph(attempt.node)
    assert graph is not None
    variables = {"REJECTION_REASON": reason}
    scope = Scope(attempt.run, graph, attempt.reader.inputs(), attempt, attempt.scope.prefix, since, variables)
    await run_graph(scope)
    if scope.failed:
        raise NodeError("child_failed", scope.failure_summary())


KIND = Kind(plain("gate"), perform)
