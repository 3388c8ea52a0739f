"""Starting a run: everything that could refuse it comes first, so a refusal leaves no trace."""

from __future__ import annotations

import os
from collections.abc import Mapping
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
from wf.language.plan import NOTHING, Json, Plan
from wf.providers.catalog import capabilities
from wf.runs.context import Context
from wf.runs.preflight import require_ready
from wf.store.ids import new_id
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
    no_sandbox: bool = False

    @property
    def overrides(self) -> Overrides:
        return Overrides(self.provider, self.model)


def compile_request(context: Context, target: str, request: Request) -> Compiled:
    return compile_target(target, context.places, capabilities, request.overrides)


def start_run(context: Context, compiled: Compiled, request: Request) -> RunRow:
    """Store a pending run. Whoever drives it is a separate matter."""
    context.require_outside_sandbox()
    launch, plan = plan_launch(context, compiled, request), compiled.require()
    launch = launch._replace(worktree=wants_worktree(context, plan, request))
    require_ready(compiled, launch, context.home, surroundings_of(context.places).env)
    if launch.worktree:
        try:
            check_can_branch(launch.cwd)
            check_base(launch.cwd, launch.worktree_base, plan.config.remote)
        except WfError as error:
            raise RefusedError(error.code, error.message) from error
    store = context.store
    freeze(context, compiled)
    return create_run(store, context.home, new_id(), plan, launch, context.new_masker(), this_process()._asdict())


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
        worktree_base=request.base or worktree_base(plan, base_branch),
        conversation=request.conversation,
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
        raise RefusedError("worktree_conflict", f"{flag} goes against `worktree.enabled: {setting}` in {plan.name}.")
    chosen = plan.worktree if request.worktree is None else request.worktree
    return plan.dialect == "archon" and find_root(context.places.cwd) is not None if chosen is None else chosen
