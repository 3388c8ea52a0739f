"""Sums of spend: `Tally` for a node made of parts, `RunTotals` for a whole log."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from wf.records.events import cost_scope, event_data
from wf.records.measurements import NO_SPEND, finished_spend, is_number, is_unpriced

_CACHE_AXES = ("cacheRead", "cacheWrite")
_TOKEN_KEYS = {
    "input": "total_tokens_in",
    "output": "total_tokens_out",
    "cacheRead": "total_cache_read_tokens",
    "cacheWrite": "total_cache_write_tokens",
}
_SPENDING_EVENT_TYPES = frozenset(("node_completed", "node_failed", "node_deferred_usage"))


class Tally:
    """A running sum of spend. What nobody reported stays absent."""

    def __init__(self) -> None:
        self.cost: float | None = None
        self.cost_partial = False
        """Something was spent that `cost` does not cover. Without a cost, records have no need to say so."""
        self.tokens: dict[str, float] = {}
        """The known counts by axis: only a lower bound if `tokens_unknown`."""
        self.tokens_unknown = False
        self.partial_axes: set[str] = set()
        """The cache axes that some part left out, or reported only in part."""
        self.turns: float | None = None
        self.stop_reason: str | None = None

    @classmethod
    def from_metadata(cls, run_metadata: Mapping[str, Any]) -> "Tally":
        """The total that `to_metadata` stored."""
        tally = cls()
        if is_number(cost := run_metadata.get("total_cost_usd")):
            tally.cost = cost
        tally.tokens_unknown = run_metadata.get("total_tokens_unknown") is True
        tokens = {axis: run_metadata[key] for axis, key in _TOKEN_KEYS.items() if is_number(run_metadata.get(key))}
        if "input" in tokens and "output" in tokens:
            tally._add_tokens({**tokens, "cachePartial": run_metadata.get("total_cache_partial")})
        has_no_cost = tally.cost is None and (bool(tally.tokens) or tally.tokens_unknown)
        tally.cost_partial = has_no_cost or run_metadata.get("total_cost_partial") is True
        return tally

    @classmethod
    def of(cls, calls: Iterable[Mapping[str, Any]]) -> "Tally":
        tally = cls()
        for spend in calls:
            tally.add_spend(spend)
        return tally

    def add_spend(self, spend: Mapping[str, Any]) -> None:
        """Adds a record's `spend` group."""
        if "value" in spend["tokens"]:
            self._add_tokens(spend["tokens"]["value"])
        self.tokens_unknown |= spend["tokens"].get("reason") == "incomplete"
        self.cost = plus(self.cost, spend["costUsd"].get("value"))
        self.cost_partial |= is_unpriced(spend)
        self.turns = plus(self.turns, spend["numTurns"].get("value"))
        self.stop_reason = spend["stopReason"].get("value", self.stop_reason)

    def add(self, other: "Tally") -> None:
        for axis, count in other.tokens.items():
            self.tokens[axis] = self.tokens.get(axis, 0) + count
        self.partial_axes |= other.partial_axes
        self.tokens_unknown |= other.tokens_unknown
        self.cost = plus(self.cost, other.cost)
        self.cost_partial |= other.cost_partial
        self.turns = plus(self.turns, other.turns)
        if other.stop_reason is not None:
            self.stop_reason = other.stop_reason

    def minus(self, other: "Tally") -> "Tally":
        """What this holds beyond `other`, never negative. Tokens are unknown if either side's are."""
        rest = Tally()
        rest.add(self)
        rest.tokens = {axis: max(count - other.tokens.get(axis, 0), 0) for axis, count in self.tokens.items()}
        rest.tokens_unknown |= other.tokens_unknown
        rest.cost = _less(self.cost, other.cost)
        rest.turns = _less(self.turns, other.turns)
        return rest

    def to_spend(self, start: Mapping[str, Any] = NO_SPEND) -> dict[str, Any]:
        """A record's `spend` group. A field with no value keeps the one in `start`."""
        tokens = {**self.tokens, "cachePartial": self._cache_partial() or None}
        return finished_spend(
            start,
            tokens=tokens if self.tokens else None,
            tokens_unknown=self.tokens_unknown,
            cost_usd=self.cost,
            cost_partial=self.cost_partial,
            stop_reason=self.stop_reason,
            turns=self.turns,
        )

    def to_metadata(self) -> dict[str, Any]:
        """The `total_*` keys of a run's metadata."""
        metadata: dict[str, Any] = {}
        if self.cost is not None:
            metadata["total_cost_usd"] = self.cost
            if self.cost_partial:
                metadata["total_cost_partial"] = True
        if self.tokens_unknown:
            erased = dict.fromkeys((*_TOKEN_KEYS.values(), "total_cache_partial"))
            return {**metadata, **erased, "total_tokens_unknown": True}
        metadata.update((_TOKEN_KEYS[axis], count) for axis, count in self.tokens.items())
        if self._cache_partial():
            metadata["total_cache_partial"] = True
        return metadata

    def _add_tokens(self, tokens: Mapping[str, Any]) -> None:
        for axis in _TOKEN_KEYS:
            if axis in tokens:
                self.tokens[axis] = self.tokens.get(axis, 0) + tokens[axis]
        self.partial_axes.update(axis for axis in _CACHE_AXES if axis not in tokens or tokens.get("cachePartial"))

    def _cache_partial(self) -> bool:
        return not self.partial_axes.isdisjoint(self.tokens)


