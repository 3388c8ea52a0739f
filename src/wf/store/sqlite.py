"""The default database: one SQLite file in WAL mode."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from wf.store.database import Row, StoreError, T, Transaction
from wf.store.migrations import LATEST_VERSION, migrate

IN_MEMORY = ":memory:"
LOCK_WAIT_SECONDS = 30.0
ADVICE = {
    sqlite3.SQLITE_BUSY: ("store_locked", "Another program holds its lock. Close that program and try again."),
    sqlite3.SQLITE_FULL: ("store_full", "Free some disk space and try again."),
    sqlite3.SQLITE_IOERR: ("store_unavailable", "Check that the disk is not full or failing."),
    sqlite3.SQLITE_CORRUPT: ("store_damaged", "It is damaged. Restore it from a backup, or move it aside."),
    sqlite3.SQLITE_NOTADB: ("store_damaged", "It is damaged. Restore it from a backup, or move it aside."),
}


class SqliteDatabase:
    def __init__(self, path: str, lock_wait: float = LOCK_WAIT_SECONDS) -> None:
        self.name = path
        self._lock = threading.RLock()
        try:
            if path != IN_MEMORY:
                os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
            self._connection = sqlite3.connect(path, timeout=lock_wait, isolation_level=None, check_same_thread=False)
            # With WAL, NORMAL loses nothing when a process dies, and at worst the last commits in a power cut.
            self.run("PRAGMA synchronous = NORMAL")
            # On macOS a plain fsync leaves the data in the drive's cache. Elsewhere this changes nothing.
            self.run("PRAGMA fullfsync = ON")
            if self.run("PRAGMA user_version")[0][0] < LATEST_VERSION:
                self._switch_to_wal(lock_wait)
                self.transact(self._migrate)
        except (sqlite3.Error, OSError) as error:
            raise self._explain(error) from error

    def _switch_to_wal(self, lock_wait: float) -> None:
        # SQLite reports a clash over this pragma at once, without its usual wait.
        deadline = time.monotonic() + lock_wait
        while True:
            try:
                self.run("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if _primary_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _migrate(self, transaction: Transaction) -> None:
        migrate(transaction, key_type="TEXT")
        version = transaction.run("SELECT MAX(version) FROM migrations")[0][0]
        transaction.run(f"PRAGMA user_version = {version}")

    def run(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        return self._connection.execute(sql, values).fetchall()

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._connection.executemany(sql, rows)

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        with self._lock:
            try:
                return self.run(sql, values)
            except sqlite3.Error as error:
                raise self._explain(error) from error

    def transact(self, work: Callable[[Transaction], T], durable: bool = False) -> T:
        with self._lock:
            try:
                if durable:
                    self.run("PRAGMA synchronous = FULL")
                try:
                    with self._connection:
                        self.run("BEGIN IMMEDIATE")
                        return work(self)
                finally:
                    if durable:
                        self.run("PRAGMA synchronous = NORMAL")
            except sqlite3.Error as error:
                raise self._explain(error) from error

    def close(self) -> None:
        self._connection.close()

    def _explain(self, error: Exception) -> StoreError:
        code, advice = ADVICE.get(_primary_code(error), ("store_unavailable", "Check WF_HOME and its permissions."))
        return StoreError(code, f"Cannot use the database {self.name}: {error}. {advice}")


def _primary_code(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
