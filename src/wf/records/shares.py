"""A top-level run, with its child runs, boiled down to what statistics need.

Each call to a provider is in the run's share, in one model's and in one node's, so every grouping has the same sum.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from wf.records.calls import TERMINAL_ROWS, Call, Calls
from wf.records.history import TAKEOVER
from wf.records.labels import in_any_item
from wf.records.node_states import LoopKey, loop_key
from wf.records.node_times import NodeTimes
from wf.records.traces import TRACED, Trace

Data = Mapping[str, Any]


class Share(NamedTuple):
    """What one run adds to one row. Stored as a list, so a new field needs a new table."""

    key: str
    durations_ms: Sequence[float]
    completed: int
    failed: int
    flaky: int
    tokens_in: float
    tokens_out: float
    cost_usd: float | None
    estimated_cost_usd: float | None
    unpriced_calls: int
    partly_counted_calls: int
    partly_reported_calls: int

    @classmethod
    def of(
        cls, key: str, durations_ms: Sequence[float], states: Iterable[str], calls: Sequence[Call], flaky: bool = False
    ) -> Share:
        ended = set(states)
        return cls(
            key,
            durations_ms,
            int(ended == {"completed"}),
            int("failed" in ended),
            int(flaky),
            sum(call.tokens_on("input") for call in calls),
            sum(call.tokens_on("output") for call in calls),
            known_sum([call.cost_usd for call in calls]),
            known_sum([call.estimated_cost_usd for call in calls]),
            sum(call.unpriced for call in calls),
            sum(call.tokens_partial for call in calls),
            sum(call.cost_partial for call in calls),
        )


def known_sum(amounts: Sequence[float | None]) -> float | None:
    """None if none of them is known."""
    return None if amounts.count(None) == len(amounts) else sum(filter(None, amounts))


class _Node:
    """With all its iterations and items."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.durations_ms: list[float] = []
        self.states: dict[tuple[str, str], str] = {}
        """By run and path: how it last ended."""
        self.is_flaky = False


class _Flakes:
    """Finds the work that failed, and then passed with the same trace."""

    def __init__(self) -> None:
        self._traces: dict[tuple[str, LoopKey], Trace] = {}
        self._failed_with: defaultdict[tuple[str, LoopKey], list[Trace | None]] = defaultdict(list)

    def apply(self, kind: str, path: str, data: Data) -> bool:
        """Whether this event is such a pass."""
        if kind == TRACED:
            self._traces[path, loop_key(data["loopPath"])] = data["trace"]
        elif kind == "node_retry_scheduled" and data["retry_class"] == TAKEOVER:
            del self._failed_with[path, loop_key(data["loopPath"])][-1:]  # It died with its owner.
        elif kind in TERMINAL_ROWS and data["node"]["kind"] in ("exec", "agent", "loop"):
            place = (path, loop_key(data["invocation"]["loopPath"]))
            if kind == "node_completed":
                return place in self._traces and self._traces[place] in self._failed_with.pop(place, ())
            if data.get("failure_kind") != "cancelled" and not data["error"].startswith("budget_refused"):
                self._failed_with[place].append(self._traces.get(place))
        return False


class Family:
    """Takes the log of the top-level run, and then that of each run under it, a parent's before its children's."""

    def __init__(self, since: str) -> None:
        """Events from before `since` were copied from the run that this is a fork of, and count for nothing."""
        self._since = since
        self._nodes: defaultdict[str, _Node] = defaultdict(_Node)
        self._callers: dict[str, str] = {}
        """By invocation: the name of a `workflow` node."""
        self._duration_ms = 0

    def add(self, log: Iterable[Data], called_by: str | None) -> None:
        """A child's nodes are named `CALLER/NODE`."""
        prefix = "" if called_by is None else f"{self._callers.get(called_by, '?')}/"
        calls, times, flakes = Calls(), NodeTimes(with_pauses=False), _Flakes()
        items: set[str] = set()
        for event in log:
            kind, path, data = event["event_type"], event["step_name"] or "", event["data"]
            name, node_kind = prefix + in_any_item(path), data.get("node", {}).get("kind")
            if node_kind == "workflow" and "invocation" in data:
                self._callers[data["invocation"]["id"]] = name
            elif node_kind == "compose_fan_out_instance":
                items.add(path)
            if event["created_at"] < self._since and kind != TRACED:
                continue
            times.apply(event)
            if call := calls.apply(event):
                self._nodes[name].calls.append(call)
            if flakes.apply(kind, path, data):
                self._nodes[name].is_flaky = True
            if kind in TERMINAL_ROWS and path not in items:
                self._nodes[name].states[event["workflow_run_id"], path] = kind.removeprefix("node_")
        for path, call in calls.open.items():
            self._nodes[prefix + in_any_item(path)].calls.append(call)
        for path in times.by_path.keys() - items:
            if node := self._nodes.get(prefix + in_any_item(path)):
                node.durations_ms += times.by_path[path].values()
        if called_by is None:
            self._duration_ms = times.elapsed_ms

    def of_run(self, workflow: str, status: str) -> Share:
        """A run that is unfinished or was cancelled says nothing of how long one takes."""
        durations = [self._duration_ms] if status in ("completed", "failed") else []
        return Share.of(workflow, durations, [status], self._calls())

    def of_models(self, status: str) -> list[Share]:
        by_model: defaultdict[str, list[Call]] = defaultdict(list)
        for call in self._calls():
            by_model[call.model or f"({call.provider or 'unknown'})"].append(call)
        return [
            Share.of(model, [call.duration_ms for call in calls if call.duration_ms is not None], [status], calls)
            for model, calls in by_model.items()
        ]

    def of_nodes(self) -> list[Share]:
        return [
            Share.of(name, node.durations_ms, node.states.values(), node.calls, node.is_flaky)
            for name, node in self._nodes.items()
        ]

    def _calls(self) -> list[Call]:
        return [call for node in self._nodes.values() for call in node.calls]
