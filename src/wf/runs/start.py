"""Starting a run: everything that could refuse it comes first, so a refusal leaves no trace."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wf.engine.base.launch import Launch, create_run, worktree_base
from wf.engine.context.services import surroundings_of
from wf.errors import RefusedError, WfError
from wf.host.files.folders import sources_folder
from wf.host.git.branches import check_base, check_can_branch, default_base_branch
from wf.host.git.commands import find_root
from wf.host.git.projects import filing_path
from wf.host.processes.identity import this_process
from wf.language.compiler import Compiled, Overrides, compile_target
from wf.language.plan import NOTHING, Child, Gate, Json, Loop, LoopGroup, Node, OutputRef, Plan, Question
from wf.language.walk import all_nodes
from wf.providers.catalog import capabilities
from wf.records.span_ids import inherited_traceparent
from wf.records.wording import some_of
from wf.runs.answerers import answerer
from wf.runs.context import Context
from wf.runs.preflight import require_ready
from wf.store.ids import derived_id, new_id
from wf.store.rows import RunRow


class Request(NamedTuple):
    message: str = ""
    inputs: Mapping[str, Json] = NOTHING
    """Strings are converted to their inputs' declared types."""
    provider: str | None = None
    model: str | None = None
    worktree: bool | None = None
    base: str | None = None
    max_parallel: int | None = None
    conversation: str | None = None
    key: str | None = None
    """There is only ever one run for a workflow and a key."""
    approve: Sequence[str] = ()
    no_sandbox: bool = False
    cut_from: str | None = None
    """The ref that the worktree starts at, if not `base` itself."""

    @property
    def overrides(self) -> Overrides:
        return Overrides(self.provider, self.model)


def compile_request(context: Context, target: str, request: Request) -> Compiled:
    return compile_target(target, context.places, capabilities, request.overrides)


def start_run(context: Context, compiled: Compiled, request: Request) -> RunRow:
    """Store a pending run. Whoever drives it is a separate matter. With a key, it may be one that exists."""
    context.require_outside_sandbox()
    if earlier := run_with_key(context, compiled, request):
        return earlier
    launch, plan = plan_launch(context, compiled, request), compiled.require()
    launch = launch._replace(worktree=wants_worktree(context, plan, request))
    require_ready(compiled, launch, context.home, surroundings_of(context.places).env)
    check_notifiers(context, plan, is_sent_here=True)
    if launch.worktree:
        try:
            check_can_branch(launch.cwd)
            check_base(launch.cwd, launch.worktree_base, plan.config.remote)
        except WfError as error:
            raise RefusedError(error.code, error.message) from error
    store = context.store
    freeze(context, compiled)
    row = create_run(
        store,
        context.home,
        run_id_for(context, compiled, request),
        plan,
        launch,
        context.new_masker(),
        this_process()._asdict(),
    )
    return store.runs.get(row.id) if request.key else row


def run_with_key(context: Context, compiled: Compiled, request: Request) -> RunRow | None:
    if request.key is None:
        return None
    run_id = run_id_for(context, compiled, request)
    return context.store.runs.find(run_id)


def check_notifiers(context: Context, plan: Plan, is_sent_here: bool) -> None:
    if plan.notify:
        from wf.runs.notifiers import require_sound

        require_sound(plan.notify, {**surroundings_of(context.places).env, **plan.config.env}, is_sent_here)


def run_id_for(context: Context, compiled: Compiled, request: Request) -> str:
    """The id follows from a key, so the store's unique ids keep a second start from making a second run."""
    if request.key is None:
        return new_id()
    if not request.key.strip():
        raise RefusedError("bad_usage", "The key is empty.")
    project = filing_path(context.home, context.places.project) or context.places.project
    return derived_id(json.dumps(["key", project, compiled.require().name, request.key]))


def _gates_named(compiled: Compiled, names: Sequence[str]) -> list[str]:
    """Raises RefusedError for a name that is no gate's. One in a child run is `child.gate`."""
    if not names:
        return []
    plans = compiled.plans
    gates = [[site for site, node in all_nodes(plan.graph) if _can_be_approved(node)] for plan in plans]
    callers = [site for site, node in all_nodes(plans[0].graph) if isinstance(node.action, Child)]
    known = [*gates[0], *(f"{caller}.{site}" for caller in callers for sites in gates[1:] for site in sites)]
    if unknown := [name for name in names if name not in known]:
        choices = f"It has: {some_of(known)}." if known else "It has none."
        raise RefusedError("unknown_node", f"{plans[0].name} has no gate {unknown[0]!r} to approve. {choices}")
    return list(names)


def _can_be_approved(node: Node) -> bool:
    action = node.action
    if isinstance(action, Gate):
        return not action.decisions or any(each.id == "approve" for each in action.decisions)
    if isinstance(action, Question) and action.form == "select":
        return isinstance(action.options, OutputRef) or any(each.id == "approve" for each in action.options)
    if isinstance(action, Question):
        return action.form != "multi_select"
    return isinstance(action, Loop | LoopGroup) and bool(action.control.gate_message)


def plan_launch(context: Context, compiled: Compiled, request: Request) -> Launch:
    """The launch of a run in the working directory, with its inputs checked."""
    plan, cwd = compiled.require(), context.places.cwd
    base_branch = request.base or plan.config.base_branch or default_base_branch(cwd, plan.config.remote)
    return Launch(
        source=compiled.source.digest,
        file=compiled.source.entry,
        cwd=cwd,
        project=context.places.project,
        filed_under=filing_path(context.home, context.places.project),
        inputs=NOTHING,
        message=request.message,
        provider=request.provider,
        model=request.model,
        max_parallel=request.max_parallel,
        base_branch=base_branch,
        worktree_base=request.cut_from or request.base or worktree_base(plan, base_branch),
        conversation=request.conversation,
        key=request.key,
        traceparent=inherited_traceparent(),
        approved=_gates_named(compiled, request.approve),
        approved_by=answerer(context, "approve a gate") if request.approve else None,
        no_sandbox=request.no_sandbox,
    ).with_inputs(plan, request.inputs)


def freeze(context: Context, compiled: Compiled) -> None:
    try:
        os.makedirs(context.home, mode=0o700, exist_ok=True)
        compiled.source.freeze(sources_folder(context.home))
    except OSError as error:
        raise WfError("home_unwritable", f"Cannot copy the workflow's files to {context.home}: {error}.") from error


def wants_worktree(context: Context, plan: Plan, request: Request) -> bool:
    if plan.worktree is not None and request.worktree not in (None, plan.worktree):
        flag, setting = ("--no-worktree", "true") if plan.worktree else ("--worktree", "false")
        conflict = f"goes against `worktree.enabled: {setting}` in {plan.name}."
        raise RefusedError("worktree_conflict", f"{flag} {conflict}").without_flags(
            f"Where you chose to work {conflict}"
        )
    chosen = plan.worktree if request.worktree is None else request.worktree
    return plan.dialect == "archon" and find_root(context.places.cwd) is not None if chosen is None else chosen
