"""What an owner does between events: read its inbox, show what is running, and prove that it is alive."""

from __future__ import annotations

import asyncio
import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from wf.engine import mail
from wf.engine.failures import Stop
from wf.engine.outputs import OUTPUT_LIMIT, too_much_output
from wf.errors import WfError
from wf.records.clock import iso

if TYPE_CHECKING:
    from wf.engine.attempt import Attempt
    from wf.engine.driver import Driver
    from wf.engine.run import Run

TICK_SECONDS = 0.1
HEARTBEAT_SECONDS = 5


async def keep_up(driver: Driver) -> None:
    last_heartbeat = time.monotonic()
    while True:
        await asyncio.sleep(TICK_SECONDS)
        heartbeat_is_due = time.monotonic() - last_heartbeat > HEARTBEAT_SECONDS
        if heartbeat_is_due:
            last_heartbeat = time.monotonic()
        try:
            _tick(driver, heartbeat_is_due)
        except Exception as error:
            # Without upkeep nobody could cancel the run, and other machines would take it for dead.
            broken = error if isinstance(error, WfError) else WfError("internal_error", f"Internal error: {error!r}")
            driver.halt(Stop("broken", error=broken))
            return


def _tick(driver: Driver, heartbeat_is_due: bool) -> None:
    runs = list(driver.runs.values())
    for run in runs:
        if run.stop is not None and run.stop.kind == "cancel" and heartbeat_is_due:
            run.journal.flush()  # Cancelling thousands of children takes a while.
        if run.stop is None:
            _enforce_output_limit(run)
            if show_attempts(run) or heartbeat_is_due:
                run.journal.flush()
            if heartbeat_is_due:
                mail.notice_ended_children(run)
    if runs:
        mail.deliver(driver, runs[0].row.root_id)


def show_attempts(run: Run) -> bool:
    """Put the attempts under way into the next commit, if they have changed."""
    active = [_entry(attempt) for attempt in run.attempts if _is_at_work(attempt)]
    if active == run.published:
        return False
    run.published = run.journal.change.active = active
    return True


def _is_at_work(attempt: Attempt) -> bool:
    """A group or a fan-out is shown by the nodes inside it."""
    return attempt.state == "started" and (attempt.kind.accounting == "node" or bool(attempt.streams))


def _entry(attempt: Attempt) -> dict[str, Any]:
    entry = {
        "path": attempt.path,
        "kind": attempt.record["node"]["kind"],
        "attempt": attempt.entry.starts - 1,
        "attempt_id": attempt.id,
        "started_at": attempt.record["attempt"]["startedAt"],
        **attempt.shown,
    }
    if attempt.deadline is not None and attempt.node.timeout_ms:
        entry |= {"timeout_secs": attempt.node.timeout_ms / 1000, "deadline_at": iso(attempt.deadline)}
    return entry


def _enforce_output_limit(run: Run) -> None:
    for attempt in run.attempts:
        with suppress(OSError):
            if any(os.path.getsize(stream) > OUTPUT_LIMIT for stream in attempt.streams):
                attempt.interrupt(too_much_output())
