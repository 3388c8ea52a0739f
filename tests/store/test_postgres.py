"""What only a database across a network can do: drop the line, restart, or be out of reach."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from tests.store.relay import Relay
from tests.store.samples import OWNER, add_run, logged, owned_run, write
from tests.support.postgres import PASSWORD
from tests.support.project import eventually
from wf.errors import RefusedError, WfError
from wf.store.database import StoreError
from wf.store.log import SupersededError
from wf.store.postgres import PostgresDatabase
from wf.store.rows import Message, Usage
from wf.store.store import Store, connect


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture(params=["postgres", "pgbouncer"])
def any_url(request):
    """Direct, and behind a pooler in transaction mode."""
    return request.getfixturevalue(request.param).new_database()


@pytest.fixture
def relay(postgres, url):
    with Relay(url, postgres.port) as made:
        yield made


def opened(url, **patience):
    return closing(Store(PostgresDatabase(url, **patience)))


@pytest.mark.parametrize("lost", ["request", "reply"])
def test_every_write_happens_once_if_the_line_drops_at_its_commit(relay, lost):
    def interrupted(call, *arguments, **options):
        relay.cuts = [lost, lost]
        result = call(*arguments, **options)
        assert relay.cuts == []
        return result

    relay.cuts = [lost]
    with opened(relay.url) as store:
        parent = owned_run(store)
        write(store, parent, budget={"max_tokens": 9})
        row = interrupted(add_run, store, parent)
        row = row._replace(epoch=interrupted(store.log.claim, row, OWNER))
        interrupted(write, store, row, "one", "two", usage=Usage(1, 5, 0.5), ancestors=[parent.id])
        interrupted(store.log.note, row.id, "note", None, {})
        assert interrupted(store.inbox.post, parent.id, Message(row.id, "gate", {})) is True
        assert (row.epoch, logged(store, row)) == (1, ["one", "two", "note"])
        assert store.runs.budgets([parent.id])[0][1] == Usage(1, 5, 0.5)


def test_a_takeover_during_the_outage_still_fences_the_old_owner(relay, url):
    with opened(relay.url) as store, opened(url) as other:
        row = owned_run(store)
        relay.cuts, relay.meanwhile = ["reply"], lambda: other.log.claim(other.runs.get(row.id), OWNER)
        with pytest.raises(SupersededError):
            write(store, row, "once")
        assert logged(other, row) == ["once"]


def test_an_owner_frozen_inside_a_transaction_cannot_block_a_takeover(any_url):
    with opened(any_url, stalled=0.2) as frozen, opened(any_url) as other, ThreadPoolExecutor() as pool:
        row, locked, thawed = owned_run(frozen), threading.Event(), threading.Event()

        class Stalls(dict):
            def items(self):
                locked.set()
                thawed.wait(30)
                return super().items()

        late = pool.submit(write, frozen, row, "late", outcomes=Stalls())
        assert locked.wait(30)
        assert other.log.claim(row, OWNER) == 2
        thawed.set()
        assert isinstance(late.exception(), SupersededError)
        assert logged(other, row) == []


def test_a_deadlock_is_tried_again(url):
    with opened(url) as one, opened(url) as two, ThreadPoolExecutor() as pool:
        ids, holding = [add_run(one).id, add_run(one).id], [threading.Event(), threading.Event()]

        def cross(transaction, first):
            sql = "UPDATE heads SET work_units = work_units + 1 WHERE run_id = ?"
            transaction.run(sql, (ids[first],))
            holding[first].set()
            holding[1 - first].wait(30)
            transaction.run(sql, (ids[1 - first],))

        list(pool.map(lambda store, first: store.database.transact(lambda t: cross(t, first)), (one, two), (0, 1)))
        assert one.database.query("SELECT work_units FROM heads") == [(2,), (2,)]


def test_a_held_lock_and_a_lasting_outage_are_errors_that_pass(postgres, url):
    with opened(url, lock_wait=0.1, outage=0.2) as store:
        row = owned_run(store)
        with psycopg.connect(url) as outsider, pytest.raises(StoreError) as locked:
            outsider.execute("LOCK TABLE heads")
            write(store, row, "blocked")
        postgres.stop()
        try:
            with pytest.raises(StoreError) as away:
                write(store, row, "lost")
            with pytest.raises(StoreError, match="Connection refused"):
                PostgresDatabase(url)
        finally:
            postgres.start()
        write(store, row, "kept")
        assert (locked.value.code, away.value.code) == ("store_locked", "store_unavailable")
        assert logged(store, row) == ["kept"]


def test_a_read_gives_up_on_a_held_lock_too(any_url):
    with opened(any_url, lock_wait=0.1) as store, psycopg.connect(any_url) as outsider:
        outsider.execute("LOCK TABLE heads")
        with pytest.raises(StoreError, match="holds its lock"):
            store.database.query("SELECT * FROM heads")


def test_a_value_in_a_read_stays_text(url):
    with opened(url) as store:
        for value in ("it's; -- é", "back\\slash\\'", "100% %s ? $1"):
            assert store.database.query("SELECT ?", (value,)) == [(value,)]


def test_a_pooled_session_has_wfs_settings_only_while_wf_uses_it(pgbouncer):
    url = pgbouncer.new_database()
    settings = "SELECT current_setting('lock_timeout'), current_setting('synchronous_commit')"
    with opened(url) as store, psycopg.connect(url, autocommit=True) as neighbour:
        for _ in range(10):
            add_run(store)
        assert neighbour.execute(settings).fetchall() == [("0", "on")]
        assert neighbour.execute("SELECT name FROM pg_prepared_statements").fetchall() == []
        neighbour.execute("SET synchronous_commit = off")
        assert store.database.transact(lambda transaction: transaction.run(settings)) == [("30s", "on")]


def test_a_run_pauses_fails_and_resumes_behind_a_pooler(pgbouncer, project):
    project.env["WF_DATABASE_URL"] = pgbouncer.new_database()
    workflow = """
        nodes:
          - id: each
            fan_out: {items: '[0, 1, 2, 3, 4, 5, 6, 7]'}
            bash: echo $INPUTS.item >> log
          - {id: gate, depends_on: [each], approval: {message: Ship it}}
          - {id: ship, depends_on: [gate], bash: test -e mended && echo shipped}
        """
    run_id = project.run(workflow, code=3).document["id"]
    project.wf("approve", run_id, code=1)
    project.write("mended")
    project.wf("resume", run_id)
    assert project.get().output("ship") == "shipped"
    assert sorted(project.words("log")) == list("01234567")
    assert not (project.home / ".wf/wf.db").exists()


@pytest.mark.parametrize("password", ["swordfish", "sword@fish", "sword/fish", "12/fish", "sword%zzfish", "sword fish"])
def test_no_message_holds_the_password(postgres, password):
    with pytest.raises(WfError) as failure:
        PostgresDatabase(postgres.url.replace(PASSWORD, password))
    assert "WF_DATABASE_URL" in failure.value.message
    assert "sword" not in failure.value.message.replace("password", "") and "fish" not in failure.value.message


def test_another_programs_tables_are_left_alone(url):
    with psycopg.connect(url, autocommit=True) as theirs:
        theirs.execute("CREATE TABLE events (name TEXT)")
        with pytest.raises(StoreError, match="a database of its own"):
            PostgresDatabase(url)
        assert theirs.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall() == [("events",)]


def test_a_missing_driver_and_another_scheme_are_refused(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "wf.store.postgres")
    for address, advice in (("postgres:///wf", "install .*psycopg"), ("mysql:///wf", "postgresql://")):
        monkeypatch.setenv("WF_DATABASE_URL", address)
        with pytest.raises(RefusedError, match=advice):
            connect(str(tmp_path))


def test_a_run_rides_out_dropped_connections_and_restarts(postgres, any_url, project):
    """Each item ends while the server is away or has just come back."""
    project.env["WF_DATABASE_URL"] = any_url
    project.write(
        "flow.yaml",
        """
        nodes:
          - id: each
            fan_out: {items: '[0, 1, 2]', max_parallel: 1}
            bash: echo $INPUTS.item >> log; until [ -e go$INPUTS.item ]; do sleep 0.02; done; echo $INPUTS.item
        """,
    )
    runner = project.start("run", "flow.yaml")
    eventually(lambda: project.words("log") == ["0"])
    assert postgres.drop_connections() >= 1
    project.write("go0")
    for item, crash in (("1", False), ("2", True)):
        eventually(lambda item=item: item in project.words("log"))
        postgres.stop(crash)
        project.write(f"go{item}")
        postgres.start()
    assert runner.wait(60) == 0
    run = project.get()
    assert project.words("log") == ["0", "1", "2"]
    assert [event["event_order"] for event in run.document["events"]] == list(range(1, len(run.document["events"]) + 1))
    assert len(run.events("node_started")) == len(run.events("node_completed")) == len(run.nodes)
    assert not (project.home / ".wf/wf.db").exists()
