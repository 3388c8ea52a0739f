"""What the store promises, on SQLite and on PostgreSQL alike."""

import pytest

from tests.store.samples import OWNER, add_run, at_once, change, logged, owned_run, write
from wf.errors import WfError
from wf.store.database import StoreError
from wf.store.log import PAGE_ROWS, SupersededError, new_event
from wf.store.migrations import LATEST_VERSION
from wf.store.rows import Message, Usage


def execute(store, sql, *values):
    return store.database.transact(lambda transaction: transaction.run(sql, values))


def test_events_come_back_in_order_across_pages(store):
    row = owned_run(store)
    types = [f"type_{number}" for number in range(PAGE_ROWS + 1)]
    write(store, row, *types, "provider_event")
    assert logged(store, row) == [*types, "provider_event"]
    assert [each["event_type"] for each in store.log.read(row.id, PAGE_ROWS, provider_events=False)] == types[-1:]
    assert store.log.last(row.id, ["type_3", "type_7"])["event_order"] == 8


def test_any_text_comes_back_as_it_went_in(store):
    row = owned_run(store)
    data = {"text": "nul \0, half a pair \ud83d, é, 100%s ? '; --", "big": 2**70, "cost": 0.1}
    event = new_event(row.id, "node_completed", "étape %s ?", data)
    write(store, row, events=[event])
    assert list(store.log.read(row.id)) == [event]


def test_a_commit_is_all_or_nothing(store):
    row = owned_run(store)
    write(store, row, "first")
    broken = change(row, "second", "third", status="completed")
    broken.events[1]["created_at"] = None
    with pytest.raises(StoreError):
        store.log.commit(row, row.epoch, broken)
    write(store, row, "fourth")
    assert (logged(store, row), store.runs.get(row.id).status) == (["first", "fourth"], "pending")


def test_a_superseded_owner_writes_nothing(store, connect):
    old, other = owned_run(store), connect()
    write(store, old, "before", active=[{"path": "a"}])
    new = old._replace(epoch=other.log.claim(other.runs.get(old.id), {"pid": 2}))
    taken = other.runs.get(old.id)
    for late in (change(old), change(old, "late", status="failed"), change(old, release=True)):
        with pytest.raises(SupersededError):
            store.log.commit(old, old.epoch, late)
    assert other.runs.get(old.id) == taken
    assert (taken.epoch, taken.owner, taken.active) == (2, {"pid": 2}, None)
    write(other, new, "after")
    assert logged(store, old) == ["before", "after"]


def test_one_of_many_racing_claims_wins(store, connect):
    rivals = [connect() for _ in range(8)]
    row = add_run(store)
    for epoch in range(1, 6):
        seen = store.runs.get(row.id)
        won = at_once(lambda pid, seen=seen: rivals[pid].log.claim(seen, {"pid": pid}), range(8))
        assert [each for each in won if each] == [epoch]
        assert store.runs.get(row.id).owner == {"pid": won.index(epoch)}


def test_the_first_answer_stands(store, connect):
    row = owned_run(store)
    write(store, row, status="paused", pauses={"gate": {"path": "ok"}})
    assert store.inbox.pending(row.id) == [{"path": "ok"}]
    people = [connect() for _ in range(8)]
    taken = at_once(lambda who: people[who].inbox.post(row.id, Message(row.id, "gate", {"who": who})), range(8))
    assert taken.count(True) == 1
    assert store.inbox.waiting_for(row.id) == {"gate": {"who": taken.index(True)}}
    assert (store.inbox.pending(row.id), store.inbox.roots_to_wake()) == ([], [row.id])
    write(store, row, pauses={"gate": None}, outcomes={"gate": "accepted"})
    assert not store.inbox.post(row.id, Message(row.id, "gate", {"who": "late"}))
    assert store.inbox.waiting(row.id) == []


def test_deadlines_keep_their_milliseconds(store):
    row = owned_run(store)
    past, future = {"resume_at": "2020-01-01T00:00:00.123Z"}, {"resume_at": "2999-01-01T00:00:00.000Z"}
    write(store, row, status="paused", pauses={"past": past, "future": future})
    assert store.inbox.next_due(row.id) == pytest.approx(1577836800.123, abs=1e-4, rel=0)
    assert store.inbox.due(row.id, 1577836801) == [(row.id, "past")]
    write(store, row, status="cancelled")
    assert store.inbox.next_due(row.id) is None


