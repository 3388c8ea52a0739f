"""A run's files on this machine. Those of a remote run are fetched when they are asked for."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from wf.runs.context import Context
from wf.store.rows import RunRow


def artifacts_folder(context: Context, row: RunRow) -> str:
    folder = context.folders(row).artifacts
    _fetch(context, row, folder)
    return folder


def fetch_spills(context: Context, row: RunRow) -> None:
    _fetch(context, row, context.folders(row).spills)


def fetch_logs(context: Context, row: RunRow, snapshot: Mapping[str, Any]) -> None:
    """The commands' logs that one `run_snapshot` event lists."""
    from wf.host.files.blobs import Blobs
    from wf.runs.remote.files import fetch_all

    folders = context.folders(row)
    prefix = os.path.relpath(folders.node_logs, folders.root) + "/"
    listed = {path: content for path, content in snapshot.get("files", {}).items() if path.startswith(prefix)}
    # Those that travel are masked, and a worker with this home may yet take an output from its own.
    if logs := {path: content for path, content in listed.items() if not os.path.exists(f"{folders.root}/{path}")}:
        fetch_all(Blobs(), folders.root, logs)


def files_left_behind(context: Context, row: RunRow) -> dict[str, Any]:
    from wf.host.files.artifacts import ENGINE_FOLDER, leave_behind_files, leave_behind_keys

    folders = context.folders(row)
    if not row.is_remote:
        return leave_behind_files(folders.artifacts)
    from wf.runs.remote.files import snapshots_of

    prefix = os.path.relpath(folders.artifacts, folders.root) + "/"
    listed = [
        path.removeprefix(prefix) for path in snapshots_of(context.store, row.id).files if path.startswith(prefix)
    ]
    own = sorted(path for path in listed if not path.startswith(f"{ENGINE_FOLDER}/"))
    return leave_behind_keys(own, len(listed) - len(own), cut_short=False, unreadable=[])


def _fetch(context: Context, row: RunRow, folder: str) -> None:
    if row.is_remote:
        from wf.host.files.blobs import Blobs
        from wf.runs.remote.files import fetch_artifacts, snapshots_of

        fetch_artifacts(Blobs(), context.folders(row), snapshots_of(context.store, row.id).files, folder)
