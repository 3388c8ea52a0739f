"""Small runs and changes to put in a store."""

import threading
from concurrent.futures import ThreadPoolExecutor

from wf.records.clock import now
from wf.records.events import SCHEMA_VERSION
from wf.store.ids import new_id
from wf.store.log import new_event
from wf.store.rows import Change, RunRow

OWNER = {"host": "here", "pid": 1}


def add_run(store, parent=None, **fields):
    run_id = fields.pop("id", None) or new_id()
    root_id, parent_id = (parent.root_id, parent.id) if parent else (run_id, None)
    row = RunRow(run_id, "project", root_id, parent_id, "pending", {"started_at": now()}, SCHEMA_VERSION)
    store.runs.create(row._replace(**fields), {"inputs": {}})
    return row._replace(**fields)


def owned_run(store, parent=None):
    row = add_run(store, parent)
    return row._replace(epoch=store.log.claim(row, OWNER))


def change(row, *event_types, **attributes):
    made = Change()
    made.events = [new_event(row.id, event_type, None, {}) for event_type in event_types]
    vars(made).update(attributes)
    return made


def write(store, row, *event_types, ancestors=(), **attributes):
    store.log.commit(row, row.epoch, change(row, *event_types, **attributes), ancestors)


def logged(store, row):
    """The run's event types, once their orders are known to count from 1."""
    events = list(store.log.read(row.id))
    assert [event["event_order"] for event in events] == list(range(1, store.log.length(row.id) + 1))
    return [event["event_type"] for event in events]


def at_once(work, arguments):
    """Call `work` with each argument, each in a thread, all released together."""
    arguments = list(arguments)
    start = threading.Barrier(len(arguments))

    def when_released(argument):
        start.wait()
        return work(argument)

    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(when_released, arguments))
