"""The launch with which a run goes on after a resume or a fork has changed its terms."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wf.engine.base.launch import Launch, frozen_plan
from wf.engine.context.services import surroundings_of
from wf.language.compiler import Compiled, compile_target
from wf.language.places import Places
from wf.language.plan import NOTHING, Json
from wf.providers.catalog import capabilities
from wf.runs.context import Context
from wf.runs.preflight import require_ready
from wf.runs.start import freeze


def relaunch(
    context: Context,
    launch: Launch,
    reload: bool,
    provider: str | None,
    model: str | None,
    inputs: Mapping[str, Json] = NOTHING,
) -> tuple[Launch, Compiled]:
    """With its workflow. Raises WorkflowError if that is invalid, or if the inputs or the model do not fit it."""
    if reload:
        compiled = compile_target(launch.file, _places(context, launch), capabilities, launch.overrides)
        launch = launch._replace(source=compiled.source.digest)
    else:
        compiled = frozen_plan(launch, context.home)
    plan = compiled.require()
    if reload or inputs:
        launch = launch.with_inputs(plan, {**launch.given_inputs, **inputs})
    if reload:
        freeze(context, compiled)
    if rebound := {key: value for key, value in (("provider", provider), ("model", model)) if value}:
        launch = launch._replace(rebound=rebound if provider else {**(launch.rebound or {}), **rebound})
        frozen_plan(launch.as_rebound(), context.home).require()
    return launch, compiled


def changes_between(earlier: Launch, launch: Launch) -> dict[str, Any]:
    return {key: value for key, value in launch._asdict().items() if repr(value) != repr(getattr(earlier, key))}


def require_runnable(context: Context, launch: Launch, compiled: Compiled) -> None:
    """Raises RefusedError if this machine lacks a provider or a runtime that the run would need."""
    bound = frozen_plan(launch.as_rebound(), context.home) if launch.rebound else compiled
    require_ready(bound, launch, context.home, surroundings_of(_places(context, launch)).env)


def _places(context: Context, launch: Launch) -> Places:
    return Places(launch.cwd, launch.project, context.home)
