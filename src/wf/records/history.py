"""What a run is driven from: each node's standing, with its retries, progress, spend and trace.

The owner applies each event as it writes it, and a later owner applies the same events from the store, so resuming
needs nothing that the log lacks.

Within a pass a settled node stays settled, whatever pauses and crashes come between.
"""

from __future__ import annotations

import copy
import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from wf.records.calls import CALL_COUNTED, CALL_ENDED, ESTIMATING_EVENTS, PATH_SEPARATOR, Calls
from wf.records.cleanups import CLEANUP_DUE, CLEANUP_FINISHED, SETUP_CHANGED_WORK, Cleanups
from wf.records.conversations import INTERRUPTED, REQUEST_REPEATED, SESSION_BEGAN, STEER_DELIVERED, STEER_RECEIVED
from wf.records.events import Event, EventType, NodePath, Position, RowData
from wf.records.file_changes import FileChange, FileHistory
from wf.records.node_states import START, STATE_OF_ROW, NodeStates, Standing
from wf.records.running_time import RunningTime
from wf.records.snapshots import SNAPSHOT, Snapshots
from wf.records.totals import RunTotals, Tally
from wf.records.traces import AMENDED, CLEANED, INSIDE, TRACED, VERIFIED, Trace

Data: TypeAlias = Mapping[str, Any]

OPEN = ("started", "suspended")
TAKEOVER = "takeover"
"""The `retry_class` of an attempt that died with its owner. It does not use up a retry."""


class Progress:
    """How far one invocation of a loop, gate, wait or fan-out has come."""

    def __init__(self, floor: Position) -> None:
        self.floor = floor
        """Rows of inner nodes from before this position belong to an earlier invocation."""
        self.iteration = 0
        self.furthest = 0
        """The iteration that a group had come to, while it goes through the earlier ones again."""
        self.turns: dict[int, Data] = {}
        """The last two answers of a `loop` node's agent."""
        self.verdicts: dict[int, tuple[bool, Position]] = {}
        """By iteration: whether it met completion, and the position of that finding."""
        self.session: Data | None = None
        """Of the agent's turn that has no answer yet."""
        self.repeats = 0
        """How often in a row its agent's request has been repeated, in a call that has not ended."""
        self.broke_contract_at = START
        """The position of its last `output_contract` failure."""
        self.check_exits: dict[int, int] = {}
        """By iteration: how `until_bash` exited."""
        self.pause: Data | None = None
        self.answers: dict[int, tuple[Data, Position]] = {}
        """By round: the answer and its position."""
        self.instances: Sequence[Data] | None = None
        self.revisited_in_pass = 0
        """The last pass that asked a `workflow` node's failed children to go on."""
        self.unreported: Tally | None = None
        """Spend of loop turns, or of an interrupted agent, that no terminal row carries yet."""


class Entry(Standing):
    """What the engine knows of one node in one iteration of its enclosing loops."""

    __slots__ = (
        "_progress", "exit_code", "first_trace", "mark", "marked_at", "over_budget", "redone_in_pass", "reported",
        "retries", "retry_due", "settled_at", "starts", "trace", "traced_as",
    )  # fmt: skip

    def __init__(self, path: NodePath) -> None:
        super().__init__(path)
        self.settled_at = START
        self.over_budget = False
        """Whether it settled after a budget had refused further work."""
        self.mark, self.marked_at = "", START
        """The id and position of the last change that it, or a node inside it, made to files in any invocation."""
        self.redone_in_pass = 0
        """The last pass that found its earlier work out of date."""
        self.traced_as: Entry | None = None
        """Its entry from before it set up again after a cleanup. Traces read this one, so nothing becomes stale."""

    def begin_invocation(self, invocation_id: str, position: Position) -> None:
        super().begin_invocation(invocation_id, position)
        self.trace: Trace | None = None
        self.first_trace: Trace | None = None
        self.starts = self.retries = 0
        self.retry_due = False
        self.exit_code: int | None = None
        self.reported: Tally | None = None
        """What this invocation's terminal rows have carried."""
        self._progress: Progress | None = None

    @property
    def progress(self) -> Progress:
        if self._progress is None:
            self._progress = Progress(self.began_at)
        return self._progress

    @property
    def as_traced(self) -> Entry:
        return self.traced_as if self.traced_as and self.state == "completed" else self

    def restart_loop(self, position: Position) -> None:
        self._progress = Progress(position)

    @property
    def is_settled(self) -> bool:
        return self.state in ("completed", "failed", "skipped") and not self.retry_due

    @property
    def is_unfinished(self) -> bool:
        """Whether running the node again continues its invocation."""
        return self.state in OPEN or self.state == "failed" or self.is_held_back

    @property
    def is_held_back(self) -> bool:
        """Whether it had begun, and a later pass did not get as far as it."""
        has_begun = self.starts > 0 and self.result is None
        return has_begun and self.state == "skipped" and self.data["cause"]["kind"] == "upstream_failed"


