"""A durable pause: a node asks once, holds nothing while it waits, and takes the first answer.

A "no" that nothing in the workflow reads fails its node, or what follows would go ahead.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple, NoReturn, TypeAlias

from wf.engine.base.failures import InterruptedWorkError, NodeError, Stop
from wf.engine.context.attempt import Attempt
from wf.engine.context.scope import Scope
from wf.language.plan import Action, Instance, LoopGroup, Node, Option
from wf.language.walk import outputs_read_by, outputs_read_in, speakers, upstream
from wf.records.clock import epoch_seconds, iso, now
from wf.records.events import EventType
from wf.store.ids import new_id

Data: TypeAlias = Mapping[str, Any]
SHOWN_WHILE_PENDING = ("occurrence", "kind", "form", "message", "options", "labels", "event", "resume_at", "reason")
APPROVE, REJECT = "approve", "reject"


class PauseStyle(NamedTuple):
    point: str
    """What the suspended row says."""
    opening_event: EventType
    closing: Callable[[Attempt[Action], Data, Data], tuple[EventType, Data]]
    """From the pause and the message that ended it, the event that records the answer."""


async def wait_for(
    attempt: Attempt[Action], style: PauseStyle, describe: Callable[[], Data], round_number: int = 1
) -> Data:
    """The answer to this round, from the log if it already has one. `describe` is called when the pause opens."""
    run, progress = attempt.run, attempt.entry.progress
    if round_number not in progress.answers:
        if progress.pause is None or progress.pause["round"] != round_number:
            opening = {**describe(), "occurrence": new_id(), "round": round_number}
            attempt.log(style.opening_event, opening)
        pause = progress.pause
        assert pause is not None
        message = await attempt.world.answer(attempt, pause, partial(_suspend, attempt, style.point, pause))
        event_type, answer = style.closing(attempt, pause, message)
        attempt.log(event_type, {**answer, "occurrence": pause["occurrence"], "round": round_number})
        run.journal.commit()
    return progress.answers[round_number][0]


async def wait_for_verdict(attempt: Attempt[Action], style: PauseStyle, describe: Callable[[], Data]) -> Data:
    """The answer that becomes the node's output. A "no" that nothing reads fails it, and the next pass asks again."""
    progress = attempt.entry.progress
    round_number = max(progress.answers, default=1)
    if progress.answers:
        answer, position = progress.answers[round_number]
        is_spent = position < attempt.run.history.pass_start and _unheeded_refusal(attempt, answer)
        if is_spent or progress.pause is not None:
            round_number += 1
    answer = await wait_for(attempt, style, describe, round_number)
    if refusal := _unheeded_refusal(attempt, answer):
        raise refusal
    return answer


async def wait_for_quota(attempt: Attempt[Action], spent: InterruptedWorkError | None = None) -> None:
    """Until the quota that was `spent` returns; or else to the end of the wait that this pass has already begun.

    These waits count their rounds downwards, which keeps them apart from those of an interactive loop's questions.
    """
    progress, passes = attempt.entry.progress, attempt.run.history.passes
    pause = progress.pause or {}
    if spent is None and pause.get("pass") != passes:
        if "pass" in pause:
            attempt.journal.close_pause(pause["occurrence"])  # A new pass tries again at once.
        return
    round_number = pause["round"] if spent is None else min(0, *progress.answers, pause.get("round", 0)) - 1
    style = PauseStyle("wait", "wait_started", lambda attempt, pause, _: ("wait_completed", {"since": pause["since"]}))

    def describe() -> Data:
        assert spent is not None and spent.resume_at is not None
        why = spent.message
        return {"kind": "time", "since": now(), "resume_at": iso(spent.resume_at), "reason": why, "pass": passes}

    await wait_for(attempt, style, describe, round_number)


def quota_waits(attempt: Attempt[Action]) -> list[float]:
    """When each of those in this pass began."""
    answers, start = attempt.entry.progress.answers.items(), attempt.run.history.pass_start
    return [epoch_seconds(answer["since"]) for number, (answer, at) in answers if number < 0 and at > start]


def _unheeded_refusal(attempt: Attempt[Action], answer: Data) -> NodeError | None:
    if answer.get("status") == "expired" and goes_unheeded(attempt, "status"):
        return NodeError("timeout", f"The event '{answer['event']}' did not come in time. A resume waits again.")
    field = "decisions" if "decisions" in answer else "decision"
    if REJECT in answer.get("decisions", [answer.get("decision")]) and goes_unheeded(attempt, field):
        reason = answer.get("text") or text_of(answer)
        return NodeError("fatal", f"It was rejected{f' ({reason})' if reason else ''}. A resume asks again.")
    return None


async def _suspend(attempt: Attempt[Action], point: str, pause: Data) -> dict[str, Any]:
    run, occurrence = attempt.run, pause["occurrence"]
    if early := _answered_in_advance(attempt, pause):
        return early
    shown = {key: pause[key] for key in SHOWN_WHILE_PENDING if key in pause}
    run.journal.open_pause(occurrence, {"run_id": run.id, "path": attempt.path, **shown})
    attempt.processes.release()
    attempt.suspend(point)
    message: dict[str, Any] = await run.activity.park(occurrence)
    run.unpause()
    run.journal.close_pause(occurrence)
    run.journal.settle_messages([occurrence])
    return message


