"""Finds workflow files and their names, without parsing those that are not wanted."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from wf.language.config import config_from, read_settings
from wf.language.diagnostics import Findings
from wf.language.documents import UnreadableError
from wf.language.loading import parse_document, read_bytes
from wf.language.packs import read_manifest
from wf.language.places import Places, bundled_folder, is_pack, is_within, workflow_folders

YAML_SUFFIXES = (".yaml", ".yml")
RESOURCE_FOLDERS = ("commands", "scripts", "fixtures", "node_modules")
_LARGEST_PARSED_FOR_NAME = 64 * 1024
_NODES_KEY = rb"""(?m)(?:^|\A\xef\xbb\xbf)["']?nodes["']? *:|\A\s*\{[\s\S]*["']?\bnodes["']? *: *\["""
_SIMPLE_NAME = rb"""(?m)^name:[ ]+(["']?)(\w[\w ./-]*?)\1[ ]*(?:[ ]\#.*)?\r?$(?!\s*\n[ ]+[^\s\#])"""
_FIRST_NAME = rb"""(?:\A\s*\{\s*|\n)["']?name["']?:\s*["']?([^"',\r\n]+)"""


class Found(NamedTuple):
    """`scope` is `project`, `home` or `bundled`. `error` says why the file cannot be used, short of compiling it."""

    name: str
    path: str
    scope: str
    description: str | None = None
    error: str | None = None


class Entry(NamedTuple):
    """A workflow file. Of two with one name, that from the folder of lower `rank` wins."""

    name: str
    path: str
    scope: str
    rank: int


def list_workflows(places: Places) -> list[Found]:
    """Every workflow that can be run by name: the project's, the user's, then the bundled ones."""
    config = config_from(read_settings(places, Findings(places.cwd)))
    entries = discover(places, config.bundled_workflows)
    strongest = {entry.name: entry.rank for entry in reversed(entries)}
    entries = sorted((e for e in entries if e.rank == strongest[e.name]), key=lambda entry: (entry.rank, entry.name))
    uses = Counter(entry.name for entry in entries)
    return [_describe(entry, uses[entry.name] > 1, places) for entry in entries]


def _describe(entry: Entry, is_repeated: bool, places: Places) -> Found:
    found = Found(entry.name, entry.path, entry.scope)
    try:
        value = parse_document(entry.path, read_bytes(entry.path), places.home).tree.value
    except UnreadableError as error:
        return found._replace(error=error.message)
    if not isinstance(value, dict) or not isinstance(value.get("nodes"), list):
        return found._replace(error="the file has no list of `nodes`")
    description = value.get("description")
    return found._replace(
        description=description.strip() if isinstance(description, str) else None,
        error=f"another file is also named `{entry.name}`" if is_repeated else None,
    )


def discover(places: Places, with_bundled: bool) -> list[Entry]:
    """Strongest first. A file hides those of the same file name in weaker folders."""
    entries: list[Entry] = []
    for rank, (folder, scope) in enumerate(workflow_folders(places) + [(bundled_folder(), "bundled")] * with_bundled):
        hidden = {stem(entry.path) for entry in entries}
        paths = (path for path in yaml_files(folder, depth=2) if stem(path) not in hidden)
        entries += [Entry(peek_name(path, is_workflow=True) or stem(path), path, scope, rank) for path in paths]
    return entries


def neighbours(folder: str, rank: int, depth: int = 0) -> list[Entry]:
    """The workflows in a folder that may hold any other YAML too."""
    named = ((peek_name(path), path) for path in yaml_files(folder, depth))
    return [Entry(name, path, "beside", rank) for name, path in named if name]


def folder_named(target: str, places: Places) -> str | None:
    """The folder that a target means: a path, or the name of a pack. A bare word is first a workflow's name."""
    folders = [os.path.normpath(os.path.join(places.cwd, os.path.expanduser(target)))]
    if os.sep not in target and not target.startswith("."):
        if not target or match_name(target, discover(places, with_bundled=True)):
            return None
        searched = [folder for folder, _ in workflow_folders(places)]
        named = [folder for folder in searched if is_pack(folder) and read_manifest(folder).name == target]
        folders = [*named, *(os.path.join(folder, target) for folder in searched), *folders]
    return next(filter(os.path.isdir, folders), None)


def workflows_under(folder: str, places: Places) -> list[str]:
    """In a `workflows/` folder that is every YAML file, so that one which has lost its `nodes` is not passed over."""
    known = [entry for entry in discover(places, with_bundled=False) if is_within(entry.path, folder)]
    return sorted({entry.path for entry in (*known, *neighbours(folder, rank=0, depth=2))})


def match_name(name: str, entries: Sequence[Entry]) -> list[str]:
    """The strongest files of that name, or else of that name in another case. Several mean that it is ambiguous."""
    found = [entry for entry in entries if entry.name == name]
    found = found or [entry for entry in entries if entry.name.lower() == name.lower()]
    strongest = min((entry.rank for entry in found), default=0)
    return list(dict.fromkeys(entry.path for entry in found if entry.rank == strongest))


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def visible_entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted((entry for entry in entries if not entry.name.startswith(".")), key=lambda e: e.name)
    except OSError:
        return []


def yaml_files(folder: str, depth: int) -> Iterator[str]:
    """Those that may be workflows. A pack is often a whole repository, so its other YAML files are passed over."""
    if not (depth and is_pack(folder)):
        return _yaml_files(folder, depth)
    entrypoints = {os.path.join(folder, each) for each in read_manifest(folder).entrypoints}
    return (path for path in _yaml_files(folder, depth=1) if path in entrypoints or _may_have_nodes(path))


def _may_have_nodes(path: str) -> bool:
    try:
        data = read_bytes(path)
    except UnreadableError:
        return False
    return has_nodes(data) or b"\0" in data


def has_nodes(data: bytes) -> bool:
    """Whether YAML has the key `nodes` at its top. It need not parse."""
    return re.search(_NODES_KEY, data) is not None


def _yaml_files(folder: str, depth: int) -> Iterator[str]:
    for entry in visible_entries(folder):
        if os.path.isdir(entry.path):
            if depth and entry.name not in RESOURCE_FOLDERS:
                yield from yaml_files(entry.path, depth - 1)
        elif entry.name.lower().endswith(YAML_SUFFIXES) and not stem(entry.name).endswith(".stubs"):
            yield entry.path


def peek_name(path: str, is_workflow: bool = False) -> str | None:
    """What a file calls itself, or None if it is plainly no workflow. A broken file keeps its stem."""
    try:
        data = read_bytes(path).removeprefix(b"\xef\xbb\xbf")
    except UnreadableError:
        return stem(path)
    if not is_workflow and b"nodes" not in data and b"\0" not in data:
        return None
    if match := re.search(_SIMPLE_NAME, data):
        return match[2].decode().strip()
    if not re.search(rb"""name["']? *:""", data):
        return stem(path)
    if len(data) > _LARGEST_PARSED_FOR_NAME:
        return match[1].decode(errors="replace").strip() if (match := re.search(_FIRST_NAME, data)) else stem(path)
    with suppress(UnreadableError):
        value = parse_document(path, data, None).tree.value
        if isinstance(value, dict) and isinstance(value.get("name"), str):
            return str(value["name"].strip() or stem(path))
    return stem(path)
