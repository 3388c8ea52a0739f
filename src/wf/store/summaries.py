"""A small summary of each top-level run, so that statistics need not read every log.

One is kept for a run that has ended, and holds for as long as that run's log has not grown. The logs remain the truth:
a summary that is missing or out of date is made again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from wf.errors import WfError
from wf.records.clock import epoch_seconds
from wf.records.shares import Family
from wf.store.database import StoreError
from wf.store.rows import ENDED, decode, encode
from wf.store.store import Store

BATCH = 500
MOST_EVENTS_AT_THE_END = 2000
"""A longer run is summarised when it is first asked about, so that its end is not held up."""
KEEP = (
    "INSERT INTO summaries SELECT ?, ?, ?, ?, ? WHERE EXISTS (SELECT 1 FROM runs WHERE id = ?) ON CONFLICT (run_id)"
    " DO UPDATE SET last_order = excluded.last_order, run = excluded.run, models = excluded.models,"
    " nodes = excluded.nodes"
)


class Summary(NamedTuple):
    """`share` and each of `parts` have the fields of a `Share`."""

    version: str
    started: float
    outcome: str | None
    share: Sequence[Any]
    parts: Sequence[Sequence[Any]]


class _Made(NamedTuple):
    run_id: str
    last_order: int
    run: str
    models: str
    nodes: str
    is_final: bool


class _Member(NamedTuple):
    id: str
    parent_invocation: str | None
    status: str
    last_order: int


def summarise_at_the_end(store: Store, run_id: str) -> None:
    """Never fails the run."""
    with suppress(WfError):
        members = _family(store, run_id, MOST_EVENTS_AT_THE_END)
        if members and members[0].status in ENDED:
            _keep(store, [_make(store, members)])


def summaries(
    store: Store, project: str | None, since: float, parts: Literal["models", "nodes"] | None, unreadable: list[str]
) -> Iterator[list[Summary]]:
    """In batches, of the runs that began at `since` or later. Adds the ids of damaged runs to `unreadable`."""
    column = parts or "'[]'"
    rows = store.database.query(
        f"SELECT id, run, {column} FROM runs JOIN heads ON heads.run_id = id"
        " LEFT JOIN summaries ON summaries.run_id = id AND summaries.last_order = heads.last_order"
        f" WHERE parent_id = '' AND created >= ?{' AND project = ?' if project else ''}",
        (int(since * 1e9), *filter(None, [project])),
    )
    for start in range(0, len(rows), BATCH):
        batch = rows[start : start + BATCH]
        made = list(_make_each(store, [run_id for run_id, run, _ in batch if run is None], unreadable))
        _keep(store, made)
        texts = [f"[{run},{found}]" for _, run, found in batch if run is not None]
        texts += [f"[{each.run},{getattr(each, parts) if parts else '[]'}]" for each in made]
        yield [Summary._make((*run, found)) for run, found in decode(f"[{','.join(texts)}]")]


def _make_each(store: Store, run_ids: Sequence[str], unreadable: list[str]) -> Iterator[_Made]:
    for run_id in run_ids:
        try:
            if members := _family(store, run_id):
                yield _make(store, members)
        except WfError as error:
            if error.code not in ("workflow_events_unavailable", "upgrade_required", "store_damaged", "not_found"):
                raise
            unreadable.append(run_id)


def _family(store: Store, run_id: str, most_events: float = float("inf")) -> list[_Member]:
    """Each comes after its parent. Empty if the run is gone, or if their logs are longer than that."""
    select = "SELECT id, parent_invocation, status, last_order FROM runs JOIN heads ON heads.run_id = id"
    members = [_Member(*row) for row in store.database.query(f"{select} WHERE id = ?", (run_id,))]
    for member in members:
        if (most_events := most_events - member.last_order) < 0:
            return []
        members += [_Member(*row) for row in store.database.query(f"{select} WHERE parent_id = ?", (member.id,))]
    return members


def _make(store: Store, members: Sequence[_Member]) -> _Made:
    """The top-level run's length was read first, so a summary that it has outgrown meanwhile is never used."""
    top = members[0]
    document = store.runs.get(top.id).document
    family = Family(document["started_at"] if "forked_from" in document["metadata"] else "")
    try:
        for member in members:
            family.add(store.log.read(member.id, provider_events=False), member.parent_invocation)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise StoreError("store_damaged", f"The log of run {top.id[:8]} is damaged: {error!r}.") from error
    facts = (store.runs.launch(top.id)["source"], epoch_seconds(document["started_at"]), document["outcome"])
    return _Made(
        top.id,
        top.last_order,
        encode([*facts, family.of_run(document["workflow_name"], top.status)]),
        encode(family.of_models(top.status)),
        encode(family.of_nodes()),
        all(member.status in ENDED for member in members),
    )


def _keep(store: Store, made: Sequence[_Made]) -> None:
    if rows := [(*each[:-1], each.run_id) for each in made if each.is_final]:
        with suppress(StoreError):  # A database that cannot be written still gives its statistics.
            store.database.transact(lambda transaction: transaction.run_many(KEEP, rows))
