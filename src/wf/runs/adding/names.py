"""Keeps a copy from taking a name that the project already uses."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from wf.errors import RefusedError
from wf.language.config import load_config
from wf.language.discovery import discover, stem
from wf.language.places import Places, display_path, find_roots, is_within
from wf.runs.adding.contents import workflow_name
from wf.runs.adding.folders import Folder, commands_in, named_workflows_in


def without_overridden(folder: Folder, path: str, copy: Path, places: Places) -> Folder:
    """The commands in a `defaults` folder are there to be replaced, so those that the project has are left out."""
    if folder.kind != "commands" or os.path.basename(path) != "defaults":
        return folder
    own = _commands_outside(copy, places)
    overridden = [file for name, file in commands_in(folder.files).items() if name in own]
    files = {name: file for name, file in folder.files.items() if name not in overridden}
    return folder._replace(files=files, left_out=[*folder.left_out, *overridden])


def check_names(folder: Folder, new: Collection[str], copy: Path, places: Places) -> list[str]:
    """Raises RefusedError if a `new` file clashes with the project's. Returns the weaker workflows that they hide."""
    if folder.kind == "commands":
        own = _commands_outside(copy, places)
        uses = [(name, own[name], "project") for name in commands_in(new) if name in own]
    else:
        uses = list(_workflows_in_the_way(folder, new, copy, places))
    clashes = [f"\n  {name}: {display_path(path, places.cwd)}" for name, path, scope in uses if scope == "project"]
    if clashes:
        raise RefusedError("name_clash", f"The project has these names already. Rename them first:{''.join(clashes)}")
    return [f"{name} ({scope})" for name, _, scope in uses]


def _workflows_in_the_way(
    folder: Folder, new: Collection[str], copy: Path, places: Places
) -> Iterator[tuple[str, str, str]]:
    coming = named_workflows_in({name: folder.files[name] for name in new})
    names, stems = {workflow_name(each).lower() for each in coming.values()}, set(map(stem, coming))
    for entry in discover(places, load_config(places).bundled_workflows):
        # Between the folders that wf searches, a file also hides one of the same file name.
        is_hidden = stem(entry.path) in stems and not is_within(entry.path, str(copy.parent))
        if (is_hidden or entry.name.lower() in names) and not is_within(entry.path, str(copy)):
            yield entry.name, entry.path, entry.scope


def _commands_outside(copy: Path, places: Places) -> dict[str, str]:
    folders = [Path(root.folder, "commands") for root in find_roots(places) if root.scope == "project"]
    if configured := load_config(places).commands_folder:
        folders.append(Path(places.project, configured))
    paths = (path for folder in folders for pattern in ("*", "*/*") for path in folder.glob(pattern))
    return commands_in([str(path) for path in paths if path.parent != copy])
