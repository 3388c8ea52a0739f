"""Copies a run's artifacts, agent sessions and command logs between this worker and the shared blob store.

Only regular files are copied, and one that has not changed is not sent twice. Everything here blocks.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from io import BufferedReader
from tempfile import TemporaryFile

from wf.host.files.blobs import CHUNK_BYTES, Blobs
from wf.host.files.folders import RunFolders
from wf.host.secrets import Masker
from wf.records.snapshots import EXECUTABLE
from wf.runs.remote.files import fetch_all, fetch_artifacts

# File times are coarse, so a file this fresh could change again and look the same.
FRESH_SECONDS = 0.05
Fingerprint = tuple[int, int, int, int]


class FileSync:
    def __init__(self, blobs: Blobs, folders: RunFolders, sessions: str, masker: Masker) -> None:
        self._blobs, self._folders, self._sessions = blobs, folders, sessions
        self._masker = masker
        self._sent: dict[str, tuple[Fingerprint, str]] = {}

    def fetch(self, files: Mapping[str, str]) -> None:
        """Logs are left where they are: no node reads them."""
        fetch_artifacts(self._blobs, self._folders, files)
        sessions = self._prefix(self._sessions)
        fetch_all(self._blobs, self._folders.root, {path: files[path] for path in files if path.startswith(sessions)})

    def drop_links_and_empty_folders(self) -> None:
        """They are never sent, so those of an earlier drive may be out of date."""
        for parent, folders, names in os.walk(self._folders.artifacts, topdown=False):
            for path in (os.path.join(parent, name) for name in (*folders, *names)):
                if os.path.islink(path):
                    os.unlink(path)
                elif os.path.isdir(path) and not os.listdir(path):
                    os.rmdir(path)

    def send_changes(self, known: Mapping[str, str], logs: Iterable[str]) -> dict[str, str | None]:
        """Send what differs from `known`, and return that difference."""
        walked = [*self._walk(self._folders.artifacts), *self._walk(self._sessions)]
        start = len(self._folders.root) + 1
        found = {path[start:]: content for path in (*walked, *logs) if (content := self._send(path))}
        kept = (self._prefix(self._folders.artifacts), self._prefix(self._sessions))
        gone = dict.fromkeys(path for path in known if path not in found and path.startswith(kept))
        return {**gone, **{path: content for path, content in found.items() if known.get(path) != content}}

    def _walk(self, folder: str) -> Iterator[str]:
        for parent, folders, names in os.walk(folder):
            if parent == f"{self._folders.artifacts}/.wf" and "scratch" in folders:
                folders.remove("scratch")
            yield from (os.path.join(parent, name) for name in names)

    def _send(self, path: str) -> str | None:
        """None for anything but a regular file. Another node may be deleting it right now."""
        try:
            status = os.lstat(path)
            if not stat.S_ISREG(status.st_mode):
                return None
            fingerprint = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if path in self._sent and self._sent[path][0] == fingerprint:
                return self._sent[path][1]
            is_settled = time.time() - status.st_ctime > FRESH_SECONDS
            with open(path, "rb") as file:
                content = self._put(path, file) + (EXECUTABLE if status.st_mode & stat.S_IXUSR else "")
        except FileNotFoundError:
            return None
        if is_settled:
            self._sent[path] = (fingerprint, content)
        return content

    def _put(self, path: str, file: BufferedReader) -> str:
        """A command's log travels masked, since the machine that shows it cannot know its secrets."""
        if not path.startswith(f"{self._folders.node_logs}/"):
            return self._blobs.put(file)
        with TemporaryFile() as masked:
            masked.writelines(self._masker.mask_chunks(iter(partial(file.read, CHUNK_BYTES), b"")))
            masked.seek(0)
            return self._blobs.put(masked)

    def _prefix(self, folder: str) -> str:
        return os.path.relpath(folder, self._folders.root) + "/"
