"""Statistics over stored runs: what they cost, how long they took and how often they worked."""

from __future__ import annotations

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import chain
from typing import Any, Literal, get_args

from wf.errors import RefusedError
from wf.records.calls import DIGITS
from wf.records.clock import iso
from wf.records.rates import Rate, compare, rate_of
from wf.records.shares import Share, known_sum
from wf.runs.context import Context
from wf.runs.periods import start_of
from wf.store.summaries import Summary, summaries

Grouping = Literal["workflow", "model", "node", "version", "day"]
Document = dict[str, Any]
Key = tuple[str, ...]

KEYS = {"node": ("workflow", "node"), "version": ("workflow", "version")}
PARTS: dict[str, Literal["models", "nodes"]] = {"model": "models", "node": "nodes"}
SUMMED = Share._fields[2:]
VERSION_CHARACTERS = 12


class _Group:
    def __init__(self) -> None:
        self.runs = 0
        self.durations_ms = array("d")
        self.sums: dict[str, Any] = dict.fromkeys(SUMMED)
        self.first_run = math.inf
        self.outcomes: Counter[str | None] = Counter()
        self.good = 0
        """The runs that completed without a failed outcome."""

    def add(self, shares: Sequence[Sequence[Any]]) -> None:
        """A column at a time, which is several times quicker than a share at a time."""
        _, durations, *columns = zip(*shares, strict=True)
        self.runs += len(shares)
        self.durations_ms.extend(chain.from_iterable(durations))
        for field, column in zip(SUMMED, columns, strict=True):
            self.sums[field] = known_sum((self.sums[field], *column))

    def add_ending(self, run: Summary) -> None:
        self.first_run = min(self.first_run, run.started)
        self.outcomes[run.outcome] += 1
        self.good += Share._make(run.share).completed and run.outcome != "failed"

    @property
    def ended(self) -> int:
        return int(self.sums["completed"] + self.sums["failed"])

    def figures(self, with_flaky: bool) -> Document:
        sums, durations = self.sums, sorted(self.durations_ms)
        cost, estimate = sums["cost_usd"], sums["estimated_cost_usd"]
        return {
            "runs": self.runs,
            "completed": sums["completed"],
            "failed": sums["failed"],
            **({"flaky": sums["flaky"]} if with_flaky else {}),
            "tokens_in": sums["tokens_in"],
            "tokens_out": sums["tokens_out"],
            "tokens_partial": sums["partly_counted_calls"] > 0,
            "cost_usd": cost and round(cost, DIGITS),
            "cost_partial": cost is not None and sums["partly_reported_calls"] > 0,
            "estimated_cost_usd": estimate and round(estimate, DIGITS),
            "unpriced_calls": sums["unpriced_calls"],
            "median_ms": _percentile(durations, 0.5),
            "p95_ms": _percentile(durations, 0.95),
        }


def stats_document(
    context: Context, workflow: str | None, since: str | None, by: str, everywhere: bool = False
) -> Document:
    """Raises RefusedError for a malformed period or grouping."""
    if by not in get_args(Grouping):
        raise RefusedError("bad_usage", f"`by` must be one of {', '.join(get_args(Grouping))}, not {by!r}.")
    start, unreadable = start_of(since), list[str]()
    groups: defaultdict[Key, _Group] = defaultdict(_Group)
    for project in context.project_keys(everywhere):
        for batch in summaries(context.store, project, start, PARTS.get(by), unreadable):
            _add(groups, [run for run in batch if workflow in (None, run.share[0])], by)
    rows = list(_versions(groups)) if by == "version" else [_row(by, *each) for each in sorted(groups.items())]
    if by not in ("version", "day"):
        rows.sort(key=lambda row: (-(row["estimated_cost_usd"] or 0), -row["runs"], -(row["median_ms"] or 0)))
    return {"by": by, "rows": rows, "unreadable": unreadable}


def _add(groups: defaultdict[Key, _Group], runs: Sequence[Summary], by: str) -> None:
    shares: defaultdict[Key, list[Sequence[Any]]] = defaultdict(list)
    for run in runs:
        workflow = run.share[0]
        if by in PARTS:
            for part in run.parts:
                shares[(workflow, part[0]) if by == "node" else (part[0],)].append(part)
        elif by == "version":
            key = (workflow, run.version[:VERSION_CHARACTERS])
            shares[key].append(run.share)
            groups[key].add_ending(run)
        else:
            shares[(workflow if by == "workflow" else date.fromtimestamp(run.started).isoformat(),)].append(run.share)
    for each, found in shares.items():
        groups[each].add(found)


def _row(by: str, key: Key, group: _Group) -> Document:
    return {**dict(zip(KEYS.get(by, (by,)), key, strict=True)), **group.figures(with_flaky=by == "node")}


def _versions(groups: dict[Key, _Group]) -> Iterator[Document]:
    """Each workflow's in the order of their first runs."""
    before: dict[str, Rate | None] = {}
    for key, group in sorted(groups.items(), key=lambda each: (each[0][0], each[1].first_run)):
        workflow, outcomes, good = key[0], group.outcomes, rate_of(group.good, group.ended)
        success = rate_of(group.sums["completed"], group.ended)
        outcome = rate_of(outcomes["succeeded"], outcomes["succeeded"] + outcomes["failed"])
        yield {
            **_row("version", key, group),
            "first_run_at": iso(group.first_run),
            "success": success and success._asdict(),
            "outcome": outcome and outcome._asdict(),
            "verdict": compare(good, before[workflow]) if workflow in before else None,
        }
        before[workflow] = good


def _percentile(ordered: Sequence[float], fraction: float) -> int | None:
    if not ordered:
        return None
    place = (len(ordered) - 1) * fraction
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return round(below + (above - below) * (place % 1))
