"""Which runs the list shows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from wf.language.discovery import discover
from wf.runs.context import Context
from wf.runs.searching import ANY, Wanted, find_runs
from wf.store.rows import RunRow


def listed_runs(context: Context, status: str | None, wanted: Wanted, limit: int) -> list[RunRow]:
    return _newest(context, [status] if status else (), wanted, limit)


def _newest(context: Context, statuses: Sequence[str], wanted: Wanted, limit: int) -> list[RunRow]:
    """The plain list does without the count, which takes longer as the store grows."""
    return context.newest(statuses, limit) if wanted == ANY else find_runs(context, statuses, limit, False, wanted)[0]


def workflow_choices(context: Context, also: Iterable[str | None]) -> list[str]:
    """For a filter. `also` brings in those that were run by their path, or whose file is gone."""
    found = {entry.name for entry in discover(context.places, with_bundled=True)}
    return sorted(found.union(filter(None, also)), key=str.casefold)
