"""`wait` for a duration, a time or an event. The deadline is fixed on first arrival."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

from wf.engine.attempt import Attempt
from wf.engine.failures import NodeError
from wf.engine.nodes.kind import Kind, plain
from wf.engine.outputs import Output, json_output
from wf.engine.pauses import Data, PauseStyle, wait_for_verdict
from wf.language.plan import TimeWait
from wf.records.clock import epoch_seconds, iso, now
from wf.records.wording import excerpt


async def perform(attempt: Attempt) -> Output:
    answer = await wait_for_verdict(attempt, PauseStyle("wait", "wait_started", _closing), lambda: _describe(attempt))
    attempt.diagnostics["status"] = answer["status"]
    return json_output({key: answer[key] for key in ("status", "waited_ms", "event", "payload") if key in answer})


def _describe(attempt: Attempt) -> Data:
    wait = attempt.node.action
    assert isinstance(wait, TimeWait)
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


def _closing(attempt: Attempt, pause: Data, message: Data) -> tuple[str, Data]:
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


KIND = Kind(plain("wait"), perform)
