"""`wf.run`, `wf.resume`, `wf.fork`, `wf.pause` and `wf.steer`."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from signal import Signals
from typing import Any, Literal, TypedDict, Unpack, overload

from wf.api import arguments
from wf.api.building import Workflow, plain_data
from wf.api.reading import Run, places_at
from wf.api.worker_thread import on_worker_thread
from wf.engine.log.readers import Observer
from wf.language.compiler import Compiled, compile_text
from wf.providers.catalog import capabilities
from wf.runs.context import Context
from wf.runs.drive import DEFAULT_STAY_SECONDS, drive, follow
from wf.runs.fork import Forking, fork_run
from wf.runs.resume import Resumption, outlook_document, request_resume
from wf.runs.start import Request, compile_request, start_run
from wf.runs.stepping_in import pause_run, steer_run

logger = logging.getLogger("wf")


class _Warnings(Observer):
    def warn(self, message: str) -> None:
        logger.warning("%s", message)


def run(
    workflow: Workflow | str | os.PathLike[str],
    message: str = "",
    *,
    inputs: Mapping[str, Any] | None = None,
    provider: str | None = None,
    model: str | None = None,
    worktree: bool | None = None,
    base: str | None = None,
    max_parallel: int | None = None,
    conversation: str | None = None,
    key: str | None = None,
    approve: Sequence[str] = (),
    no_sandbox: bool = False,
    stay: float = DEFAULT_STAY_SECONDS,
    cwd: str | os.PathLike[str] | None = None,
) -> Run:
    """Start a run of a `Workflow`, a file or a workflow's name, and return once it has ended or paused.

    The options are those of `wf run`, with `stay` in seconds. A run that fails is returned like any other, so check its
    `status`. One that cannot start raises WfError, and leaves no record.
    """
    if not isinstance(workflow, Workflow):
        arguments.check_path("workflow", workflow, "a wf.Workflow, a file's path or a workflow's name")
    arguments.check_message(message)
    arguments.check_inputs(inputs)
    _check_texts(provider=provider, model=model, base=base, conversation=conversation, key=key)
    _check_flags(worktree=worktree, no_sandbox=no_sandbox)
    arguments.check_names("approve", approve)
    arguments.check_count("max_parallel", max_parallel)
    arguments.check_seconds("stay", stay)
    places = places_at(cwd)
    given = plain_data(inputs or {}, "`inputs`")
    request = Request(
        message, given, provider, model, worktree, base, max_parallel, conversation, key, approve, bool(no_sandbox)
    )

    def start_and_drive(signals: Future[Signals]) -> Run:
        with closing(Context(places)) as context:
            compiled = _compile(context, workflow, request)
            row = start_run(context, compiled, request)
            for warning in compiled.require().warnings:
                logger.warning("%s", warning)
            if key is None:
                drive(context, row, _Warnings(), stay, (compiled, request.overrides), signals=signals)
            else:
                follow(context, row.id, _Warnings(), stay, signals)
            return Run(row.id, places)

    return on_worker_thread(start_and_drive)


class _Resuming(TypedDict, total=False):
    from_node: str | None
    reload: bool
    rewind: bool
    keep: bool
    provider: str | None
    model: str | None
    no_sandbox: bool
    stay: float


@overload
def resume(run: Run, *, dry_run: Literal[False] = False, **options: Unpack[_Resuming]) -> Run: ...
@overload
def resume(run: Run, *, dry_run: Literal[True], **options: Unpack[_Resuming]) -> list[dict[str, Any]]: ...
def resume(
    run: Run,
    *,
    dry_run: bool = False,
    from_node: str | None = None,
    reload: bool = False,
    rewind: bool = False,
    keep: bool = False,
    provider: str | None = None,
    model: str | None = None,
    no_sandbox: bool = False,
    stay: float = DEFAULT_STAY_SECONDS,
) -> Run | list[dict[str, Any]]:
    """Continue a run as `wf resume` does, and return it once it has ended or paused. A refusal raises WfError.

    With `dry_run` nothing changes, and it returns each node's `path`, `verdict` and `reasons`.
    """
    _check_run(run)
    _check_texts(from_node=from_node, provider=provider, model=model)
    _check_flags(dry_run=dry_run, reload=reload, rewind=rewind, keep=keep, no_sandbox=no_sandbox)
    arguments.check_seconds("stay", stay)
    asked = Resumption(from_node, reload, rewind, keep, provider, model, bool(no_sandbox))

    def resume_and_drive(signals: Future[Signals]) -> Run | list[dict[str, Any]]:
        with run._open() as (context, row):
            if dry_run:
                return list(outlook_document(context, row, asked)["nodes"])
            drive(context, row, _Warnings(), stay, request_resume(context, row, asked), signals=signals)
            return run

    return on_worker_thread(resume_and_drive)


def fork(
    run: Run,
    from_node: str,
    *,
    inputs: Mapping[str, Any] | None = None,
    reload: bool = False,
    provider: str | None = None,
    model: str | None = None,
    no_sandbox: bool = False,
    stay: float = DEFAULT_STAY_SECONDS,
) -> Run:
    """Start a new run from a node of `run`, as `wf fork` does, and return it once it has ended or paused."""
    _check_run(run)
    arguments.check_text("from_node", from_node)
    arguments.check_inputs(inputs)
    _check_texts(provider=provider, model=model)
    _check_flags(reload=reload, no_sandbox=no_sandbox)
    arguments.check_seconds("stay", stay)
    asked = Forking(from_node, reload, provider, model, plain_data(inputs or {}, "`inputs`"), bool(no_sandbox))

    def fork_and_drive(signals: Future[Signals]) -> Run:
        with run._open() as (context, first):
            row, compiled = fork_run(context, first, asked)
            drive(context, row, _Warnings(), stay, compiled, signals=signals)
            return Run(row.id, context.places)

    return on_worker_thread(fork_and_drive)


def pause(run: Run, *, now: bool = False) -> Run:
    """Have a run start nothing new until it is resumed, as `wf pause` does. With `now`, return once it has stopped."""
    _check_run(run)
    arguments.check_flag("now", now)

    def request(signals: Future[Signals]) -> None:
        with run._open() as (context, row):
            pause_run(context, row, bool(now))

    on_worker_thread(request)
    return run


def steer(run: Run, text: str, *, node: str | None = None) -> str:
    """Give an agent a message, as `wf steer` does, and return the name of its node. A refusal raises WfError."""
    _check_run(run)
    arguments.check_text("text", text)
    arguments.check_text("node", node, optional=True)
    with run._open() as (context, row):
        return steer_run(context, row, text, node).label


def _check_run(run: object) -> None:
    arguments.check_instance("run", run, Run, "a wf.Run, such as `wf.get` returns")


def _check_texts(**texts: object) -> None:
    for name, text in texts.items():
        arguments.check_text(name, text, optional=True)


def _check_flags(**flags: object) -> None:
    for name, flag in flags.items():
        arguments.check_flag(name, flag)


def _compile(context: Context, workflow: Workflow | str | os.PathLike[str], request: Request) -> Compiled:
    if isinstance(workflow, Workflow):
        return compile_text(workflow.to_yaml(), workflow.name, context.places, capabilities, request.overrides)
    return compile_request(context, os.fspath(workflow), request)
