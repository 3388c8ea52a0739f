"""What a compilation read, and its frozen copy.

A frozen folder holds `manifest.json` and, under `files/`, each file at its original absolute path, so that a script's
relative imports still hold. The manifest has the config, every file's hash (marked if it is executable) and the answer
to every lookup, so the same plan compiles from it anywhere. The folder's name is the manifest's hash.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from functools import cached_property
from hashlib import sha256

from wf.errors import WorkflowError
from wf.language.documents import UnreadableError
from wf.language.library import Dialect, Library, Wanted
from wf.language.plan import Json, Plan
from wf.records.snapshots import EXECUTABLE

MANIFEST = "manifest.json"
_VERSION = 1


def frozen_path(path: str) -> str:
    return "files" + path


def _lookup_key(wanted: str, name: str, origin: str) -> str:
    return json.dumps([wanted, name, origin])


class Recording:
    """A library that remembers what one workflow, with its includes, took from another."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.files: dict[str, bytes] = {}
        self.lookups: dict[str, list[str]] = {}
        self.dialects: dict[str, Dialect] = {}
        self.scripts: dict[str, list[str]] = {}
        """Each named script, with the files that it may import."""
        self.beside: dict[str, list[str]] = {}
        """Each named script, with the workflows, commands and fixtures in its folder. They rerun no node."""
        self.executables: set[str] = set()
        self.calls: list[tuple[str, str]] = []
        """Each `workflow:` target that compiled, with its file."""
        self.plan: Plan | None = None

    def find(self, wanted: Wanted, name: str, origin: str) -> list[str]:
        if (key := _lookup_key(wanted, name, origin)) not in self.lookups:
            self.lookups[key] = self.library.find(wanted, name, origin)
        return self.lookups[key]

    def names(self, wanted: Wanted, origin: str) -> list[str]:
        return self.library.names(wanted, origin)

    def read(self, path: str) -> bytes:
        self.files[path] = self.library.read(path)
        return self.files[path]

    def dialect(self, path: str) -> Dialect:
        self.dialects[path] = self.library.dialect(path)
        return self.dialects[path]

    def read_found(self, path: str) -> bytes:
        return self.library.read_found(path)

    def is_executable(self, path: str) -> bool:
        return self.library.is_executable(path)

    def read_script(self, path: str) -> bytes:
        """Also takes the rest of its folder. Raises UnreadableError."""
        data = self.read(path)
        self.scripts[path] = self.find("imports", path, "")
        self.beside[path] = self.library.find("beside", path, "")
        self.files |= {each: self.read_found(each) for each in self.scripts[path]}
        self.executables.update(filter(self.is_executable, (path, *self.scripts[path])))
        return data


