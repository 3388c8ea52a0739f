"""Reading a run's work, and landing that of its worktree."""

from __future__ import annotations

from typing import Final, NamedTuple

from wf.engine.base.ownership import has_live_owner
from wf.errors import WfError
from wf.host.git.commands import version_error
from wf.host.git.merging import MergeIntent, apply_merge, commit_work, plan_merge, recover_merge
from wf.host.git.worktrees import Workspace, has_landed
from wf.host.patches import patch_of_worktree
from wf.runs.context import Context
from wf.runs.diffs import Tell, host_of, patch_of, predates_checkpoints
from wf.runs.remote.work import bring_branch, remote_diff
from wf.store.rows import ENDED, RunRow

STARTED: Final = "merge_started"
COMPLETED: Final = "merge_completed"
UNDONE: Final = "merge_undone"
MOST_CHILDREN_NAMED = 10
LONGEST_SUBJECT = 72


class Merged(NamedTuple):
    workspace: Workspace
    commit: str | None
    """Where the source branch now stands. None if it held the work already."""


def workspace_of(context: Context, row: RunRow) -> Workspace:
    """The run's worktree on this machine. Raises WfError, saying where the work is, if it has none."""
    if row.document["workspace"] is None:
        raise WfError("no_worktree", f"Run {row.id[:8]} has no worktree: {_where_it_worked(context, row)}")
    return Workspace(**row.document["workspace"])


def diff_of(context: Context, row: RunRow, node: str | None = None, tell: Tell = lambda note: None) -> bytes:
    """A patch of what the run, or one node, has changed. `tell` hears what the reader should know beside it.

    Of a run with a worktree, it is all that a merge would land. The repository is only read, so the run may be live.
    """
    if row.is_remote:
        return remote_diff(context, row, node, tell)
    if node is None and (row.document["workspace"] or predates_checkpoints(context, host_of(context, row))):
        return patch_of_worktree(workspace_of(context, row))
    return patch_of(context, row, node, tell)


def merge_run(context: Context, row: RunRow, force: bool) -> Merged:
    """Safe to repeat. On a conflict or a dirty target, raises WfError with the target unchanged."""
    if _is_live(context, row):
        advice = f"`wf wait {row.id[:8]}` waits for it"
        raise WfError("run_is_live", f"Run {row.id[:8]} is still at work in its worktree. {advice}.")
    if too_old := version_error(context.places.cwd):
        raise too_old
    message = _commit_message(row)
    workspace = bring_branch(context, row, message) if row.is_remote else workspace_of(context, row)
    recovered = _settle_last_merge(context, row)
    if has_landed(workspace):
        return Merged(workspace, recovered)
    if not force and (shortfall := _shortfall(row)):
        advice = f"Read its work with `wf diff {row.id[:8]}`; `wf merge {row.id[:8]} --force` lands it anyway"
        raise WfError("run_not_successful", f"Run {row.id[:8]} {shortfall}. {advice}.")
    if not row.is_remote:
        commit_work(workspace, message)
    if has_landed(workspace):
        return Merged(workspace, recovered)
    intent = plan_merge(workspace)
    context.store.log.note(row.id, STARTED, None, intent._asdict())
    commit = apply_merge(intent)
    context.store.log.note(row.id, COMPLETED, None, intent._asdict())
    return Merged(workspace, commit)


def _shortfall(row: RunRow) -> str | None:
    if row.status == "completed":
        return "completed with the outcome `failed`" if row.document["outcome"] == "failed" else None
    return {"failed": "failed", "cancelled": "was cancelled"}.get(row.status, "is unfinished")


def _is_live(context: Context, row: RunRow) -> bool:
    """An unfinished child goes on whenever its parent does. One that has ended can be merged from its parent."""
    if row.is_remote:
        return row.status in ("pending", "running")
    return has_live_owner(row) or (row.status not in ENDED and has_live_owner(context.store.runs.get(row.root_id)))


def _settle_last_merge(context: Context, row: RunRow) -> str | None:
    """Finish or undo a merge whose end was never recorded. Returns its commit if it went through."""
    last = context.store.log.last(row.id, (STARTED, COMPLETED, UNDONE))
    if last is None or last["event_type"] != STARTED:
        return None
    intent = MergeIntent(*(last["data"][field] for field in MergeIntent._fields))
    is_done = recover_merge(intent)
    context.store.log.note(row.id, COMPLETED if is_done else UNDONE, None, intent._asdict())
    return intent.merge_sha if is_done else None


def _commit_message(row: RunRow) -> str:
    workflow = row.document["workflow_name"]
    subject = row.document["user_message"].replace("\0", "").strip().partition("\n")[0] or f"Apply {workflow}"
    if len(subject) > LONGEST_SUBJECT:
        subject = subject[: LONGEST_SUBJECT - 3] + "..."
    return f"{subject}\n\nFrom run {row.id} of {workflow}."


def _where_it_worked(context: Context, row: RunRow) -> str:
    runs = context.store.runs
    if runs.launch(row.id).get("worktree"):
        return f"it has not got as far as making one. See `wf get {row.id[:8]}`."
    if row.parent_id is not None:
        return f"it works in the checkout of its parent, run {row.parent_id[:8]}."
    place = f"it works in {row.document['working_path']}, where `git diff` shows the changes."
    if children := [child.id[:8] for child in runs.children(row.id) if child.document["workspace"]]:
        more = ", ..." if len(children) > MOST_CHILDREN_NAMED else ""
        return f"{place} These child runs have one: {', '.join(children[:MOST_CHILDREN_NAMED])}{more}"
    return f"{place} A run can be given one at its start (`wf run --worktree`)."
