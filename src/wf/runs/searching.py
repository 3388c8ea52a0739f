"""Lists top-level runs by status, workflow, age, and the words that they were started with."""

from __future__ import annotations

import json
from collections.abc import Sequence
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

    def matches(self, document: str, launch: str) -> bool:
        if self.workflow is None and self.search is None and self.outcome is None:
            return True
        run = decode(document)
        if self.workflow not in (None, run["workflow_name"]) or self.outcome not in (None, run["outcome"]):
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
    start, end = start_of(wanted.since), end_of(wanted.last_day)
    runs = context.store.runs
    found = [
        (created, run_id)
        for project in context.project_keys(everywhere)
        for created, run_id, document, launch in runs.begun_since(project, statuses, start)
        if created <= end * 1e9 and wanted.matches(document, launch)
    ]
    newest = (runs.find(run_id) for _, run_id in sorted(found, reverse=True)[:limit])
    return [row for row in newest if row], len(found)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
