"""What Temporal keeps for a run: drive it, then sleep until its next deadline or until it is woken."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, is_cancelled_exception

from wf.host.temporal import WAKE, WORKFLOW

DRIVE, CANCEL = "drive", "cancel"
# Temporal wants a bound. Passing it only means that the activity is asked for again, and finds the run owned.
LONGEST_DRIVE = timedelta(days=365)
RETRIES = RetryPolicy(maximum_interval=timedelta(seconds=15))


@workflow.defn(name=WORKFLOW, sandboxed=False)
class RunWorkflow:
    heartbeat_timeout = timedelta(seconds=60)

    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, run_id: str) -> None:
        while True:
            try:
                if not await self._drive_and_sleep(run_id):
                    return
            except (asyncio.CancelledError, ActivityError) as error:
                if not is_cancelled_exception(error):
                    raise
                # A person cancelled it in Temporal. The run's owner hears of that as it does of `wf cancel`.
                await workflow.execute_activity(CANCEL, run_id, start_to_close_timeout=timedelta(minutes=5))
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(run_id)

    async def _drive_and_sleep(self, run_id: str) -> bool:
        """False once nothing is expected: a later wake starts the workflow again."""
        self._woken = False
        delay: float | None = await workflow.execute_activity(
            DRIVE,
            run_id,
            start_to_close_timeout=LONGEST_DRIVE,
            heartbeat_timeout=self.heartbeat_timeout,
            retry_policy=RETRIES,
            cancellation_type=workflow.ActivityCancellationType.ABANDON,
        )
        if delay:
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: self._woken, timeout=delay)
        return delay is not None or self._woken
