"""Removing the worktrees and checkpoints that runs no longer need, and old runs themselves."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from wf.engine.base.ownership import has_live_owner
from wf.errors import WfError
from wf.host.checkpoints.file_reader import SIZE, files_under
from wf.host.git.worktree_files import delete_folder
from wf.host.git.worktrees import Workspace, is_present, remove_worktree, was_removed
from wf.language.places import is_within
from wf.records.clock import epoch_seconds
from wf.runs.context import Context
from wf.runs.diffs import family_of
from wf.store.rows import ENDED, UNFINISHED, RunRow

if TYPE_CHECKING:
    from wf.records.workspace_documents import CleanDocument, Worktree


class _Terms(NamedTuple):
    """What the user asked for, as it bears on one run and those under it."""

    force: bool
    is_named: bool
    is_old: bool


class Cleaned(NamedTuple):
    report: CleanDocument
    checkpoint_bytes: int


def clean(context: Context, named: RunRow | None, force: bool, older_than: float | None) -> Cleaned:
    """Of one run and those under it, or of the whole project. With `older_than`, `force` reaches only the old runs."""
    report: CleanDocument = {"removed": [], "kept": [], "deleted_runs": []}
    checkpoint_bytes = 0
    for top in [named] if named else context.newest():
        is_old = older_than is not None and _ended_before(top, time.time() - older_than)
        family, kept_before = family_of(context, top), len(report["kept"])
        terms = _Terms(force and (is_old or older_than is None), named is not None, is_old)
        for row in reversed(family):
            _clean_worktree(context, row, terms, report)
        # A remote run's record is the only way to its snapshots, which may hold work that has not landed.
        holds_work = len(report["kept"]) > kept_before or (top.is_remote and not force)
        if is_old and not holds_work and _is_untouched_since(context, top):
            checkpoint_bytes += _delete_checkpoints(context, top)
            _delete(context, family)
            report["deleted_runs"].append(top.id)
        elif os.path.lexists(context.folders(top).checkpoints) and _has_lost_its_worktrees(context, top.root_id):
            checkpoint_bytes += _delete_checkpoints(context, top)
    return Cleaned(report, checkpoint_bytes)


def _ended_before(row: RunRow, moment: float) -> bool:
    """A child run is part of its parent's record, and goes only with that."""
    return row.parent_id is None and row.status in ENDED and epoch_seconds(row.document["completed_at"]) <= moment


def _is_untouched_since(context: Context, seen: RunRow) -> bool:
    now = context.store.runs.find(seen.id)
    return now is not None and now.epoch == seen.epoch and not has_live_owner(now)


def _clean_worktree(context: Context, row: RunRow, terms: _Terms, report: CleanDocument) -> None:
    if row.is_remote or row.document["workspace"] is None:
        return
    workspace = Workspace(**row.document["workspace"])
    if was_removed(workspace):
        return
    entry: Worktree = {"run_id": row.id, "path": workspace.path, "branch": workspace.branch}
    try:
        _check_unneeded(context, row, workspace, terms)
        _check_unoccupied(context, row, workspace, terms.force)
        remove_worktree(workspace, terms.force)
    except WfError as error:
        report["kept"].append({**entry, "code": error.code, "reason": error.message})
    else:
        report["removed"].append(entry)


def _check_unneeded(context: Context, row: RunRow, workspace: Workspace, terms: _Terms) -> None:
    """A parent may yet read an ended child's worktree, so the top run decides too. Both are read afresh."""
    force, is_named, is_old = terms
    for run in map(context.store.runs.get, dict.fromkeys((row.root_id, row.id))):
        name, forced = f"run {run.id[:8]}", f"`wf clean {row.id[:8]} --force` removes its worktree anyway"
        if has_live_owner(run):
            raise WfError("run_is_live", f"{name} is still at work")
        if run.status == "paused" and not (force and is_named):
            raise WfError("run_unfinished", f"{name} is paused, and will go on; {forced}")
        if run.status not in ENDED and not force:
            raise WfError("run_unfinished", f"{name} was abandoned, and can be resumed; {forced}")
        if run.status == "failed" and run.parent_id is None and is_present(workspace) and not (force or is_old):
            raise WfError("run_unfinished", f"{name} failed, and can be resumed; {forced}")


def _check_unoccupied(context: Context, row: RunRow, workspace: Workspace, force: bool) -> None:
    """A run that was started from inside a worktree is not one of its family, and force does not reach it."""
    tops = context.store.runs.newest(None, UNFINISHED)
    unfinished = tops + [child for top in (row, *tops) for child in context.unfinished_under(top)]
    for run in unfinished:
        if not is_within(os.path.realpath(run.document["working_path"]), workspace.path):
            continue
        if has_live_owner(run):
            raise WfError("run_is_live", f"run {run.id[:8]} is still at work in {workspace.path}")
        if not (force and run.root_id == row.root_id):
            advice = f"let it finish, or end it with `wf cancel {run.id[:8]}`"
            raise WfError("worktree_in_use", f"run {run.id[:8]} is unfinished, and works in {workspace.path}; {advice}")


def _has_lost_its_worktrees(context: Context, root_id: str) -> bool:
    """Then it cannot be resumed. A run in the user's checkout always can, even one that has completed."""
    root = context.store.runs.find(root_id)
    if root is None or root.is_remote or root.document["workspace"] is None or has_live_owner(root):
        return False
    workspaces = (row.document["workspace"] for row in family_of(context, root))
    return all(was_removed(Workspace(**each)) for each in workspaces if each)


def _delete_checkpoints(context: Context, row: RunRow) -> int:
    """Of the whole family, with what its rewinds saved. Returns their size."""
    folder = context.folders(row).checkpoints
    if not os.path.lexists(folder):
        return 0
    size = sum(stamp[SIZE] for stamp in files_under(folder).values())
    delete_folder(folder)
    return size


def _delete(context: Context, family: list[RunRow]) -> None:
    """The rows go last, so that a clean which is cut short can be repeated."""
    for row in family:
        folders = context.folders(row)
        for folder in (folders.artifacts, folders.node_logs, folders.vault, f"{folders.sessions}/{row.id}"):
            if os.path.lexists(folder):
                delete_folder(folder)
        for file in (folders.transcript, *_session_files(context, row)):
            with suppress(FileNotFoundError):
                os.unlink(file)
    context.store.runs.delete([row.id for row in family])


def _session_files(context: Context, row: RunRow) -> Iterator[str]:
    """The conversations that wf stored for the run's agents. Those of a `--conversation` belong to later runs too."""
    if context.store.runs.launch(row.id).get("conversation") is None:
        for event in context.store.log.read(row.id, provider_events=False):
            if session := event["data"].get("session_id"):
                yield f"{context.folders(row).sessions}/{os.path.basename(session)}.json"
