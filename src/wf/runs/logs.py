"""Reads along with a run: its events, what its commands print, and its transcript."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from wf.engine.log.readers import encode_lines
from wf.host.files.folders import RunFolders
from wf.host.files.vault import Vault
from wf.records.events import EXECUTION_EVENT_TYPES, Event, path_of
from wf.records.snapshots import SNAPSHOT
from wf.records.transcript import transcript_line
from wf.runs.context import Context
from wf.runs.masking import vault_for_reading
from wf.runs.run_files import fetch_logs
from wf.runs.status import POLL_SECONDS, will_move
from wf.store.rows import RunRow

LONGEST_LINE = 1 << 20


class Printed(NamedTuple):
    """A line that a node's command wrote."""

    path: str
    text: str


class GrowingFile:
    def __init__(self, path: str, longest_line: int = -1) -> None:
        self._path, self._longest_line = path, longest_line
        self._position = 0

    def new_lines(self, to_the_end: bool = False) -> Iterator[bytes]:
        """An unfinished last line is left for the next call, unless `to_the_end` is set."""
        if not os.path.exists(self._path):
            return
        with open(self._path, "rb") as file:
            file.seek(self._position)
            while line := file.readline(self._longest_line):
                if not (line.endswith(b"\n") or to_the_end or len(line) == self._longest_line):
                    return
                self._position += len(line)
                yield line


class AttemptOutput:
    """The stdout and stderr of each command of one attempt, masked."""

    def __init__(self, folders: RunFolders, path: str, attempt_id: str, vault: Vault) -> None:
        self._folders, self._path, self._attempt_id, self._vault = folders, path, attempt_id, vault
        self._command = 1
        self._files = self._open()

    def new_lines(self, has_ended: bool) -> Iterator[Printed]:
        while True:
            has_next = os.path.exists(self._folders.streams(self._attempt_id, self._command + 1)[0])
            for file in self._files:
                yield from self._masked(file.new_lines(to_the_end=has_ended or has_next))
            if not has_next:
                return
            self._command += 1
            self._files = self._open()

    def _masked(self, lines: Iterator[bytes]) -> Iterator[Printed]:
        for number, line in enumerate(lines):
            if number == 0:
                self._vault.recall_fingerprints()  # Those of a command's secrets are written before it starts.
            yield Printed(self._path, self._vault.masker.mask(line.decode(errors="replace").rstrip("\r\n")))

    def _open(self) -> list[GrowingFile]:
        return [GrowingFile(path, LONGEST_LINE) for path in self._folders.streams(self._attempt_id, self._command)]


def is_within(path: str | None, node: str | None) -> bool:
    """Whether `path` is that node or lies inside it. Everything lies within no node at all."""
    return node is None or (path is not None and (path == node or path.startswith((f"{node}.", f"{node}__"))))


def story(context: Context, row: RunRow, node: str | None, follow: bool) -> Iterator[Event | Printed]:
    """Events in order, with each command's output between its node's start and end."""
    running: dict[str, AttemptOutput] = {}
    vault, seen = vault_for_reading(context, row), 0
    for is_last in _rounds(context, row, follow):
        for event in context.store.log.read(row.id, seen):
            seen, path = event["event_order"], path_of(event)
            if event["event_type"] == SNAPSHOT:
                fetch_logs(context, row, event["data"])
            if not is_within(path, node):
                continue
            if event["event_type"] in EXECUTION_EVENT_TYPES.values() and path in running:
                yield from running.pop(path).new_lines(has_ended=True)
            if event["event_type"] == "node_started":
                running[path] = AttemptOutput(context.folders(row), path, event["data"]["attempt"]["id"], vault)
            yield event
        for output in running.values():
            yield from output.new_lines(has_ended=is_last)


def transcript(context: Context, row: RunRow, node: str | None, follow: bool) -> Iterator[bytes]:
    """The transcript's whole lines. One that a crash tore is left out."""
    if row.is_remote:
        yield from _derived_transcript(context, row, node, follow)
        return
    file = GrowingFile(context.folders(row).transcript)
    for is_last in _rounds(context, row, follow):
        if is_last and follow:
            time.sleep(POLL_SECONDS)  # A line is written just after the commit that it comes from.
        yield from (line for line in file.new_lines() if node is None or is_within(_path_of(line), node))


def _derived_transcript(context: Context, row: RunRow, node: str | None, follow: bool) -> Iterator[bytes]:
    """Each worker holds only its own part of the file, so the lines are made again from the events."""
    seen = 0
    for _ in _rounds(context, row, follow):
        for event in context.store.log.read(row.id, seen):
            seen = event["event_order"]
            if is_within(path_of(event), node) and (line := transcript_line(event)):
                yield encode_lines([line])


def _path_of(line: bytes) -> str | None:
    try:
        entry = json.loads(line)
        return str(entry["execution"]["path"] if "execution" in entry else entry["step"])
    except (ValueError, KeyError):
        return None


def _rounds(context: Context, row: RunRow, follow: bool) -> Iterator[bool]:
    """One for each look at the run; the last is True."""
    while follow and will_move(context, context.store.runs.get(row.id)):
        yield False
        time.sleep(POLL_SECONDS)
    yield True
