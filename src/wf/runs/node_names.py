"""How a request names a node: by its record's path, or by the label that people are shown."""

from __future__ import annotations

from wf.language.plan import FAN_OUT_MARKER
from wf.records.events import path_of
from wf.records.labels import Labels, is_item_row
from wf.runs.context import Context
from wf.store.rows import RunRow

MOST_FAN_OUTS = 10_000


def label_of(context: Context, run_id: str, path: str) -> str:
    """For whoever has a few paths to show, and no other use for the run's log."""
    if FAN_OUT_MARKER not in path:
        return path
    return Labels(reversed(context.store.log.newest(run_id, ["fan_out_instances"], None, MOST_FAN_OUTS))).of(path)


def path_named(context: Context, row: RunRow, name: str, whole_item: bool = False) -> str:
    """Of several with that label, as in a loop, the last. `whole_item` prefers an item to the one node inside it."""
    if "[" not in name:
        return name
    labels, found = Labels(), name
    wants_an_item = whole_item and name.endswith("]")
    for event in context.store.log.read(row.id, provider_events=False):
        labels.learn(event)
        is_candidate = event["event_type"] == "node_started" and (is_item_row(event) or not wants_an_item)
        if is_candidate and labels.of(path_of(event)) == name:
            found = path_of(event)
    return found
