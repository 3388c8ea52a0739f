"""An attempt's processes: started under a tree, and ended together on request or when the runner dies."""

import asyncio
import os
import stat
import subprocess
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future

from wf.host.processes import process_table
from wf.host.processes.child import Process
from wf.host.processes.guardian import Ledger, dismiss_guardian, start_guardian
from wf.host.processes.sweep import MARKS_VARIABLE, PAUSE_SECONDS, Claim, Sweep, advance_all, tag_of, unmarked

__all__ = ["Guardian", "Process", "ProcessTree", "end_marked", "unmarked"]


class Guardian:
    """Ends the processes of every open tree if this process dies. One serves a whole driver."""

    def __init__(self) -> None:
        self._ledger: Ledger | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._open: set[ProcessTree] = set()
        self._lock = threading.Lock()

    def watch(self, mark: str) -> "ProcessTree":
        """Open a tree for the attempt with this id."""
        # Blanks separate the words of the ledger, and commas the marks of nested attempts.
        if mark.split() != [mark] or "," in mark:
            raise ValueError(f"an attempt's mark must be one word without a comma, not {mark!r}")
        with self._lock:
            self._ledger = self._ledger or Ledger()
            if self._process is None or self._process.poll() is not None:
                self._dismiss()
                self._process = start_guardian(self._ledger)
            return ProcessTree(mark, self._ledger, self._open)

    def close(self) -> None:
        """Dismiss the guardian. The processes of any tree still open are ended first."""
        with self._lock:
            self._dismiss()
            for tree in list(self._open):
                tree.release()
            if self._ledger:
                self._ledger.close()
                self._ledger = None

    def _dismiss(self) -> None:
        if self._process:
            dismiss_guardian(self._process, sweep=bool(self._open))
            self._process = None


class ProcessTree:
    """The processes of one attempt. Any process started with `env` in its environment is one of them."""

    def __init__(self, mark: str, ledger: Ledger, open_trees: set["ProcessTree"]) -> None:
        inherited = os.environ.get(MARKS_VARIABLE)
        self.mark = mark
        self.env = {MARKS_VARIABLE: f"{inherited},{mark}" if inherited else mark}
        self._claim = Claim(mark, process_table.process_clock(), {}, set())
        self._ledger = ledger
        self._slots = [ledger.add("tree", mark, self._claim.since)]
        self._children: dict[Process, int] = {}
        self._adopted: dict[int, int] = {}
        self._open_trees = open_trees
        open_trees.add(self)

    def spawn(self, argv: Sequence[str], cwd: str, env: Mapping[str, str], stdout: str, stderr: str) -> Process:
        """Start a program that appends to the two files and reads nothing. Raises OSError."""
        descriptors: list[int] = []
        try:
            for path in (stdout, stderr):
                descriptors.append(os.open(path, process_table.OUTPUT_FLAGS | os.O_CREAT, 0o600))
                self._claim_output(descriptors[-1])
            process = Process(argv, cwd, env, *descriptors)
            process_table.write_tag(process.pid, tag_of(self.mark))
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        started_by = self._claim.sessions[process.pid] = process_table.process_clock()
        self._children[process] = self._ledger.add("session", self.mark, process.pid, started_by)
        return process

    def adopt(self, pid: int) -> None:
        """Take in a live session leader that something else started for this attempt."""
        process_table.write_tag(pid, tag_of(self.mark))
        started_by = self._claim.sessions[pid] = process_table.process_clock()
        self._adopted[pid] = self._ledger.add("session", self.mark, pid, started_by)

    def disown(self, pid: int) -> None:
        """An adopted process has exited. Nothing reserves its pid, so a later session of that number is not ours."""
        if (slot := self._adopted.pop(pid, None)) is not None:
            self._claim.sessions.pop(pid, None)
            self._ledger.erase(slot)

    async def end(self) -> None:
        """End every process of the attempt, and return once they are gone. If cancelled, the ending carries on."""
        if self not in self._open_trees:
            return
        children = list(self._children)
        claim = self._claim._replace(sessions=dict(self._claim.sessions), outputs=set(self._claim.outputs))
        ended = _sweeper.submit(claim)
        ended.add_done_callback(lambda _: self._forget(children))
        await asyncio.wrap_future(ended)

    def release(self) -> None:
        """The attempt is over. Whatever it left running lives on, and is never signalled."""
        self._open_trees.discard(self)
        slots, self._slots = self._slots, []
        for slot in slots:
            self._ledger.erase(slot)
        for pid in list(self._adopted):
            self.disown(pid)
        self._forget(list(self._children))

    def _claim_output(self, descriptor: int) -> None:
        status = os.fstat(descriptor)
        output = (status.st_dev, status.st_ino)
        if stat.S_ISREG(status.st_mode) and output not in self._claim.outputs:
            self._claim.outputs.add(output)
            self._slots.append(self._ledger.add("output", self.mark, *output))

    def _forget(self, children: Iterable[Process]) -> None:
        for child in children:
            # The claim on a session goes before the pid is free for reuse.
            if (slot := self._children.pop(child, None)) is not None:
                self._claim.sessions.pop(child.pid, None)
                self._ledger.erase(slot)
            child.reap()


async def end_marked(marks: Iterable[str]) -> None:
    """End what is left of attempts that another process started."""
    await asyncio.gather(*(asyncio.wrap_future(_sweeper.submit(Claim(mark, 0, {}, set()))) for mark in marks))


class _Sweeper:
    """Runs all sweeps in one thread, so that trees ending together share each reading of the process table."""

    def __init__(self) -> None:
        self._pending: dict[Sweep, Future[None]] = {}
        self._lock = threading.Lock()
        self._working = False

    def submit(self, claim: Claim) -> "Future[None]":
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()  # A running future cannot be cancelled.
        with self._lock:
            self._pending[Sweep(claim)] = future
            if not self._working:
                threading.Thread(target=self._work, name="wf-sweeper").start()
                self._working = True
        return future

    def _work(self) -> None:
        while sweeps := self._next_round():
            try:
                over = advance_all(sweeps)
            except Exception as error:
                for sweep in sweeps:
                    self._take(sweep).set_exception(error)
                continue
            for sweep in over:
                self._take(sweep).set_result(None)
            if len(over) < len(sweeps):
                time.sleep(PAUSE_SECONDS)

    def _next_round(self) -> list[Sweep]:
        with self._lock:
            self._working = bool(self._pending)
            return list(self._pending)

    def _take(self, sweep: Sweep) -> "Future[None]":
        with self._lock:
            return self._pending.pop(sweep)


_sweeper = _Sweeper()
