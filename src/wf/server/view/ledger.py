"""What the pages show beside each node's standing: its every attempt, its iterations, and what was said in them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from copy import copy
from typing import Any

from wf.records.calls import CALL_ENDED, Call, Estimate
from wf.records.clock import epoch_seconds
from wf.records.conversations import INTERRUPTED, STEER_DELIVERED, STEER_RECEIVED
from wf.records.events import Event, NodePath, Position, path_of
from wf.records.file_changes import CHANGED, CHECKOUT
from wf.records.labels import Labels
from wf.records.node_spend import RowSpends, Spend
from wf.records.node_states import REPLAYED, STATE_OF_ROW, NodeStates, Standing
from wf.records.totals import Tally
from wf.records.wording import tally_of
from wf.server.view.conversation import Conversation

Data = Mapping[str, Any]
WARNINGS = ("workflow_parse_warnings", "workflow_deprecation_notice", "run_notice")
OPENINGS = ("approval_requested", "wait_started")
ANSWERS = ("approval_received", "wait_answered", "wait_completed", "wait_expired")


class Attempt:
    """One try of a node, or one iteration of a loop. A node that goes on after a pause is still in the same try."""

    __slots__ = ("began", "conversation", "data", "ended", "ids", "order", "spends", "spent", "state", "waits")

    def __init__(self, order: Position, began: str) -> None:
        self.order, self.began = order, epoch_seconds(began)
        self.ended: float | None = None
        self.state = "running"
        self.data: Data = {}
        """Its latest row."""
        self.spends: list[Spend] = []
        self.ids: list[str] = []
        self.waits: list[tuple[float, float | None]] = []
        self.conversation: Conversation | None = None
        self.spent: Data | None = None
        """What it had spent when it was last interrupted, which no row says until its last one."""

    @property
    def estimate(self) -> Estimate:
        return Spend.sum(self.spends).estimate

    def is_continued_by(self, row: Data) -> bool:
        is_same_invocation = row["invocation"]["id"] == self.data["invocation"]["id"]
        return is_same_invocation and (self.state == "waiting" or row["attempt"]["id"] in self.ids)

    def end(self, state: str, event: Event) -> None:
        self.state, self.ended = state, epoch_seconds(event["created_at"])
        self.stop_waiting(self.ended)

    def go_on(self) -> None:
        """A retry or a resume takes a failed iteration up without a new start, and a pause does not fail it."""
        if self.state == "failed":
            self.state, self.ended = "running", None
            self.data = {key: value for key, value in self.data.items() if key != "error"}

    def stop_waiting(self, moment: float) -> None:
        if self.waits and self.waits[-1][1] is None:
            self.waits[-1] = (self.waits[-1][0], moment)


class Entry(Standing):
    """What the pages know of one node in one iteration of the loops around it."""

    def __init__(self, path: NodePath) -> None:
        self.attempts: list[Attempt] = []
        self.earlier: list[tuple[Position, Entry]] = []
        """As it was each time that it began anew, with the position at which it did."""
        super().__init__(path)
        self.notes: list[Event] = []
        """Its questions, their answers, and its warnings."""
        self.steering: list[Event] = []
        self.is_replayed = False

    def begin_invocation(self, invocation_id: str, position: Position) -> None:
        self.set_aside(position, self.attempts)
        super().begin_invocation(invocation_id, position)
        self.iterations: list[Attempt] = []
        self.items: list[Data] = []

    def set_aside(self, position: Position, attempts: list[Attempt]) -> None:
        if attempts:
            former = copy(self)
            former.attempts, former.notes = attempts.copy(), self.notes.copy()
            if former.state == "cleared":  # Which is why it begins anew, and says nothing of how it went.
                former.state = "completed"
            self.earlier.append((position, former))

    def as_of(self, position: Position) -> Entry | None:
        """None if it had not begun by then."""
        found = next((former for until, former in self.earlier if until > position), self)
        return found if found.began_at < position else None

    def restore_result(self) -> None:
        """The skips since its result, by passes that did not get as far as it, no longer say anything."""
        super().restore_result()
        while self.result is not None and self.attempts[-1].state == "skipped":
            self.attempts.pop()


class Asked:
    """One question, and the answer once it has one."""

    def __init__(self, entry: Entry, event: Event) -> None:
        self.entry, self.event = entry, event
        self.answer: Event | None = None

    @property
    def earlier_answers(self) -> list[Event]:
        """Those of the rounds that led up to it. A node that starts over counts its rounds anew."""
        by_round = {
            note["data"].get("round", 0): note
            for note in self.entry.notes
            if note["event_type"] in ANSWERS and note["event_order"] < self.event["event_order"]
        }
        return [by_round[number] for number in range(1, self.event["data"]["round"]) if number in by_round]


class Ledger:
    def __init__(self) -> None:
        self.length = 0
        self.states = NodeStates(Entry, strict=True)
        self.labels = Labels()
        self.warnings: list[str] = []
        self.asked: dict[str, Asked] = {}
        """By occurrence."""
        self.changes: Counter[tuple[str, str]] = Counter()
        """By run id and path: how often the node, or one inside it, has changed the checkout."""
        self._spends = RowSpends()
        self._open: dict[str, tuple[Entry, Attempt]] = {}
        """By attempt id."""

    def apply(self, event: Event) -> None:
        self.length, entry = event["event_order"], self.states.apply(event)
        kind, path, data = event["event_type"], path_of(event), event["data"]
        spend = self._spends.apply(event)
        self.labels.learn(event)
        if not path:
            if kind in WARNINGS:
                self.warnings += data.get("warnings") or [data["message"]]
            elif kind == CHANGED and data["place"] == CHECKOUT:
                self.changes.update((run_id, node) for lineage in data["by"] for run_id, node, _ in lineage)
        elif kind == "provider_event":
            self._said(data)
        elif kind == "run_notice" and path in self.states.latest:
            self.states.latest[path].notes.append(event)
        elif kind in (STEER_RECEIVED, STEER_DELIVERED) and path in self.states.latest:
            self.states.latest[path].steering.append(event)
        elif entry and kind in STATE_OF_ROW:
            self._execution_row(entry, event)
            if spend:
                entry.attempts[-1].spends.append(spend)
        elif entry:
            _about_invocation(entry, event, self.states.position)
            if kind in OPENINGS and "form" in data:
                self.asked[data["occurrence"]] = Asked(entry, event)
            elif kind in ANSWERS and data.get("occurrence") in self.asked:
                self.asked[data["occurrence"]].answer = event

    def _execution_row(self, entry: Entry, event: Event) -> None:
        data, moment = event["data"], epoch_seconds(event["created_at"])
        if not (entry.attempts and entry.attempts[-1].is_continued_by(data)):
            entry.attempts.append(Attempt(entry.at, event["created_at"]))
        attempt, attempt_id = entry.attempts[-1], data["attempt"]["id"]
        attempt.data, entry.is_replayed = data, False
        if attempt_id not in attempt.ids:
            attempt.ids.append(attempt_id)
        if entry.state == "started":
            attempt.state, self._open[attempt_id] = "running", (entry, attempt)
            attempt.stop_waiting(moment)
            if entry.iterations:
                entry.iterations[-1].go_on()
        elif entry.state == "suspended":
            attempt.state = "waiting"
            attempt.waits.append((moment, None))
        else:
            attempt.end("cancelled" if data.get("failure_kind") == "cancelled" else entry.state, event)
            _end_iteration(entry, "completed" if entry.state == "completed" else "failed", event)
        if attempt.spent and attempt.ended is None:
            attempt.data = {**data, "spend": attempt.spent}

    def _said(self, data: Data) -> None:
        if data["attemptId"] in self._open:
            entry, attempt = self._open[data["attemptId"]]
            speaker = entry.iterations[-1] if entry.iterations else attempt
            speaker.conversation = speaker.conversation or Conversation()
            speaker.conversation.hear(data["event"])


def _about_invocation(entry: Entry, event: Event, position: Position) -> None:
    kind, data = event["event_type"], event["data"]
    if kind == REPLAYED:
        entry.is_replayed = True
    elif kind == INTERRUPTED:
        entry.attempts[-1].spent = data.get("spend")
        if entry.iterations:
            entry.iterations[-1].go_on()
    elif kind in ("fan_out_instances", "fan_out_children"):
        if kind == "fan_out_children" and entry.began_at < entry.attempts[-1].order:  # It has had other children.
            entry.set_aside(position, entry.attempts[:-1])
        entry.items = data["instances"]
    elif kind in (*OPENINGS, *ANSWERS):
        entry.notes.append(event)
    elif kind == "loop_iteration_started":
        del entry.iterations[data["iteration"] - 1 :]
        _end_iteration(entry, "completed", event)
        entry.iterations.append(Attempt(position, event["created_at"]))
    elif entry.iterations:
        _about_iteration(entry.iterations[-1], event)


def _end_iteration(entry: Entry, state: str, event: Event) -> None:
    """An iteration that is gone through again, and in which nothing runs, has no event of its own for its end."""
    if entry.iterations and entry.iterations[-1].ended is None:
        entry.iterations[-1].end(state, event)


def _about_iteration(iteration: Attempt, event: Event) -> None:
    kind, data = event["event_type"], event["data"]
    if "spend" in data:
        spent = tally_of(iteration.data.get("spend"))  # A retried turn makes several calls.
        spent.add_spend(data["spend"])
        iteration.data = {"spend": spent.to_spend(data["spend"])}
        iteration.spends.append(Spend(tally_of(data["spend"])))
    if kind == CALL_ENDED:
        iteration.spends.append(Spend(Tally(), Call.from_event(data).estimate))
    elif kind == "loop_turn_answered":
        iteration.data = {**iteration.data, "node_output": data["output"]}
    elif kind == "loop_iteration_failed":
        iteration.data = {**iteration.data, "error": data["error"]}
        iteration.end("failed", event)
    elif kind == "loop_iteration_completed":
        iteration.end("completed", event)
    elif kind == "node_retry_scheduled":
        iteration.go_on()
