"""What each call to a provider cost, with the estimate that was fixed when it ended.

An estimate is the reported cost, plus the list price of the tokens that this does not cover. It lives in events of its
own, because a node's row holds only what a provider reported. What cannot be priced is counted, and is never zero.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, Final, NamedTuple

from wf.records.measurements import is_unpriced
from wf.records.totals import Tally, plus

Data = Mapping[str, Any]

CALL_ENDED: Final = "agent_call_ended"
"""The event with one `Call`."""
CALL_COUNTED: Final = "agent_call_counted"
"""The same so far, between two requests. It stands in for the call's end if the process dies."""
NODE_PRICED: Final = "node_priced"
"""The event before a terminal row, with the `Estimate` of what that row spent. `children_of` has the invocation of a
`workflow` node, and `inside` the prefix of a container's inner paths."""
ESTIMATING_EVENTS = frozenset((CALL_ENDED, CALL_COUNTED, NODE_PRICED))
TERMINAL_ROWS = ("node_completed", "node_failed")
PATH_SEPARATOR = re.compile(r"\.|(?<=__)")
DIGITS = 10
"""Of a dollar. Rounding to these takes away what adding floats leaves behind."""


class Estimate(NamedTuple):
    usd: float | None = None
    unpriced: int = 0
    """How many calls it leaves out, in whole or in part."""

    @classmethod
    def from_keys(cls, keys: Data) -> Estimate:
        """Of an event's data or a run's metadata."""
        return cls(keys.get("estimated_cost_usd"), keys.get("unpriced_calls", 0))

    @classmethod
    def as_reported(cls, tally: Tally) -> Estimate:
        """Of spend that was recorded without one."""
        return cls(tally.cost, int(tally.cost_partial))

    @classmethod
    def sum(cls, parts: Iterable[Estimate]) -> Estimate:
        total = cls()
        for part in parts:
            total = total.plus(part)
        return total

    def plus(self, other: Estimate) -> Estimate:
        return Estimate(plus(self.usd, other.usd), self.unpriced + other.unpriced)

    def minus(self, other: Estimate) -> Estimate:
        return Estimate(self.usd and max(self.usd - (other.usd or 0), 0), max(self.unpriced - other.unpriced, 0))

    def to_keys(self) -> dict[str, Any]:
        keys = {"estimated_cost_usd": self.usd and round(self.usd, DIGITS), "unpriced_calls": self.unpriced or None}
        return {key: value for key, value in keys.items() if value is not None}


NO_ESTIMATE = Estimate()


class Call(NamedTuple):
    """None stands for what is not known."""

    provider: str | None = None
    model: str | None = None
    tokens: Mapping[str, float] | None = None
    tokens_partial: bool = False
    cost_usd: float | None = None
    """As the provider reported it."""
    cost_partial: bool = False
    """Something was spent that `cost_usd` does not cover."""
    estimated_cost_usd: float | None = None
    unpriced: bool = False
    """Something was spent that `estimated_cost_usd` does not cover."""
    duration_ms: float | None = None

    @classmethod
    def from_event(cls, data: Data) -> Call:
        return cls(**{key: data[key] for key in cls._fields if key in data})

    def to_event(self) -> dict[str, Any]:
        return {key: value for key, value in self._asdict().items() if value is not None and value is not False}

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.estimated_cost_usd, int(self.unpriced))

    def tokens_on(self, axis: str) -> float:
        return (self.tokens or {}).get(axis, 0)


