"""How long a run and its nodes took, on a clock that stands still while the run is failed or abandoned."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from wf.records.calls import TERMINAL_ROWS
from wf.records.clock import epoch_seconds
from wf.records.events import ENDING_EVENTS
from wf.records.history import TAKEOVER
from wf.records.running_time import DRIVE_STARTS


class NodeTimes:
    """A node's time covers all its attempts, and the waits between its retries."""

    def __init__(self, with_pauses: bool) -> None:
        self.elapsed_ms = 0
        self.by_path: dict[str, Counter[str]] = {}
        """Then by invocation, in milliseconds."""
        self._stops = {*ENDING_EVENTS.values(), *(() if with_pauses else ("workflow_paused",))}
        self._ends = {*TERMINAL_ROWS, "node_skipped", *(() if with_pauses else ("node_suspended",))}
        self._is_going = False
        self._last_ms = 0
        self._since: dict[str, int] = {}

    def apply(self, event: Mapping[str, Any]) -> None:
        kind, path, data = event["event_type"], event["step_name"], event["data"]
        moment = round(epoch_seconds(event["created_at"]) * 1000)
        if kind == "run_taken_over":
            self._is_going = False  # Nobody drove it since the last event.
        if self._is_going:
            self.elapsed_ms += max(moment - self._last_ms, 0)
        self._last_ms = moment
        self._is_going = kind in DRIVE_STARTS or (self._is_going and kind not in self._stops)
        if kind == "node_started" or (kind == "node_retry_scheduled" and data["retry_class"] != TAKEOVER):
            self._since.setdefault(path, self.elapsed_ms)
        elif kind in self._ends and path in self._since:
            invocation = data.get("invocation", {}).get("id", "")
            self.by_path.setdefault(path, Counter())[invocation] += self.elapsed_ms - self._since.pop(path)

    def total_ms(self, path: str) -> int | None:
        return self.by_path[path].total() if path in self.by_path else None
