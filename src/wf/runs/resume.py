"""Asking for a run to go on. The first request goes into its inbox; whoever claims the run next acts on it."""

from __future__ import annotations

from typing import Any, NamedTuple

from wf.engine.base.launch import Launch
from wf.engine.base.masking import sealed
from wf.engine.base.ownership import has_live_owner
from wf.engine.context.run import Run
from wf.engine.resume.forecast import Outlook, by_path
from wf.engine.resume.hand_edits import HandEdits, find_hand_edits
from wf.engine.resume.rewind import plan_rewind
from wf.engine.resume.setting_up import foresee_with_set_ups
from wf.errors import RefusedError, WfError
from wf.host.files.blobs import Blobs
from wf.host.files.vault import Vault
from wf.host.processes.identity import Owner, is_alive, this_process
from wf.language.compiler import Compiled, Overrides
from wf.records.clock import now
from wf.records.file_changes import CHECKOUT, KEPT
from wf.runs.answerers import answerer
from wf.runs.context import Context
from wf.runs.drive import still_live
from wf.runs.holds import lift_hold
from wf.runs.rehearsal import rehearse
from wf.runs.relaunch import changes_between, relaunch, require_runnable
from wf.runs.remote import files as remote_files
from wf.runs.remote.rehearsal import fetch_sources, with_its_files
from wf.store.ids import new_id
from wf.store.rows import Message, RunRow

_WAYS_TO_REDO = "from a node (`wf resume RUN --from NODE`), or with the edited workflow (`wf resume RUN --reload`)"


class EditedByHandError(RefusedError):
    """The refusal `files_changed`, with what a front needs in order to ask instead."""

    def __init__(self, run_id: str, edits: HandEdits) -> None:
        refusal = edits.refusal(run_id)
        super().__init__(refusal.code, refusal.message)
        self.without_flags(refusal.flagless_message)
        self.run_id, self.edits = run_id, edits


class Resumption(NamedTuple):
    from_node: str | None = None
    reload: bool = False
    rewind: bool = False
    keep: bool = False
    """Go on although the run's work has been edited by hand."""
    provider: str | None = None
    model: str | None = None
    no_sandbox: bool = False

    @property
    def is_directed(self) -> bool:
        return self.reload or self.from_node is not None


def request_resume(context: Context, row: RunRow, asked: Resumption) -> tuple[Compiled, Overrides]:
    """Raises RefusedError, having changed nothing, if the run cannot go on. Returns what it will run."""
    vault = context.vault(row)
    launch, compiled, request = _request(context, row, asked, vault)
    if not row.is_remote:
        require_runnable(context, launch, compiled)
    rehearse(context, row, lambda run: _check(context, run, asked), request, compiled)
    if asked.reload and row.is_remote:
        remote_files.send_source(Blobs(), context.home, compiled.source.digest)
    if request is not None:
        _post(context, row, sealed(request, vault))
    if not lift_hold(context, row) and request is None and row.status == "paused":
        _answer_a_lone_message(context, row)
    return compiled, launch.overrides


def foresee_resume(context: Context, row: RunRow, asked: Resumption) -> list[Outlook]:
    """What `request_resume` would lead to. The run and its files stay as they are."""
    _, compiled, request = _request(context, row, asked, context.vault(row))

    async def look_ahead(run: Run) -> list[Outlook]:
        with with_its_files(run):
            if asked.rewind:
                await plan_rewind(run)
            return await foresee_with_set_ups(run)

    return rehearse(context, row, look_ahead, request, compiled)


def outlook_document(context: Context, row: RunRow, asked: Resumption) -> dict[str, Any]:
    """The same, as `wf resume --dry-run --json` prints it."""
    return {"nodes": by_path(foresee_resume(context, row, asked))}


def settle_hand_edits(context: Context, row: RunRow, keep: bool) -> None:
    """For an answer or a wake. Raises EditedByHandError if the work was edited by hand, unless that is to be kept."""
    root = context.store.runs.get(row.root_id)
    if root.status == "paused" and not root.is_remote:
        rehearse(context, root, lambda run: _check(context, run, Resumption(keep=keep)))


