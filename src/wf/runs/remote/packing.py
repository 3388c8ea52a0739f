"""Makes snapshots, and sends off what is new in them. Everything here blocks."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

from wf.errors import WfError
from wf.host.checkpoints.checkout import Checkout
from wf.host.checkpoints.file_reader import REPOSITORY, TOO_LARGE, cause_of, unkept
from wf.host.checkpoints.git_view import GitView
from wf.host.checkpoints.object_store import Entry, Tree, format_of
from wf.host.checkpoints.transfer import Changes, Depot
from wf.host.files.blobs import Blobs
from wf.host.files.folders import private_folder
from wf.host.git.commands import commit_of
from wf.host.git.remotes import Anchor
from wf.records.file_changes import State
from wf.records.snapshots import EXECUTABLE
from wf.runs.remote.snapshots import MovedBranches, Snapshot, objects_of, of_commit

WITHHELD = ".env"
"""Such a file holds keys, and nodes get those of their worker."""


def pack_start(blobs: Blobs, root: str, home: str, anchor: Anchor, with_uncommitted: bool) -> Snapshot:
    """Of the user's checkout, whose HEAD is the anchor if its uncommitted work is wanted. Nothing there changes."""
    with private_folder("start-") as store:
        depot = Depot(blobs, store, root, format_of(anchor.commit))
        clean = of_commit(depot, anchor.commit, anchor)
        return send(depot, _with_uncommitted(depot, clean, home), clean) if with_uncommitted else clean


def pack_next(
    depot: Depot, previous: Snapshot, state: State, moved: MovedBranches | None, passed: Iterable[State]
) -> Snapshot:
    """Of the checkout that the depot's repository is. The `passed` states go too, for rewinds and diffs."""
    changes = depot.changes(previous.files, state["files"])
    kept = {path: note for path, note in previous.unkept.items() if path not in changes}
    staged = depot.git("ls-tree", "--object-only", state["index"], "0").decode().strip() or depot.objects.empty_tree
    notes = kept | _send_unkept(depot, previous.anchor, changes)
    snapshot = Snapshot(state, staged, previous.anchor, previous.parcel, None, notes, moved)
    return send(depot, snapshot, previous, [each for one in passed for each in objects_of(one)])


def send(depot: Depot, snapshot: Snapshot, previous: Snapshot, also: Iterable[str] = ()) -> Snapshot:
    """The snapshot with its parcel, which has what `previous` lacks."""
    parcel = depot.send([*snapshot.objects, *also], previous.objects, [previous.parcel, snapshot.parcel])
    return snapshot._replace(parcel=parcel)


def with_files_of(depot: Depot, snapshot: Snapshot, other: Snapshot, paths: Collection[str]) -> Snapshot:
    """With these paths as the other has them."""
    entries = depot.objects.look_up(dict.fromkeys(paths, other.files))
    notes = {path: note for path, note in snapshot.unkept.items() if path not in entries}
    notes |= {path: note for path, note in other.unkept.items() if path in entries}
    return snapshot._replace(
        state={**snapshot.state, "files": depot.with_changes(snapshot.files, entries)}, unkept=notes
    )


def _with_uncommitted(depot: Depot, clean: Snapshot, home: str) -> Snapshot:
    """Only what git calls changed goes byte for byte, since the workers' git may convert files in another way."""
    root = depot.repository
    scan = Checkout(root, depot.store, [home]).scan()
    status, index = GitView(root, depot.store, depot.objects, ()).read(0)
    if status.commit != clean.head:
        raise WfError("head_moved", f"A commit was made in {root} while the run was being sent off. Start it again.")
    stages = ((key.partition("/"), entry) for key, entry in index.stages.items())
    entries = {path: entry for (stage, _, path), entry in stages if stage == "0" and path not in status.intended}
    whole_index = Tree(depot.objects).write(entries)
    depot.objects.flush()
    staged = depot.with_changes(clean.files, _sendable(depot.changes(clean.files, whole_index)))
    changes = _sendable({path: scan.entries.get(path) for path in status.listed})
    state = {"head": clean.head, "branch": status.branch, "files": depot.with_changes(staged, changes)}
    return Snapshot(state, staged, clean.anchor, None, staged, _send_unkept(depot, clean.anchor, changes))


def _sendable(changes: Changes) -> Changes:
    return {path: entry for path, entry in changes.items() if os.path.basename(path) != WITHHELD}


def _send_unkept(depot: Depot, anchor: Anchor, changes: Changes) -> dict[str, Mapping[str, Any]]:
    notes: dict[str, Mapping[str, Any]] = {}
    for path, entry in changes.items():
        full = f"{depot.repository}/{path}"
        if entry and cause_of(entry) == REPOSITORY and os.path.lexists(f"{full}/.git"):
            notes[path] = {"commit": commit_of(full, "HEAD")}
        elif entry and cause_of(entry) == TOO_LARGE and not _is_on_the_remote(depot, anchor, path, entry):
            with suppress(FileNotFoundError), open(full, "rb") as file:  # Another node may be deleting it right now.
                status = os.fstat(file.fileno())
                content = depot.blobs.put(file) + (EXECUTABLE if status.st_mode & 0o100 else "")
                notes[path] = {"content": content, "modified": str(status.st_mtime_ns)}
    return notes


def _is_on_the_remote(depot: Depot, anchor: Anchor, path: str, large: Entry) -> bool:
    """A checkpoint knows a large file that is as git has it by its entry in the index."""
    there = depot.objects.look_up({path: depot.tree_of(anchor.commit)})[path]
    return there is not None and large == unkept(depot.objects.format, TOO_LARGE, there.mode, there)
