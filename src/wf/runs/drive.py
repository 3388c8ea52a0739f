"""Driving a run in this process, or following the process that does."""

from __future__ import annotations

import asyncio
import signal
import threading
import time
from concurrent.futures import Future
from typing import NamedTuple

from wf.engine.base.failures import Stop
from wf.engine.base.ownership import TICK_SECONDS, awaits_resume, claim, is_owned
from wf.engine.context.services import Services
from wf.engine.drive.driver import Driver
from wf.engine.log.readers import Observer
from wf.errors import RefusedError
from wf.host.processes.identity import this_process
from wf.language.compiler import Compiled, Overrides
from wf.runs.context import Context
from wf.runs.holds import is_held
from wf.runs.notifying.observer import Notifying
from wf.runs.remote.waking import wake_workers
from wf.runs.telemetry import traced
from wf.store.rows import ENDED, RunRow

DEFAULT_STAY_SECONDS = 600.0
STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Ending(NamedTuple):
    row: RunRow
    signal: int | None = None
    """The signal that stopped this process's work."""


def still_live(row: RunRow) -> RefusedError:
    advice = f"Follow it (`wf logs {row.id[:8]} --follow`), or stop it with `wf cancel {row.id[:8]}`"
    return RefusedError("run_is_live", f"Another process is driving run {row.id[:8]}. {advice}.")


def drive(
    context: Context,
    row: RunRow,
    observer: Observer,
    stay: float = DEFAULT_STAY_SECONDS,
    compiled: tuple[Compiled, Overrides] | None = None,
    signals: Future[signal.Signals] | None = None,
) -> Ending:
    """Claim the run as `row` has it, and drive it; or if it is remote, wake the cluster and follow it.

    `compiled` spares compiling its frozen source again. `signals` stops a drive that is not on the main thread.
    """
    if row.is_remote:
        return follow(context, row.id, observer, stay)
    try:
        return drive_here(context, row, observer, stay, compiled, signals)
    except RefusedError as error:
        sender = context.store.inbox.resume_request(row.id, row.epoch).get("sender")
        if error.code != "run_is_live" or sender != this_process()._asdict():
            raise
    # Whoever was quicker is carrying out this process's request, which therefore was not refused.
    return follow(context, row.id, observer, stay)


def drive_here(
    context: Context,
    row: RunRow,
    observer: Observer,
    stay: float = DEFAULT_STAY_SECONDS,
    compiled: tuple[Compiled, Overrides] | None = None,
    signals: Future[signal.Signals] | None = None,
) -> Ending:
    claimed = claim(context.store, row)
    if claimed is None:
        raise still_live(row)
    driver = Driver(Services(context.store, context.home, observer, context.clock))
    if compiled:
        driver.services.plans[compiled[0].source.digest, compiled[1]] = compiled[0]
    with Notifying(context, driver.services, claimed), traced(driver.services):
        stop = asyncio.run(_drive_until_signalled(driver, claimed, stay, signals))
        number = signal.Signals[stop.reason] if stop and stop.kind == "signal" else None
        return Ending(context.store.runs.get(row.id), number)


async def _drive_until_signalled(
    driver: Driver, row: RunRow, stay: float, signals: Future[signal.Signals] | None
) -> Stop | None:
    if signals is not None:
        asyncio.wrap_future(signals).add_done_callback(lambda sent: driver.halt(Stop("signal", sent.result().name)))
    if threading.current_thread() is not threading.main_thread():
        return await driver.drive_top(row, stay)
    loop = asyncio.get_running_loop()
    handlers = {number: signal.getsignal(number) for number in STOPPING_SIGNALS}
    if handlers[signal.SIGHUP] == signal.SIG_IGN:
        del handlers[signal.SIGHUP]  # nohup
    for number in handlers:
        loop.add_signal_handler(number, driver.halt, Stop("signal", number.name))
    try:
        return await driver.drive_top(row, stay)
    finally:
        for number, handler in handlers.items():
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def follow(
    context: Context,
    root_id: str,
    observer: Observer,
    stay: float = DEFAULT_STAY_SECONDS,
    signals: Future[signal.Signals] | None = None,
) -> Ending:
    """See a run on until it ends or only pauses remain: by watching its owner, or by becoming it."""
    store = context.store
    row = store.runs.get(root_id)
    seen = 0 if row.status == "pending" else store.log.length(root_id)
    if row.is_remote and (warning := wake_workers(store, row)):
        observer.warn(warning)
    while True:
        # The inbox is read first: taking a message and changing the status are one commit.
        is_resuming = awaits_resume(store, store.runs.get(root_id))
        due = store.inbox.next_due(root_id)  # Before the mail, which a deadline turns into.
        has_mail = bool(store.inbox.waiting(root_id))
        row = store.runs.get(root_id)
        for event in store.log.read(root_id, seen):
            observer.event(event)
            seen = event["event_order"]
        stays = due is not None and due - context.clock.time() <= stay and not is_held(context, row)
        is_at_rest = row.status == "paused" and not has_mail and not stays
        if (row.status in ENDED or is_at_rest) and not is_resuming:
            return Ending(row)
        if signals is not None and signals.done():
            return Ending(row, signals.result())
        if not (row.is_remote or is_owned(row)):
            try:
                return drive_here(context, row, observer, stay, signals=signals)
            except RefusedError as error:
                if error.code != "run_is_live":
                    raise
        time.sleep(TICK_SECONDS)
