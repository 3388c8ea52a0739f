"""Lists top-level runs by status, workflow, age, and the words that they were started with."""

from __future__ import annotations

import heapq
import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from wf.runs.context import Context
from wf.runs.periods import end_of, start_of
from wf.store.rows import RunRow, decode


class Wanted(NamedTuple):
    workflow: str | None = None
    since: str | None = None
    search: str | None = None
    """Found in the message or in an input's value, whatever its case."""
    last_day: str | None = None
    outcome: str | None = None

    @property
    def fields(self) -> dict[str, str]:
        """What the run's document has to hold."""
        fields = {"workflow_name": self.workflow, "outcome": self.outcome}
        return {key: value for key, value in fields.items() if value is not None}

    def matches(self, document: str, launch: str) -> bool:
        if not self.fields and self.search is None:
            return True
        run = decode(document)
        if any(run[key] != value for key, value in self.fields.items()):
            return False
        if self.search is None:
            return True
        values = (run["user_message"], *decode(launch)["inputs"].values())
        return any(self.search.casefold() in _as_text(value).casefold() for value in values)


ANY = Wanted()


def find_runs(
    context: Context, statuses: Sequence[str], limit: int, everywhere: bool, wanted: Wanted = ANY
) -> tuple[list[RunRow], int]:
    """The newest `limit` of them, and how many there are."""
    if wanted == ANY:
        return context.newest(statuses, limit, everywhere), context.count(statuses, everywhere)
    found = list(_matching(context, statuses, everywhere, wanted))
    return list(filter(None, map(context.store.runs.find, found[:limit]))), len(found)


def newest_runs(context: Context, statuses: Sequence[str], limit: int, wanted: Wanted) -> list[RunRow]:
    """The same of this project, without the count, so the search stops once it has enough."""
    if wanted == ANY:
        return context.newest(statuses, limit)
    return list(filter(None, map(context.store.runs.find, islice(_matching(context, statuses, False, wanted), limit))))


def _matching(context: Context, statuses: Sequence[str], everywhere: bool, wanted: Wanted) -> Iterator[str]:
    """Their ids, newest first."""
    terms = (statuses, start_of(wanted.since), end_of(wanted.last_day), wanted.fields)
    by_project = (context.store.runs.begun_between(project, *terms) for project in context.project_keys(everywhere))
    found = heapq.merge(*by_project, reverse=True)
    return (run_id for _, run_id, document, launch in found if wanted.matches(document, launch))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
