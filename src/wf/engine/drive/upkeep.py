"""What an owner does between events: read its inbox, show what is running, and prove that it is alive."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Mapping
from contextlib import suppress

from wf.engine.base.failures import Stop
from wf.engine.base.outputs import OUTPUT_LIMIT, too_much_output
from wf.engine.base.ownership import HEARTBEAT_SECONDS, TICK_SECONDS
from wf.engine.context.run import Run
from wf.engine.drive import inbox
from wf.errors import WfError


async def keep_up(runs: Mapping[str, Run]) -> None:
    """`runs` are those being driven, by id, and change meanwhile."""
    last_heartbeat = time.monotonic()
    while True:
        await asyncio.sleep(TICK_SECONDS)
        heartbeat_is_due = time.monotonic() - last_heartbeat > HEARTBEAT_SECONDS
        if heartbeat_is_due:
            last_heartbeat = time.monotonic()
        try:
            _tick(runs, heartbeat_is_due)
        except Exception as error:
            # Without upkeep nobody could cancel the run, and other machines would take it for dead.
            broken = error if isinstance(error, WfError) else WfError("internal_error", f"Internal error: {error!r}")
            for run in runs.values():
                run.halt(Stop("broken", error=broken))
            return


def _tick(runs: Mapping[str, Run], heartbeat_is_due: bool) -> None:
    for run in list(runs.values()):
        if run.stop is None:
            _enforce_output_limit(run)
            run.show_attempts()
        # Cleanups, or cancelling thousands of children, take a while, so a run that is stopping still needs them.
        if heartbeat_is_due and (run.stop is None or run.stop.kind in ("cancel", "signal")):
            run.journal.heartbeat()
        if heartbeat_is_due and run.stop is None:
            inbox.notice_ended_children(run)
    if runs:
        inbox.deliver(runs)


def _enforce_output_limit(run: Run) -> None:
    for attempt in run.attempts:
        with suppress(OSError):
            if any(os.path.getsize(stream) > OUTPUT_LIMIT for stream in attempt.processes.streams):
                attempt.interrupt(too_much_output())
