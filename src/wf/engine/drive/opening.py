"""From a claim to the first node: start, resume or take over the run, and get its checkout ready."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from wf.engine.base.failures import Stop
from wf.engine.base.launch import default_binding
from wf.engine.base.masking import learn_given_secrets, unsealed
from wf.engine.base.tasks import uninterrupted
from wf.engine.context.attempt import World
from wf.engine.context.run import Run
from wf.engine.context.scope import Scope, top_scope
from wf.engine.drive.heading import Expected, about_agents, agents_of
from wf.engine.drive.inbox import take_hold
from wf.engine.execute.graph import run_graph
from wf.engine.execute.recovery import discard, drop_removed_nodes, schedule_takeover_retry, take_over
from wf.engine.resume.migration import migrate
from wf.engine.resume.passes import begin_pass
from wf.engine.resume.setting_up import set_up_again, take_down_discarded, take_edited_cleanups
from wf.engine.work.contracts import watch_products
from wf.errors import WfError
from wf.records.history import OPEN
from wf.records.traces import DISCARDS
from wf.store.inbox import CANCEL, HOLD
from wf.store.rows import ENDED

MOST_TAKEOVERS = 3
"""A run that kills its workers must not go round the whole cluster."""


async def open_and_work(run: Run, world: World) -> Scope | None:
    """The run's top scope once all of it has settled. None if the run had ended, and nobody asked for more."""
    messages, placement = run.store.inbox.waiting_for(run.id), run.placement
    request = next((messages[subject] for subject in run.resume_subjects if subject in messages), None)
    if run.journal.status in ENDED and request is None:
        return None
    run.folders.create()
    if run.was_interrupted:
        await uninterrupted(take_over(run))
    if CANCEL in messages:
        if run.history.files.rewind and not run.row.is_remote:
            with suppress(WfError):
                await _rewind(run)
        run.halt(Stop("cancel", messages[CANCEL]["reason"]))
        raise asyncio.CancelledError
    if run.row.is_remote and not placement:
        raise asyncio.CancelledError  # Any machine may cancel it, but only a worker has its files.
    if placement:
        await placement.fetch_source((request or {}).get("launch", {}).get("source", run.launch.source))
        if not run.history.has_traces:
            await placement.fetch_source(run.launch.source)
    migrate(run)
    if request is not None:
        begin_pass(run, unsealed(request, run.vault))
    elif run.was_interrupted:
        run.journal.add("workflow_resumed", None, {"workflowName": run.plan.name, "takeover": True})
    if placement and run.history.takeovers > MOST_TAKEOVERS:
        raise WfError("too_many_takeovers", f"{run.history.takeovers} workers died while they had this run.")
    learn_given_secrets(run.masker, run.plan, run.launch.inputs)
    agents = [] if run.parent else agents_of(run)
    if not run.history.started:
        _begin(run)
        world.expect({provider for _, provider in agents if provider})
    if hold := messages.get(HOLD, {"now": False} if run.parent and run.parent.hold else None):
        take_hold(run, hold)
    run.budgets.publish(run.plan.budget)
    if run.journal.document["checkout_baseline"] is None:
        await run.resources.take()  # Before the worktree, which should be cut from the base as it is by then.
    await _ready_checkout(run, agents)
    if run.history.passes:
        await _prepare_pass(run, is_new=request is not None or run.was_interrupted)
    run.rehearsals.clear()
    watch_products(run)
    run.files.follow(run.compiled, run.places)
    scope = top_scope(run)
    await run_graph(scope, world)
    run.journal.linger()  # The run's end follows at once.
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


async def _prepare_pass(run: Run, is_new: bool) -> None:
    """A pass that is taken over counts as new, since its owner may have died in here."""
    if is_new:
        take_edited_cleanups(run)
    if run.history.files.rewind or run.history.files.is_rewind_due:
        await _rewind(run)
    await drop_removed_nodes(run)
    await _give_up_discarded(run)
    if is_new:
        await take_down_discarded(run)
        await set_up_again(run)


async def _give_up_discarded(run: Run) -> None:
    """Close the paused nodes that `--from` or `--rewind` starts over, and cancel their child runs.

    Left until their turn, those runs would still accept answers to questions that no longer count.
    """
    for entry in list(run.history.entries.values()):
        if entry.state in OPEN and not DISCARDS.isdisjoint(entry.trace or ()):
            await discard(run, entry)
            schedule_takeover_retry(run, entry)  # That failure is not its result in this pass.


async def _rewind(run: Run) -> None:
    from wf.engine.resume.rewind import rewind

    await run.seats.lock_checkout()
    await uninterrupted(rewind(run))


async def _ready_checkout(run: Run, agents: list[Expected]) -> None:
    if run.launch.worktree or run.placement:
        from wf.engine.drive.workspace import ready_workspace

        await ready_workspace(run)
    facts = () if run.parent else about_agents(run, agents)
    run.services.observer.driving(run.row, run.plan, run.cwd, facts)
    if run.journal.document["checkout_baseline"] is None:
        await run.seats.lock_checkout()
        run.journal.update_document(checkout_baseline=await run.observe_checkout())
