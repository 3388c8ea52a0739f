"""Tells the cluster that a run has something to do."""

from __future__ import annotations

from collections.abc import Iterable

from wf.engine.base.ownership import awaits_resume
from wf.errors import WfError
from wf.host import temporal
from wf.store.rows import ENDED, RunRow
from wf.store.store import Store


def wake_workers(store: Store, row: RunRow) -> str | None:
    """Wake the run, and the runs under it that have mail. Returns a warning if Temporal could not be told."""
    import asyncio

    addressees = {message.run_id for message in store.inbox.waiting(row.root_id)}
    hosts = {row.host_id, *(store.runs.get(run_id).host_id for run_id in addressees)}
    try:
        asyncio.run(_wake_all(hosts))
    except WfError as error:
        return f"{error.message} The request is stored, and a worker will find it."
    return None


async def _wake_all(run_ids: Iterable[str]) -> None:
    client = await temporal.connect()
    for run_id in run_ids:
        await temporal.wake(client, run_id)


def is_in_hand(store: Store, row: RunRow) -> bool:
    """Whether the cluster will move a remote run on with no further word from anybody, or has since `row` was read."""
    if row.status not in (*ENDED, "paused") or awaits_resume(store, row):
        return True
    # Read in the order in which a worker goes: a deadline becomes mail, and mail becomes a claim and a new status.
    if row.status == "paused" and (store.inbox.next_due(row.root_id) or store.inbox.waiting(row.root_id)):
        return True
    now = store.runs.get(row.id)
    return (now.status, now.epoch) != (row.status, row.epoch)
