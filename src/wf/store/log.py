"""Writing and reading a run's events. Every append checks the owner's epoch in its own transaction."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from wf.errors import WfError
from wf.records.clock import epoch_seconds, now
from wf.records.events import SCHEMA_VERSION, Event, EventType, NodePath
from wf.store.database import Database, Row, StoreError, Transaction
from wf.store.ids import new_id
from wf.store.inbox import insert_message
from wf.store.rows import ENDED, Change, Lens, RunRow, Usage, encode, without_seal

PAGE_ROWS = 1000
EVENT_COLUMNS = "event_order, id, schema_version, event_type, step_name, created_at, data"
ADD_USAGE = ", ".join(f"{column} = {column} + ?" for column in Usage._fields)


class SupersededError(WfError):
    def __init__(self, run_id: str) -> None:
        super().__init__("superseded", f"Another process took over run {run_id[:8]}, so this one stopped its work.")


def new_event(run_id: str, event_type: EventType, path: NodePath | None, data: Mapping[str, Any]) -> Event:
    """An envelope whose `event_order` is set when it is committed."""
    return _envelope(run_id, (0, new_id(), SCHEMA_VERSION, event_type, path, now()), data)


class Log:
    def __init__(self, database: Database, lens: Lens) -> None:
        self._database, self._lens = database, lens

    def claim(self, run: RunRow, owner: Mapping[str, Any]) -> int | None:
        """Become the owner, if nobody else has since `run` was read. Returns the new epoch."""
        write = new_id()

        def work(transaction: Transaction) -> int | None:
            claimed = transaction.run(
                "UPDATE heads SET epoch = ?, owner = ?, heartbeat_at = ?, active = NULL, last_write = ?"
                " WHERE run_id = ? AND (epoch = ? OR last_write = ?) RETURNING epoch",
                (run.epoch + 1, encode(owner), now(), write, run.id, run.epoch, write),
            )
            return run.epoch + 1 if claimed else None

        return self._database.transact(work)

    def commit(self, run: RunRow, epoch: int, change: Change, ancestors: Sequence[str] = ()) -> None:
        """Write all of `change` or none of it. Its usage is also charged to the runs in `ancestors`."""
        write = new_id()

        def work(transaction: Transaction) -> None:
            last_order = _advance_head(transaction, run.id, epoch, change, write)
            if last_order is None:
                if transaction.run("SELECT 1 FROM heads WHERE run_id = ? AND last_write = ?", (run.id, write)):
                    return
                raise SupersededError(run.id)
            insert_events(transaction, change.events, last_order)
            update_run(transaction, run, change)
            if change.usage and ancestors:
                # Nearest first, in every transaction, so that row locks are always taken in one order.
                transaction.run_many(
                    f"UPDATE heads SET {ADD_USAGE} WHERE run_id = ?",
                    [(*change.usage, ancestor) for ancestor in ancestors],
                )

        self._database.transact(work, change.durable)

    def note(self, run_id: str, event_type: EventType, path: NodePath | None, data: Mapping[str, Any]) -> None:
        """Record a fact from outside the run, such as a merge. It needs no ownership: the next owner reads it."""
        event = new_event(run_id, event_type, path, data)

        def work(transaction: Transaction) -> None:
            # Taking the row's lock first waits out an earlier try whose commit is still under way.
            transaction.run("UPDATE heads SET last_order = last_order WHERE run_id = ?", (run_id,))
            found = transaction.run("SELECT 1 FROM events WHERE run_id = ? AND id = ?", (run_id, event["id"]))
            if not found:
                sql = "UPDATE heads SET last_order = last_order + 1 WHERE run_id = ? RETURNING last_order"
                insert_events(transaction, [event], transaction.run(sql, (run_id,))[0][0])

        self._database.transact(work, durable=True)

    def read(
        self, run_id: str, after: int = 0, provider_events: bool = True, as_stored: bool = False
    ) -> Iterator[Event]:
        """The events past `after`, in order, fetched a page at a time. `as_stored` is for one who will unseal them."""
        wanted = "" if provider_events else " AND event_type <> 'provider_event'"
        sql = f"SELECT {EVENT_COLUMNS} FROM events WHERE run_id = ? AND event_order > ?{wanted} ORDER BY event_order"
        while True:
            page = self._database.query(f"{sql} LIMIT {PAGE_ROWS}", (run_id, after))
            yield from (self._event(run_id, row, as_stored) for row in page)
            if len(page) < PAGE_ROWS:
                return
            after = page[-1][0]

    def last(
        self, run_id: str, event_types: Sequence[EventType], path: str | None = None, as_stored: bool = False
    ) -> Event | None:
        return next(iter(self.newest(run_id, event_types, path, 1, as_stored)), None)

    def newest(
        self, run_id: str, event_types: Sequence[EventType], path: str | None, limit: int, as_stored: bool = False
    ) -> list[Event]:
        """The last events of these types, newest first; with `path`, of that node."""
        marks = ", ".join("?" * len(event_types))
        sql = f"SELECT {EVENT_COLUMNS} FROM events WHERE run_id = ? AND event_type IN ({marks})"
        values = [run_id, *event_types]
        if path is not None:
            sql += " AND step_name = ?"
            values.append(path)
        rows = self._database.query(f"{sql} ORDER BY event_order DESC LIMIT {limit}", values)
        return [self._event(run_id, row, as_stored) for row in rows]

    def length(self, run_id: str) -> int:
        return int(self._database.query("SELECT last_order FROM heads WHERE run_id = ?", (run_id,))[0][0])

    def require_whole(self, run_id: str) -> None:
        """Raises StoreError if events are missing, since a resume from such a log would repeat work."""
        sql = "SELECT last_order - (SELECT COUNT(*) FROM events WHERE run_id = ?) FROM heads WHERE run_id = ?"
        if missing := self._database.query(sql, (run_id, run_id))[0][0]:
            where = f"The log of run {run_id[:8]} in {self._database.name}"
            raise StoreError("store_damaged", f"{where} is damaged: it lacks {missing} of its events.")

    def _event(self, run_id: str, row: Row, as_stored: bool) -> Event:
        if row[2] > SCHEMA_VERSION:
            raise WfError("upgrade_required", f"Run {run_id[:8]} was written by a newer wf. Upgrade wf to read it.")
        try:
            if not isinstance(data := json.loads(row[6]), dict):
                raise ValueError("its data is not an object")
        except ValueError as error:
            where = f"Event {row[0]} of run {run_id[:8]} in {self._database.name}"
            raise StoreError("workflow_events_unavailable", f"{where} is damaged: {error}.") from error
        event = _envelope(run_id, row, data)
        return event if as_stored else self._lens.event(without_seal(event))


def _envelope(run_id: str, row: Row, data: Any) -> Event:
    return {
        "id": row[1],
        "workflow_run_id": run_id,
        "event_type": row[3],
        "step_index": None,
        "step_name": row[4],
        "data": data,
        "created_at": row[5],
        "event_order": row[0],
        "schema_version": row[2],
    }


def _advance_head(transaction: Transaction, run_id: str, epoch: int, change: Change, write: str) -> int | None:
    """Returns the order of the change's last event; None if the epoch has passed or the change is already in."""
    moment = now()
    columns = "last_write = ?, heartbeat_at = ?, last_order = last_order + ?"
    values: list[Any] = [write, moment, len(change.events)]
    if change.events:
        columns += ", last_activity_at = ?"
        values.append(moment)
    if change.usage:
        columns += f", {ADD_USAGE}"
        values += change.usage
    active = [] if change.release else change.active
    for column, value in (("totals", change.totals), ("active", active), ("budget", change.budget)):
        if value is not None:
            columns += f", {column} = ?"
            values.append(encode(value))
    if change.release:
        columns += ", owner = NULL"
    rows = transaction.run(
        f"UPDATE heads SET {columns} WHERE run_id = ? AND epoch = ? AND last_write <> ? RETURNING last_order",
        (*values, run_id, epoch, write),
    )
    return int(rows[0][0]) if rows else None


