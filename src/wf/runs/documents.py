"""The JSON documents that describe runs. Reading never changes one."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from wf.errors import WfError
from wf.records.calls import DIGITS
from wf.records.conversations import IS_HELD
from wf.records.events import ENDING_EVENTS, Event
from wf.records.summaries import node_summaries
from wf.runs.context import Context
from wf.runs.holds import is_held
from wf.runs.run_files import files_left_behind
from wf.runs.searching import ANY, Wanted, find_runs
from wf.store.rows import ENDED, RunRow

Document = dict[str, Any]
PUBLIC_WORKSPACE_KEYS = ("path", "branch", "base_sha", "source_branch")
HALF_A_MILLICENT = 5e-6
"""Two sums of the same costs differ by less."""


def run_row(row: RunRow) -> Document:
    document = row.document
    return {
        "id": row.id,
        "workflow_name": document["workflow_name"],
        "status": row.status,
        "outcome": document["outcome"],
        "user_message": document["user_message"],
        "metadata": {**spend_keys(row), **document["metadata"]},
        "started_at": document["started_at"],
        "completed_at": document["completed_at"],
        "last_activity_at": row.last_activity_at,
        "working_path": document["working_path"],
        "output_root": document["output_root"],
        "parent_run_id": row.parent_id,
        "adopted_from_run_id": None,
        "checkout_baseline": document["checkout_baseline"],
    }


def spend_keys(row: RunRow) -> Document:
    """The totals, and `spent_so_far` while an unfinished loop or child run has spent more than they show."""
    totals, (tokens, cost, listed) = row.totals or {}, row.charged
    counted = (totals.get("total_tokens_in") or 0) + (totals.get("total_tokens_out") or 0)
    if row.status in ENDED or (tokens <= counted and cost <= totals.get("total_cost_usd", 0) + HALF_A_MILLICENT):
        return totals
    amounts = {"tokens": round(tokens), "cost_usd": cost, "estimated_cost_usd": round(cost + listed, DIGITS)}
    return {**totals, "spent_so_far": {key: amount for key, amount in amounts.items() if amount}}


def runs_document(
    context: Context, statuses: Sequence[str], limit: int, everywhere: bool, wanted: Wanted = ANY
) -> Document:
    found, total = find_runs(context, statuses, limit, everywhere, wanted)
    return {"runs": [run_row(row) for row in found], "total": total}


def run_document(context: Context, row: RunRow, verbose: bool = False, events: bool = False) -> Document:
    log: list[Event] = []
    if verbose or events:
        row, log = consistent_log(context, row, provider_events=events)
    document = {
        **run_row(row),
        "transcript_path": None if row.status == "pending" or row.is_remote else context.folders(row).transcript,
        "terminal_record": terminal_record_of(context, row),
        "children": context.store.runs.child_ids(row.id),
        "pending": pending_of(context, row),
        "workspace": _workspace(row),
    }
    if is_held(context, row):
        document["metadata"][IS_HELD] = True  # No owner may have read the request yet.
    if not (verbose or events):
        return {**document, "leave_behind": _left_behind(context, row)}
    document["nodes"] = node_summaries(log)
    if warned := next((event for event in log if event["event_type"] == "workflow_parse_warnings"), None):
        document["parseWarnings"] = warned["data"]["warnings"]
    return {**document, "events": log} if events else document


def consistent_log(context: Context, row: RunRow, provider_events: bool) -> tuple[RunRow, list[Event]]:
    """The run's events, and its row as of the last of them, so that a live run never reads as half ended."""
    store = context.store
    log = list(store.log.read(row.id, 0, provider_events))
    while True:
        latest = store.runs.get(row.id)
        log += store.log.read(row.id, log[-1]["event_order"] if log else 0, provider_events)
        if store.runs.get(row.id).status == latest.status:
            return latest, log


def terminal_record_of(context: Context, row: RunRow) -> Document | None:
    event = context.store.log.last(row.id, [ENDING_EVENTS[row.status]]) if row.status in ENDED else None
    return event["data"].get("terminal_record") if event else None


def pending_of(context: Context, row: RunRow) -> list[Document]:
    """The open pauses of the run and of the runs under it."""
    if row.status in ENDED:
        return []
    pending = context.store.inbox.pending(row.root_id)
    if row.parent_id is None or not pending:
        return pending
    family = {row.id, *(each.id for each in context.unfinished_under(row))}
    return [pause for pause in pending if pause["run_id"] in family]


def choices_of(question: Document) -> list[str]:
    options = question.get("options", ())
    return ["approve", "reject"] if question["form"] == "approval" else [each["id"] for each in options]


def _workspace(row: RunRow) -> Document | None:
    stored = row.document["workspace"]
    if stored is None:
        return None
    from wf.host.git.worktrees import Workspace, has_landed

    try:
        landed = has_landed(Workspace(**stored))
    except (WfError, OSError):
        landed = False  # The repository is gone, or on another machine.
    return {**{key: stored[key] for key in PUBLIC_WORKSPACE_KEYS}, "landed": landed}


def _left_behind(context: Context, row: RunRow) -> Document:
    left: Document = {"adopted_by": [], **files_left_behind(context, row)}
    if workspace := row.document["workspace"]:
        left |= {
            "branch": workspace["branch"],
            "worktree": workspace["path"],
            "worktreeLive": os.path.isdir(workspace["path"]),
        }
    return left
