"""Logs the estimate that goes with a node's terminal row. That is also how a child run's reaches its parent."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wf.engine.log.journal import Journal
from wf.records.calls import NO_ESTIMATE, NODE_PRICED, TERMINAL_ROWS, Estimate
from wf.records.events import EventType, NodePath
from wf.records.history import inner_prefix
from wf.records.totals import Tally


def add_row(journal: Journal, event_type: EventType, path: NodePath, row: Mapping[str, Any]) -> None:
    """An execution row, after its estimate if it has one."""
    if event_type in TERMINAL_ROWS and row["accounting"] != "amendment":
        estimate, whose = _estimate(journal, path, row)
        if estimate != NO_ESTIMATE:
            journal.add(NODE_PRICED, path, {**estimate.to_keys(), **whose})
    journal.add(event_type, path, row)


def _estimate(journal: Journal, path: NodePath, row: Mapping[str, Any]) -> tuple[Estimate, dict[str, str]]:
    calls = journal.history.calls
    if row["accounting"] != "node":
        prefix = inner_prefix(path, row)
        return calls.inside.get(prefix, NO_ESTIMATE), {"inside": prefix}
    if row["node"]["kind"] != "workflow":
        return calls.behind_row(path, row), {}
    invocation = row["invocation"]["id"]
    children = Estimate.sum(_of_run(totals) for _, _, totals in journal.store.runs.started_by(invocation))
    return children.minus(calls.of_children[invocation]), {"children_of": invocation}


def _of_run(totals: Mapping[str, Any]) -> Estimate:
    estimate = Estimate.from_keys(totals)
    return Estimate.as_reported(Tally.from_metadata(totals)) if estimate == NO_ESTIMATE else estimate
