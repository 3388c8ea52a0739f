"""What the store needs from a database. SQL is written once, with `?` placeholders, and runs on either."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from wf.errors import RefusedError, WfError, missing_extra

T = TypeVar("T")
Row = tuple[Any, ...]


class StoreError(WfError):
    """The database could not be read or written."""


class Transaction(Protocol):
    def run(self, sql: str, values: Sequence[Any] = ()) -> list[Row]: ...

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...


class Database(Protocol):
    name: str
    """For messages; never holds a password."""

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]: ...

    def transact(self, work: Callable[[Transaction], T], durable: bool = False) -> T:
        """Run `work` in one transaction. `durable` makes the commit survive a power cut.

        After a dropped connection nobody knows whether the commit happened, so `work` may be run again: it must
        recognise its own earlier effect. PostgreSQL is tried again, for queries too, until it has been out of reach
        for 60 s; from then on each call tries once, and raises StoreError, until one succeeds.
        """

    def close(self) -> None: ...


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
