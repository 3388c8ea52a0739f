"""Where a compilation gets its files: the disk as it is now. `source.Frozen` answers the same questions from a copy."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal, Protocol, TypeAlias

from wf.language.config_types import Config
from wf.language.discovery import YAML_SUFFIXES, Entry, discover, match_name, neighbours, stem, visible_entries
from wf.language.documents import UnreadableError
from wf.language.loading import read_bytes, within_size_limit
from wf.language.places import Places, Root, bundled_folder, default_dialect, enclosing_root, find_roots, published_pack
from wf.language.script_folders import home_folder, read_folder, workflow_files

Wanted: TypeAlias = Literal["include", "workflow", "command", "script", "imports", "beside", "mcp", "mcp_variables"]
Dialect: TypeAlias = Literal["wf", "archon"]
MCP_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?::-([^}]*))?\})", re.ASCII)
_SUFFIXES = {"command": (".md",), "script": (".py", ".ts", ".js")}


class Library(Protocol):
    def find(self, wanted: Wanted, name: str, origin: str) -> list[str]:
        """The files that a name stands for, seen from the file `origin`.

        For `imports` and `beside` the name is a script's path, and the two share out the files that are frozen with it:
        those that it may import, and the workflows, commands and fixtures. Both raise UnreadableError past a limit.
        `mcp_variables` gives the names that an MCP file uses. The file may hold a key, so only those are frozen.
        """

    def names(self, wanted: Wanted, origin: str) -> list[str]:
        """What could have been meant."""

    def read(self, path: str) -> bytes:
        """Raises UnreadableError."""

    def read_found(self, path: str) -> bytes:
        """A file that `find` gave for a script. It may be larger than `read` allows."""

    def is_executable(self, path: str) -> bool: ...

    def dialect(self, path: str) -> Dialect: ...


class Disk:
    """Reads each file and folder once, so that what is frozen is exactly what was compiled."""

    def __init__(self, places: Places, config: Config) -> None:
        self.places, self.config = places, config
        self.contents: dict[str, bytes] = {}
        self._neighbours: dict[str, list[Entry]] = {}
        self._resources: dict[tuple[str, str], dict[str, list[str]]] = {}
        self._script_folders: dict[str, dict[str, list[str]]] = {}

    def read(self, path: str) -> bytes:
        if path not in self.contents:
            self.contents[path] = read_bytes(path)
        return within_size_limit(self.contents[path])

    def read_found(self, path: str) -> bytes:
        return self.contents[path]

    def is_executable(self, path: str) -> bool:
        return os.access(path, os.X_OK)

    def dialect(self, path: str) -> Dialect:
        return default_dialect(path)

    def find(self, wanted: Wanted, name: str, origin: str) -> list[str]:
        if wanted in ("imports", "beside"):
            return [path for path in self._folder_of(name)[wanted] if path != name]
        if wanted == "mcp":
            return _existing(os.path.join(folder, name) for folder in (self.places.cwd, self.places.project))[:1]
        if wanted == "mcp_variables":
            return _variables_in(name)
        if wanted in _SUFFIXES:
            return next((found[name] for found in self._indexes(wanted, origin) if name in found), [])
        if name.lower().endswith(YAML_SUFFIXES):
            return _existing([os.path.normpath(os.path.join(os.path.dirname(origin), name))])
        return match_name(name, self._workflows(origin))

    def names(self, wanted: Wanted, origin: str) -> list[str]:
        if wanted in _SUFFIXES:
            return [name for found in self._indexes(wanted, origin) for name in found]
        return [entry.name for entry in self._workflows(origin) if entry.path != origin]

    @cached_property
    def discovered(self) -> list[Entry]:
        return discover(self.places, self.config.bundled_workflows)

    @cached_property
    def _roots(self) -> list[Root]:
        return find_roots(self.places)

    def _folder_of(self, script: str) -> dict[str, list[str]]:
        roots = filter(None, [enclosing_root(script), *(root.folder for root in self._roots)])
        home = home_folder(script, [bundled_folder(), *(os.path.join(root, "workflows") for root in roots)])
        if home not in self._script_folders:
            files = read_folder(home)
            self.contents = files | self.contents
            beside = workflow_files(home, files)
            self._script_folders[home] = {"imports": sorted(files.keys() - beside), "beside": sorted(beside)}
        return self._script_folders[home]

    def _workflows(self, origin: str) -> list[Entry]:
        folder = os.path.dirname(origin)
        if any(entry.path == origin and entry.scope != "project" for entry in self.discovered):
            # A project may replace what the user's or a bundled workflow calls.
            return self.discovered
        if folder not in self._neighbours:
            pack = published_pack(origin)
            self._neighbours[folder] = neighbours(folder, rank=-2) + (
                neighbours(pack, rank=-1, depth=1) if pack else []
            )
        return self._neighbours[folder] + self.discovered

    def _indexes(self, wanted: str, origin: str) -> Iterator[dict[str, list[str]]]:
        """The commands or scripts of each folder that `origin` can use, strongest first."""
        for folder in self._resource_folders(wanted, origin):
            if (wanted, folder) not in self._resources:
                self._resources[wanted, folder] = _index(folder, _SUFFIXES[wanted])
            yield self._resources[wanted, folder]

    def _resource_folders(self, wanted: str, origin: str) -> Iterator[str]:
        beside, plural = os.path.dirname(origin), wanted + "s"
        yield os.path.join(beside, plural)
        if wanted == "script":
            yield os.path.join(os.path.dirname(beside), ".shared", plural)
        # A file given by path may belong to another project, whose folders then come first.
        own_root = enclosing_root(origin)
        if own_root and all(root.folder != own_root for root in self._roots):
            yield os.path.join(own_root, plural)
        yield from (os.path.join(root.folder, plural) for root in self._roots if root.scope == "project")
        if wanted == "command" and self.config.commands_folder:
            yield os.path.normpath(os.path.join(self.places.project, self.config.commands_folder))
        yield from (os.path.join(root.folder, plural) for root in self._roots if root.scope == "home")
        if self.config.bundled_commands:
            yield os.path.join(bundled_folder(), plural)


def _existing(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if os.path.isfile(path)]


def _variables_in(path: str) -> list[str]:
    try:
        data = read_bytes(path)
    except UnreadableError:
        return []  # The node says what is wrong with the file, if that is still so when it starts.
    text = data.decode(json.detect_encoding(data), "replace")
    return sorted({match[1] or match[2] for match in MCP_VARIABLE.finditer(text)})


def _index(folder: str, suffixes: tuple[str, ...]) -> dict[str, list[str]]:
    """Files by stem. Those in the folder itself hide those in its subfolders, of which `defaults` comes first."""
    entries = visible_entries(folder)
    subfolders = [entry for entry in entries if os.path.isdir(entry.path)]
    defaults = [each for entry in subfolders if entry.name == "defaults" for each in visible_entries(entry.path)]
    others = [each for entry in subfolders if entry.name != "defaults" for each in visible_entries(entry.path)]
    index: dict[str, list[str]] = {}
    for level in (others, defaults, entries):
        found: dict[str, list[str]] = {}
        for entry in level:
            if entry.name.lower().endswith(suffixes):
                found.setdefault(stem(entry.name), []).append(entry.path)
        index.update(found)
    return index
