"""The worker process: polls Temporal, keeps its drives' heartbeats going, and hands its runs back when it stops."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

from temporalio import activity
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from wf.cluster import workflow
from wf.cluster.drives import Drives
from wf.cluster.local_files import delete_finished
from wf.cluster.waker import Waker
from wf.errors import WfError
from wf.host.files.blobs import Blobs
from wf.host.temporal import QUEUE
from wf.runs.context import Context
from wf.store.inbox import CANCEL
from wf.store.rows import ENDED, Message

HEARTBEAT_THROTTLE = timedelta(seconds=2)
TIDY_SECONDS = 60.0
log = logging.getLogger(__name__)


class Activities:
    def __init__(self, drives: Drives, slots: int) -> None:
        self._drives = drives
        self._threads = ThreadPoolExecutor(slots, thread_name_prefix="drive")

    @activity.defn(name=workflow.DRIVE)
    async def drive(self, run_id: str) -> float | None:
        work = asyncio.wrap_future(self._threads.submit(self._drives.drive, run_id))
        while not work.done():
            activity.heartbeat()
            # Temporal cancels an activity that it has lost touch with. Who owns the run is for the log to say.
            with suppress(asyncio.CancelledError):
                await asyncio.wait([work], timeout=1)
        return work.result()

    @activity.defn(name=workflow.CANCEL)
    async def cancel(self, run_id: str) -> None:
        await asyncio.wrap_future(self._threads.submit(self._ask_to_cancel, run_id))

    def _ask_to_cancel(self, run_id: str) -> None:
        store = self._drives.store
        if (row := store.runs.find(run_id)) and row.status not in ENDED:
            store.inbox.post(row.root_id, Message(run_id, CANCEL, {"reason": "Cancelled in Temporal."}), replace=True)


async def work(context: Context, client: Client, blobs: Blobs, slots: int, heartbeat_timeout: float) -> None:
    """Returns after SIGINT or SIGTERM, once the runs under way have been left for other workers."""
    os.makedirs(context.home, mode=0o700, exist_ok=True)
    waker = Waker(client)
    drives = Drives(context.home, blobs, waker)
    activities = Activities(drives, slots)
    workflow.RunWorkflow.heartbeat_timeout = timedelta(seconds=heartbeat_timeout)
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    worker = Worker(
        client,
        task_queue=QUEUE,
        workflows=[workflow.RunWorkflow],
        activities=[activities.drive, activities.cancel],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_activities=slots,
        max_heartbeat_throttle_interval=HEARTBEAT_THROTTLE,
        default_heartbeat_throttle_interval=HEARTBEAT_THROTTLE,
        graceful_shutdown_timeout=timedelta(minutes=1),
        # With no cache there is no sticky queue, on which a dead worker's workflows would wait.
        max_cached_workflows=0,
        disable_eager_activity_execution=True,
    )
    async with worker, asyncio.TaskGroup() as group:
        chores = [group.create_task(waker.sweep_for_ever(context.store)), group.create_task(_tidy(drives, context))]
        log.info("Taking up to %d runs at once. Ctrl-C hands them to other workers.", slots)
        try:
            await stopping.wait()
        finally:
            drives.shutting_down.set()
            for chore in chores:
                chore.cancel()


async def _tidy(drives: Drives, context: Context) -> None:
    while True:
        try:
            await asyncio.to_thread(delete_finished, drives.home, context.store, drives.in_use)
        except (WfError, OSError) as error:
            log.warning("Could not delete the files of finished runs: %s", error)
        await asyncio.sleep(TIDY_SECONDS)
