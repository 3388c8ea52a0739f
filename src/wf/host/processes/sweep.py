"""Finds every process of an attempt, and ends them.

A process belongs to an attempt if it carries the attempt's mark or tag, inherited one of its output files, sits in a
session that one of its processes opened, or descends from such a process. Each test is certain and none is complete, so
a sweep takes their union.
"""

import os
import signal
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from wf.host.processes import process_table
from wf.host.processes.process_table import FileId, ProcessInfo

MARKS_VARIABLE = "WF_ATTEMPT_MARKS"
GRACE_SECONDS = 1.5
# A process stuck in the kernel outlasts SIGKILL, but runs no more code of its own.
GIVE_UP_SECONDS = 10.0
PAUSE_SECONDS = 0.01
# Start times are rounded down to a clock tick.
_TICK_SLACK = 0.02


class Claim(NamedTuple):
    """What is known about one attempt's processes."""

    mark: str
    since: float
    """None of them started before this time on the process clock."""
    sessions: dict[int, float]
    """Each session leader's pid, with a time by which it had started."""
    outputs: set[FileId]


def tag_of(mark: str) -> int:
    """A number for the mark, far above any limit that a person would set."""
    return (1 << 62) + int.from_bytes(mark.encode()) % ((1 << 61) - 1)


def unmarked(env: Mapping[str, str]) -> dict[str, str]:
    """A copy of the environment that belongs to no attempt."""
    return {name: value for name, value in env.items() if name != MARKS_VARIABLE}


class ProcessIndex:
    """One reading of the process table, indexed so that any number of sweeps can share it."""

    def __init__(self, claims: Collection[Claim]) -> None:
        self.by_pid = {process.pid: process for process in process_table.all_processes()}
        # Whatever a claim says, init, this process and its ancestors are not an attempt's, nor are their sessions.
        # Session 0 holds the kernel's threads, and often init and all that a container's host started.
        self.spared_sessions = {0, 1, os.getsid(0)}
        for pid in (os.getpid(), 1, 0):
            while spared := self.by_pid.pop(pid, None):
                self.spared_sessions.add(spared.session)
                pid = spared.parent
        self.by_parent: defaultdict[int, list[ProcessInfo]] = defaultdict(list)
        self.by_session: defaultdict[int, list[ProcessInfo]] = defaultdict(list)
        self.by_identifier: defaultdict[str | int | FileId | None, list[ProcessInfo]] = defaultdict(list)
        since = min(claim.since for claim in claims) - _TICK_SLACK
        outputs = {output for claim in claims for output in claim.outputs}
        for process in self.by_pid.values():
            self.by_parent[process.parent].append(process)
            self.by_session[process.session].append(process)
            if process.running and process.started >= since:
                for identifier in _identifiers(process.pid, outputs):
                    self.by_identifier[identifier].append(process)


def _identifiers(pid: int, outputs: set[FileId]) -> list[str | int | FileId | None]:
    tag = process_table.read_tag(pid)
    if marks := process_table.read_variable(pid, MARKS_VARIABLE):
        return [tag, *filter(None, marks.split(","))]
    # Only an unmarked process is judged by its files: a marked one may be an earlier attempt's, sharing the log.
    return [tag, *process_table.inherited_outputs(pid, outputs)] if outputs else [tag]


class Sweep:
    """The ending of one attempt: SIGTERM once, then after the grace SIGKILL for as long as anything is left."""

    def __init__(self, claim: Claim) -> None:
        self.claim = claim
        self._began = time.monotonic()
        self._warned = False
        self._empty_readings = 0
        self._sessions = dict(claim.sessions)
        # Remembered, because a process known only by descent loses its parent when that is ended.
        self._known: set[tuple[int, float]] = set()
        self._not_permitted: set[int] = set()

    def advance(self, index: ProcessIndex) -> bool:
        """Send whatever signals are due. True once the sweep is over."""
        members = self._members(index)
        elapsed = time.monotonic() - self._began
        if members and not self._warned:
            self._warned = True
            self._send(members, signal.SIGTERM, signal.SIGCONT)
        elif elapsed >= GRACE_SECONDS:
            self._send(members, signal.SIGKILL)
        # One reading can miss a process in the middle of a fork or an exec.
        self._empty_readings = 0 if members else self._empty_readings + 1
        return self._empty_readings >= 2 or elapsed >= GIVE_UP_SECONDS

    def _members(self, index: ProcessIndex) -> list[ProcessInfo]:
        found: dict[int, ProcessInfo] = {}
        queue = self._seeds(index)
        while queue:
            process = queue.pop()
            if process.pid in found:
                continue
            found[process.pid] = process
            queue += index.by_parent.get(process.pid, ())
            if process.session == process.pid and process.session not in index.spared_sessions:
                self._sessions[process.pid] = process.started
                queue += index.by_session[process.session]
        self._known = {(process.pid, process.started) for process in found.values()}
        return [process for process in found.values() if process.running and process.pid not in self._not_permitted]

    def _seeds(self, index: ProcessIndex) -> list[ProcessInfo]:
        mark, since, _, outputs = self.claim
        identifiers: list[str | int | FileId] = [mark, tag_of(mark), *outputs]
        identified = (process for identifier in identifiers for process in index.by_identifier.get(identifier, ()))
        seeds = [process for process in identified if process.started >= since - _TICK_SLACK]
        for session, started_by in list(self._sessions.items()):
            leader = index.by_pid.get(session)
            is_reused = leader is not None and leader.started > started_by + _TICK_SLACK
            if is_reused or session in index.spared_sessions:
                del self._sessions[session]
            else:
                seeds += index.by_session.get(session, ())
        for pid, started in self._known:
            if (process := index.by_pid.get(pid)) and process.started == started:
                seeds.append(process)
        return seeds

    def _send(self, members: Iterable[ProcessInfo], *numbers: signal.Signals) -> None:
        # Parents first, or a shell would see its command die and start the next one.
        signalled: set[int] = set()
        for process in sorted(members, key=lambda process: (process.started, process.pid)):
            # Signalling a group also reaches what it forked since the reading. Only our sessions' groups are all ours.
            whole_group = process.session in self._sessions and process.group > 1
            target = -process.group if whole_group else process.pid
            try:
                if target not in signalled:
                    signalled.add(target)
                    for number in numbers:
                        os.kill(target, number)
                os.kill(process.pid, 0)  # A group's signal succeeds even if some members refuse it.
            except PermissionError:
                self._not_permitted.add(process.pid)
            except ProcessLookupError:
                continue


def advance_all(sweeps: Collection[Sweep]) -> list[Sweep]:
    """Take one step of each sweep, and return those that are over."""
    index = ProcessIndex([sweep.claim for sweep in sweeps])
    return [sweep for sweep in sweeps if sweep.advance(index)]


def end_claims(claims: Iterable[Claim]) -> None:
    """Block until the processes of these attempts are gone."""
    sweeps = {Sweep(claim) for claim in claims}
    while sweeps:
        sweeps.difference_update(advance_all(sweeps))
        time.sleep(PAUSE_SECONDS)