def test_children_charge_their_ancestors_without_losing_an_update(store, connect):
    root = owned_run(store)
    middle = owned_run(store, root)
    write(store, root, budget={"max_tokens": 1})

    def spend(own):
        child = owned_run(own, middle)
        for _ in range(10):
            write(own, child, "spent", usage=Usage(1, 3, 0.5), ancestors=[middle.id, root.id])

    at_once(spend, [connect() for _ in range(6)])
    assert store.runs.budgets([middle.id, root.id]) == [({"max_tokens": 1}, Usage(60, 180, 30))]


def test_threads_share_a_connection_while_outsiders_add_notes(store, connect):
    row, outsider = owned_run(store), connect()

    def add(number):
        for _ in range(10):
            if number % 2:
                outsider.log.note(row.id, "note", None, {})
            else:
                write(store, row, "one", "two")
            store.runs.get(row.id)

    at_once(add, range(6))
    assert [each for each in logged(store, row) if each != "note"] == ["one", "two"] * 30
    assert store.log.length(row.id) == 90


def test_a_newer_run_is_refused_and_its_neighbours_still_read(store):
    newer, ours = add_run(store, schema_version=2), owned_run(store)
    write(store, ours, "known", "newer")
    execute(store, "UPDATE events SET schema_version = 2 WHERE event_type = ?", "newer")
    for read in (lambda: store.runs.get(newer.id), lambda: list(store.log.read(ours.id))):
        with pytest.raises(WfError, match="Upgrade wf") as refusal:
            read()
        assert refusal.value.code == "upgrade_required"
    assert [row.id for row in store.runs.newest("project")] == [ours.id, newer.id]


def test_a_database_that_a_newer_wf_migrated_still_works(store, connect):
    execute(store, "ALTER TABLE events ADD COLUMN novelty TEXT")
    execute(store, "INSERT INTO migrations (version) VALUES (?)", LATEST_VERSION + 1)
    older = connect()
    row = owned_run(older)
    write(older, row, "still_fine")
    assert logged(older, row) == ["still_fine"]


def test_many_first_opens_at_once(connect):
    at_once(lambda _: add_run(connect()), range(20))
    store = connect()
    assert store.runs.count(None) == 20
    assert store.database.query("SELECT COUNT(*) FROM migrations") == [(LATEST_VERSION,)]


def test_creating_a_run_twice_changes_nothing(store):
    row = add_run(store)
    store.log.claim(row, OWNER)
    before = store.runs.get(row.id)
    store.runs.create(row._replace(status="failed"), {"other": True})
    assert (store.runs.get(row.id), store.runs.launch(row.id)) == (before, {"inputs": {}})


def test_runs_are_found_by_prefix_and_deleted_whole(store):
    for run_id in ("ab-1", "ab-2", "ab0", "ac"):
        add_run(store, id=run_id)
    assert store.runs.ids_starting("ab-", 5) == ["ab-1", "ab-2"]
    row = owned_run(store)
    write(store, row, "event", pauses={"gate": {}})
    store.inbox.post(row.id, Message(row.id, "gate", {}))
    store.runs.delete([row.id])
    assert store.runs.find(row.id) is None
    for table in ("events", "pauses", "inbox", "heads"):
        assert store.database.query(f"SELECT 1 FROM {table} WHERE run_id = ?", (row.id,)) == []


def test_a_saved_session_is_replaced(store):
    store.save_session("name", "first")
    store.save_session("name", "second")
    assert (store.saved_session("name"), store.saved_session("other")) == ("second", None)


def test_a_damaged_event_is_named(store):
    row = owned_run(store)
    write(store, row, "fine", "torn")
    execute(store, "UPDATE events SET data = ? WHERE event_order = 2", '{"cut')
    with pytest.raises(StoreError, match=f"Event 2 of run {row.id[:8]} .* is damaged"):
        list(store.log.read(row.id))
