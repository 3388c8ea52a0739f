"""Who hears of each event once it is committed: a front end, and the run's JSONL transcript."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from wf.records.events import Event

if TYPE_CHECKING:
    from wf.language.plan import Plan
    from wf.providers.protocol import Meter
    from wf.store.rows import RunRow


class Observer:
    """Ignores everything; a front end overrides what it shows."""

    asks_questions = False
    """Whether a person is there to answer, so that a run with an open question should not sit out its timers."""

    def driving(self, row: RunRow, plan: Plan, checkout: str, facts: Sequence[str]) -> None:
        """A run, or a child run, is about to work through its graph. `facts` are about its agents."""

    def event(self, event: Event) -> None:
        """An event was committed."""

    def metering(self, run_id: str, path: str, meter: Meter) -> None:
        """An agent is being called. `meter` stays current until the call ends."""

    def stderr(self, run_id: str, path: str, tail: str) -> None:
        """A command that succeeded wrote to its standard error."""

    def warn(self, message: str) -> None:
        """Something that the log cannot or need not hold."""


_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode
SEARCH_BYTES = 1 << 16


class Relay(Observer):
    """Stands before another observer, and passes everything on to it."""

    def __init__(self, front: Observer) -> None:
        self._front, self.asks_questions = front, front.asks_questions

    def driving(self, row: RunRow, plan: Plan, checkout: str, facts: Sequence[str]) -> None:
        self._front.driving(row, plan, checkout, facts)

    def event(self, event: Event) -> None:
        self._front.event(event)

    def metering(self, run_id: str, path: str, meter: Meter) -> None:
        self._front.metering(run_id, path, meter)

    def stderr(self, run_id: str, path: str, tail: str) -> None:
        self._front.stderr(run_id, path, tail)

    def warn(self, message: str) -> None:
        self._front.warn(message)


class Transcript:
    """It is derived from the log, so a fault here never fails a run."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._ends_cleanly = False

    def append(self, lines: Sequence[Mapping[str, Any]]) -> None:
        """Raises OSError. The file is not held open, since thousands of child runs may be under way."""
        payload = encode_lines(lines)
        descriptor = os.open(self._file, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            if not self._ends_cleanly:
                _drop_torn_line(descriptor)
            self._ends_cleanly = False
            self._ends_cleanly = os.write(descriptor, payload) == len(payload)
        finally:
            os.close(descriptor)


def encode_lines(lines: Sequence[Mapping[str, Any]]) -> bytes:
    return "".join([_encode(line) + "\n" for line in lines]).encode(errors="replace")


def _drop_torn_line(descriptor: int) -> None:
    """A crash or a full disk can leave half a line, which would spoil the next one too."""
    size = end = os.fstat(descriptor).st_size
    while end:
        start = max(end - SEARCH_BYTES, 0)
        newline = os.pread(descriptor, end - start, start).rfind(b"\n")
        end = start + newline + 1
        if newline >= 0:
            break
    if end != size:
        os.ftruncate(descriptor, end)