def insert_events(transaction: Transaction, events: Sequence[Event], last_order: int) -> None:
    rows = []
    for order, event in enumerate(events, last_order - len(events) + 1):
        event["event_order"] = order
        kind, path, moment = event["event_type"], event["step_name"], event["created_at"]
        rows.append(
            (event["workflow_run_id"], order, event["id"], SCHEMA_VERSION, kind, path, moment, encode(event["data"]))
        )
    transaction.run_many(f"INSERT INTO events (run_id, {EVENT_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)


def update_run(transaction: Transaction, run: RunRow, change: Change) -> None:
    """Keep the tables that index the log in step with it."""
    if change.status:
        transaction.run("UPDATE runs SET status = ? WHERE id = ?", (change.status, run.id))
    for column, value in (("document", change.document), ("launch", change.launch)):
        if value is not None:
            transaction.run(f"UPDATE runs SET {column} = ? WHERE id = ?", (encode(value), run.id))
    for occurrence, pause in change.pauses.items():
        if pause is None:
            transaction.run("DELETE FROM pauses WHERE occurrence = ?", (occurrence,))
            continue
        due = epoch_seconds(pause["resume_at"]) if "resume_at" in pause else None
        transaction.run(
            "INSERT INTO pauses (occurrence, run_id, root_id, opened, due, data) VALUES (?, ?, ?, ?, ?, ?)"
            " ON CONFLICT DO NOTHING",
            (occurrence, run.id, run.root_id, time.time_ns(), due, encode(pause)),
        )
    if change.status in ENDED:
        transaction.run("DELETE FROM pauses WHERE run_id = ?", (run.id,))
    for subject, outcome in change.outcomes.items():
        transaction.run("UPDATE inbox SET outcome = ? WHERE run_id = ? AND subject = ?", (outcome, run.id, subject))
    if change.for_parent:
        insert_message(transaction, run.root_id, change.for_parent, new_id())


def charged(usage: Usage | None, more: Usage) -> Usage:
    if usage is None:
        return more
    return Usage._make(map(sum, zip(usage, more, strict=True)))
