"""The fold that the pages read: every attempt of every node. The engine's own fold keeps only the latest."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wf.records.clock import epoch_seconds
from wf.records.events import Event, path_of
from wf.records.history import LoopKey, loop_key
from wf.records.traces import VERIFIED
from wf.records.wording import tally_of
from wf.server.view.conversation import Conversation

Data = Mapping[str, Any]
ENDINGS = {"node_completed": "completed", "node_failed": "failed", "node_skipped": "skipped"}
WARNINGS = ("workflow_parse_warnings", "workflow_deprecation_notice", "run_notice")
ANSWERS = ("approval_received", "wait_answered", "wait_completed", "wait_expired")


class Attempt:
    """One try of a node, or one iteration of a loop. A node that goes on after a pause is still in the same try."""

    __slots__ = ("began", "conversation", "data", "ended", "ids", "order", "state", "waits")

    def __init__(self, order: int, began: str) -> None:
        self.order, self.began = order, epoch_seconds(began)
        self.ended: float | None = None
        self.state = "running"
        self.data: Data = {}
        """Its latest row."""
        self.ids: list[str] = []
        self.waits: list[tuple[float, float | None]] = []
        self.conversation: Conversation | None = None

    def end(self, state: str, event: Event) -> None:
        self.state, self.ended = state, epoch_seconds(event["created_at"])
        self.stop_waiting(self.ended)

    def go_on(self) -> None:
        """A retry or a resume takes a failed iteration up without a new start."""
        if self.state == "failed":
            self.state, self.ended = "running", None
            self.data = {key: value for key, value in self.data.items() if key != "error"}

    def stop_waiting(self, moment: float) -> None:
        if self.waits and self.waits[-1][1] is None:
            self.waits[-1] = (self.waits[-1][0], moment)


class Entry:
    """One node in one iteration of the loops around it."""

    def __init__(self) -> None:
        self.attempts: list[Attempt] = []
        self.notes: list[Event] = []
        """Its questions, their answers, and its warnings."""
        self.order = 0
        self.cache: str | None = None
        """What the last resume made of its result: `kept`, or `dropped` so that it runs again."""
        self.begin_invocation("", 0)

    def begin_invocation(self, invocation_id: str, order: int) -> None:
        self.invocation_id = invocation_id
        self.floor = order
        """Rows of inner nodes from before this one belong to an earlier invocation."""
        self.iterations: list[Attempt] = []
        self.items: list[Data] = []


class Ledger:
    def __init__(self) -> None:
        self.length = 0
        self.entries: dict[tuple[str, LoopKey], Entry] = {}
        self.latest: dict[str, Entry] = {}
        """By path, whatever the iteration."""
        self.warnings: list[str] = []
        self._open: dict[str, tuple[Entry, Attempt]] = {}
        """By attempt id."""

    def find(self, path: str, key: LoopKey, floor: int) -> Entry | None:
        entry = self.entries.get((path, key))
        return entry if entry is not None and entry.order > floor else None

    def apply(self, event: Event) -> None:
        self.length = event["event_order"]
        kind, path, data = event["event_type"], path_of(event), event["data"]
        if not path:
            if kind in WARNINGS:
                self.warnings += data.get("warnings") or [data["message"]]
        elif kind == "provider_event":
            self._said(data)
        elif kind in ENDINGS or kind in ("node_started", "node_suspended"):
            if "invocation" in data:
                self._node_row(event)
        elif "loopPath" in data:
            if entry := self.entries.get((data.get("path", path), loop_key(data["loopPath"]))):
                _about_invocation(entry, event)
                if kind == VERIFIED:
                    self.latest[path] = entry  # The cache row that follows names no iteration.
        elif path in self.latest:
            _about_path(self.latest[path], event)

    def _node_row(self, event: Event) -> None:
        kind, path, data = event["event_type"], path_of(event), event["data"]
        key = (path, loop_key(data["invocation"]["loopPath"]))
        entry = self.latest[path] = self.entries[key] = self.entries.get(key) or Entry()
        is_same = entry.invocation_id == data["invocation"]["id"]
        if not is_same:
            entry.begin_invocation(data["invocation"]["id"], self.length)
        entry.order, entry.cache = self.length, None
        attempt_id = data["attempt"]["id"]
        if not (is_same and (entry.attempts[-1].state == "waiting" or attempt_id in entry.attempts[-1].ids)):
            entry.attempts.append(Attempt(event["event_order"], event["created_at"]))
        attempt = entry.attempts[-1]
        attempt.data = data
        if attempt_id not in attempt.ids:
            attempt.ids.append(attempt_id)
        if kind == "node_started":
            attempt.state, self._open[attempt_id] = "running", (entry, attempt)
            attempt.stop_waiting(epoch_seconds(event["created_at"]))
            if entry.iterations:
                entry.iterations[-1].go_on()
        elif kind == "node_suspended":
            attempt.state = "waiting"
            attempt.waits.append((epoch_seconds(event["created_at"]), None))
        else:
            state = "cancelled" if data.get("failure_kind") == "cancelled" else ENDINGS[kind]
            attempt.end(state, event)
            if entry.iterations and entry.iterations[-1].ended is None:
                entry.iterations[-1].end("failed", event)

    def _said(self, data: Data) -> None:
        if data["attemptId"] in self._open:
            entry, attempt = self._open[data["attemptId"]]
            speaker = entry.iterations[-1] if entry.iterations else attempt
            speaker.conversation = speaker.conversation or Conversation()
            speaker.conversation.hear(data["event"])


def _about_path(entry: Entry, event: Event) -> None:
    kind = event["event_type"]
    if kind == "node_skipped_prior_success":
        entry.order, entry.cache = event["event_order"], "kept"
    elif kind in ("node_always_run_reset", "node_prior_cache_invalidated"):
        entry.order, entry.cache = event["event_order"], "dropped"
    elif kind == "run_notice":
        entry.notes.append(event)


def _about_invocation(entry: Entry, event: Event) -> None:
    kind, data = event["event_type"], event["data"]
    if kind in ("fan_out_instances", "fan_out_children"):
        entry.items = data["instances"]
    elif kind in ("approval_requested", "wait_started", *ANSWERS):
        entry.notes.append(event)
    elif kind == "loop_iteration_started":
        entry.iterations[data["iteration"] - 1 :] = [Attempt(event["event_order"], event["created_at"])]
    elif entry.iterations:
        _about_iteration(entry.iterations[-1], event)


def _about_iteration(iteration: Attempt, event: Event) -> None:
    kind, data = event["event_type"], event["data"]
    if "spend" in data:
        spent = tally_of(iteration.data.get("spend"))  # A retried turn makes several calls.
        spent.add_spend(data["spend"])
        iteration.data = {"spend": spent.to_spend(data["spend"])}
    if kind == "loop_turn_answered":
        iteration.data = {**iteration.data, "node_output": data["output"]}
    elif kind == "loop_iteration_failed":
        iteration.data = {**iteration.data, "error": data["error"]}
        iteration.end("failed", event)
    elif kind == "loop_iteration_completed":
        iteration.end("completed", event)
    elif kind == "node_retry_scheduled":
        iteration.go_on()
