"""From a claim to the first node: start, resume or take over the run, and get its checkout ready."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Any

from wf.engine.budget import publish_budget
from wf.engine.crew import uninterrupted
from wf.engine.dropping import drop_removed_nodes, give_up_paused_nodes
from wf.engine.failures import Stop
from wf.engine.graph import run_graph
from wf.engine.launch import default_binding, terminal_graph
from wf.engine.placement import MOST_TAKEOVERS
from wf.engine.recovery import take_over
from wf.engine.run import Run
from wf.engine.scope import Scope
from wf.errors import WfError
from wf.store.inbox import ACCEPTED, CANCEL
from wf.store.rows import ENDED


async def open_and_work(run: Run) -> Scope | None:
    """The run's top scope once all of it has settled. None if the run had ended, and nobody asked for more."""
    messages, placement = run.store.inbox.waiting_for(run.id), run.driver.placement
    request = next((messages[subject] for subject in run.resume_subjects if subject in messages), None)
    if run.journal.status in ENDED and request is None:
        return None
    # A parent that waits for children on other machines is `running` too, but it left in good order.
    has_open_attempts = any(entry.state == "started" for entry in run.history.entries.values())
    run.was_interrupted = run.journal.status == "running" and (run.row.owner is not None or has_open_attempts)
    run.folders.create()
    if run.was_interrupted:
        await uninterrupted(take_over(run))
    if CANCEL in messages:
        run.halt(Stop("cancel", messages[CANCEL]["reason"]))
        raise asyncio.CancelledError
    if run.row.is_remote and not placement:
        raise asyncio.CancelledError  # Any machine may cancel it, but only a worker has its files.
    if placement:
        await placement.fetch_source((request or {}).get("launch", {}).get("source", run.launch.source))
    if request is not None:
        await give_up_paused_nodes(run, request.get("restarted", ()))
        _begin_pass(run, request)
    elif run.was_interrupted:
        run.journal.add("workflow_resumed", None, {"workflowName": run.plan.name, "takeover": True})
    if placement and run.history.takeovers > MOST_TAKEOVERS:
        raise WfError("too_many_takeovers", f"{run.history.takeovers} workers died while they had this run.")
    run.surroundings.masker.learn(run.plan.config.env)
    if not run.history.started:
        _begin(run)
    publish_budget(run)
    await _ready_checkout(run)
    if run.history.passes:
        await drop_removed_nodes(run)
    scope = Scope(run, run.plan.graph, run.launch.inputs)
    await run_graph(scope)
    run.journal.postpone()  # The run's end follows at once, and can share the transaction.
    return scope


def _begin(run: Run) -> None:
    plan, launch = run.plan, run.launch
    binding = default_binding(plan, launch)
    started = {
        "workflowName": plan.name,
        "provider": binding and binding.provider,
        "model": binding and binding.model,
        "isolationMode": "worktree" if launch.worktree else "in-place",
        "baseBranch": launch.base_branch,
        "userMessage": launch.message,
        "origin": "workflow" if launch.ancestors else "cli",
        "defaultAssistant": plan.config.default_provider,
        "dialect": plan.dialect,
    }
    run.journal.set_status("running")
    run.journal.add("workflow_started", None, {key: value for key, value in started.items() if value is not None})
    if plan.warnings:
        run.journal.add("workflow_parse_warnings", None, {"workflowName": plan.name, "warnings": plan.warnings})
    if plan.deprecation:
        run.journal.add("workflow_deprecation_notice", None, {"workflowName": plan.name, "message": plan.deprecation})


def _begin_pass(run: Run, request: Mapping[str, Any]) -> None:
    amend_launch(run, request.get("launch", {}))
    resumed = {key: request[key] for key in ("outdated", "restarted", "reopened", "reprompted") if request.get(key)}
    if error := run.journal.document["metadata"].get("error"):
        resumed["error"] = error
    graph = terminal_graph(run.plan)
    run.update_metadata(error=None, stop_reason=None, result_node=None, terminal_graph=graph)
    run.journal.update_document(completed_at=None, outcome=None)
    run.journal.set_status("running")
    run.journal.change.outcomes.update(dict.fromkeys(run.resume_subjects, ACCEPTED))
    # An answer that found the run failed was set aside, and its pause cannot be given another.
    pauses = (entry.progress.pause for entry in run.history.entries.values())
    run.journal.change.outcomes.update({pause["occurrence"]: None for pause in pauses if pause})
    run.journal.add("workflow_resumed", None, {"workflowName": run.plan.name, **resumed})


def amend_launch(run: Run, changes: Mapping[str, Any]) -> None:
    run.launch = run.launch._replace(**changes)
    run.journal.change.launch = {**run.store.runs.launch(run.id), **run.launch._asdict()}


async def _ready_checkout(run: Run) -> None:
    if run.launch.worktree or run.driver.placement:
        from wf.engine.workspace import ready_workspace

        await ready_workspace(run)
    binding = default_binding(run.plan, run.launch)
    run.driver.observer.driving(run.row, run.plan, run.cwd, binding and binding.provider, run.surroundings.masker)
    if run.journal.document["checkout_baseline"] is None:
        await run.checkout_claim.hold()
        run.journal.update_document(checkout_baseline=await run.sampler.sample())