class Source:
    """The files that a workflow can reach, those of its child workflows included."""

    def __init__(self, entry: str, settings: Mapping[str, Json], recordings: Mapping[str, Recording]) -> None:
        self.entry, self._settings, self._recordings = entry, settings, recordings

    @cached_property
    def digest(self) -> str:
        return sha256(self._manifest).hexdigest()

    @property
    def children(self) -> tuple[Plan, ...]:
        """The plan of every other workflow that `workflow:` nodes lead to, at any depth."""
        return tuple(recording.plan for recording in self._reachable[1:] if recording.plan)

    @cached_property
    def files(self) -> dict[str, bytes]:
        """Those whose edit may change what the workflow does."""
        return {path: data for recording in self._reachable for path, data in recording.files.items()}

    @cached_property
    def child_files(self) -> set[str]:
        return {path for recording in self._reachable[1:] for path in recording.files}

    @cached_property
    def callees(self) -> dict[str, list[Source]]:
        """By the target as a node writes it. Two included files may mean different workflows by one target."""
        callees: dict[str, list[Source]] = {}
        for target, path in dict.fromkeys(self._recordings[self.entry].calls):
            callees.setdefault(target, []).append(Source(path, self._settings, self._recordings))
        return callees

    @property
    def plan(self) -> Plan | None:
        return self._recordings[self.entry].plan

    @cached_property
    def scripts(self) -> dict[str, str]:
        """By `ScriptFile.path`, a digest of the script, and of the name, content and mode of all that it may import."""
        own, digests = self._recordings[self.entry], {}
        for path, others in own.scripts.items():
            named = [(os.path.relpath(each, path), self._hashes[each]) for each in others]
            digests[frozen_path(path)] = sha256(own.files[path] + json.dumps(named).encode()).hexdigest()
        return digests

    def freeze(self, root: str) -> str:
        """Write `root/<digest>`, unless it is there and intact, and return it. It appears whole or not at all."""
        folder = os.path.join(root, self.digest)
        if is_intact(folder):
            return folder
        import shutil

        partial = f"{folder}.{os.urandom(6).hex()}"
        os.makedirs(partial, mode=0o700)
        try:
            for path, data in (self.files | self._files_beside).items():
                _write(os.path.join(partial, frozen_path(path)), data, path in self._executables)
            _write(os.path.join(partial, MANIFEST), self._manifest, is_executable=False)
            if os.path.exists(folder) and not is_intact(folder):
                shutil.rmtree(folder, ignore_errors=True)
            os.rename(partial, folder)
        except OSError:
            shutil.rmtree(partial, ignore_errors=True)
            # Another run may have frozen the same source first.
            if not is_intact(folder):
                raise
        return folder

    @cached_property
    def _reachable(self) -> list[Recording]:
        paths, seen = [self.entry], {self.entry}
        for path in paths:
            for _, child in self._recordings[path].calls:
                if child not in seen:
                    seen.add(child)
                    paths.append(child)
        return [self._recordings[path] for path in paths]

    @cached_property
    def _executables(self) -> set[str]:
        return {path for recording in self._reachable for path in recording.executables}

    @cached_property
    def _files_beside(self) -> dict[str, bytes]:
        paths = ((each, path) for each in self._reachable for found in each.beside.values() for path in found)
        return {path: recording.read_found(path) for recording, path in paths}

    @cached_property
    def _hashes(self) -> dict[str, str]:
        files = self.files | self._files_beside
        return {path: sha256(files[path]).hexdigest() + EXECUTABLE * (path in self._executables) for path in files}

    @cached_property
    def _manifest(self) -> bytes:
        return self._describe({script: found for each in self._reachable for script, found in each.beside.items()})

    def _describe(self, beside: Mapping[str, list[str]]) -> bytes:
        """A manifest of `files`, and of these files beside scripts."""
        paths = set(self.files).union(*beside.values())
        lookups = {key: found for recording in self._reachable for key, found in recording.lookups.items()}
        lookups |= {_lookup_key("beside", script, ""): found for script, found in beside.items() if found}
        dialects = {path: name for recording in self._reachable for path, name in recording.dialects.items()}
        manifest = {
            "version": _VERSION,
            "entry": self.entry,
            "settings": self._settings,
            "files": {path: self._hashes[path] for path in sorted(paths)},
            "dialects": dict(sorted(dialects.items())),
            "lookups": dict(sorted(lookups.items())),
        }
        return json.dumps(manifest, indent=1).encode()


def _write(path: str, data: bytes, is_executable: bool) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o777 if is_executable else 0o666), "wb") as file:
        file.write(data)
        file.flush()
        # A run that survives a power cut is worth nothing without its source.
        os.fsync(file.fileno())


def is_intact(folder: str) -> bool:
    try:
        Frozen(folder)
    except WorkflowError:
        return False
    return True


class Frozen:
    """The library in a frozen folder. Raises WorkflowError if the folder is not as it was written."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        manifest = json.loads(self._verified(MANIFEST, os.path.basename(os.path.normpath(folder))))
        if manifest["version"] > _VERSION:
            raise WorkflowError("a newer wf froze this run's source: upgrade wf", "newer_version")
        self.entry: str = manifest["entry"]
        self.settings: dict[str, Json] = manifest["settings"]
        self._hashes: dict[str, str] = manifest["files"]
        self.files = {path: self._verified(frozen_path(path), digest) for path, digest in self._hashes.items()}
        self._dialects: dict[str, Dialect] = manifest["dialects"]
        self._lookups: dict[str, list[str]] = manifest["lookups"]

    def find(self, wanted: Wanted, name: str, origin: str) -> list[str]:
        return self._lookups.get(_lookup_key(wanted, name, origin), [])

    def names(self, wanted: Wanted, origin: str) -> list[str]:
        return []

    def read(self, path: str) -> bytes:
        if path not in self.files:
            fix = "resume with today's files (`wf resume RUN --reload`)"
            raise UnreadableError("unreadable", "the file was not frozen with the run", fix)
        return self.files[path]

    def read_found(self, path: str) -> bytes:
        return self.read(path)

    def is_executable(self, path: str) -> bool:
        return self._hashes[path].endswith(EXECUTABLE)

    def dialect(self, path: str) -> Dialect:
        return self._dialects.get(path, "wf")

    def _verified(self, name: str, digest: str) -> bytes:
        path = os.path.join(self.folder, name)
        try:
            with open(path, "rb") as file:
                data = file.read()
            if sha256(data).hexdigest() == digest.removesuffix(EXECUTABLE):
                return data
            problem = "has been changed"
        except OSError as error:
            problem = f"cannot be read ({error.strerror})"
        advice = "Resume with today's files (`wf resume RUN --reload`)"
        raise WorkflowError(f"the run's frozen source is damaged: {path} {problem}. {advice}", "source_changed")
