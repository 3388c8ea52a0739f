"""Adds a copy to the project, and updates one. Every refusal comes before the first write, and no edit is lost."""

from __future__ import annotations

import os
import posixpath
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from wf.errors import RefusedError
from wf.host.files.writing import write_atomically
from wf.host.git.published import merged, published_at
from wf.host.git.remotes import Remote, without_credentials
from wf.language.places import Places, display_path
from wf.runs.adding.contents import Contents, contents_of
from wf.runs.adding.folders import File, Folder, read_folder, stays_inside
from wf.runs.adding.names import check_names, without_overridden
from wf.runs.adding.origins import RECORD, Origin, copies_in, digest, digest_of, read_origin
from wf.runs.authoring.project_folder import project_folder


class Added(NamedTuple):
    copy: Path
    origin: Origin
    contents: Contents
    left_out: list[str]
    hides: list[str]


class Change(NamedTuple):
    """A file as it is in the project, and as it is to be. None is no file."""

    name: str
    before: File | None
    after: File | None


class Update(NamedTuple):
    added: Added
    previous: Origin
    changes: list[Change]
    collisions: list[Change]
    """Files that both sides changed, in ways that do not merge."""


def add_copy(places: Places, url: str, ref: str, path: str) -> Added:
    root, path = project_folder(places), _inner_path(path)
    origin, folder = _fetch(_located(url, places), ref, path)
    copy = root / folder.kind / folder.name
    if os.path.lexists(copy):
        update = f", or update it: wf add --update {copy.name}" if (copy / RECORD).exists() else "."
        where = display_path(str(copy), places.cwd)
        raise RefusedError("name_clash", f"{where} is there already. Rename it first{update}")
    folder = without_overridden(folder, path, copy, places)
    added = _describe(copy, origin, folder, check_names(folder, folder.files, copy, places))
    copy.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".adding-", dir=root) as scratch:
        draft = Path(scratch, "copy")
        for name, file in {**folder.files, RECORD: File(added.origin.as_file())}.items():
            _write(draft / name, file)
        draft.rename(copy)
    return added


def plan_updates(places: Places, name: str | None, ref: str | None) -> list[Update]:
    """For the copies with that name, path or URL, or for all. `ref` replaces the one that they follow."""
    every = copies_in(project_folder(places))
    copies = [copy for copy in every if name in (None, copy.name)]
    if name and not copies:
        place = _shown(_located(name, places))
        copies = [copy for copy in every if place in (str(copy), read_origin(copy).url)]
    if not copies:
        known = f"There are: {', '.join(each.name for each in every)}." if every else "`wf add GIT_URL` adds one."
        raise RefusedError("not_found", f"This project has no added folder{f' {name!r}' if name else ''}. {known}")
    return [_plan_update(places, copy, ref) for copy in copies]


def apply_update(update: Update) -> None:
    """The record comes last, so an update that is cut short is finished by the next."""
    copy = update.added.copy
    for name, _, after in sorted(update.changes, key=lambda change: change.after is not None):
        if after is not None:
            for empty, _, _ in os.walk(copy / name, topdown=False):
                os.rmdir(empty)  # A file in there would have been a collision.
            _write(copy / name, after)
        else:
            (copy / name).unlink()
            with suppress(OSError):
                os.removedirs((copy / name).parent)
    _write(copy / RECORD, File(update.added.origin.as_file()))


def _plan_update(places: Places, copy: Path, ref: str | None) -> Update:
    previous = read_origin(copy)
    origin, folder = _fetch(previous.url, previous.ref if ref is None else ref, previous.path)
    if folder.kind != copy.parent.name:
        raise RefusedError("nothing_to_add", f"{copy.name} now holds {folder.kind}. Delete it, and add it again.")
    folder, local = without_overridden(folder, previous.path, copy, places), _files_in(copy)
    published_before = cache(lambda: _published_at(previous))
    changes, collisions = [], []
    for name in sorted(previous.files.keys() | folder.files.keys()):
        ours, theirs, recorded = local.get(name), folder.files.get(name), previous.files.get(name)
        if digest(theirs) in (recorded, digest(ours)):
            continue
        if digest(ours) == recorded and not _is_blocked(name, local, previous):
            changes.append(Change(name, ours, theirs))
        elif ours and theirs and (both := _merge(ours, published_before().get(name), theirs)):
            changes.append(Change(name, ours, both))
        else:
            collisions.append(Change(name, ours, theirs))
    hides = check_names(folder, [each.name for each in changes if each.after], copy, places)
    return Update(_describe(copy, origin, folder, hides), previous, changes, collisions)


def _located(url: str, places: Places) -> str:
    is_path = ":" not in url.partition("/")[0]
    return os.path.normpath(os.path.join(places.cwd, url)) if is_path else url


def _shown(url: str) -> str:
    return without_credentials(Remote("origin", url)).url


def _fetch(url: str, ref: str, path: str) -> tuple[Origin, Folder]:
    shown = _shown(url)
    with published_at(url) as repository:
        commit = repository.commit(ref)
        folder = read_folder(repository, commit, shown, path)
    return Origin(url=shown, ref=ref, path=path, commit=commit, files={}), folder


def _published_at(origin: Origin) -> dict[str, File]:
    """Nothing, if the commit is gone from its repository."""
    try:
        return _fetch(origin.url, origin.commit, origin.path)[1].files
    except RefusedError:
        return {}


def _describe(copy: Path, origin: Origin, folder: Folder, hides: list[str]) -> Added:
    origin = origin.model_copy(update={"files": {name: digest_of(file) for name, file in folder.files.items()}})
    return Added(copy, origin, contents_of(folder.files, folder.kind == "commands"), folder.left_out, hides)


def _inner_path(given: str) -> str:
    path = posixpath.normpath(given)
    if path != "." and not stays_inside(path):
        raise RefusedError("leaves_folder", f"--path {given} leaves the repository. Give a folder from its top.")
    return "" if path == "." else path


def _files_in(copy: Path) -> dict[str, File]:
    """A link stands for where it leads, so it counts as an edit and is never written through."""
    files = {}
    for folder, subfolders, names in os.walk(copy):
        for path in (Path(folder, name) for name in (*subfolders, *names)):
            if path.is_symlink():
                files[str(path.relative_to(copy))] = File(b"\0" + os.fsencode(path.readlink()))
            elif path.is_file():
                files[str(path.relative_to(copy))] = File(path.read_bytes(), bool(path.stat().st_mode & 0o100))
    return files


def _is_blocked(name: str, local: Mapping[str, File], previous: Origin) -> bool:
    """Whether something of the project's own lies at, above or under the file's place. Some disks ignore case."""
    place, places = f"{name.lower()}/", {each: f"{each.lower()}/" for each in local}
    in_the_way = (each for each, other in places.items() if place.startswith(other) or other.startswith(place))
    return any(digest(local[each]) != previous.files.get(each) for each in in_the_way)


def _merge(ours: File, base: File | None, theirs: File) -> File | None:
    if base is None:
        return None
    published = [base.data, theirs.data]
    if b"\r\n" in ours.data and b"\r\n" not in base.data:
        published = [data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for data in published]
    if (data := merged(ours.data, *published)) is None:
        return None
    return File(data, theirs.is_executable if ours.is_executable == base.is_executable else ours.is_executable)


def _write(path: Path, file: File) -> None:
    write_atomically(str(path), [file.data], 0o777 if file.is_executable else 0o666)
