"""One handle on a database's runs, events and inbox."""

from __future__ import annotations

from wf.store.database import Database, connect
from wf.store.inbox import Inbox
from wf.store.log import Log
from wf.store.runs import Runs


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.runs = Runs(database)
        self.log = Log(database)
        self.inbox = Inbox(database)

    def saved_session(self, name: str) -> str | None:
        rows = self.database.query("SELECT session FROM saved_sessions WHERE name = ?", (name,))
        return rows[0][0] if rows else None

    def save_session(self, name: str, session: str) -> None:
        sql = "INSERT INTO saved_sessions (name, session) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET session = ?"
        self.database.transact(lambda transaction: transaction.run(sql, (name, session, session)))

    def close(self) -> None:
        self.database.close()


def open_store(home: str) -> Store:
    return Store(connect(home))
