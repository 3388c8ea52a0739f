"""Keeps a read-only child's copy of its parent's files up to date. Everything here blocks.

On one machine such a child works in its parent's checkout, so whenever it goes on it finds the parent's files as they
are by then, and whatever it left there itself. A copy gets the same by taking over, path by path, what has changed
in its original since it was made. The original may be a copy too, and one that has not been driven since.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from wf.engine.base.launch import Launch
from wf.engine.base.outputs import folders_of
from wf.host.files.blobs import Blobs
from wf.host.files.folders import RunFolders
from wf.host.git import remotes
from wf.runs.remote.files import snapshots_of
from wf.runs.remote.packing import send, with_files_of
from wf.runs.remote.snapshots import GitTerms, Snapshot, git_terms
from wf.store.rows import RunRow
from wf.store.store import Store


class PlacedRun(NamedTuple):
    """A placed run, which has working files of its own."""

    row: RunRow
    launch: Launch

    @property
    def is_copy(self) -> bool:
        return self.row.parent_id is not None and not self.launch.worktree


class Update(NamedTuple):
    remote: Mapping[str, Any]
    """The copy's new `Launch.remote`."""
    snapshot: Mapping[str, Any]
    """The data of the `run_snapshot` event that goes with it."""


def lineage_of(store: Store, placed: PlacedRun) -> list[PlacedRun]:
    """The run that has the original files, then each copy of a copy, down to this one."""
    lineage = [placed]
    while lineage[0].is_copy:
        host = store.runs.get(store.runs.get(str(lineage[0].row.parent_id)).host_id)
        lineage.insert(0, PlacedRun(host, Launch.load(store, host.id)))
    return lineage


def update_for(store: Store, home: str, blobs: Blobs, copy: PlacedRun) -> Update | None:
    """None if nothing has changed above it."""
    lineage = lineage_of(store, copy)
    if git_terms(copy.launch.remote):
        return _update_checkout(store, home, blobs, lineage)
    return _update_plain_folder(store, home, blobs, lineage)


def plain_folder(folders: RunFolders) -> str:
    """With no repository to carry them, the working files travel among the artifacts."""
    return f"{folders.artifacts}/.wf/work"


def plain_files(folders: RunFolders, logged: Mapping[str, str]) -> dict[str, str]:
    prefix = _plain_prefix(folders)
    return {path.removeprefix(prefix): content for path, content in logged.items() if path.startswith(prefix)}


def plain_terms(blobs: Blobs, listing: Mapping[str, str]) -> dict[str, Any]:
    return {"placed": True, "listing": blobs.put_bytes(json.dumps(listing).encode())} if listing else {"placed": True}


def first_plain_files(blobs: Blobs, launch: Launch) -> dict[str, str]:
    listing = (launch.remote or {}).get("listing")
    return dict(json.loads(blobs.get_bytes(listing))) if listing else {}


def _update_checkout(store: Store, home: str, blobs: Blobs, lineage: list[PlacedRun]) -> Update | None:
    (_, original), *copies = [_checkout_of(store, placed) for placed in lineage]
    originals = [original, *(latest for _, latest in copies[:-1])]
    if all(terms.start.state == above.state for (terms, _), above in zip(copies, originals, strict=True)):
        return None
    (own_terms, own), checkpoints = copies[-1], folders_of(home, lineage[-1].row).checkpoints
    for snapshot in (original, *(latest for _, latest in copies)):
        depot = snapshot.depot(blobs, checkpoints, remotes.fill_mirror(home, own_terms.remote, snapshot.anchor))
    start = latest = original
    for terms, left in copies:
        start = latest
        left = with_files_of(depot, left, start, depot.changes(terms.start.files, start.files).keys())
        state = {**start.state, "files": left.files}
        latest = send(depot, start._replace(state=state, unkept=left.unkept, parcel=left.parcel), start)
    if (start.state, latest.state) == (own_terms.start.state, own.state):
        return None
    return Update(own_terms._replace(start=start).stored(), {"checkout": latest.stored()})


def _checkout_of(store: Store, placed: PlacedRun) -> tuple[GitTerms, Snapshot]:
    terms, workspace = git_terms(placed.launch.remote), placed.row.document["workspace"]
    assert terms is not None
    return terms, terms.latest(snapshots_of(store, placed.row.id), workspace and workspace["branch"])


def _update_plain_folder(store: Store, home: str, blobs: Blobs, lineage: list[PlacedRun]) -> Update | None:
    now: dict[str, str] = {}
    for placed in lineage:
        folders, logged = folders_of(home, placed.row), snapshots_of(store, placed.row.id).files
        above, first = now, first_plain_files(blobs, placed.launch)
        now = _with_changes(plain_files(folders, logged) if logged else first, first, above)
    if above == first:
        return None
    files = {**dict.fromkeys(plain_files(folders, logged)), **now}
    return Update(plain_terms(blobs, above), {"files": {_plain_prefix(folders) + path: files[path] for path in files}})


def _with_changes(own: Mapping[str, str], old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """Where a file and a folder claim one name, the change wins."""
    written = {path: content for path, content in new.items() if old.get(path) != content}
    taken = (old.keys() - new.keys()) | {folder for path in written for folder in _folders_above(path)}
    kept = (path for path in own if path not in taken and written.keys().isdisjoint(_folders_above(path)))
    return {**{path: own[path] for path in kept}, **written}


def _folders_above(path: str) -> list[str]:
    return [str(folder) for folder in PurePosixPath(path).parents]


def _plain_prefix(folders: RunFolders) -> str:
    return os.path.relpath(plain_folder(folders), folders.root) + "/"
