"""`wait`: for attention, with no deadline; or for a duration, a time or an event, with one fixed on first arrival."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from functools import partial
from typing import Any

from wf.engine.base.failures import NodeError, unresolved
from wf.engine.base.outputs import Output, as_json, json_output
from wf.engine.context.attempt import Attempt
from wf.engine.execute.kind import Kind, only
from wf.engine.work.commands import CANNOT_RUN, run_command
from wf.engine.work.pauses import Data, PauseStyle, offered, wait_for, wait_for_verdict
from wf.language.plan import Action, Option, OutputRef, PollingWait, Question, TimeWait
from wf.records.clock import epoch_seconds, iso, now
from wf.records.events import EventType
from wf.records.wording import duration, excerpt

SHORTEST_CHECK_SECONDS = 30
OPTION_ID = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")


async def _ask(attempt: Attempt[Question]) -> Output:
    style = PauseStyle("wait", "wait_started", lambda attempt, pause, message: ("wait_answered", message))
    answer = await wait_for_verdict(attempt, style, lambda: _question(attempt))
    return json_output({key: answer[key] for key in ("decision", "decisions", "text") if key in answer})


def _question(attempt: Attempt[Question]) -> Data:
    question, reader = attempt.action, attempt.reader
    pause: dict[str, Any] = {"kind": "attention", "form": question.form, "message": reader.text(question.message)}
    if not pause["message"].strip():
        raise NodeError("config", "The question to ask is blank.")
    if isinstance(question.options, OutputRef):
        pause["options"] = offered(_options_from(attempt, question.options))
    elif question.options:
        pause["options"] = offered(question.options)
    if question.labels:
        pause["labels"] = {key: reader.text(template) for key, template in question.labels.items()}
    return pause


def _options_from(attempt: Attempt[Question], ref: OutputRef) -> list[Option]:
    listed = as_json(attempt.reader.value(ref))
    if not (isinstance(listed, list) and listed and all(map(_is_option, listed))):
        raise unresolved(ref, "options must be a list of one or more {id, label}, each id in kebab-case")
    if len({each["id"] for each in listed}) < len(listed):
        raise unresolved(ref, "two options have the same id")
    return [Option(each["id"], each.get("label")) for each in listed]


def _is_option(value: object) -> bool:
    if not isinstance(value, dict) or not isinstance(value.get("id"), str):
        return False
    return bool(OPTION_ID.fullmatch(value["id"])) and isinstance(value.get("label"), str | None)


QUESTION = Kind(name="wait", prepare=only(_ask))


async def _wait(attempt: Attempt[TimeWait]) -> Output:
    answer = await wait_for_verdict(attempt, PauseStyle("wait", "wait_started", _closing), lambda: _deadline(attempt))
    attempt.diagnostics["status"] = answer["status"]
    return json_output({key: answer[key] for key in ("status", "waited_ms", "event", "payload") if key in answer})


def _deadline(attempt: Attempt[TimeWait]) -> Data:
    wait = attempt.action
    since = now()
    if wait.until is not None:
        return {"kind": "time", "since": since, "resume_at": _timestamp(attempt.reader.text(wait.until).strip())}
    pause = {"kind": "time", "since": since, "resume_at": iso(epoch_seconds(since) + (wait.duration_ms or 0) / 1000)}
    if wait.event is None:
        return pause
    if not (event := attempt.reader.text(wait.event).strip()):
        raise NodeError("config", "The name of the event to wait for is blank.")
    return {**pause, "kind": "event", "event": event}


def _timestamp(text: str) -> str:
    with suppress(ValueError, OverflowError):
        if text.endswith("Z") and "T" in text:
            return iso(epoch_seconds(text))
    raise NodeError("config", f"wait.until needs a UTC time such as 2031-05-04T09:00:00Z, not {excerpt(text, 60)!r}.")


def _closing(attempt: Attempt[Action], pause: Data, message: Data) -> tuple[EventType, Data]:
    expired = "event" in pause and "expired" in message
    waited_ms = max(round((time.time() - epoch_seconds(pause["since"])) * 1000), 0)
    answer: dict[str, Any] = {"status": "expired" if expired else "satisfied", "waited_ms": waited_ms}
    if "event" in pause:
        answer["event"] = pause["event"]
    if "payload" in message:
        answer["payload"] = message["payload"]
    if "event" in pause and not expired:
        attempt.log("wait_signaled", {**message, "event": pause["event"], "occurrence": pause["occurrence"]})
    return "wait_expired" if expired else "wait_completed", answer


TIME_WAIT = Kind(name="wait", prepare=only(_wait))


async def _poll(attempt: Attempt[PollingWait]) -> Output:
    """Between two checks it is an ordinary timer, so it holds nothing. A check takes no seat either."""
    wait, progress, clock = attempt.action, attempt.entry.progress, attempt.run.services.clock
    style = PauseStyle("wait", "wait_started", lambda attempt, pause, _: ("wait_completed", {"began": pause["began"]}))
    last, at = progress.answers.get(max(progress.answers, default=0), ({}, 0))
    known = progress.pause or (last if at > attempt.run.history.pass_start else {})
    began = known.get("began", clock.time())
    deadline = began + wait.deadline_ms / 1000
    while True:
        round_number = max(progress.answers, default=0) + 1
        if progress.pause is None:
            await attempt.run.hold.wait_out()
            if await attempt.world.check(attempt, attempt.reader, partial(_check, attempt, deadline)) == 0:
                return json_output({"status": "satisfied", "waited_ms": round((clock.time() - began) * 1000)})
            if clock.time() >= deadline or not attempt.world.makes_files:
                raise NodeError(
                    "timeout", f"until_bash did not pass within {duration(wait.deadline_ms)}. A resume waits again."
                )
        resume_at = iso(min(clock.time() + wait.every_ms / 1000, deadline))
        pause = {"kind": "time", "since": now(), "resume_at": resume_at, "began": began}
        await wait_for(attempt, style, pause.copy, round_number)


async def _check(attempt: Attempt[PollingWait], deadline: float) -> int:
    """The one at the deadline, or after it if the run was left lying, still gets its time."""
    await attempt.start()
    await attempt.run.files.enter(attempt)
    time_left = max(deadline - attempt.run.services.clock.time(), SHORTEST_CHECK_SECONDS)
    check = await run_command(attempt, attempt.action.until_bash, attempt.reader, time_left * 1000)
    await attempt.checkpoint()
    if check.exit_code in CANNOT_RUN:
        problem = f"until_bash could not run its command{check.at_line} (exit code {check.exit_code})."
        raise NodeError("config", problem + check.last_words)
    return 1 if check.exit_code is None else check.exit_code


POLLING_WAIT = Kind(name="wait", prepare=only(_poll))
