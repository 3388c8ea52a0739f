"""Creating, finding and deleting runs."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from wf.errors import WfError
from wf.records.clock import now
from wf.records.events import SCHEMA_VERSION
from wf.store.database import Database, Row, StoreError, Transaction
from wf.store.inbox import PARENTS_RESUME
from wf.store.rows import ENDED, Lens, RunRow, Usage, decode, encode

NOTICES = "notices:"
"""With the id of a top-level run, names the note of what its notifiers have been sent."""
SELECT = (
    "SELECT id, project, root_id, parent_id, status, document, schema_version, epoch, owner, heartbeat_at,"
    " last_activity_at, active, totals, tokens, cost, listed FROM runs JOIN heads ON heads.run_id = runs.id"
)


class Runs:
    def __init__(self, database: Database, lens: Lens) -> None:
        self._database, self._lens = database, lens

    def create(self, run: RunRow, launch: Mapping[str, Any], parent_invocation: str | None = None) -> None:
        """Add a run. Nothing happens if its id is taken."""
        self._database.transact(lambda transaction: insert_run(transaction, run, launch, parent_invocation))

    def stand_for(self, runs: Sequence[RunRow], owner: Mapping[str, Any] | None) -> list[str]:
        """Give a new owner, or heartbeat, to those that are unclaimed and still owned as read. Returns their ids."""
        sql = (
            "UPDATE heads SET owner = ?, heartbeat_at = ?"
            " WHERE run_id = ? AND epoch = 0 AND COALESCE(owner, 'null') IN (?, ?) RETURNING run_id"
        )
        new, moment = owner and encode(owner), now()
        values = [(new, moment, run.id, encode(run.owner), encode(owner)) for run in sorted(runs, key=lambda r: r.id)]
        taken = self._database.transact(lambda it: {row[0] for each in values for row in it.run(sql, each)})
        return [run.id for run in runs if run.id in taken]

    def find(self, run_id: str) -> RunRow | None:
        found = self._select("WHERE id = ?", (run_id,))
        if found and found[0].schema_version > SCHEMA_VERSION:
            raise WfError("upgrade_required", f"Run {run_id[:8]} was written by a newer wf. Upgrade wf to use it.")
        return found[0] if found else None

    def get(self, run_id: str) -> RunRow:
        run = self.find(run_id)
        if run is None:
            raise WfError("not_found", f"There is no run {run_id}.")
        return run

    def launch(self, run_id: str) -> dict[str, Any]:
        return dict(decode(self._database.query("SELECT launch FROM runs WHERE id = ?", (run_id,))[0][0]))

    def ids_starting(self, prefix: str, limit: int) -> list[str]:
        sql = "SELECT id FROM runs WHERE id >= ? AND id < ? ORDER BY id LIMIT ?"
        return [row[0] for row in self._database.query(sql, (prefix, prefix + "~", limit))]

    def newest(self, project: str | None, statuses: Sequence[str] = (), limit: int = 2**31 - 1) -> list[RunRow]:
        """Top-level runs, newest first: of one project, or with None of all."""
        where, values = _top_level(project, statuses)
        # Few runs are unfinished. The sum keeps the database from walking all of them in order to find those few.
        order = "created + 0" if statuses and ENDED.isdisjoint(statuses) else "created"
        return self._select(f"{where} ORDER BY {order} DESC LIMIT ?", (*values, limit))

    def count(self, project: str | None, statuses: Sequence[str] = ()) -> int:
        where, values = _top_level(project, statuses)
        return int(self._database.query(f"SELECT COUNT(*) FROM runs {where}", values)[0][0])

    def begun_between(
        self, project: str | None, statuses: Sequence[str], start: float, end: float, fields: Mapping[str, str]
    ) -> Iterator[Row]:
        """Of each top-level run, newest first: when it was made, its id, and its document and launch as JSON.

        The database passes over those whose documents lack one of `fields`. It only compares text, so check the rest.
        """
        where, values = _top_level(project, statuses)
        # In a pattern, PostgreSQL takes a backslash for an escape. `_` stands for any character.
        patterns = [f"%{encode(key)}:{encode(value)}%".replace("\\", "_") for key, value in fields.items()]
        sql = (
            f"SELECT created, id, document, launch FROM runs {where}{' AND document LIKE ?' * len(patterns)}"
            " AND created >= ? AND (created, id) < (?, ?) ORDER BY created DESC, id DESC LIMIT 250"
        )
        before: Row = (int(end * 1e9) + 1, "")
        while page := self._database.query(sql, (*values, *patterns, int(start * 1e9), *before)):
            yield from page
            before = page[-1][:2]

    def child_ids(self, run_id: str, statuses: Sequence[str] = ()) -> list[str]:
        sql = f"SELECT id FROM runs WHERE parent_id = ?{_having(statuses)} ORDER BY created"
        return [row[0] for row in self._database.query(sql, (run_id, *statuses))]

    def children(self, run_id: str, statuses: Sequence[str] = ()) -> list[RunRow]:
        return self._select(f"WHERE parent_id = ?{_having(statuses)} ORDER BY created", (run_id, *statuses))

    def unsettled_children(self, run_id: str) -> dict[str, str]:
        """By id, the status of each child that has not ended; `resuming` for one that has been asked to go on."""
        sql = (
            "SELECT runs.id, CASE WHEN inbox.id IS NULL THEN status ELSE 'resuming' END FROM runs LEFT JOIN inbox"
            " ON inbox.run_id = runs.id AND subject = ? AND outcome IS NULL"
            " WHERE parent_id = ? AND (status IN ('pending', 'running', 'paused') OR inbox.id IS NOT NULL)"
        )
        return {row[0]: row[1] for row in self._database.query(sql, (PARENTS_RESUME, run_id))}

    def started_by(self, invocation_id: str) -> list[tuple[str, str, dict[str, Any]]]:
        """Id, status and totals of each child run that one invocation of a `workflow` node started."""
        sql = "SELECT id, status, totals FROM runs JOIN heads ON heads.run_id = runs.id WHERE parent_invocation = ?"
        return [(row[0], row[1], decode(row[2]) or {}) for row in self._database.query(sql, (invocation_id,))]

    def budgets(self, run_ids: Sequence[str]) -> list[tuple[dict[str, Any], Usage]]:
        """The ceilings of those of these runs that have any, each with what it and the runs under it have used."""
        marks = ", ".join("?" * len(run_ids))
        sql = f"SELECT budget, {', '.join(Usage._fields)} FROM heads WHERE run_id IN ({marks}) AND budget <> '{{}}'"
        return [(decode(row[0]), Usage(*row[1:])) for row in self._database.query(sql, run_ids)]

    def delete(self, run_ids: Sequence[str]) -> None:
        def work(transaction: Transaction) -> None:
            keys = [(run_id,) for run_id in run_ids]
            for table in ("events", "pauses", "inbox", "slots", "summaries", "heads"):
                transaction.run_many(f"DELETE FROM {table} WHERE run_id = ?", keys)
            transaction.run_many("DELETE FROM notes WHERE name = ?", [(NOTICES + run_id,) for run_id in run_ids])
            transaction.run_many("DELETE FROM runs WHERE id = ?", keys)

        self._database.transact(work)

    def _select(self, clause: str, values: Sequence[Any]) -> list[RunRow]:
        try:
            rows = [_run_row(row) for row in self._database.query(f"{SELECT} {clause}", values)]
        except ValueError as error:
            raise StoreError("store_damaged", f"A run in {self._database.name} is damaged: {error}.") from error
        for document in (row.document for row in rows if "user_message" in row.document):
            document["user_message"] = self._lens.text(document["user_message"])
        return rows


def insert_run(transaction: Transaction, run: RunRow, launch: Mapping[str, Any], parent_invocation: str | None) -> None:
    identity = (run.id, time.time_ns(), run.schema_version, run.project, run.root_id, run.parent_id or "")
    transaction.run(
        "INSERT INTO runs (id, created, schema_version, project, root_id, parent_id, parent_invocation, status,"
        " document, launch) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        (*identity, parent_invocation, run.status, encode(run.document), encode(launch)),
    )
    transaction.run(
        "INSERT INTO heads (run_id, owner, heartbeat_at, last_activity_at) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
        (run.id, run.owner and encode(run.owner), now(), run.document["started_at"]),
    )


def _having(statuses: Sequence[str]) -> str:
    return f" AND status IN ({', '.join('?' * len(statuses))})" if statuses else ""


def _top_level(project: str | None, statuses: Sequence[str]) -> tuple[str, tuple[str, ...]]:
    if project is None:
        return f"WHERE parent_id = ''{_having(statuses)}", tuple(statuses)
    return f"WHERE parent_id = '' AND project = ?{_having(statuses)}", (project, *statuses)


def _run_row(row: Row) -> RunRow:
    run_id, project, root_id, parent_id, status, document, version, epoch, owner, *rest = row
    heartbeat, activity, active, totals, tokens, cost, listed = rest
    charged = (tokens, cost, listed)
    stored = (run_id, project, root_id, parent_id or None, status, decode(document), version)
    return RunRow(*stored, epoch, decode(owner), heartbeat, activity, decode(active), decode(totals), charged)
