"""Which runs the console lists: under each tab, and in each queue."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from wf.language.discovery import discover
from wf.runs.context import Context
from wf.runs.searching import ANY, Wanted, find_runs
from wf.runs.status import liveness
from wf.store.rows import RunRow

ALL = 2**31 - 1


def listed_runs(context: Context, status: str | None, wanted: Wanted, limit: int) -> list[RunRow]:
    """Newest first. Whatever went wrong is under `failed`, and a run that nobody drives is not under `running`."""
    if status == "running":
        return _under_way(context, wanted, "live")[:limit]
    rows = _newest(context, [status] if status else (), wanted, limit)
    if status == "failed":
        rows += _newest(context, ["completed"], wanted._replace(outcome="failed"), limit)
        rows += _under_way(context, wanted, "abandoned")
        rows.sort(key=lambda row: row.document["started_at"], reverse=True)
    return rows[:limit]


def _under_way(context: Context, wanted: Wanted, state: str) -> list[RunRow]:
    return [row for row in _newest(context, ["pending", "running"], wanted, ALL) if liveness(row) == state]


def _newest(context: Context, statuses: Sequence[str], wanted: Wanted, limit: int) -> list[RunRow]:
    """The plain list does without the count, which takes longer as the store grows."""
    return context.newest(statuses, limit) if wanted == ANY else find_runs(context, statuses, limit, False, wanted)[0]


def workflow_choices(context: Context, also: Iterable[str | None]) -> list[str]:
    """For a filter. `also` brings in those that were run by their path, or whose file is gone."""
    found = {entry.name for entry in discover(context.places, with_bundled=True)}
    return sorted(found.union(filter(None, also)), key=str.casefold)


def queues_of(context: Context) -> dict[str, list[RunRow]]:
    """By resource or provider, first come first: this project's live runs that wait for a slot, child runs too."""
    queues: dict[str, dict[str, RunRow]] = {}
    waiting = context.store.queues.waiting()
    projects = context.project_keys(everywhere=False) if waiting else ()
    for place in waiting:
        row = context.store.runs.find(place.run_id)
        if row and row.project in projects and liveness(row) == "live":
            queues.setdefault(place.name, {})[row.id] = row
    return {name: list(rows.values()) for name, rows in queues.items()}
