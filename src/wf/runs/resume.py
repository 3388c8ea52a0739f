"""Asking for a run to go on. The first request goes into its inbox; whoever claims the run next acts on it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

from wf.engine.driver import Driver, surroundings_of
from wf.engine.forecast import Outlook, forecast
from wf.engine.hand_edits import find_hand_edits
from wf.engine.launch import Launch, frozen_plan
from wf.engine.migration import migrate
from wf.engine.observer import Observer
from wf.engine.ownership import has_live_owner
from wf.engine.passes import begin_pass
from wf.engine.rewind import plan_rewind
from wf.engine.run import Run
from wf.errors import RefusedError, WfError
from wf.host.blobs import Blobs
from wf.host.identity import Owner, is_alive, this_process
from wf.language.compiler import Compiled, Overrides, compile_target
from wf.language.places import Places
from wf.providers.catalog import capabilities
from wf.records.clock import now
from wf.records.file_changes import CHECKOUT, KEPT
from wf.runs.context import Context
from wf.runs.drive import still_live
from wf.runs.preflight import require_ready
from wf.runs.remote import files as remote_files
from wf.runs.start import freeze
from wf.store.ids import new_id
from wf.store.rows import Message, RunRow

T = TypeVar("T")


class Resumption(NamedTuple):
    from_node: str | None = None
    reload: bool = False
    rewind: bool = False
    keep: bool = False
    """Go on although the run's work has been edited by hand."""
    provider: str | None = None
    model: str | None = None

    @property
    def is_directed(self) -> bool:
        return self.reload or self.from_node is not None


def request_resume(context: Context, row: RunRow, asked: Resumption) -> tuple[Compiled, Overrides]:
    """Raises RefusedError, having changed nothing, if the run cannot go on. Returns what it will run."""
    launch, compiled, request = _request(context, row, asked)
    if not row.is_remote:
        bound = frozen_plan(launch.as_rebound(), context.home) if launch.rebound else compiled
        require_ready(bound, launch.inputs, surroundings_of(Places(launch.cwd, launch.project, context.home)).env)
    _rehearse(context, row, compiled, request, lambda run: _check(run, asked))
    if asked.reload and row.is_remote:
        remote_files.send_source(Blobs(), context.home, compiled.source.digest)
    if request is not None:
        _post(context, row, request)
    elif row.status == "paused":
        _answer_a_lone_message(context, row)
    return compiled, launch.overrides


def foresee_resume(context: Context, row: RunRow, asked: Resumption) -> list[Outlook]:
    """What `request_resume` would lead to. The run and its files stay as they are."""
    _, compiled, request = _request(context, row, asked)

    async def look_ahead(run: Run) -> list[Outlook]:
        if asked.rewind:
            await plan_rewind(run)
        return await forecast(run)

    return _rehearse(context, row, compiled, request, look_ahead)


def settle_hand_edits(context: Context, row: RunRow, keep: bool) -> None:
    """For an answer or a wake. Raises RefusedError if the work was edited by hand, unless that is to be kept."""
    root = context.store.runs.get(row.root_id)
    if root.status == "paused" and not root.is_remote:
        _rehearse(context, root, None, None, lambda run: _check(run, Resumption(keep=keep)))


def _request(context: Context, row: RunRow, asked: Resumption) -> tuple[Launch, Compiled, dict[str, Any] | None]:
    """The launch from then on, its workflow, and the request for a new pass unless the present one goes on."""
    if asked.rewind and not asked.is_directed:
        raise RefusedError("invalid_request", "--rewind needs --from NODE or --reload, to say what runs again.")
    _check_resumable(row, asked.is_directed)
    if row.document["workspace"] and not row.is_remote:
        _check_worktree(row)
    launch = earlier = Launch.load(context.store, row.id)
    if row.is_remote:
        remote_files.fetch_source(Blobs(), context.home, launch.source)
    if asked.reload:
        places = Places(launch.cwd, launch.project, context.home)
        compiled = compile_target(launch.file, places, capabilities, launch.overrides)
        launch = launch._replace(source=compiled.source.digest).with_inputs(compiled.require(), launch.given_inputs)
        freeze(context, compiled)
    else:
        compiled = frozen_plan(launch, context.home)
        compiled.require()
    if rebound := {key: value for key, value in (("provider", asked.provider), ("model", asked.model)) if value}:
        launch = launch._replace(rebound=rebound if asked.provider else {**(launch.rebound or {}), **rebound})
        frozen_plan(launch.as_rebound(), context.home).require()
    if not (row.status == "failed" or asked.is_directed or rebound):
        return launch, compiled, None
    changes = {key: value for key, value in launch._asdict().items() if repr(value) != repr(getattr(earlier, key))}
    return launch, compiled, {"launch": changes, "from": asked.from_node, "rewind": asked.rewind}