class History:
    def __init__(self) -> None:
        self.states = NodeStates(Entry, strict=True)
        self.entries, self.find = self.states.entries, self.states.find
        self.started = False
        self.passes = 0
        self.pass_start = START
        self.budget_refusal: Data | None = None
        self.workspace_ready = False
        self.snapshots = Snapshots()
        self.takeovers = 0
        """How many owners have died in this pass."""
        self.running_time = RunningTime()
        self.has_traces = self.has_asked = False
        self.is_forks_first_pass = False
        self.files = FileHistory()
        self.cleanups = Cleanups()
        self._set_up_again: set[Entry] = set()
        self.signals: dict[str, Data] = {}
        """By id: those that have come before their wait, each with the `pass` in which it came."""
        self.steering: dict[NodePath, dict[str, str]] = {}
        """By path, then by id: what people have told an agent, and it has not been given yet."""
        self.totals = RunTotals()
        self.calls = Calls()
        self._spent_under: dict[str, Tally] = {}

    @property
    def position(self) -> Position:
        return self.states.position

    def has_settled_in_this_pass(self, entry: Entry) -> bool:
        return entry.is_settled and entry.at > self.pass_start

    def latest_at(self, path: str) -> Entry:
        """In whichever iteration it last had a row."""
        return self.states.latest[path]

    def is_latest(self, entry: Entry) -> bool:
        """Whether the last row with its path is its own, rather than another iteration's."""
        return self.states.latest[entry.path] is entry

    def take_spent_under(self, prefix: str) -> Tally:
        """What the nodes inside a container have spent since this was last asked."""
        return self._spent_under.pop(prefix, None) or Tally()

    def apply(self, event: Event) -> bool:
        """Fold one more event in. Returns whether the run's totals may have changed."""
        entry = self.states.apply(event)
        kind, path, data = event["event_type"], event["step_name"], event["data"]
        if kind in STATE_OF_ROW:
            if entry:
                self._execution_row(entry)
        elif path is None:
            self._run_event(kind, data)
            if change := self.files.apply(kind, data, self.position):
                self._charge(event["workflow_run_id"], change)
        elif kind in (CLEANUP_DUE, CLEANUP_FINISHED):
            self.cleanups.apply(kind, data)
        elif kind == STEER_RECEIVED:
            self.steering.setdefault(path, {})[data["id"]] = data["text"]
        elif kind == STEER_DELIVERED:
            self.steering[path] = {key: text for key, text in self.steering[path].items() if key not in data["ids"]}
        elif entry:
            self._node_event(kind, entry, data)
        self.running_time.apply(event)
        self.calls.apply(event)
        return self.totals.apply(event) or kind in ESTIMATING_EVENTS

    def spend_metadata(self) -> dict[str, Any]:
        keys = self.totals.metadata() | self.calls.estimate.to_keys()
        if "total_cost_usd" in keys and "unpriced_calls" in keys:
            keys["total_cost_partial"] = True  # A call that reported nothing at all leaves no mark on a row.
        return keys

    def _run_event(self, kind: EventType, data: Data) -> None:
        if kind == "workflow_started":
            self.started = True
        elif kind == "workspace_ready":
            self.workspace_ready = True
        elif kind == SNAPSHOT:
            self.snapshots.apply(data)
        elif kind == "run_taken_over":
            self.takeovers += data["previous_owner"] is not None
        elif kind == "run_budget_refused":
            self.budget_refusal = data
        elif kind == "signal_kept":
            self.signals[data["id"]] = {**data, "pass": self.passes}
        elif kind == "signal_used":
            self.signals.pop(data["id"], None)
        elif kind == AMENDED:
            self._amend_traces(data)
        elif kind == "workflow_resumed" and not data.get("takeover"):
            self.passes += 1
            self.pass_start = self.position
            self.budget_refusal = None
            self.takeovers = 0
            self.is_forks_first_pass = "forked_from" in data
            self.files.is_rewind_due = bool(data.get("rewind"))
            for entry in self.entries.values():
                # Only a node that had used up its retries gets new ones: a mere restart must not lift the bound.
                if entry.state == "failed" and not entry.retry_due and entry.data.get("failure_kind") != "cancelled":
                    entry.retries = 0

    def _amend_traces(self, data: Data) -> None:
        self.has_traces |= "migrated" in data
        only_set_up = {(path, tuple(iterations)) for path, iterations in data.get("only_set_up", ())}
        for path, iterations, names in data["nodes"]:
            if entry := self.entries.get((path, tuple(iterations))):
                if CLEANED in names or (path, tuple(iterations)) in only_set_up:
                    entry.traced_as = entry.traced_as or _as_completed(entry)
                    self._set_up_again.add(entry)
                elif names.get(INSIDE, CLEANED) != CLEANED:
                    entry.traced_as = None
                entry.trace = {**(entry.trace or {}), **names}
                entry.first_trace = entry.first_trace or entry.trace
                if "mark" in data:
                    entry.mark, entry.marked_at = data["mark"], self.position

    def _charge(self, run_id: str, change: FileChange) -> None:
        own = (address for lineage in change.by for address in lineage if address.run_id == run_id)
        for address in own:
            if entry := self.entries.get((address.path, address.iterations)):
                entry.mark, entry.marked_at = change.id, self.position

    def _execution_row(self, entry: Entry) -> None:
        state, data, entry.retry_due = entry.state, entry.data, False
        if state == "started":
            entry.starts += 1
            entry.exit_code = None
        elif state != "suspended":
            entry.settled_at, entry.over_budget = self.position, self.budget_refusal is not None
            self._account(entry, data)
            if data.get("failure_kind") == "max_iterations":
                entry.restart_loop(self.position)
            elif data.get("failure_kind") == "output_contract":
                entry.progress.broke_contract_at = self.position
            elif state == "completed" and data["node"]["kind"] == "agent":
                entry.progress.session = None
            elif state == "completed" and data["node"]["kind"] == "loop_group":
                entry.progress.furthest = entry.progress.iteration

    def _account(self, entry: Entry, data: RowData) -> None:
        accounting, spend = data["accounting"], data["spend"]
        if accounting in ("aggregate", "instance"):
            self.take_spent_under(inner_prefix(entry.path, data))
        if accounting != "node" or spend["tokens"].get("reason") == spend["costUsd"].get("reason") == "not_applicable":
            return
        entry.reported = entry.reported or Tally()
        entry.reported.add_spend(spend)
        entry.progress.unreported = None
        for separator in PATH_SEPARATOR.finditer(entry.path):
            self._spent_under.setdefault(entry.path[: separator.end()], Tally()).add_spend(spend)

    def _node_event(self, kind: EventType, entry: Entry, data: Data) -> None:
        if kind == TRACED:
            self._trace(entry, data["trace"])
        elif kind == VERIFIED:
            self._verified(entry, set(data["reasons"]))
        elif kind == SETUP_CHANGED_WORK:
            self._redone(entry)
        elif kind == SESSION_BEGAN:
            entry.progress.session = data if data["session"] else None
        elif kind in (REQUEST_REPEATED, CALL_COUNTED, CALL_ENDED):
            entry.progress.repeats = data.get("retry_attempt", 0)
        elif kind == INTERRUPTED and "spend" in data:
            entry.progress.unreported = Tally.of([data["spend"]])
        elif kind == "node_exited":
            entry.exit_code = data["exit_code"]
        elif kind == "node_retry_scheduled":
            entry.retry_due = entry.state == "failed"
            entry.retries += data["retry_class"] != TAKEOVER
        elif kind in ("fan_out_instances", "fan_out_children"):
            entry.progress.instances = data["instances"]
        elif kind == "children_revisited":
            entry.progress.revisited_in_pass = self.passes
        elif kind in ("approval_requested", "wait_started"):
            entry.progress.pause = data
            self.has_asked |= "form" in data
        elif kind in ("approval_received", "wait_answered", "wait_completed", "wait_expired"):
            entry.progress.pause = None
            entry.progress.answers.setdefault(data["round"], (data, self.position))
        elif kind.startswith("loop_"):
            self._loop_event(kind, entry, data)

    def _verified(self, entry: Entry, reasons: set[str]) -> None:
        is_entered_for_one = (entry.trace or {}).get(INSIDE) == CLEANED
        if reasons - {CLEANED} - ({INSIDE} if is_entered_for_one else set()):
            self._redone(entry)

    def _redone(self, entry: Entry) -> None:
        """It did more than set up again, so traces see its new result, and that of each container around it."""
        entry.redone_in_pass = self.passes
        for each in self._set_up_again:
            if each is entry or entry.path.startswith(inner_prefix(each.path, each.data)):
                each.traced_as = None

    def _trace(self, entry: Entry, trace: Trace) -> None:
        self.has_traces = True
        if entry.traced_as and (entry.traced_as.trace or {}).get(INSIDE) != trace.get(INSIDE):
            entry.traced_as = None
        if entry.trace is not None:
            # The invocation goes on from other terms. A loop's last finding was made on the old ones.
            progress = entry.progress
            progress.verdicts.pop(progress.furthest, None)
            if entry.data["node"]["kind"] == "loop_group":
                progress.iteration = 0
        entry.trace, entry.first_trace = trace, entry.first_trace or trace

    def _loop_event(self, kind: EventType, entry: Entry, data: Data) -> None:
        progress, iteration = entry.progress, data["iteration"]
        if "spend" in data:
            progress.unreported = progress.unreported or Tally()
            progress.unreported.add(Tally.of([data["spend"]]))
        if kind == "loop_iteration_started":
            progress.iteration, progress.furthest = iteration, max(iteration, progress.furthest)
        elif kind == "loop_turn_answered":
            progress.turns[iteration], progress.session = data, None
            progress.turns.pop(iteration - 2, None)
            entry.retries = 0
        elif kind == "loop_iteration_completed":
            progress.verdicts[iteration] = (data["completionDetected"], self.position)
            # A person who was asked about an earlier finding is asked again. Their feedback holds either way.
            progress.pause = None
            if iteration in progress.answers and "comment" not in progress.answers[iteration][0]:
                del progress.answers[iteration]
            if "checkExitCode" in data:
                progress.check_exits[iteration] = data["checkExitCode"]


def _as_completed(entry: Entry) -> Entry:
    earlier = copy.copy(entry)
    earlier.state, earlier.data = "completed", entry.result or entry.data
    return earlier


def inner_prefix(path: str, row: Data) -> str:
    """What the paths of a group's, fan-out's or instance's inner nodes start with."""
    node = row["node"]
    if node["kind"] == "loop_group":
        return f"{path}."
    if node["kind"] == "compose_fan_out":
        return f"{fan_out_scope(path, node['id'], row['invocation']['loopPath'])}__"
    return f"{path}__"


def fan_out_scope(path: str, node_id: str, loop_path: Sequence[Data]) -> str:
    steps = json.dumps([[step["groupId"], step["iteration"]] for step in loop_path], separators=(",", ":"))
    key = hashlib.sha256(steps.encode()).hexdigest()[:16] if loop_path else "root"
    return f"{path.removesuffix(node_id)}__wf_fan_out__{node_id}__{key}"
