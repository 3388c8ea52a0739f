"""Opens the database that this machine is set to use, as one handle on its runs, events and inbox."""

from __future__ import annotations

import os

from wf.errors import RefusedError, missing_extra
from wf.store.database import Database
from wf.store.inbox import Inbox
from wf.store.log import Log
from wf.store.rows import Lens
from wf.store.runs import Runs


class Store:
    def __init__(self, database: Database, lens: Lens | None = None) -> None:
        self.database = database
        self.runs = Runs(database, lens or Lens())
        self.log = Log(database, lens or Lens())
        self.inbox = Inbox(database)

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