def _rehearse(
    context: Context,
    row: RunRow,
    compiled: Compiled | None,
    request: dict[str, Any] | None,
    work: Callable[[Run], Awaitable[T]],
) -> T:
    """Do `work` on the run as it would stand once the request had been taken."""

    async def rehearse() -> T:
        run = Run(Driver(context.store, context.home, Observer()), row, None, is_rehearsal=True)
        if compiled:
            run.driver.plans[compiled.source.digest, run.launch.overrides] = compiled
        migrate(run)
        if request is not None:
            begin_pass(run, request)
        return await work(run)

    return asyncio.run(rehearse())


async def _check(run: Run, asked: Resumption) -> None:
    # What changed under a run that died at work is taken for its own doing.
    edits = None if run.row.status == "running" else find_hand_edits(run)
    if edits and not (asked.keep or asked.from_node):
        raise edits.refusal(run.id)
    if asked.rewind and not run.row.is_remote:
        await plan_rewind(run)
    if edits:
        change = {"id": new_id(), "place": CHECKOUT, "before": edits.before, "after": edits.after, "by": []}
        run.store.log.note(run.id, KEPT, None, {**change, "files": edits.files, "from": asked.from_node})


def _post(context: Context, row: RunRow, request: dict[str, Any]) -> None:
    def stands(earlier: dict[str, Any]) -> bool:
        """A worker will come for it; on one machine, only its sender will."""
        if row.is_remote:
            return request != {key: value for key, value in earlier.items() if key not in signature}
        return "sender" in earlier and is_alive(Owner(**earlier["sender"]), earlier["sent_at"])

    signature = {"sender": this_process()._asdict(), "sent_at": now()}
    if not context.store.inbox.post_resume(row.id, row.epoch, request | signature, stands):
        advice = f"`wf logs {row.id[:8]} --follow` follows it"
        raise RefusedError("run_is_live", f"Another command has already resumed run {row.id[:8]}. {advice}.")


def _check_resumable(row: RunRow, is_directed: bool) -> None:
    name = f"Run {row.id[:8]}"
    if row.parent_id is not None:
        raise RefusedError("child_run", f"{name} is a child run. `wf resume {row.root_id[:8]}` continues it too.")
    # Between owners, a remote run may be claimed at any moment, and a request for the epoch before would be lost.
    if has_live_owner(row) or (is_directed and row.is_remote and row.status in ("pending", "running")):
        raise still_live(row)
    if row.status == "cancelled":
        raise RefusedError("not_resumable", f"{name} was cancelled, which is final. Start a new run.")
    if row.status == "completed" and not is_directed:
        raise RefusedError("not_resumable", f"{name} has completed. To redo part of it, pass --from NODE or --reload.")


def _check_worktree(row: RunRow) -> None:
    """Going on without it would only fail, and turn a completed run into a failed one."""
    from wf.host.worktrees import Workspace, require_present

    try:
        require_present(Workspace(**row.document["workspace"]))
    except WfError as error:
        raise RefusedError(error.code, f"Run {row.id[:8]} cannot go on: {error.message}.") from error


def _answer_a_lone_message(context: Context, row: RunRow) -> None:
    """A question that only asks for a person's attention is answered by their resuming the run."""
    questions = [each for each in context.store.inbox.pending(row.id) if "form" in each]
    if len(questions) == 1 and questions[0]["form"] == "message":
        answer = Message(questions[0]["run_id"], questions[0]["occurrence"], {"text": "", "via": "resume"})
        context.store.inbox.post(row.id, answer)
