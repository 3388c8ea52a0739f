"""The fold that a run is driven from: where each node stands, given the events so far.

The owner applies each event as it writes it, and a later owner applies the same events from the store, so resuming
needs nothing that the log lacks.

A *pass* begins at the start of the run and at each `workflow_resumed` but a takeover's. Within a pass a settled
node stays settled, whatever pauses and crashes come between.

Positions (`at`, `floor`, ...) count applied events. They only serve to say which of two things happened first.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from wf.records.clock import epoch_seconds
from wf.records.events import Event
from wf.records.snapshots import SNAPSHOT, Snapshots
from wf.records.terminal import NodeStates
from wf.records.totals import RunTotals, Tally

Data: TypeAlias = Mapping[str, Any]
LoopKey: TypeAlias = tuple[int, ...]

STATE_OF_ROW = {
    "node_started": "started",
    "node_suspended": "suspended",
    "node_completed": "completed",
    "node_failed": "failed",
    "node_skipped": "skipped",
}
DRIVE_STARTS = ("workflow_started", "workflow_resumed", "workflow_unpaused")
OPEN = ("started", "suspended")
PATH_SEPARATOR = re.compile(r"\.|(?<=__)")
TAKEOVER = "takeover"
"""The `retry_class` of an attempt that died with its owner. It does not use up a retry."""


def loop_key(loop_path: Sequence[Data]) -> LoopKey:
    return tuple(step["iteration"] for step in loop_path)


def fingerprint(state: str, data: Data) -> object:
    """What a dependant saw of a node. A spilled output's stored text names its digest, so it compares too."""
    if state == "completed":
        return data.get("node_output"), data.get("structured_output")
    return {"error": data.get("error")} if state == "failed" else state


class Progress:
    """How far one invocation of a loop, gate, wait or fan-out has come."""

    def __init__(self, floor: int) -> None:
        self.floor = floor
        """Rows of inner nodes from before this position belong to an earlier invocation."""
        self.iteration = 0
        self.turns: dict[int, Data] = {}
        """The last two answers of a `loop` node's agent."""
        self.answered_at = 0
        """The position of the later one."""
        self.verdict: tuple[int, bool, int] | None = None
        """Iteration, whether it met completion, and the position of that finding."""
        self.broke_contract_at = 0
        """The position of its last `output_contract` failure."""
        self.check_exits: dict[int, int] = {}
        """By iteration: how `until_bash` exited."""
        self.pause: Data | None = None
        self.answers: dict[int, tuple[Data, int]] = {}
        """By round: the answer and its position."""
        self.instances: Sequence[Data] | None = None
        self.revisited_in_pass = 0
        """The last pass that asked a `workflow` node's failed children to go on."""
        self.unreported: Tally | None = None
        """Spend of loop turns that no terminal row carries yet."""


class Entry:
    """One node in one iteration of its enclosing loops."""

    __slots__ = (
        "_progress", "at", "began_at", "data", "exit_code", "invocation_id", "over_budget", "path", "reported",
        "retries", "retry_due", "seen", "settled_at", "starts", "state", "worked_at",
    )  # fmt: skip

    def __init__(self, path: str) -> None:
        self.path = path
        self.state = "cleared"
        self.data: Data = {}
        self.at = self.settled_at = 0
        self.worked_at = 0
        """The position of its last start or pause."""
        self.over_budget = False
        """Whether it settled after a budget had refused further work."""
        self.seen: list[tuple[int, object]] = []
        """Each result that a dependant may have read, with its position."""
        self.begin_invocation("", 0)

    def begin_invocation(self, invocation_id: str, position: int) -> None:
        self.invocation_id = invocation_id
        self.began_at = position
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

    def restart_loop(self, position: int) -> None:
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
        return self.state == "skipped" and self.starts > 0 and self.data["cause"]["kind"] == "upstream_failed"

    def differs_from(self, position: int) -> bool:
        """Whether a dependant that read this node at `position` would find another state or output now."""
        then = next((value for at, value in reversed(self.seen) if at < position), "skipped")
        return then != fingerprint(self.state, self.data)