def hand_edits_of(context: Context, root: RunRow) -> HandEdits | None:
    """What the refusal `files_changed` is about, for a front that asks in a later request."""

    async def find(run: Run) -> HandEdits | None:
        return _hand_edits(run)

    return rehearse(context, root, find)


def _request(
    context: Context, row: RunRow, asked: Resumption, vault: Vault
) -> tuple[Launch, Compiled, dict[str, Any] | None]:
    """The launch from then on, its workflow, and the request for a new pass unless the present one goes on."""
    if asked.rewind and not asked.is_directed:
        raise RefusedError("bad_usage", f"To rewind, say what runs again: resume it {_WAYS_TO_REDO}.")
    _check_resumable(row, asked.is_directed)
    if row.document["workspace"] and not row.is_remote:
        _check_worktree(row)
    earlier = Launch.load(context.store, row.id, vault)
    if row.is_remote:
        fetch_sources(context, row)
    launch, compiled = relaunch(context, earlier, asked.reload, asked.provider, asked.model)
    launch = launch._replace(no_sandbox=launch.no_sandbox or asked.no_sandbox)
    if not (row.status == "failed" or asked.is_directed or asked.provider or asked.model or asked.no_sandbox):
        return launch, compiled, None
    changes = changes_between(earlier, launch)
    return launch, compiled, {"launch": changes, "from": asked.from_node, "rewind": asked.rewind}


def _hand_edits(run: Run) -> HandEdits | None:
    # What changed under a run that died at work is taken for its own doing. So is what a set-up left half done.
    is_own_doing = run.row.status == "running" or (run.launch.worktree and not run.history.workspace_ready)
    return None if is_own_doing else find_hand_edits(run)


async def _check(context: Context, run: Run, asked: Resumption) -> None:
    edits = _hand_edits(run)
    if edits and not (asked.keep or asked.from_node):
        raise EditedByHandError(run.id, edits)
    if asked.rewind:
        with with_its_files(run):
            await plan_rewind(run)
    if edits:
        kept_by = answerer(context, "keep edits that were made outside the run's nodes")
        for run_id, files, _, before, after in edits.checkouts:
            change = {"id": new_id(), "place": CHECKOUT, "before": before, "after": after, "by": []}
            choice = {"files": files, "from": asked.from_node, "kept_by": kept_by}
            run.store.log.note(run_id, KEPT, None, change | choice)


def _post(context: Context, row: RunRow, request: dict[str, Any]) -> None:
    def stands(earlier: dict[str, Any]) -> bool:
        """A worker will come for it; on one machine, only its sender will."""
        if row.is_remote:
            return request != {key: value for key, value in earlier.items() if key not in signature}
        return "sender" in earlier and is_alive(Owner(**earlier["sender"]), earlier["sent_at"])

    signature = {"sender": this_process()._asdict(), "sent_at": now()}
    if not context.store.inbox.post_resume(row.id, row.epoch, request | signature, stands):
        advice = f"Follow it (`wf logs {row.id[:8]} --follow`)"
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
        raise RefusedError("not_resumable", f"{name} has completed. To redo part of it, resume it {_WAYS_TO_REDO}.")


def _check_worktree(row: RunRow) -> None:
    """Going on without it would only fail, and turn a completed run into a failed one."""
    from wf.host.git.worktrees import Workspace, require_present

    try:
        require_present(Workspace(**row.document["workspace"]))
    except WfError as error:
        raise RefusedError(error.code, f"Run {row.id[:8]} cannot go on: {error.message}.") from error


def _answer_a_lone_message(context: Context, row: RunRow) -> None:
    """A question that only asks for a person's attention is answered by their resuming the run."""
    questions = [each for each in context.store.inbox.pending(row.id) if "form" in each]
    if len(questions) == 1 and questions[0]["form"] == "message":
        answer = {"text": "", "via": "resume", "by": answerer(context, "answer a question")}
        context.store.inbox.post(row.id, Message(questions[0]["run_id"], questions[0]["occurrence"], answer))
