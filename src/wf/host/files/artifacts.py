"""Lists and opens the files in a run's artifacts folder. Nodes write there freely, so nothing in it is trusted."""

import errno
import os
import stat
from collections.abc import Iterator
from typing import Any

from wf.errors import WfError
from wf.host.files.typed_artifacts import NODES_FOLDER, TypedArtifacts, read_typed_artifacts
from wf.records.clock import iso

__all__ = ["TypedArtifacts", "leave_behind_files", "list_artifacts", "resolve_artifact", "scan_artifacts"]

ENGINE_FOLDER = ".wf"
ENTRY_LIMIT = 10_000
LEAVE_BEHIND_LIMIT = 200
_EXCLUDED_FOLDERS = (".git", "node_modules")


def scan_artifacts(root: str) -> dict[str, Any]:
    """The `artifacts` of a terminal record: the run's own files, and whatever kept the list from being whole."""
    walk = _Walk(root, ENTRY_LIMIT)
    files: list[dict[str, Any]] = [{"path": path, "size": status.st_size} for path, status in walk.files()]
    if any(file["path"].startswith(f"{NODES_FOLDER}/") for file in files):
        metadata, faults = read_typed_artifacts(root)
        for file in files:
            if file["path"] in metadata:
                file["metadata"] = metadata[file["path"]]
        for path, kind in faults.items():
            walk.note(path, kind)
    return {"root": root, "files": sorted(files, key=lambda file: file["path"]), "limitations": walk.limitations}


def leave_behind_files(root: str) -> dict[str, Any]:
    """The artifact keys of `leave_behind`."""
    walk = _Walk(root, ENTRY_LIMIT)
    paths = sorted(path for path, _ in walk.files())
    internal = sum(1 for _ in _Walk(os.path.join(root, ENGINE_FOLDER), None).files())
    unreadable = [note["path"] for note in walk.limitations if note["kind"] == "unreadable"]
    return leave_behind_keys(paths, internal, walk.cut_short, unreadable)


def leave_behind_keys(paths: list[str], internal: int, cut_short: bool, unreadable: list[str]) -> dict[str, Any]:
    truncated = len(paths) > LEAVE_BEHIND_LIMIT or cut_short
    omitted = {"internalFiles": internal, "truncated": truncated, "unreadable": unreadable}
    return {"artifactFiles": paths[:LEAVE_BEHIND_LIMIT], "artifactFilesOmitted": omitted}


def list_artifacts(root: str) -> list[dict[str, Any]]:
    """Every file that the run's nodes left, by path."""
    files = sorted(_Walk(root, None).files(), key=lambda file: file[0])
    return [{"path": path, "size": status.st_size, "modifiedAt": iso(status.st_mtime)} for path, status in files]


def resolve_artifact(root: str, relative: str) -> str:
    """The real path of a regular file in the folder. A link is followed only if it stays inside."""
    missing = WfError("not_found", f"the run has no artifact {relative!r}")
    try:
        real_root = os.path.realpath(root)
        path = os.path.realpath(os.path.join(real_root, relative))
    except (OSError, ValueError):
        raise missing from None
    if os.path.commonpath([real_root, path]) != real_root:
        raise WfError("outside_artifacts", f"{relative!r} leads outside the run's artifacts folder")
    if not os.path.isfile(path):
        raise missing
    return path


class _Walk:
    """The regular files under a folder, without the engine's own, following no links."""

    def __init__(self, root: str, entry_limit: int | None) -> None:
        self._root = root
        self._entries_left = entry_limit
        self.limitations: list[dict[str, str]] = []
        self.cut_short = False

    def files(self) -> Iterator[tuple[str, os.stat_result]]:
        folders = [""]
        # Breadth first, so that one huge folder does not crowd out the files at the top.
        for folder in folders:
            for name in self._names(folder):
                path = f"{folder}/{name}" if folder else name
                try:
                    status = os.lstat(os.path.join(self._root, path))
                except OSError as error:
                    self._note_error(path, error)
                    continue
                if stat.S_ISREG(status.st_mode):
                    yield _printable(path), status
                elif not stat.S_ISDIR(status.st_mode):
                    self.note(path, "link_excluded" if stat.S_ISLNK(status.st_mode) else "unsupported_entry")
                elif name in _EXCLUDED_FOLDERS:
                    self.note(path, "unsupported_entry", "excluded_directory")
                else:
                    folders.append(path)
            if self.cut_short:
                self.note(folder, "unsupported_entry", "entry_limit")
                return

    def note(self, path: str, kind: str, code: str | None = None) -> None:
        self.limitations.append({"path": _printable(path), "kind": kind} | ({"code": code} if code else {}))

    def _names(self, folder: str) -> list[str]:
        names = []
        try:
            with os.scandir(os.path.join(self._root, folder)) as entries:
                for entry in entries:
                    if not folder and entry.name == ENGINE_FOLDER:
                        continue
                    if self._entries_left == 0:
                        self.cut_short = True
                        break
                    if self._entries_left is not None:
                        self._entries_left -= 1
                    names.append(entry.name)
        except OSError as error:
            self._note_error(folder, error)
        return sorted(names)

    def _note_error(self, path: str, error: OSError) -> None:
        kind = "missing" if isinstance(error, FileNotFoundError) else "unreadable"
        self.note(path, kind if path else "root_unavailable", errno.errorcode.get(error.errno or 0))


def _printable(path: str) -> str:
    """A name that is not UTF-8 would make the event that lists it unwritable."""
    return os.fsencode(path).decode(errors="replace")
