"""Compiles from a copy of a project, such as one of its commits, as if those files were the project's own.

The result names no path of the copy. So it outlives the copy, and a reload from the project finds unchanged files
unchanged.
"""

from __future__ import annotations

import os

from wf.language.capabilities import CapabilityLookup
from wf.language.compiler import Compilation, Compiled, Overrides
from wf.language.config import config_from, read_settings
from wf.language.diagnostics import Findings
from wf.language.library import Dialect, Disk, Wanted
from wf.language.places import Places, bundled_folder, default_dialect, is_within, published_pack


def compile_from_copy(path: str, copy: Places, places: Places, capabilities: CapabilityLookup) -> Compiled:
    """`path` is in the copy, and so is the config."""
    findings = Findings(places.cwd)
    settings = read_settings(copy, findings)
    library = _Copy(Disk(copy, config_from(settings)), places)
    return Compilation(library, settings, places, capabilities, findings).compile(library.shown(path), Overrides())


class _Copy:
    """A library that speaks of the project's paths, and reads the copy's."""

    def __init__(self, disk: Disk, places: Places) -> None:
        self._disk, self._project, self._copy = disk, places.project, disk.places.project
        self._foreign = [each for each in (places.home, bundled_folder()) if is_within(each, places.project)]
        """Folders that lie in the project without being a part of it."""

    def shown(self, path: str) -> str:
        return _moved(path, self._copy, self._project)

    def _real(self, path: str) -> str:
        is_foreign = any(is_within(path, folder) for folder in self._foreign)
        return path if is_foreign else _moved(path, self._project, self._copy)

    def find(self, wanted: Wanted, name: str, origin: str) -> list[str]:
        return [self.shown(path) for path in self._disk.find(wanted, self._real(name), self._real(origin))]

    def names(self, wanted: Wanted, origin: str) -> list[str]:
        return self._disk.names(wanted, self._real(origin))

    def read(self, path: str) -> bytes:
        return self._disk.read(self._real(path))

    def read_found(self, path: str) -> bytes:
        return self._disk.read_found(self._real(path))

    def is_executable(self, path: str) -> bool:
        return self._disk.is_executable(self._real(path))

    def dialect(self, path: str) -> Dialect:
        return "archon" if published_pack(self._real(path)) else default_dialect(path)


def _moved(path: str, source: str, target: str) -> str:
    return os.path.join(target, os.path.relpath(path, source)) if is_within(path, source) else path
