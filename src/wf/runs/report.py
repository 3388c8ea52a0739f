"""A result reported from outside to a running node. The first terminal result stands."""

from __future__ import annotations

from typing import Any

from wf.engine.base.masking import sealed
from wf.engine.base.outputs import last_row
from wf.engine.base.ownership import is_owned
from wf.errors import WfError
from wf.records.events import NodePath
from wf.runs.context import Context
from wf.runs.node_names import path_named
from wf.runs.stepping_in import outcome_of
from wf.store.ids import new_id
from wf.store.inbox import ACCEPTED, REPORT
from wf.store.rows import Message, RunRow


def report_from_here(context: Context, reference: str, path: str, report: dict[str, Any]) -> None:
    """Inside a sandbox, where the store is hidden, the report goes to the runner through a socket."""
    if socket := context.report_socket:
        from wf.host.sandbox import reports

        reports.send(socket, reports.Report(reference, path, report))
    else:
        send_report(context, context.find(reference), path, report)


def send_report(context: Context, row: RunRow, path: str, report: dict[str, Any]) -> None:
    """`report` holds `status`, and `data` if there is any. Raises WfError unless the node took it."""
    store, path = context.store, path_named(context, row, path)
    report = sealed(report, context.vault(row))
    latest = last_row(store, row.id, path)
    if latest is None:
        raise WfError("not_found", f"Run {row.id[:8]} has not started a node {path!r}.")
    outcome = None
    if latest["event_type"] == "node_started":
        addressed = {**report, "path": path, "attempt_id": latest["data"]["attempt"]["id"]}
        outcome = _outcome(context, row, Message(row.id, REPORT + new_id(), addressed))
    if outcome is None:
        store.log.note(row.id, "node_report_ignored", NodePath(path), report)
    if outcome != ACCEPTED:
        raise WfError("report_ignored", f"'{path}' is not a running agent or exec node, so the report changed nothing.")


def _outcome(context: Context, row: RunRow, message: Message) -> str | None:
    """What the owner made of it; None if there is no owner."""
    store = context.store
    if not is_owned(row):
        return None
    store.inbox.post(row.root_id, message)
    if (outcome := outcome_of(context, row, message)) is None:
        store.inbox.dismiss(message)
    return outcome