def plus(total: float | None, more: float | None) -> float | None:
    return total if more is None else (total or 0) + more


def _less(total: float | None, part: float | None) -> float | None:
    return None if total is None else max(total - (part or 0), 0)


# Every finite float is a whole multiple of 2**-1074. Sums kept in that unit are exact, so taking a contribution back
# leaves no rounding residue, and no sum has to be redone.
_UNITS_IN_ONE: int = 2**1074

_Contribution = dict[str, float]
"""One row's amounts (`cost` and the token axes) and its flags, each as 1. Emptied when it is taken back."""


class RunTotals:
    """Everything that a run spent, folded from its events in order. Each step takes amortised constant time."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._units: Counter[str] = Counter()
        self._reports: Counter[str] = Counter()
        self._inside: dict[str, list[_Contribution]] = {}

    def apply(self, event: Mapping[str, Any]) -> bool:
        """Folds one event in, and says whether the total may have changed."""
        event_type = event["event_type"]
        if event_type not in _SPENDING_EVENT_TYPES:
            return False
        data = event_data(event)
        path = event.get("step_name") or ""
        changed = False
        if data.get("type") == "compose_fan_out_instance" and event_type != "node_deferred_usage":
            changed = self._take_back_inside(path)
        elif cost_scope(data) == "total":
            return False
        contribution = self._contribution(path, data)
        if not contribution:
            return changed
        self._count(contribution, 1)
        for scope in _enclosing_paths(path):
            self._inside.setdefault(scope, []).append(contribution)
        return True

    def tally(self) -> Tally:
        """The total so far, as a copy."""
        reports, tally = self._reports, Tally()
        if reports["cost"]:
            tally.cost = self._units["cost"] / _UNITS_IN_ONE
        tally.cost_partial = reports["costPartial"] > 0
        tally.tokens = {axis: self._token_sum(axis) for axis in _TOKEN_KEYS if reports[axis]}
        tally.tokens_unknown = reports["incomplete"] > 0
        tally.partial_axes = {a for a in _CACHE_AXES if reports[a] < reports["input"] or reports["cachePartial"]}
        return tally

    def metadata(self) -> dict[str, Any]:
        return self.tally().to_metadata()

    def _token_sum(self, axis: str) -> float:
        whole, rest = divmod(self._units[axis], _UNITS_IN_ONE)
        return self._units[axis] / _UNITS_IN_ONE if rest else whole

    def _count(self, contribution: _Contribution, sign: int) -> None:
        for key, amount in contribution.items():
            numerator, denominator = amount.as_integer_ratio()
            self._units[key] += sign * numerator * (_UNITS_IN_ONE // denominator)
            self._reports[key] += sign

    def _take_back_inside(self, instance_path: str) -> bool:
        """An instance's row restates its inner rows, including any that were lost, so it replaces them."""
        inner = self._inside.pop(instance_path, ())
        for contribution in inner:
            self._count(contribution, -1)
            contribution.clear()  # An outer instance lists it too, and must not take it back twice.
        return bool(inner)

    def _contribution(self, path: str, data: Mapping[str, Any]) -> _Contribution:
        tokens, cost = data.get("tokens"), data.get("cost_usd")
        contribution = {} if tokens is None else self._token_contribution(path, tokens)
        if _spend_detail(data, "tokens", "reason") == "incomplete":
            contribution["incomplete"] = 1
        if is_number(cost):
            contribution["cost"] = cost
            if _spend_detail(data, "costUsd", "partial") is True:
                contribution["costPartial"] = 1
            return contribution
        if cost is not None:
            self.warnings.append(f"{path}: the total leaves out a cost_usd that is not a number")
        if contribution:
            contribution["costPartial"] = 1
        return contribution

    def _token_contribution(self, path: str, tokens: object) -> _Contribution:
        if not (isinstance(tokens, dict) and is_number(tokens.get("input")) and is_number(tokens.get("output"))):
            self.warnings.append(f"{path}: the total leaves out tokens without a numeric input and output")
            return {}
        contribution = {"input": tokens["input"], "output": tokens["output"]}
        for axis in _CACHE_AXES:
            if is_number(tokens.get(axis)):
                contribution[axis] = tokens[axis]
            elif tokens.get(axis) is not None:
                self.warnings.append(f"{path}: the total leaves out a tokens.{axis} that is not a number")
        if tokens.get("cachePartial") is True:
            contribution["cachePartial"] = 1
        return contribution


def _spend_detail(data: Mapping[str, Any], measurement: str, key: str) -> object:
    try:
        return data["spend"][measurement].get(key)
    except (KeyError, TypeError, AttributeError):  # A legacy or damaged row.
        return None


def _enclosing_paths(path: str) -> Iterator[str]:
    """Every P for which `path` starts with `P__`."""
    end = path.find("__")
    while end != -1:
        yield path[:end]
        end = path.find("__", end + 1)
