"""Outputs of nodes with an `output_type`, kept as files under `nodes/` in a run's artifacts."""

import hashlib
import json
import os
import re
import stat
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from wf.host.files.writing import write_atomically, write_beneath
from wf.records.clock import now

NODES_FOLDER = "nodes"
METADATA_SUFFIX = ".meta.json"
_TEXT_FIELDS = ("nodeId", "outputType", "path", "runId", "producedAt")
_LARGEST_METADATA = 1 << 20
_LONGEST_NAME = 150


class TypedArtifacts:
    """The writer of one run's typed artifacts. It reads what earlier processes wrote once, when first needed."""

    def __init__(self, root: str, run_id: str) -> None:
        self._root = root
        self._run_id = run_id
        self._by_path: dict[str, dict[str, Any]] | None = None
        self._errors: dict[str, str] = {}
        self._snapshot: str | None = None
        self._lock = threading.Lock()

    def write(
        self,
        node_id: str,
        output_type: str,
        chunks: Iterable[bytes],
        loop_path: Sequence[Mapping[str, Any]],
        item: str | None = None,
    ) -> None:
        """Store a node's output and its metadata. A failure is listed in later snapshots and never raised.

        `item` tells apart the items of a fan-out, which share their nodes' ids.
        """
        owner = f"item.{_digest(item.encode(errors='replace'))}__" if item else ""
        stem = f"{NODES_FOLDER}/{owner}{_file_stem(node_id, loop_path)}"
        path, metadata_path = f"{stem}.md", stem + METADATA_SUFFIX
        metadata: dict[str, Any] = {"nodeId": node_id, "outputType": output_type, "path": path, "runId": self._run_id}
        if loop_path:
            metadata["loopGroupPath"] = [dict(frame) for frame in loop_path]
        with self._lock:
            known = self._known()
            known.pop(path, None)
            self._errors.pop(metadata_path, None)
            self._snapshot = None
            try:
                size = write_beneath(self._root, path, chunks)
                metadata |= {"producedAt": now(), "size": size}
                write_beneath(self._root, metadata_path, [json.dumps(metadata, indent=2).encode()])
            except OSError:
                self._errors[metadata_path] = "unwritable"
            else:
                known[path] = metadata

    def snapshot_file(self, folder: str) -> str:
        """The file for `$TYPED_ARTIFACTS_FILE`. It never changes once written, so attempts can share one."""
        with self._lock:
            if self._snapshot is None or not os.access(self._snapshot, os.F_OK):
                by_type: dict[str, list[dict[str, Any]]] = {}
                for metadata in self._known().values():
                    by_type.setdefault(metadata["outputType"], []).append(metadata)
                errors = [{"path": path, "kind": kind} for path, kind in self._errors.items()]
                document = {"runId": self._run_id, "artifactsByType": by_type, "errors": errors}
                content = json.dumps(document, separators=(",", ":")).encode()
                path = os.path.join(folder, f"typed-artifacts-{_digest(content)}.json")
                write_atomically(path, [content])
                self._snapshot = path
            return self._snapshot

    def _known(self) -> dict[str, dict[str, Any]]:
        if self._by_path is None:
            self._by_path, self._errors = read_typed_artifacts(self._root)
        return self._by_path


def read_typed_artifacts(root: str) -> tuple[dict[str, dict[str, Any]], dict[str, str]]:
    """The metadata by content path, oldest first; and by path, the kind of fault that kept an artifact out."""
    folder = os.path.join(root, NODES_FOLDER)
    found: list[tuple[str, int, dict[str, Any]]] = []
    faults: dict[str, str] = {}
    names: list[str] = []
    with suppress(OSError):
        names = [] if os.path.islink(folder) else sorted(os.listdir(folder))
    for name in names:
        if not name.endswith(METADATA_SUFFIX):
            continue
        at_fault = f"{NODES_FOLDER}/{name}"
        try:
            metadata = _read_metadata(os.path.join(folder, name))
            at_fault = metadata["path"]
            found.append((metadata["producedAt"], os.lstat(os.path.join(root, at_fault)).st_mtime_ns, metadata))
        except (ValueError, RecursionError):
            faults[at_fault] = "invalid_metadata"
        except OSError as error:
            faults[at_fault] = "missing" if isinstance(error, FileNotFoundError) else "unreadable"
    found.sort(key=lambda item: item[:2])
    return {metadata["path"]: metadata for _, _, metadata in found}, faults


def _read_metadata(path: str) -> dict[str, Any]:
    status = os.lstat(path)
    if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_METADATA:
        raise ValueError(path)
    with open(path, "rb") as file:
        metadata = json.load(file)
    if not isinstance(metadata, dict) or not all(isinstance(metadata.get(key), str) for key in _TEXT_FIELDS):
        raise ValueError(path)
    if type(metadata.get("size")) is not int or os.path.isabs(metadata["path"]) or ".." in metadata["path"].split("/"):
        raise ValueError(path)
    json.dumps(metadata, allow_nan=False, ensure_ascii=False).encode()  # It goes into an event, so must be plain JSON.
    return metadata


def _file_stem(node_id: str, loop_path: Sequence[Mapping[str, Any]]) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", node_id)[:_LONGEST_NAME]
    if name != node_id:
        name += "." + _digest(node_id.encode(errors="replace"))  # Two ids must never share a file.
    if not loop_path:
        return name
    frames = [[frame["groupId"], frame["iteration"]] for frame in loop_path]
    return f"loop.{_digest(json.dumps(frames, separators=(',', ':')).encode())}__{name}"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
