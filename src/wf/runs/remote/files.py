"""Brings a remote run's frozen source, artifacts and logs to this machine, and sends a source off."""

from __future__ import annotations

import json
import os
import shutil
import stat
from collections.abc import Mapping
from contextlib import suppress

from wf.errors import WfError
from wf.host.files.blobs import Blobs, hash_of
from wf.host.files.folders import RunFolders, sources_folder
from wf.host.files.writing import folder_beneath
from wf.language.source import MANIFEST, Frozen, frozen_path, is_intact
from wf.records.snapshots import EXECUTABLE, SNAPSHOT, Snapshots
from wf.store.store import Store


def send_source(blobs: Blobs, home: str, digest: str) -> None:
    folder = f"{sources_folder(home)}/{digest}"
    for content in Frozen(folder).files.values():
        blobs.put_bytes(content)
    with open(f"{folder}/{MANIFEST}", "rb") as manifest:
        blobs.put(manifest)


def fetch_source(blobs: Blobs, home: str, digest: str) -> None:
    folder = f"{sources_folder(home)}/{digest}"
    if not is_intact(folder):
        listed = json.loads(blobs.get_bytes(digest))["files"]
        fetch_all(blobs, folder, {**{frozen_path(path): each for path, each in listed.items()}, MANIFEST: digest})


def snapshots_of(store: Store, run_id: str) -> Snapshots:
    snapshots = Snapshots()
    for event in store.log.read(run_id, provider_events=False):
        if event["event_type"] == SNAPSHOT:
            snapshots.apply(event["data"])
    return snapshots


def fetch_artifacts(blobs: Blobs, folders: RunFolders, files: Mapping[str, str], inside: str = "") -> None:
    """Make the artifacts folder, or the folder `inside` it, hold what `files` has there and nothing else."""
    folder = inside or folders.artifacts
    prefix = os.path.relpath(folder, folders.root) + "/"
    wanted = {path: content for path, content in files.items() if path.startswith(prefix)}
    with folder_beneath(folders.artifacts, inside.removeprefix(folders.artifacts), create=True):
        pass  # A link in its place is gone now, so the walk deletes nothing elsewhere.
    for parent, _, names in os.walk(folder, topdown=False):
        for path in (os.path.join(parent, name) for name in names if not name.startswith(".draft-")):
            if os.path.relpath(path, folders.root) not in wanted and not os.path.islink(path):
                with suppress(FileNotFoundError):
                    os.unlink(path)
        if os.path.relpath(parent, folders.root) in wanted:
            shutil.rmtree(parent, ignore_errors=True)  # A file has taken the folder's name.
    fetch_all(blobs, folders.root, wanted)


def fetch_all(blobs: Blobs, root: str, files: Mapping[str, str]) -> None:
    """Those that are not here already."""
    for relative, content in files.items():
        if os.path.isabs(relative) or ".." in relative.split("/"):
            raise WfError("artifact_lost", f"The run lists a file outside its folders: {relative!r}.")
        path, digest = f"{root}/{relative}", content.removesuffix(EXECUTABLE)
        executable = content != digest
        with suppress(OSError), open(path, "rb") as file:
            if bool(os.fstat(file.fileno()).st_mode & stat.S_IXUSR) == executable and hash_of(file) == digest:
                continue
        blobs.get(digest, path, executable)
