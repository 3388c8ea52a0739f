"""How driving a run ends: with its result, a failure, a cancellation or a pause."""

from __future__ import annotations

import asyncio
import os
import time
from contextlib import suppress
from typing import Any, Literal

from wf.engine.base.failures import Stop, as_node_error
from wf.engine.context.attempt import World
from wf.engine.context.run import Run
from wf.engine.context.scope import Scope
from wf.engine.execute.recovery import close_for_good, close_started, tell_of_lost_steering
from wf.engine.log.budgets import REFUSED
from wf.engine.resume.hand_edits import find_hand_edits
from wf.engine.work.cleanup import clean_up
from wf.engine.work.contracts import record_products
from wf.engine.work.pauses import outcome_in
from wf.errors import WfError
from wf.host.files.artifacts import scan_artifacts
from wf.host.files.writing import folder_beneath
from wf.records.clock import epoch_seconds, now
from wf.records.conversations import IS_HELD
from wf.records.events import ENDING_EVENTS
from wf.records.terminal import terminal_record
from wf.store.database import StoreError
from wf.store.inbox import CANCEL, HOLD, IGNORED
from wf.store.rows import ENDED

FLAT_SPEND = (("tokens", "tokens"), ("costUsd", "cost_usd"))


def mark_paused(run: Run) -> None:
    """Only pauses remain, so whatever contains one is suspended too."""
    for attempt in reversed(run.attempts):
        if attempt.state == "started":
            attempt.suspend(attempt.pause_point)
    for occurrence in run.store.inbox.open_occurrences(run.id):
        if not run.activity.is_parked(occurrence):
            run.journal.close_pause(occurrence)
    elsewhere = run.store.runs.unsettled_children(run.id) if run.row.is_remote and run.awaited_children else {}
    if any(elsewhere.get(child_id, "paused") != "paused" for child_id in run.awaited_children):
        run.unpause()  # It needs no process for now, but its children are at work.
    elif run.journal.status != "paused":
        run.tell_parent()
        run.journal.set_status("paused")
        run.journal.add("workflow_paused", None, {})
    run.release_claims()
    run.journal.commit()


async def close(run: Run, body: asyncio.Task[Scope | None], world: World) -> None:
    """Stop the work, write how it ended, and give up ownership, the last two in one transaction."""
    body.cancel()
    await asyncio.wait([body])
    error = None if body.cancelled() else body.exception()
    if isinstance(error, StoreError):
        raise error
    if run.stop and run.stop.error:
        raise run.stop.error
    await run.record_unfinished_work()
    record_products(run)
    if body.cancelled() or (error and run.stop):
        await _stop(run, run.stop or Stop("abandon"))
    elif isinstance(error, Exception):
        failure = as_node_error(error)
        close_started(run, failure)
        await _end(run, "failed", failure.message)
    elif scope := body.result():
        # A stop that came after the last node finds nothing left to stop.
        run.stop = None
        await _conclude(run, scope, world)
    run.journal.release()


def tidy_up(run: Run) -> None:
    run.release_claims()
    run.delete_scratch_files()
    scratch = f"{run.folders.artifacts}/.wf/scratch"
    if run.journal.status in ENDED and os.path.isdir(scratch):
        import shutil

        with suppress(OSError), folder_beneath(run.folders.artifacts, ".wf") as folder:
            shutil.rmtree("scratch", ignore_errors=True, dir_fd=folder)


async def _stop(run: Run, stop: Stop) -> None:
    if run.journal.status in ENDED:
        return
    if stop.kind in ("cancel", "signal") and run.journal.status == "paused" and run.has_own_checkout:
        with suppress(WfError):  # A run whose source is damaged can still be cancelled.
            if find_hand_edits(run):
                run.files.has_hand_edits = True
    if stop.kind == "cancel":
        await close_for_good(run, run.history.entries.values(), stop.node_error(), stop.reason)
        run.journal.settle_messages([CANCEL])
        await _end(run, "cancelled", stop.reason)
    elif stop.kind == "signal":
        await run.stop_paused_children(stop)
        close_started(run, stop.node_error())
        run.journal.update_metadata(stop_reason={"reason": "process_terminated", "signal": stop.reason})
        await _end(run, "failed", stop.node_error().message)


async def _conclude(run: Run, scope: Scope, world: World) -> None:
    """Every node has settled."""
    result_node = scope.graph.returns or scope.first_with_text(scope.graph.sinks)
    result = scope.settled.get(result_node or "")
    if result is not None and result.state == "completed":
        run.journal.update_metadata(result_node=result_node)
        outcome = outcome_in(scope.output(result).structured, run.plan.outcome_field)
        if outcome in ("succeeded", "failed"):
            run.journal.update_document(outcome=outcome)
        elif outcome:
            run.journal.update_metadata(named_outcome=outcome)
    error = _why_it_failed(run, scope, world)
    if not error and run.history.passes:
        # What was kept for a later pass, inside a container whose failure was then forgiven.
        unneeded = Stop("cancel", "the run completed without it")
        await close_for_good(run, run.history.entries.values(), unneeded.node_error(), unneeded.reason)
    await _end(run, "failed" if error else "completed", error)


def _why_it_failed(run: Run, scope: Scope, world: World) -> str | None:
    if refusal := run.history.budget_refusal:
        run.journal.update_metadata(stop_reason={"reason": REFUSED, "budget_of": refusal["budget_of"]})
        return str(refusal["error"])
    if scope.failed:
        return scope.failure_summary()
    if all(entry.state == "skipped" for entry in scope.settled.values()):
        return "No node ran: every one was skipped."
    evidence = f"{run.folders.artifacts}/evidence.json"
    if run.plan.needs_evidence and world.makes_files and not os.path.isfile(evidence):
        return "evidence_policy requires $ARTIFACTS_DIR/evidence.json, and no node wrote it."
    return None


async def _end(run: Run, status: Literal["completed", "failed", "cancelled"], error: str | None) -> None:
    journal = run.journal
    if status != "failed":
        tell_of_lost_steering(run, run.history)
    if failed_cleanup := await clean_up(run, status):
        status, error = "failed" if status == "completed" else status, "\n".join(filter(None, (error, failed_cleanup)))
    run.journal.update_metadata(error=error, **{IS_HELD: None})
    journal.settle_messages([HOLD], IGNORED)
    journal.update_document(completed_at=now())
    document = journal.document
    artifacts = scan_artifacts(run.folders.artifacts)
    graph = document["metadata"]["terminal_graph"]
    data: dict[str, Any] = {
        "terminal_record": terminal_record(
            run.id, status, document["outcome"], error, run.history.states, graph, artifacts
        )
    }
    if status == "completed":
        data["duration_ms"] = round((time.time() - epoch_seconds(document["started_at"])) * 1000)
    else:
        data["error" if status == "failed" else "reason"] = error
    spend = run.history.totals.tally().to_spend()
    data |= {flat: spend[key]["value"] for key, flat in FLAT_SPEND if "value" in spend[key]}
    run.tell_parent()
    # If the run failed before it could begin the pass that was asked for, the request must not bring it back.
    journal.settle_messages(run.resume_subjects if status != "completed" else ())
    journal.set_status(status)
    journal.add(ENDING_EVENTS[status], None, data)
    if run.row.parent_id is None:
        journal.make_durable()
