"""A durable pause: a node asks once, holds nothing while it waits, and takes the first answer."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, NoReturn, TypeAlias

from wf.engine.attempt import Attempt
from wf.engine.failures import NodeError, Stop
from wf.engine.heeding import goes_unheeded
from wf.language.plan import Option
from wf.store.ids import new_id
from wf.store.inbox import ACCEPTED

Data: TypeAlias = Mapping[str, Any]
SHOWN_WHILE_PENDING = ("occurrence", "kind", "form", "message", "options", "labels", "event", "resume_at")
APPROVE, REJECT = "approve", "reject"


class PauseStyle(NamedTuple):
    point: str
    """What the suspended row says."""
    opening_event: str
    closing: Callable[[Attempt, Data, Data], tuple[str, Data]]
    """From the pause and the message that ended it, the event that records the answer."""


async def wait_for(attempt: Attempt, style: PauseStyle, describe: Callable[[], Data], round_number: int = 1) -> Data:
    """The answer to this round, from the log if it already has one. `describe` is called when the pause opens."""
    run, progress = attempt.run, attempt.entry.progress
    if round_number not in progress.answers:
        if progress.pause is None or progress.pause["round"] != round_number:
            opening = {**describe(), "occurrence": new_id(), "round": round_number}
            if "message" in opening:
                opening["message"] = run.mask(opening["message"])
            attempt.log(style.opening_event, opening)
        pause = progress.pause
        assert pause is not None
        message = run.driver.stand_in.answer(attempt, pause) if run.driver.stand_in else None
        if message is None:
            message = await _suspend(attempt, style.point, pause)
        event_type, answer = style.closing(attempt, pause, message)
        attempt.log(event_type, {**answer, "occurrence": pause["occurrence"], "round": round_number})
        run.journal.flush()
    return progress.answers[round_number][0]


async def wait_for_verdict(attempt: Attempt, style: PauseStyle, describe: Callable[[], Data]) -> Data:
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


def _unheeded_refusal(attempt: Attempt, answer: Data) -> NodeError | None:
    if answer.get("status") == "expired" and goes_unheeded(attempt, "status"):
        return NodeError("timeout", f"The event '{answer['event']}' did not come in time. A resume waits again.")
    field = "decisions" if "decisions" in answer else "decision"
    if REJECT in answer.get("decisions", [answer.get("decision")]) and goes_unheeded(attempt, field):
        reason = answer.get("text") or text_of(answer)
        return NodeError("fatal", f"It was rejected{f' ({reason})' if reason else ''}. A resume asks again.")
    return None


async def _suspend(attempt: Attempt, point: str, pause: Data) -> dict[str, Any]:
    run, occurrence = attempt.run, pause["occurrence"]
    shown = {key: pause[key] for key in SHOWN_WHILE_PENDING if key in pause}
    run.journal.change.pauses[occurrence] = {"run_id": run.id, "path": attempt.path, **shown}
    run.journal.flush_soon()
    attempt.release_processes()
    attempt.suspend(point)
    message: dict[str, Any] = await run.activity.park(occurrence)
    run.unpause()
    run.journal.change.pauses[occurrence] = None
    run.journal.change.outcomes[occurrence] = ACCEPTED
    return message


def _decision(attempt: Attempt, pause: Data, message: Data) -> tuple[str, Data]:
    answer = {"decision": message["decision"], "via": message["via"]}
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


async def cancel_run(attempt: Attempt, reason: str) -> NoReturn:
    """End the run as cancelled. The driver then stops this node along with the others."""
    attempt.run.halt(Stop("cancel", reason))
    await asyncio.get_running_loop().create_future()
    raise AssertionError("only a cancellation ends that wait")
