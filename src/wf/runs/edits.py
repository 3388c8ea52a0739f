"""What has been edited of a run's workflow since it took its copy. Nothing is compiled, so a page may keep asking."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import lru_cache

from wf.engine.base.launch import Launch
from wf.errors import WfError
from wf.host.files.folders import sources_folder
from wf.language.source import Frozen
from wf.runs.context import Context


def edited_files(context: Context, launch: Launch) -> list[str]:
    """The copy's files that differ now or are gone. Empty with no workflow to reload, or no copy to go by."""
    if not os.path.isfile(launch.file):
        return []
    try:
        frozen = _frozen_files(f"{sources_folder(context.home)}/{launch.source}")
    except WfError:
        return []
    return [os.path.relpath(path, launch.project) for path, data in frozen.items() if not _holds(path, data)]


@lru_cache(16)
def _frozen_files(folder: str) -> Mapping[str, bytes]:
    return Frozen(folder).files


def _holds(path: str, data: bytes) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return file.read(len(data) + 1) == data
    except OSError:
        return False
