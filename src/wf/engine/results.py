"""Reads a node's output, or a run's result, from the store."""

from __future__ import annotations

from wf.engine.outputs import EMPTY, Output, output_of_row
from wf.host.folders import RunFolders, run_folders
from wf.records.events import NODE_EVENT_TYPES, Event
from wf.records.terminal import STATE_AFTER
from wf.store.rows import RunRow
from wf.store.store import Store


def folders_of(home: str, row: RunRow) -> RunFolders:
    return run_folders(home, row.project, row.id, row.root_id)


def last_row(store: Store, run_id: str, path: str) -> Event | None:
    return store.log.last(run_id, tuple(NODE_EVENT_TYPES), path)


def output_at(store: Store, home: str, row: RunRow, path: str) -> Output | None:
    """None unless the node's last row says that it completed."""
    event = last_row(store, row.id, path)
    if event is None or STATE_AFTER[event["event_type"]] != "completed":
        return None
    return output_of_row(event["data"], folders_of(home, row))


def result_of(store: Store, home: str, row: RunRow) -> Output:
    path = row.document["metadata"].get("result_node")
    output = output_at(store, home, row, path) if path else None
    return EMPTY if output is None else output
