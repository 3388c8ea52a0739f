"""A run's files on this worker: whether they are still up to date, and deleting them once the run is over.

Nothing is deleted while this worker is driving a run of the same family.
"""

from __future__ import annotations

import os
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from wf.engine.base.ownership import awaits_resume
from wf.host.files.folders import run_folders
from wf.host.files.writing import write_atomically
from wf.host.git.commands import read_line
from wf.records.clock import epoch_seconds
from wf.store.rows import RunRow
from wf.store.store import Store

FINAL = ("completed", "cancelled")
STAMPS = "visits"
"""The folder that has a stamp for each run."""
KEEP_FAILED_SECONDS = 7 * 24 * 3600


def checkout_path(home: str, run_id: str) -> str:
    return f"{home}/checkouts/{run_id}"


class Stamp:
    """A file that names the last epoch in which this worker had all of the run's files up to date."""

    def __init__(self, home: str, row: RunRow) -> None:
        self._file, self._row = f"{home}/{STAMPS}/{row.id}", row
        epoch = read_line(self._file).partition(" ")[0]
        self.last_epoch = int(epoch) if epoch.isdigit() else 0

    @property
    def is_from_previous_drive(self) -> bool:
        """Whether no other worker has had the run since."""
        return self.last_epoch > 0 and self.last_epoch == self._row.epoch - 1

    def renew(self) -> None:
        self._write(self._row.epoch)

    def revoke(self) -> None:
        self._write(0)

    def _write(self, epoch: int) -> None:
        write_atomically(self._file, [f"{epoch} {self._row.root_id} {self._row.project}".encode()])


class InUse:
    """The top-level runs under which this worker is driving something."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.root_ids: list[str] = []

    @contextmanager
    def by(self, root_id: str) -> Iterator[None]:
        with self.lock:
            self.root_ids.append(root_id)
        try:
            yield
        finally:
            with self.lock:
                self.root_ids.remove(root_id)


def drop_checkout(home: str, row: RunRow) -> None:
    if os.path.isdir(checkout_path(home, row.id)):
        Stamp(home, row).revoke()
        shutil.rmtree(checkout_path(home, row.id), ignore_errors=True)


def delete_finished(home: str, store: Store, in_use: InUse) -> None:
    """Delete the files of runs whose whole family is over. A snapshot has all of them but what git ignores."""
    roots: dict[str, bool] = {}
    with suppress(FileNotFoundError):
        for run_id in os.listdir(f"{home}/{STAMPS}"):
            words = read_line(f"{home}/{STAMPS}/{run_id}").split()
            if len(words) != 3 or run_id.startswith("."):
                continue
            _, root_id, project = words
            if root_id not in roots:
                roots[root_id] = _is_over(store, root_id)
            for each in (*_unstamped_children(home, store, run_id), run_id) if roots[root_id] else ():
                with in_use.lock:
                    # It may have been resumed since, and its next snapshot would record these files as deleted.
                    if root_id not in in_use.root_ids:
                        _delete_files(home, project, each, root_id)


def _unstamped_children(home: str, store: Store, run_id: str) -> list[str]:
    """Reading a child's result, or cancelling it, leaves files here too."""
    return [each for each in store.runs.child_ids(run_id) if not os.path.exists(f"{home}/{STAMPS}/{each}")]


def _is_over(store: Store, root_id: str) -> bool:
    root = store.runs.find(root_id)
    if root is None:
        return True
    if root.owner is not None or awaits_resume(store, root):
        return False
    ended_at = root.document["completed_at"]
    return root.status in FINAL or bool(ended_at and time.time() - epoch_seconds(ended_at) > KEEP_FAILED_SECONDS)


def _delete_files(home: str, project: str, run_id: str, root_id: str) -> None:
    folders = run_folders(home, project, run_id, root_id)
    with suppress(FileNotFoundError):
        os.unlink(f"{home}/{STAMPS}/{run_id}")
    for folder in (checkout_path(home, run_id), folders.artifacts, folders.node_logs, f"{folders.sessions}/{run_id}"):
        shutil.rmtree(folder, ignore_errors=True)
    shutil.rmtree(folders.checkpoints, ignore_errors=True)
    with suppress(FileNotFoundError):
        os.unlink(folders.transcript)
