"""The time that counts against `max_duration`, folded from a run's events."""

from __future__ import annotations

from typing import Final

from wf.records.clock import epoch_seconds
from wf.records.events import ENDING_EVENTS, Event
from wf.records.node_states import STATE_OF_ROW

DRIVE_STARTS = ("workflow_started", "workflow_resumed", "workflow_unpaused")
DRIVE_STOPS = ("workflow_paused", "run_taken_over", *ENDING_EVENTS.values())
QUEUED: Final = "run_queued"
"""For the last `seconds`, the run has only stood in a queue. Logged under `max_duration` alone."""


class RunningTime:
    """It leaves out the time that the run stood paused, failed, abandoned or queued."""

    def __init__(self) -> None:
        self._earlier = 0.0
        self._since: float | None = None
        """When the present stretch began, if there is one."""
        self._last_moment = ""

    def apply(self, event: Event) -> None:
        kind, moment = event["event_type"], event["created_at"]
        if kind in STATE_OF_ROW:
            self._last_moment = moment
        elif kind in DRIVE_STOPS:
            self._earlier, self._since = self.seconds(), None
        elif kind in DRIVE_STARTS:
            self._go_on(moment, self.seconds())
        elif kind == QUEUED and self._since is not None:
            self._go_on(moment, self.seconds(epoch_seconds(moment) - event["data"]["seconds"]))

    def seconds(self, until: float | None = None) -> float:
        """With the present stretch, which lasts `until` then, or else to its last row."""
        if self._since is None:
            return self._earlier
        return self._earlier + max((until or epoch_seconds(self._last_moment)) - self._since, 0)

    def _go_on(self, moment: str, earlier: float) -> None:
        self._earlier, self._since, self._last_moment = earlier, epoch_seconds(moment), moment