class History:
    def __init__(self) -> None:
        self.position = 0
        self.started = False
        self.passes = 0
        self.pass_start = 0
        self.directed_at = 0
        """The start of the last pass that was asked to redo something, with `--from` or `--reload`."""
        self.budget_refusal: Data | None = None
        self.workspace_ready = False
        self.snapshots = Snapshots()
        self.takeovers = 0
        """How many owners have died in this pass."""
        self.driven_seconds = 0.0
        """How long earlier owners had the run, which leaves out the time that it stood failed or paused."""
        self._driven_since = self._last_moment = ""
        self.entries: dict[tuple[str, LoopKey], Entry] = {}
        self.outdated_at: dict[str, int] = {}
        """By site: results from before this position may not be replayed."""
        self.restarted_at: dict[str, int] = {}
        """By site: unfinished invocations from before this position may not be continued."""
        self.reopened_at: dict[str, int] = {}
        """By site: a `workflow` node or a fan-out that completed before this position goes on with what it has."""
        self.reprompted_at: dict[str, int] = {}
        """By site: a `loop` may not end on an answer from before this position."""
        self.states = NodeStates()
        self.totals = RunTotals()
        self._latest: dict[str, Entry] = {}
        self._spent_under: dict[str, Tally] = {}

    def find(self, path: str, key: LoopKey, floor: int = 0) -> Entry | None:
        entry = self.entries.get((path, key))
        return entry if entry is not None and entry.at > floor else None

    def take_spent_under(self, prefix: str) -> Tally:
        """What the nodes inside a container have spent since this was last asked."""
        return self._spent_under.pop(prefix, None) or Tally()

    def apply(self, event: Event) -> bool:
        """Fold one more event in. Returns whether the run's totals may have changed."""
        self.position += 1
        kind, path, data = event["event_type"], event["step_name"], event["data"]
        if kind in STATE_OF_ROW:
            if "invocation" in data:
                self._execution_row(STATE_OF_ROW[kind], path, data)
        elif path is None:
            self._run_event(kind, data)
        elif kind == "node_skipped_prior_success":
            # A cache row has no loop path. It is only ever written for the iteration under way.
            self._latest[path].at = self.position
        elif kind in ("node_always_run_reset", "node_prior_cache_invalidated"):
            self._latest[path].state, self._latest[path].at = "cleared", self.position
        elif "loopPath" in data and (entry := self.entries.get((data.get("path", path), loop_key(data["loopPath"])))):
            self._node_event(kind, entry, data)
        if kind in DRIVE_STARTS:
            if self._driven_since:
                self.driven_seconds += epoch_seconds(self._last_moment) - epoch_seconds(self._driven_since)
            self._driven_since = event["created_at"]
        if kind in STATE_OF_ROW or kind in DRIVE_STARTS:
            self._last_moment = event["created_at"]
        self.states.apply(event)
        return self.totals.apply(event)

    def seconds_driven(self, until: float | None) -> float:
        """With the latest stretch, which lasts `until` then, or with None to its last row."""
        if not self._driven_since:
            return 0.0
        return self.driven_seconds + (until or epoch_seconds(self._last_moment)) - epoch_seconds(self._driven_since)

    def _run_event(self, kind: str, data: Data) -> None:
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
        elif kind == "workflow_resumed" and not data.get("takeover"):
            self.passes += 1
            self.pass_start = self.position
            if data.get("outdated") or data.get("reopened"):
                self.directed_at = self.position
            self.budget_refusal = None
            self.takeovers = 0
            self.outdated_at.update(dict.fromkeys(data.get("outdated", ()), self.position))
            self.restarted_at.update(dict.fromkeys(data.get("restarted", ()), self.position))
            self.reopened_at.update(dict.fromkeys(data.get("reopened", ()), self.position))
            self.reprompted_at.update(dict.fromkeys(data.get("reprompted", ()), self.position))
            for entry in self.entries.values():
                # Only a node that had used up its retries gets new ones: a mere restart must not lift the bound.
                if entry.state == "failed" and not entry.retry_due and entry.data.get("failure_kind") != "cancelled":
                    entry.retries = 0

    def _execution_row(self, state: str, path: str, data: Data) -> None:
        invocation = data["invocation"]
        key = (path, loop_key(invocation["loopPath"]))
        entry = self.entries.get(key)
        if entry is None:
            entry = self.entries[key] = Entry(path)
        if invocation["id"] != entry.invocation_id:
            entry.begin_invocation(invocation["id"], self.position)
        self._latest[path] = entry
        entry.state, entry.data, entry.at, entry.retry_due = state, data, self.position, False
        if state in OPEN:
            entry.worked_at = self.position
        if state == "started":
            entry.starts += 1
            entry.exit_code = None
        elif state != "suspended":
            entry.settled_at, entry.over_budget = self.position, self.budget_refusal is not None
            entry.seen.append((self.position, fingerprint(state, data)))
            self._account(entry, data)
            if data.get("failure_kind") == "max_iterations":
                entry.restart_loop(self.position)
            elif data.get("failure_kind") == "output_contract":
                entry.progress.broke_contract_at = self.position

    def _account(self, entry: Entry, data: Data) -> None:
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

    def _node_event(self, kind: str, entry: Entry, data: Data) -> None:
        if kind == "node_exited":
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
        elif kind in ("approval_received", "wait_answered", "wait_completed", "wait_expired"):
            entry.progress.pause = None
            entry.progress.answers.setdefault(data["round"], (data, self.position))
        elif kind.startswith("loop_"):
            self._loop_event(kind, entry, data)

    def _loop_event(self, kind: str, entry: Entry, data: Data) -> None:
        progress, iteration = entry.progress, data["iteration"]
        if "spend" in data:
            progress.unreported = progress.unreported or Tally()
            progress.unreported.add_spend(data["spend"])
            progress.unreported.cost_partial |= is_unpriced(data["spend"])
        if kind == "loop_iteration_started":
            progress.iteration = iteration
        elif kind == "loop_turn_answered":
            progress.turns[iteration], progress.answered_at = data, self.position
            progress.turns.pop(iteration - 2, None)
            entry.retries = 0
        elif kind == "loop_iteration_completed":
            progress.verdict = (iteration, data["completionDetected"], self.position)
            # A person who was asked about an earlier finding is asked again. Their feedback holds either way.
            progress.pause = None
            if iteration in progress.answers and "comment" not in progress.answers[iteration][0]:
                del progress.answers[iteration]
            if "checkExitCode" in data:
                progress.check_exits[iteration] = data["checkExitCode"]


def is_unpriced(spend: Data) -> bool:
    """Whether tokens were spent that the reported cost, if any, does not cover."""
    spent_tokens = "value" in spend["tokens"] or spend["tokens"]["reason"] == "incomplete"
    return bool(spend["costUsd"].get("partial")) or (spent_tokens and "value" not in spend["costUsd"])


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
