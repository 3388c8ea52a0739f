"""Stores the runs of a fork with their logs: all of them or none, so that no copy is ever found half made."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from wf.store.database import Database, Transaction
from wf.store.ids import new_id
from wf.store.inbox import insert_message, resume_subject
from wf.store.log import insert_events, update_run
from wf.store.rows import Change, Message, RunRow
from wf.store.runs import insert_run

COPIED_EPOCH = 1
"""Above 0, as for a run that has had an owner, so that the next owner reads its log."""


class Copy(NamedTuple):
    row: RunRow
    launch: Mapping[str, Any]
    parent_invocation: str | None
    change: Change
    """Its events and open pauses."""


def insert_copies(database: Database, copies: Sequence[Copy], request: dict[str, Any]) -> None:
    """The first is the top-level run. `request` asks its next owner for a pass."""
    top_id = copies[0].row.id

    def work(transaction: Transaction) -> None:
        if transaction.run("SELECT 1 FROM runs WHERE id = ?", (top_id,)):
            return
        for row, launch, parent_invocation, change in copies:
            insert_run(transaction, row, launch, parent_invocation)
            sql = "UPDATE heads SET epoch = ?, last_order = ? WHERE run_id = ?"
            transaction.run(sql, (COPIED_EPOCH, len(change.events), row.id))
            insert_events(transaction, change.events, len(change.events))
            update_run(transaction, row, change)
        insert_message(transaction, top_id, Message(top_id, resume_subject(COPIED_EPOCH), request), new_id())

    database.transact(work, durable=True)