def _answered_in_advance(attempt: Attempt[Action], pause: Data) -> dict[str, Any] | None:
    """By `wf run --approve`, or by a signal that came before its wait."""
    run, root = attempt.run, attempt.run.root
    if attempt.location.site in run.launch.approved and can_approve(pause):
        return {"decision": APPROVE, "text": "", "via": "--approve", "by": run.launch.approved_by}
    for signal in [each for each in root.history.signals.values() if each["event"] == pause.get("event")]:
        root.journal.add("signal_used", None, {"id": signal["id"]})
        if not (redone := _redone_after(attempt, signal["pass"])):
            return dict(signal["message"])
        attempt.notice(f"The signal '{signal['event']}' came before '{redone}' ran again, so it waits for another.")
    return None


def _redone_after(attempt: Attempt[Action], number: int) -> str | None:
    """A top-level node before or around this one that has run again since that pass."""
    root, top = attempt.run.root, attempt.lineage[0].path
    entries = (root.history.find(node_id, ()) for node_id in (*upstream(root.plan.graph, top), top))
    return next((entry.path for entry in entries if entry and entry.redone_in_pass > number), None)


def can_approve(pause: Data) -> bool:
    is_offered = pause.get("form") == "select" and any(each["id"] == APPROVE for each in pause["options"])
    return is_offered or pause.get("form") in ("approval", "message")


def _decision(attempt: Attempt[Action], pause: Data, message: Data) -> tuple[EventType, Data]:
    answer = {key: message[key] for key in ("decision", "via", "by") if key in message}
    if message["text"]:
        answer["reason" if message["decision"] == REJECT else "comment"] = message["text"]
    if "iteration" in pause:
        answer["iteration"] = pause["iteration"]
    return "approval_received", answer


def approval_style(point: str) -> PauseStyle:
    return PauseStyle(point, "approval_requested", _decision)


def text_of(decision: Data) -> str:
    return str(decision.get("comment") or decision.get("reason") or "")


def offered(options: Iterable[Option]) -> list[dict[str, str]]:
    return [{"id": each.id} if each.label is None else {"id": each.id, "label": each.label} for each in options]


async def cancel_run(attempt: Attempt[Action], reason: str) -> NoReturn:
    """End the run as cancelled. The driver then stops this node along with the others."""
    attempt.run.halt(Stop("cancel", reason))
    await asyncio.get_running_loop().create_future()
    raise AssertionError("only a cancellation ends that wait")


def goes_unheeded(attempt: Attempt[Action], field: str, returns_counts: bool = True) -> bool:
    """Whether this field of the node's output is lost on the workflow. The archon dialect lets that pass."""
    return attempt.node.dialect == "wf" and not is_read(attempt.scope, attempt.node, field, returns_counts)


def outcome_in(result: object, field: str | None) -> str | None:
    """What a workflow's result says of its work: `succeeded`, `failed`, or a name of its own."""
    value = result.get(field) if isinstance(result, dict) else None
    if isinstance(value, bool):
        return "succeeded" if value else "failed"
    return value if isinstance(value, str) else None


def unheeded_outcome(attempt: Attempt[Action], field: str | None) -> str | None:
    """The error of a `workflow` node whose child's `outcome_field` is false. Only to return it would exit 0."""
    if field and goes_unheeded(attempt, field, returns_counts=False):
        return f"Its outcome is failed: `{field}` is false."
    return None


def is_read(scope: Scope, node: Node, field: str, returns_counts: bool) -> bool:
    """`returns_counts`: whether it is enough to be the result of the workflow that the user ran."""
    graph, container = scope.graph, scope.container
    if container and scope.parent and isinstance(node.action, Instance):
        return is_read(scope.parent, container.node, field, returns_counts)
    refs = [ref for each in graph.nodes.values() for ref in outputs_read_by(each)]
    if container and isinstance(container.node.action, LoopGroup):
        refs += outputs_read_in(container.node.action.control)
    if any(ref.node == node.id and ref.fields[:1] in ((), (field,)) for ref in refs):
        return True
    if container and scope.parent:
        return _is_passed_on(scope, node) and is_read(scope.parent, container.node, field, returns_counts)
    if node.id == graph.returns and field == scope.run.plan.outcome_field:
        return True
    if scope.run.called_by:
        return _is_passed_on(scope, node) and scope.run.called_by.reads(field, returns_counts)
    return returns_counts and node.id == graph.returns


def _is_passed_on(scope: Scope, node: Node) -> bool:
    """Whether the node's output becomes that of the item, the group or the child run that it is in."""
    graph = scope.graph
    if scope.container and isinstance(scope.container.node.action, LoopGroup):
        return node.id == speakers(graph)[0]
    return node.id == (graph.returns or graph.sinks[0])
