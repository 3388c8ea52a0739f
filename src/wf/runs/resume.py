"""Asking for a run to go on. The first request goes into its inbox; whoever claims the run next acts on it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from wf.engine.driver import surroundings_of
from wf.engine.launch import Launch, frozen_plan
from wf.engine.ownership import has_live_owner
from wf.engine.reload import reload_request, sites_from
from wf.errors import RefusedError, WfError, WorkflowError
from wf.host.blobs import Blobs
from wf.host.identity import Owner, is_alive, this_process
from wf.language.compiler import Compiled, Overrides, compile_target
from wf.language.diagnostics import closest
from wf.language.places import Places
from wf.language.plan import Plan
from wf.language.walk import all_nodes
from wf.providers.catalog import capabilities
from wf.records.clock import now
from wf.runs.context import Context
from wf.runs.drive import still_live
from wf.runs.preflight import require_ready
from wf.runs.remote import files as remote_files
from wf.runs.start import freeze
from wf.store.rows import Message, RunRow


def request_resume(
    context: Context,
    row: RunRow,
    from_node: str | None = None,
    reload: bool = False,
    warn: Callable[[str], None] = lambda message: None,
) -> tuple[Compiled, Overrides]:
    """Raises RefusedError, having changed nothing, if the run cannot go on. Returns what it will run."""
    _check_resumable(row, is_directed=reload or from_node is not None)
    if row.document["workspace"] and not row.is_remote:
        _check_worktree(row)
    launch = Launch.load(context.store, row.id)
    places = Places(launch.cwd, launch.project, context.home)
    if row.is_remote:
        remote_files.fetch_source(Blobs(), context.home, launch.source)
    request: dict[str, Any] = {"outdated": [], "restarted": []}
    if reload:
        compiled = compile_target(launch.file, places, capabilities, launch.overrides)
        request = reload_request(launch, _before_the_edit(context, launch, compiled, warn), compiled)
        inputs = request["launch"]["inputs"]
    else:
        compiled, inputs = frozen_plan(launch, context.home), dict(launch.inputs)
    if from_node is not None:
        sites = _sites_from(compiled.require(), from_node)
        request |= {key: list(dict.fromkeys(request[key] + sites)) for key in ("outdated", "restarted")}
    if not row.is_remote:
        require_ready(compiled, inputs, surroundings_of(places).env)
    if reload:
        freeze(context, compiled)
    if reload and row.is_remote:
        remote_files.send_source(Blobs(), context.home, compiled.source.digest)
    if row.status == "failed" or reload or from_node is not None:
        _post(context, row, request)
    elif row.status == "paused":
        _answer_a_lone_message(context, row)
    return compiled, launch.overrides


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


def _before_the_edit(context: Context, launch: Launch, new: Compiled, warn: Callable[[str], None]) -> Compiled | None:
    if new.source.digest == launch.source:
        return new
    try:
        old = frozen_plan(launch, context.home)
        old.require()
    except WorkflowError:
        warn(
            "The run's own copy of the workflow is damaged, so there is no telling what changed. All of it runs again."
        )
        return None
    return old


def _sites_from(plan: Plan, node: str) -> list[str]:
    known = [site for site, _ in all_nodes(plan.graph)]
    sites = sites_from(plan.graph, node) if "." not in node or node in known else []
    if not sites:
        meant = closest(node, known)
        hint = f" Did you mean '{meant}'?" if meant else " `wf get RUN` lists its nodes."
        raise RefusedError("unknown_node", f"{plan.name} has no node {node!r}.{hint}")
    return sites


def _answer_a_lone_message(context: Context, row: RunRow) -> None:
    """A question that only asks for a person's attention is answered by their resuming the run."""
    questions = [each for each in context.store.inbox.pending(row.id) if "form" in each]
    if len(questions) == 1 and questions[0]["form"] == "message":
        answer = Message(questions[0]["run_id"], questions[0]["occurrence"], {"text": "", "via": "resume"})
        context.store.inbox.post(row.id, answer)
