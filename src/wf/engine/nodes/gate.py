"""The nodes that can end a run: `approval`, with rounds of rework if it has `on_reject`, and `cancel`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wf.engine.base.failures import NodeError
from wf.engine.base.outputs import Output, json_output
from wf.engine.context.attempt import Attempt
from wf.engine.context.scope import Scope
from wf.engine.execute.graph import run_graph
from wf.engine.execute.kind import Kind, only
from wf.engine.work.pauses import (
    APPROVE,
    REJECT,
    approval_style,
    cancel_run,
    offered,
    text_of,
    wait_for,
    wait_for_verdict,
)
from wf.language.plan import Gate, Halt
from wf.language.walk import inner_graph, upstream
from wf.records.file_changes import CHECKOUT
from wf.records.wording import some_of


async def perform(attempt: Attempt[Gate]) -> Output:
    gate = attempt.action
    answers = attempt.entry.progress.answers

    def describe() -> Mapping[str, Any]:
        question = {"kind": "approval", "form": "approval", "message": attempt.reader.text(gate.message)}
        if answers and (earlier := _results_before_rework(attempt)):
            question["message"] += f"\n\nThe rework changed files. These ran before it, and not since: {earlier}."
        return {**question, "form": "select", "options": offered(gate.decisions)} if gate.decisions else question

    if gate.decisions:
        answer = await wait_for_verdict(attempt, approval_style("approval"), describe)
        attempt.diagnostics["approvalDecision"] = answer["decision"]
        return json_output({"decision": answer["decision"], "text": _text(attempt, answer)})
    round_number = max(answers, default=1)
    while True:
        answer = await wait_for(attempt, approval_style("approval"), describe, round_number)
        decision, text = answer["decision"], _text(attempt, answer)
        if decision == APPROVE:
            attempt.diagnostics["approvalDecision"] = decision
            return Output(text if gate.capture_response else "")
        if gate.rework is None or round_number >= gate.max_rejections:
            await cancel_run(attempt, text or f"'{attempt.path}' was rejected.")
        [scope] = inner_scopes(attempt)
        await run_graph(scope, attempt.world)
        if scope.failed:
            raise NodeError("child_failed", scope.failure_summary())
        round_number += 1


def inner_scopes(attempt: Attempt[Gate]) -> list[Scope]:
    """That of the rework after the latest rejection."""
    graph, answers = inner_graph(attempt.node), attempt.entry.progress.answers
    if graph is None or not answers:
        return []
    answer, since = answers[max(answers)]
    variables = {"REJECTION_REASON": _text(attempt, answer)}
    return [attempt.inner_scope(graph, attempt.scope.prefix, since, variables=variables)]


def _text(attempt: Attempt[Gate], answer: Mapping[str, Any]) -> str:
    is_archons_rejection = answer["decision"] == REJECT and attempt.node.dialect == "archon"
    return text_of(answer) or ("Rejected" if is_archons_rejection else "")


def _results_before_rework(attempt: Attempt[Gate]) -> str:
    """The nodes that led up to the gate, if its rework has changed files since. Outside git it may have."""
    scope, entry = attempt.scope, attempt.entry
    is_seen = CHECKOUT in attempt.run.files.checkout.host.history.latest
    if not inner_graph(attempt.node) or (is_seen and entry.marked_at < entry.began_at):
        return ""
    return some_of([each for each in upstream(scope.graph, attempt.node.id) if scope.settled[each].result])


async def _halt(attempt: Attempt[Halt]) -> Output:
    await cancel_run(attempt, attempt.reader.text(attempt.action.reason))


GATE = Kind(name="gate", prepare=only(perform), inner_scopes=inner_scopes)
HALT = Kind(name="halt", prepare=only(_halt))
