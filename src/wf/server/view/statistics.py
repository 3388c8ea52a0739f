"""The figures of `wf stats`, laid out for charts. Lengths are percentages, so a chart fits any width."""

from __future__ import annotations

from datetime import date
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from wf.runs.context import Context
from wf.runs.stats import Document, stats_document

FEWEST_DAYS = 7
"""The axis is at least this long, or a single day would be one block as wide as the page."""


class Column(NamedTuple):
    row: Document
    left: float
    width: float
    height: float


class Statistics:
    def __init__(self, context: Context, workflow: str | None, since: str | None) -> None:
        days, models, versions = (stats_document(context, workflow, since, by) for by in ("day", "model", "version"))
        self.days: list[Document] = days["rows"]
        self.models: list[Document] = models["rows"]
        self.unreadable: list[str] = days["unreadable"]
        self.versions = {name: list(rows) for name, rows in groupby(versions["rows"], itemgetter("workflow"))}
        """By workflow, oldest first."""

    @property
    def dearest_day(self) -> Document:
        return max(self.days, key=_spend)

    @property
    def axis(self) -> tuple[date, date]:
        """The first day and the last."""
        first, last = (date.fromisoformat(self.days[end]["day"]) for end in (0, -1))
        return min(first, date.fromordinal(last.toordinal() - FEWEST_DAYS + 1)), last

    def columns(self) -> list[Column]:
        """One for each day with any spend. The others keep their place on the axis."""
        (first, last), most = self.axis, _spend(self.dearest_day)
        step = 100 / ((last - first).days + 1)
        return [
            Column(row, step * ((date.fromisoformat(row["day"]) - first).days + 0.1), step * 0.8, _length(row, most))
            for row in self.days
            if _spend(row)
        ]

    def model_bars(self) -> list[tuple[Document, float]]:
        most = max(map(_spend, self.models), default=0)
        return [(row, _length(row, most)) for row in self.models]


def _spend(row: Document) -> float:
    return float(row["estimated_cost_usd"] or 0)


def _length(row: Document, most: float) -> float:
    """A small amount still shows."""
    return _spend(row) and max(100 * _spend(row) / most, 1)
