"""What the store needs from a database. SQL is written once, with `?` placeholders, and runs on either."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from wf.errors import WfError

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