class Calls:
    """Folds a run's events into its calls and its estimate, which includes the child runs whose nodes have ended."""

    def __init__(self) -> None:
        self.open: dict[str, Call] = {}
        """By path: the calls under way, as last counted."""
        self.of_children: defaultdict[str, Estimate] = defaultdict(Estimate)
        """By invocation: how much of a `workflow` node's child runs is counted."""
        self.inside: defaultdict[str, Estimate] = defaultdict(Estimate)
        """By prefix: what the nodes in a container have spent since its last row."""
        self._settled = NO_ESTIMATE
        self._since_row: dict[str, list[Call]] = {}
        self._priced: set[str] = set()

    @property
    def estimate(self) -> Estimate:
        return self._settled.plus(Estimate.sum(call.estimate for call in self.open.values()))

    def apply(self, event: Data) -> Call | None:
        """Returns the call of this run's own that the event settles, if any. Each call is returned once."""
        kind, path, data = event["event_type"], event["step_name"], event["data"]
        call = None
        if kind == CALL_COUNTED:
            self.open[path] = Call.from_event(data)
        elif kind == CALL_ENDED:
            call = Call.from_event(data)
            self.open.pop(path, None)
            self._since_row.setdefault(path, []).append(call)
        elif kind == NODE_PRICED:
            self._node_priced(path, data)
        elif kind in TERMINAL_ROWS and data.get("accounting") == "node":
            call = self._row(path, data)
        if call:
            self._settled = self._settled.plus(call.estimate)
        return call

    def behind_row(self, path: str, row: Data) -> Estimate:
        """Of the calls whose spend a terminal row carries. Ask before the row is applied."""
        calls = (*self._since_row.get(path, ()), self._unlogged(path, row))
        return Estimate.sum(call.estimate for call in calls if call)

    def _node_priced(self, path: str, data: Data) -> None:
        estimate = Estimate.from_keys(data)
        if "inside" in data:
            self.inside.pop(data["inside"], None)
            return
        for separator in PATH_SEPARATOR.finditer(path):
            prefix = path[: separator.end()]
            self.inside[prefix] = self.inside[prefix].plus(estimate)
        if "children_of" in data:
            self._priced.add(path)
            self._count_children(data["children_of"], estimate)

    def _row(self, path: str, row: Data) -> Call | None:
        if row["node"]["kind"] != "workflow":
            call = self._unlogged(path, row)
            self.open.pop(path, None)
            self._since_row.pop(path, None)
            return call
        if path not in self._priced:
            self._count_children(row["invocation"]["id"], Estimate.as_reported(Tally.of([row["spend"]])))
        self._priced.discard(path)
        return None

    def _count_children(self, invocation_id: str, more: Estimate) -> None:
        self.of_children[invocation_id] = self.of_children[invocation_id].plus(more)
        self._settled = self._settled.plus(more)

    def _unlogged(self, path: str, row: Data) -> Call | None:
        """What a row has spent beyond the calls that ended: one that died with its process, or an older wf's."""
        if cut_short := self.open.get(path):
            return cut_short._replace(tokens_partial=True, cost_partial=True, unpriced=True)
        spend, ended = row["spend"], self._since_row.get(path, ())
        counts, cost = spend["tokens"].get("value", {}), spend["costUsd"].get("value")
        is_lost = spend["tokens"].get("reason") == "incomplete" and not any(call.tokens_partial for call in ended)
        if not (counts or is_lost or cost is not None):
            return None
        rest = {
            axis: max(counts.get(axis, 0) - sum(call.tokens_on(axis) for call in ended), 0)
            for axis in ("input", "output")
        }
        if ended and not (is_lost or any(rest.values())):
            return None
        cost = cost and max(cost - sum(call.cost_usd or 0 for call in ended), 0)
        model = row.get("model_usage", {}).get("resolved") or row.get("model")
        unpriced = is_unpriced(spend)
        return Call(row.get("provider"), model, rest, is_lost, cost, unpriced, cost, unpriced)


class RowEstimates:
    """Pairs each terminal row with its estimate, for a reader that may start in the middle of a log."""

    def __init__(self) -> None:
        self._due: dict[tuple[str, str], Estimate] = {}

    def apply(self, event: Data) -> Estimate:
        key = (event.get("workflow_run_id", ""), event["step_name"])
        if event["event_type"] == NODE_PRICED:
            self._due[key] = Estimate.from_keys(event["data"])
        return self._due.pop(key, NO_ESTIMATE) if event["event_type"] in TERMINAL_ROWS else NO_ESTIMATE
