"""One random workflow, driven to its end by the commands that a user would type, whatever becomes of them."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from tests.support.processes import eventually, running
from tests.support.random_flows import ledger, reply_to, write_random_flow
from wf.records.events import Event
from wf.store.rows import ENDED, RunRow
from wf.store.sqlite import SqliteDatabase
from wf.store.store import Store

SWEEP_SECONDS = 5
# A command that outlives its runner would soon end by itself and prove nothing, so it stays, and starts a second
# process in a session of its own. `set -m` gives that one a process group even where there is no `setsid`.
HOOK = """\
echo $$ >> pids
sleep 0.01
if ! kill -0 "$RUNNER" 2>/dev/null; then
    set -m
    $(command -v setsid) sleep 30 &
    echo $! >> pids
    sleep 30
fi
"""


class Snapshot(NamedTuple):
    root: RunRow | None
    logs: dict[str, list[Event]]
    """By run, children included."""
    pending: list[dict[str, Any]]
    work_done: int
    """How long the ledger was."""


class Trial:
    def __init__(self, folder: Path, seed: int) -> None:
        folder.mkdir(parents=True)
        write_random_flow(folder, seed)
        (folder / "hook.sh").write_text(HOOK)
        self.folder = folder
        self._pids_seen = 0

    def snapshot(self) -> Snapshot:
        if not (self.folder / ".home/wf.db").exists():
            return Snapshot(None, {}, [], 0)
        with self._store() as store:
            roots = store.runs.newest(None)
            assert len(roots) <= 1, "the run was started twice"
            ids = [row[0] for row in store.database.query("SELECT id FROM runs")]
            logs = {run_id: list(store.log.read(run_id)) for run_id in ids}
            return Snapshot(roots[0] if roots else None, logs, store.inbox.pending(), len(ledger(self.folder)))

    def next_command(self, now: Snapshot) -> list[str] | None:
        if now.root is None:
            return ["run", "flow.yaml"]
        if now.root.status in ENDED:
            return None
        pause = next((each for each in now.pending if each["kind"] != "time"), None)
        if pause is None:
            return ["resume", now.root.id]
        verb, *arguments = reply_to(pause, now.logs[pause["run_id"]])
        return [verb, now.root.id, *arguments]

    def await_no_process(self) -> None:
        eventually(lambda: not any(map(self._lives, self._pids()[self._pids_seen :])), SWEEP_SECONDS)
        self._pids_seen = len(self._pids())

    def acknowledged(self) -> set[str]:
        return set((self.folder / "acknowledged").read_text().split())

    def is_sound(self) -> bool:
        with self._store() as store:
            return store.database.query("PRAGMA integrity_check") == [("ok",)]

    def _pids(self) -> list[int]:
        file = self.folder / "pids"
        return [int(word) for word in file.read_text().split()] if file.exists() else []

    def _lives(self, pid: int) -> bool:
        try:
            process = psutil.Process(pid)
            # The folder tells it from a stranger that has been given the same pid since.
            return running(process) and os.path.samefile(process.cwd(), self.folder)
        except (psutil.Error, OSError):
            return False

    @contextmanager
    def _store(self) -> Iterator[Store]:
        """Never open across a fork."""
        with closing(Store(SqliteDatabase(str(self.folder / ".home/wf.db")))) as store:
            yield store
