"""Which runs the console lists: under each tab, and in each queue."""

from __future__ import annotations

from collections.abc import Iterable

from wf.language.discovery import discover
from wf.runs.context import Context
from wf.runs.searching import Wanted, newest_runs
from wf.runs.status import liveness
from wf.store.rows import RunRow

ALL = 2**31 - 1


def listed_runs(context: Context, status: str | None, wanted: Wanted, limit: int) -> list[RunRow]:
    """Newest first. Whatever went wrong is under `failed`, and a run that nobody drives is not under `running`."""
    if status == "running":
        return _under_way(context, wanted, "live")[:limit]
    rows = newest_runs(context, [status] if status else (), limit, wanted)
    if status == "failed":
        rows += newest_runs(context, ["completed"], limit, wanted._replace(outcome="failed"))
        rows += _under_way(context, wanted, "abandoned")
        rows.sort(key=lambda row: row.document["started_at"], reverse=True)
    return rows[:limit]


def _under_way(context: Context, wanted: Wanted, state: str) -> list[RunRow]:
    return [row for row in newest_runs(context, ["pending", "running"], ALL, wanted) if liveness(row) == state]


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
