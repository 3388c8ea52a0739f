"""Copies a run, and the runs under it, under new ids. The copy shares nothing that either could change."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from glob import escape, glob
from typing import Any, NamedTuple

from wf.engine.base.launch import Launch, frozen_plan
from wf.engine.base.masking import (
    masked_document,
    sealed,
    sealed_event,
    sealed_launch,
    unsealed,
    unsealed_event,
)
from wf.engine.context.run import Run
from wf.engine.drive.workspace import make_worktree, restore_checkpoint, worktree_place
from wf.engine.log.journal import fold_history
from wf.errors import WfError
from wf.host.checkpoints.checkout import Checkout
from wf.host.checkpoints.places import copy_store
from wf.host.files.folders import RunFolders, run_folders
from wf.host.files.typed_artifacts import METADATA_SUFFIX, NODES_FOLDER
from wf.host.files.vault import Vault
from wf.host.files.writing import write_atomically
from wf.host.git.branches import HEADS
from wf.host.git.commands import git
from wf.host.git.worktree_files import delete_folder
from wf.host.git.worktrees import Workspace, is_present, remove_worktree
from wf.language.plan import Plan
from wf.providers.catalog import capabilities
from wf.records.clock import now
from wf.records.conversations import IS_HELD
from wf.records.events import Event, path_of
from wf.records.file_changes import CHECKOUT, FileHistory
from wf.runs.context import Context
from wf.runs.diffs import family_of
from wf.runs.rehearsal import rehearse
from wf.runs.relocation import UUID, Relocation
from wf.runs.restamping import digests_after_moving
from wf.store.copies import Copy
from wf.store.ids import child_id_of, new_id
from wf.store.rows import ENDED, Change, RunRow

BOUND_TO_A_FOLDER = ("opencode",)
"""The providers that fork a session only in the folder where it began. Elsewhere the call does not return."""
NOT_INHERITED: dict[str, Any] = {"key": None, "approved": ()}
"""They were given for the first run alone."""


class _Original(NamedTuple):
    row: RunRow
    launch: Launch
    plan: Plan
    log: list[Event]
    files: FileHistory


class FamilyCopy:
    """Making one only reads. `make_files` then writes everything but the store, and `remove_files` undoes that."""

    def __init__(self, context: Context, top: RunRow, vault: Vault) -> None:
        self._context, self._vault, self.id = context, vault, new_id()
        self._originals = [self._read(row) for row in family_of(context, top)]
        self._ids = {top.id: self.id}
        self._started_by: dict[str, str] = {}
        self._session_files: list[str] = []
        for original in self._originals:
            self._name_anew(original)
        self._workspaces: dict[str, Workspace] = {}
        """By the original's id."""
        self._made: list[Workspace] = []
        self._relocation = Relocation(self._ids, self._places())
        self.warnings: list[str] = []

    @property
    def run_ids(self) -> list[str]:
        return [self._ids[each.row.id] for each in self._originals]

    def make_files(self) -> None:
        top = self._originals[0]
        theirs, ours = self._context.folders(top.row), self._folders(top.row)
        copy_store(theirs.checkpoints, ours.checkpoints)
        _copy_folder(theirs.node_logs, ours.node_logs)
        _copy_folder(theirs.vault, ours.vault)
        for file in self._session_files:
            self._copy_session(file)
        for original in self._originals:
            artifacts = self._folders(original.row).artifacts
            _copy_folder(self._context.folders(original.row).artifacts, artifacts)
            for file in glob(f"{escape(artifacts)}/{NODES_FOLDER}/*{METADATA_SUFFIX}"):
                self._move_metadata(file)
            workspace = original.row.document["workspace"]
            if original is top or (workspace and is_present(Workspace(**workspace))):
                self._make_worktree(original)

    def remove_files(self) -> None:
        for workspace in reversed(self._made):
            # Its branch goes too only if that is back at the commit which it was cut from.
            with suppress(WfError, OSError):
                git(workspace.path, "update-ref", HEADS + workspace.branch, workspace.base_sha)
            with suppress(WfError, OSError):
                remove_worktree(workspace, force=True)
        folders = [self._folders(each.row) for each in self._originals]
        for folder in (
            folders[0].checkpoints,
            folders[0].node_logs,
            folders[0].vault,
            *(each.artifacts for each in folders),
        ):
            with suppress(OSError):
                delete_folder(folder)
        for file in self._session_files:
            with suppress(OSError):
                os.unlink(self._relocation.moved(file))

    def records(self) -> list[Copy]:
        """Each comes after its parent's. Call once the files are made."""
        lost = {session for each in self._originals for session in _sessions_that_cannot_fork(each)}
        if lost:
            self.warnings.append("Some earlier sessions are with a provider that cannot fork, so they are left behind.")
        for original in self._originals:
            self._learn_digests(original, lost)
        return [self._record(original, lost) for original in self._originals]

    def sealed(self, records: list[Copy], request: dict[str, Any]) -> tuple[list[Copy], dict[str, Any]]:
        """The records, and the request for the copy's first pass, as they are to be stored."""
        vault = Vault(self._context.home, records[0].row, self._vault.masker)
        vault.is_in_use = self._vault.is_in_use
        records = [each._replace(launch=sealed_launch(each.launch, vault)) for each in records]
        records[0].row.document.update(masked_document(records[0].row.document, vault.masker))
        request = sealed(request, vault)
        for change in (each.change for each in records):
            change.events = [sealed_event(event, vault) for event in change.events]
        return records, request

    def _read(self, row: RunRow) -> _Original:
        store, launch = self._context.store, Launch.load(self._context.store, row.id, self._vault)
        plan = frozen_plan(launch, self._context.home).require()
        log = [unsealed_event(event, self._vault) for event in store.log.read(row.id, as_stored=True)]
        return _Original(row, launch, plan, log, fold_history(store, row.id).files)

    def _folders(self, row: RunRow) -> RunFolders:
        return run_folders(self._context.home, row.project, self._ids[row.id], self.id)

    def _name_anew(self, original: _Original) -> None:
        """Child runs are found by their caller's invocation, and pauses by their occurrence, across all runs."""
        calls: dict[tuple[str, str], str] = {}
        for event in original.log:
            data = event["data"]
            instances: list[dict[str, Any]] = []
            if "occurrence" in data:
                self._ids.setdefault(data["occurrence"], new_id())
            if "session_id" in data:
                self._name_session(self._context.folders(original.row).sessions, data["session_id"])
            if "invocation" in data and data["node"]["kind"] == "workflow":
                call = calls[path_of(event), str(data["invocation"]["loopPath"])] = data["invocation"]["id"]
                instances = [{}]
            elif event["event_type"] == "fan_out_children":
                call, instances = calls[path_of(event), str(data["loopPath"])], data["instances"]
            for index, instance in enumerate(instances):
                child, new_call = child_id_of(call, instance, index), self._ids.setdefault(call, new_id())
                self._ids[child], self._started_by[child] = child_id_of(new_call, instance, index), new_call

    def _name_session(self, folder: str, session: str | None) -> None:
        """Those that wf stores are copied, since they name the old paths, and are deleted with their run."""
        while session and session not in self._ids and re.fullmatch(UUID, session):
            if not os.path.isfile(file := f"{folder}/{session}.json"):
                return
            self._ids[session] = new_id()
            self._session_files.append(file)
            session = next(_records_in(file), {}).get("parent")

    def _places(self) -> dict[str, str]:
        home, top = self._context.home, self._originals[0]
        places = {home: home}  # It may lie inside the checkout, and does not move with that.
        for original in self._originals:
            row, earlier = original.row, original.row.document["workspace"]
            if earlier or original is top:
                path, branch = worktree_place(original.plan, original.launch, self._folders(row), self._ids[row.id])
                places[row.document["working_path"]] = path
                if earlier:
                    places[earlier["branch"]] = branch
                    source = places.get(earlier["source_branch"], earlier["source_branch"])
                    self._workspaces[row.id] = Workspace(
                        path, branch, earlier["base_sha"], source, earlier["repository"]
                    )
        return places

    def _make_worktree(self, original: _Original) -> None:
        row, folders = original.row, self._folders(original.row)
        if planned := self._workspaces.get(row.id):
            base, source = planned.base_sha, planned.source_branch
        else:
            first = next(each.after for each in original.files.changes if each.place == CHECKOUT and each.after)
            base, source = first["head"] or "HEAD", first["branch"]
        launch = original.launch._replace(**self._moved_launch(original))._replace(worktree_base=base)
        made = make_worktree(original.plan, launch, folders, self._ids[row.id], self.warnings.append)
        self._made.append(made)
        self._workspaces[row.id] = made._replace(source_branch=source)
        if state := original.files.latest.get(CHECKOUT):
            checkout = Checkout(made.path, folders.checkpoints, [self._context.home, folders.artifacts])
            restore_checkpoint(checkout, self._relocation.moved(state))

    def _moved_launch(self, original: _Original) -> dict[str, Any]:
        """What a person gave the top-level run stays as they typed it."""
        launch = original.launch
        if original.row.parent_id is None:
            return {"worktree": True, **NOT_INHERITED}
        moved = self._relocation.moved({key: getattr(launch, key) for key in ("cwd", "inputs", "message", "ancestors")})
        return {**moved, **NOT_INHERITED, "upstream": launch.upstream and self._relocation.restamped(launch.upstream)}

    def _learn_digests(self, original: _Original, lost: set[str]) -> None:
        log = (each for each in original.log if each["event_type"] != "provider_event")
        events, launch = self._relocation.events(log, lost), self._moved_launch(original)

        async def compare(run: Run) -> None:
            self._relocation.digests.update(digests_after_moving(run, events, launch))

        rehearse(self._context, original.row, compare)

    def _record(self, original: _Original, lost: set[str]) -> Copy:
        row, moved, change = original.row, self._relocation.moved, Change()
        change.events = list(self._relocation.events(original.log, lost))
        status, document = row.status, {**moved(row.document), "user_message": row.document["user_message"]}
        if row.parent_id is None:
            status = "pending"
            document |= {"started_at": now(), "completed_at": None, "outcome": None}
            document["metadata"] = {"terminal_graph": document["metadata"]["terminal_graph"]}
        elif status == "cancelled" == self._originals[0].row.status:
            status = "failed"  # It was only cancelled along with the first run, and the copy may need it to go on.
            _end_as_failed(change.events)
        elif status not in ENDED:
            change.pauses = {each["occurrence"]: each for each in moved(self._context.store.inbox.pauses_of(row.id))}
        if workspace := self._workspaces.get(row.id):
            document |= {"workspace": workspace._asdict(), "working_path": workspace.path}
        # Every file in a new worktree is newer than the old baseline, and would pass for a product of the run.
        document |= {"checkout_baseline": None, "metadata": {**document["metadata"], "forked_from": row.id}}
        document["metadata"].pop(IS_HELD, None)
        copy = RunRow(
            self._ids[row.id], row.project, self.id, moved(row.parent_id), status, document, row.schema_version
        )
        launch = {**unsealed(self._context.store.runs.launch(row.id), self._vault), **self._moved_launch(original)}
        return Copy(copy, launch, self._started_by.get(row.id), change)

    def _copy_session(self, file: str) -> None:
        lines = (f"{json.dumps(self._relocation.moved(record))}\n".encode() for record in _records_in(file))
        write_atomically(self._relocation.moved(file), lines)

    def _move_metadata(self, path: str) -> None:
        """A file that is not JSON is no more use in the copy than it was."""
        with suppress(ValueError), open(path, "rb") as file:
            write_atomically(path, [json.dumps(self._relocation.moved(json.load(file))).encode()])


def _records_in(session_file: str) -> Iterator[dict[str, Any]]:
    """Up to a line that a kill cut short."""
    with suppress(ValueError), open(session_file, "rb") as file:
        yield from map(json.loads, file)


def _sessions_that_cannot_fork(original: _Original) -> Iterator[str]:
    """Continuing one would add to the first run's conversation."""
    providers: dict[str, str] = {}
    for event in original.log:
        data = event["data"]
        if "invocation" in data and "provider" in data:
            providers[path_of(event)] = data["provider"]
        if "session_id" in data and (name := providers.get(path_of(event))):
            can = capabilities(name, original.plan.config.assistants.get(name, {}))
            if name in BOUND_TO_A_FOLDER or not (can and can.forks):
                yield data["session_id"]


def _end_as_failed(events: Iterable[Event]) -> None:
    for event in (each for each in events if each["event_type"] == "workflow_cancelled"):
        data = event["data"]
        event["event_type"], data["error"] = "workflow_failed", data.pop("reason")
        data["terminal_record"]["status"] = "failed"


def _copy_folder(source: str, target: str) -> None:
    if os.path.isdir(source):
        shutil.copytree(source, target, symlinks=True)
