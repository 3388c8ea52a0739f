"""How the SQLite file is set up, and what is said when it cannot be used."""

import sqlite3
from contextlib import closing

import pytest

from tests.store.samples import logged, owned_run, write
from wf.store.database import StoreError
from wf.store.sqlite import SqliteDatabase
from wf.store.store import Store

NORMAL, FULL = 1, 2


@pytest.fixture
def store(tmp_path):
    with closing(Store(SqliteDatabase(str(tmp_path / "wf.db"), lock_wait=0.05))) as made:
        yield made


def test_only_a_durable_commit_waits_for_the_disk(store):
    def syncing(durable):
        return store.database.transact(lambda transaction: transaction.run("PRAGMA synchronous")[0][0], durable)

    assert [syncing(False), syncing(True), syncing(False)] == [NORMAL, FULL, NORMAL]
    assert store.database.query("PRAGMA journal_mode") == [("wal",)]


def test_a_held_lock_stops_writes_but_not_reads(store):
    row = owned_run(store)
    with closing(sqlite3.connect(store.database.name)) as outsider:
        outsider.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="Another program holds its lock") as failure:
            write(store, row, "blocked")
        assert (failure.value.code, logged(store, row)) == ("store_locked", [])
    write(store, row, "kept")
    assert logged(store, row) == ["kept"]


def test_a_full_database_loses_only_the_commit_that_did_not_fit(store):
    row = owned_run(store)
    write(store, row, "kept")
    store.database.query("PRAGMA max_page_count = 1")
    with pytest.raises(StoreError, match="Free some disk space"):
        write(store, row, "x" * 100_000, status="completed")
    assert (logged(store, row), store.runs.get(row.id).status) == (["kept"], "pending")
