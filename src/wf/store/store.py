"""Opens the database that this machine is set to use, as one handle on its runs, events and inbox."""

from __future__ import annotations

import os
from typing import Any

from wf.errors import RefusedError, missing_extra
from wf.store.database import Database, Transaction
from wf.store.inbox import Inbox
from wf.store.log import Log
from wf.store.queues import Queues
from wf.store.rows import Lens, decode, encode
from wf.store.runs import Runs


class Notes:
    """Small JSON values by name, for what belongs to no run: what a trigger last did, which notices have gone out."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, name: str) -> Any:
        rows = self._database.query("SELECT value FROM notes WHERE name = ?", (name,))
        return decode(rows[0][0]) if rows else None

    def starting(self, prefix: str) -> dict[str, Any]:
        sql = "SELECT name, value FROM notes WHERE name >= ? AND name < ?"
        return {name: decode(value) for name, value in self._database.query(sql, (prefix, prefix + "\U0010ffff"))}

    def swap(self, name: str, old: Any, new: Any) -> bool:
        """Replace the value if it is still `old`, and say whether it is now `new`. None stands for no value."""

        def work(transaction: Transaction) -> bool:
            if old is None:
                transaction.run("INSERT INTO notes VALUES (?, ?) ON CONFLICT DO NOTHING", (name, encode(new)))
            elif new is None:
                transaction.run("DELETE FROM notes WHERE name = ? AND value = ?", (name, encode(old)))
            else:
                sql = "UPDATE notes SET value = ? WHERE name = ? AND value = ?"
                transaction.run(sql, (encode(new), name, encode(old)))
            rows = transaction.run("SELECT value FROM notes WHERE name = ?", (name,))
            return [row[0] for row in rows] == ([] if new is None else [encode(new)])

        return self._database.transact(work)


class Store:
    def __init__(self, database: Database, lens: Lens | None = None) -> None:
        self.database = database
        self.runs = Runs(database, lens or Lens())
        self.log = Log(database, lens or Lens())
        self.inbox = Inbox(database)
        self.queues = Queues(database)
        self.notes = Notes(database)

    def saved_session(self, name: str) -> str | None:
        rows = self.database.query("SELECT session FROM saved_sessions WHERE name = ?", (name,))
        return rows[0][0] if rows else None

    def save_session(self, name: str, session: str) -> None:
        sql = "INSERT INTO saved_sessions (name, session) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET session = ?"
        self.database.transact(lambda transaction: transaction.run(sql, (name, session, session)))

    def close(self) -> None:
        self.database.close()


def open_store(home: str, lens: Lens | None = None) -> Store:
    return Store(connect(home), lens)


def connect(home: str) -> Database:
    """The database that WF_DATABASE_URL names, else the SQLite file in `home`; created and migrated if need be."""
    url = os.environ.get("WF_DATABASE_URL")
    if not url:
        from wf.store.sqlite import SqliteDatabase

        return SqliteDatabase(os.path.join(home, "wf.db"))
    if not url.startswith(("postgresql://", "postgres://")):
        raise RefusedError("bad_database_url", "WF_DATABASE_URL must start with postgresql://. Unset it to use SQLite.")
    try:
        from wf.store.postgres import PostgresDatabase
    except ImportError as error:
        raise missing_extra("WF_DATABASE_URL", "psycopg[binary]") from error
    return PostgresDatabase(url)
