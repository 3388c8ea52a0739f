"""The shared database: PostgreSQL, over one connection that is replaced when it drops.

Nothing is kept in the server's session, neither settings nor prepared statements: behind a pooler such as PgBouncer,
each transaction may get another session, and other programs get ours.
"""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from wf.errors import RefusedError
from wf.store.database import Row, StoreError, T, Transaction
from wf.store.migrations import LATEST_VERSION, migrate

OUTAGE_SECONDS = 60.0
LOCK_WAIT_SECONDS = 30.0
# A frozen process must not keep its row locks: they would block the process that takes its runs over.
STALLED_TRANSACTION_SECONDS = 10.0
MIGRATION_LOCK = int.from_bytes(b"wf-store")
# The URL may override any of these. Without the keepalives, a server that vanishes is waited for for hours.
CONNECTION_DEFAULTS: dict[str, Any] = {
    "application_name": "wf",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
CLASHES = (errors.DeadlockDetected, errors.SerializationFailure)
ADVICE: dict[type[Exception], tuple[str, str]] = {
    errors.LockNotAvailable: ("store_locked", "Another program holds its lock. Close that program and try again."),
    errors.DiskFull: ("store_full", "Free some disk space on the server and try again."),
    errors.DataCorrupted: ("store_damaged", "It is damaged. Restore it from a backup."),
    errors.IndexCorrupted: ("store_damaged", "It is damaged. Restore it from a backup."),
    errors.DuplicateTable: ("store_unavailable", "Give wf a database of its own."),
    errors.UndefinedColumn: ("store_unavailable", "Give wf a database of its own."),
}
GENERAL_ADVICE = ("store_unavailable", "Check WF_DATABASE_URL and the server.")


class PostgresDatabase:
    def __init__(
        self,
        url: str,
        lock_wait: float = LOCK_WAIT_SECONDS,
        outage: float = OUTAGE_SECONDS,
        stalled: float = STALLED_TRANSACTION_SECONDS,
    ) -> None:
        self._settings = {**CONNECTION_DEFAULTS, **_parse(url), "client_encoding": "UTF8"}
        self.name = _public_name(self._settings)
        self._outage = outage
        # Every commit is flushed, durable or not: a runner outlives a crash of the server, and would carry on
        # from commits that the server had forgotten.
        self._set_for_transaction = (
            f"SELECT set_config('lock_timeout', '{lock_wait * 1000:.0f}', true),"
            f" set_config('idle_in_transaction_session_timeout', '{stalled * 1000:.0f}', true),"
            " set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true);"
        ).encode()
        self._lock = threading.RLock()
        self._failing_since: float | None = None
        self._closed = False
        try:
            self._connection = self._connect()
        except psycopg.Error as error:
            raise self._explain(error) from None
        try:
            if self._version() < LATEST_VERSION:
                self.transact(_migrate)
        except StoreError:
            self.close()
            raise

    def _connect(self) -> psycopg.Connection[Row]:
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **self._settings)
        connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        return connection

    def _version(self) -> int:
        if self.query("SELECT to_regclass('migrations')")[0][0] is None:
            return 0
        return int(self.query("SELECT COALESCE(MAX(version), 0) FROM migrations")[0][0])

    def run(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        cursor = self._connection.execute(_with_placeholders(sql), values)
        return [] if cursor.rownumber is None else cursor.fetchall()

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        # Not executemany: its pipeline leaves a frozen client's session "active", where no timeout reaches it.
        for values in rows:
            self.run(sql, values)

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        def attempt() -> list[Row]:
            # Statements sent together share a transaction and a round trip. Only this cursor binds values in them.
            cursor = psycopg.ClientCursor(self._connection)
            cursor.execute(self._set_for_transaction + _with_placeholders(sql), values).nextset()
            return cursor.fetchall()

        return self._persist(attempt)

    def transact(self, work: Callable[[Transaction], T], durable: bool = False) -> T:
        def attempt() -> T:
            with self._connection.transaction():
                self._connection.execute(self._set_for_transaction)
                return work(self)

        return self._persist(attempt)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._connection.close()

    def _persist(self, attempt: Callable[[], T]) -> T:
        """Repeat `attempt` through dropped connections and deadlocks."""
        pause = 0.0
        with self._lock:
            while True:
                try:
                    if self._connection.closed and not self._closed:
                        self._connection = self._connect()
                    result = attempt()
                except psycopg.Error as error:
                    if not self._worth_repeating(error):
                        raise self._explain(error) from None
                    time.sleep(pause)
                    pause = min(pause * 2 + 0.05, 1.0)
                else:
                    self._failing_since = None
                    return result

    def _worth_repeating(self, error: psycopg.Error) -> bool:
        if self._closed or not (self._connection.closed or isinstance(error, CLASHES)):
            return False
        # The allowance is per outage, not per call, so that a run that gives up does not wait again to say so.
        if self._failing_since is None:
            self._failing_since = time.monotonic()
        return time.monotonic() - self._failing_since < self._outage

    def _explain(self, error: psycopg.Error) -> StoreError:
        code, advice = ADVICE.get(type(error), GENERAL_ADVICE)
        reason = str(error).partition("\n")[0].rstrip(".")
        return StoreError(code, f"Cannot use the database {self.name}: {reason}. {advice}")


def _migrate(transaction: Transaction) -> None:
    transaction.run("SELECT pg_advisory_xact_lock(?)", (MIGRATION_LOCK,))
    migrate(transaction, key_type='TEXT COLLATE "C"')


@functools.lru_cache(maxsize=256)
def _with_placeholders(sql: str) -> bytes:
    return sql.replace("%", "%%").replace("?", "%s").encode()


def _parse(url: str) -> dict[str, Any]:
    # The parser's own message quotes the URL, and an unescaped @ or / moves part of a password into other fields.
    refusal = RefusedError(
        "bad_database_url",
        "WF_DATABASE_URL is not a valid URL. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE,"
        " with special characters in the password percent-encoded (@ as %40, / as %2F, % as %25).",
    )
    try:
        settings = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        raise refusal from None
    host, port, database = (str(settings.get(key, "")) for key in ("host", "port", "dbname"))
    if "@" in host + database or port.strip("0123456789,"):
        raise refusal
    return settings


def _public_name(settings: dict[str, Any]) -> str:
    user = f"{settings['user']}@" if "user" in settings else ""
    port = f":{settings['port']}" if "port" in settings else ""
    return f"postgresql://{user}{settings.get('host', '')}{port}/{settings.get('dbname', '')}"
