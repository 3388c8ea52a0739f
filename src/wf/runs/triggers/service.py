"""Keeps a project's triggers going. Each schedule and poll that is due gets a thread, so none holds up another."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Mapping

from wf.errors import WfError
from wf.language.plan import Json
from wf.runs.triggers.catalog import Trigger
from wf.runs.triggers.polls import serve_poll
from wf.runs.triggers.schedules import serve_schedule
from wf.runs.triggers.starting import Starter

TICK_SECONDS = 0.2
REFRESH_SECONDS = 20.0
AFTER_FAILURE_SECONDS = 15.0
MOST_AT_WORK = 16

log = logging.getLogger(__name__)


class Service:
    def __init__(self, starter: Starter) -> None:
        self.starter = starter
        self._due: dict[str, tuple[float, Mapping[str, Json]]] = {}
        """By trigger: when to serve it, unless its keys are no longer these."""
        self._at_work: set[str] = set()
        self._refreshed_at = time.monotonic()

    def serve_until(self, stopped: threading.Event) -> None:
        for tick in (self._serve_timers, self.starter.dispatcher.tick):
            threading.Thread(target=_repeat, args=(tick, stopped), daemon=True).start()

    def _serve_timers(self) -> None:
        if time.monotonic() - self._refreshed_at >= REFRESH_SECONDS:
            self._refreshed_at = time.monotonic()
            self.starter.refresh(patience=0)
        now = self.starter.context.clock.time()
        for trigger_id, trigger in self.starter.catalog.triggers.items():
            if trigger.kind != "webhook" and trigger_id not in self._at_work and len(self._at_work) < MOST_AT_WORK:
                due, keys = self._due.get(trigger_id, (now, None))
                if due <= now or keys is not trigger.keys:
                    self._at_work.add(trigger_id)
                    threading.Thread(target=self._serve, args=(trigger,), daemon=True).start()

    def _serve(self, trigger: Trigger) -> None:
        starter = self.starter
        due = starter.context.clock.time() + AFTER_FAILURE_SECONDS
        try:
            due = (serve_poll if trigger.kind == "poll" else serve_schedule)(starter, trigger)
        except Exception as error:
            try:
                starter.report(trigger.id, str(error))
            except WfError:
                log.warning("Could not serve %s: %s", trigger.id, error)
        finally:
            self._due[trigger.id] = (due, trigger.keys)
            self._at_work.discard(trigger.id)


def _repeat(tick: Callable[[], None], stopped: threading.Event) -> None:
    pause = 0.0
    while not stopped.wait(pause):
        try:
            tick()
            pause = TICK_SECONDS
        except Exception as error:  # A database that is away for a moment must not end the night's work.
            log.warning("Could not serve the triggers: %s", error)
            pause = AFTER_FAILURE_SECONDS
