"""Takes a checkpoint whenever a node's work begins or ends, and charges each change to the nodes that were at work.

Nodes that work at the same time cannot be told apart, so each is charged. A change while none works is from outside.
"""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

from wf.engine.base.tasks import uninterrupted
from wf.engine.log.journal import Journal
from wf.engine.log.open_attempt import OpenAttempt
from wf.host.checkpoints.checkout import Checkout
from wf.host.checkpoints.places import Artifacts, Sample, Watched
from wf.host.files.folders import RunFolders
from wf.language.compiler import Compiled
from wf.language.places import Places, in_checkout
from wf.records.file_changes import ARTIFACTS, CHANGED, CHECKOUT, SOURCES_WRITTEN, Lineage, State
from wf.store.ids import new_id

T = TypeVar("T")
Place = TypeVar("Place", bound=Watched)
RECENT_SECONDS = 0.05
"""For this long, the sample at one node's end also serves for the next one's start."""


class Writer(NamedTuple):
    files: RunFiles
    lineage: Lineage
    is_cleanup: bool = False


class Watcher(Generic[Place]):
    """One place. Child runs that work in it share its host's watcher."""

    def __init__(self, host: RunFiles, name: str, place: Place) -> None:
        self.host, self.name, self.place = host, name, place
        self.writers: dict[object, Writer] = {}
        self._one_at_a_time = asyncio.Lock()
        self._begun = self._done = 0
        self._latest: Sample | None = None
        self._seen_at = 0.0

    async def recent(self) -> Sample:
        if self._latest is not None and time.monotonic() - self._seen_at < RECENT_SECONDS:
            return self._latest
        return await self.look()

    async def look(self) -> Sample:
        """A sample that began after this call did. Calls that come together share one."""
        if not self._one_at_a_time.locked() and (sample := self.place.unseen()):
            return self._record(sample)
        begun_before = self._begun
        async with self._one_at_a_time:
            if self._done <= begun_before:
                await asyncio.sleep(0)  # One turn of the loop lets the other nodes that became ready just now ask too.
                self._begun += 1
                self._record(await uninterrupted(asyncio.to_thread(self.place.sample)))
                self._done = self._begun
        assert self._latest is not None
        return self._latest

    async def use(self, work: Callable[[Place], T]) -> T:
        """Do blocking work with the place, which only one thread may use at a time."""
        async with self._one_at_a_time:
            self._seen_at = 0
            return await uninterrupted(asyncio.to_thread(work, self.place))

    def _record(self, sample: Sample) -> Sample:
        self._latest, self._seen_at = sample, time.monotonic()
        before = self.host.history.latest.get(self.name)
        if sample.state is not None and sample.state != before:
            self.host.log_change(self.name, before, sample.state, self.writers.values())
        return sample


class RunFiles:
    """The places that one run's nodes can write to."""

    def __init__(self, journal: Journal, folders: RunFolders, cwd: str, home: str, parent: RunFiles | None) -> None:
        self.journal, self.history, self._cwd = journal, journal.history.files, cwd
        self._and_callers: list[RunFiles] = [self, *(parent._and_callers if parent else ())]
        self.checkout: Watcher[Checkout] = (
            parent.checkout
            if parent and parent._cwd == cwd
            else Watcher(self, CHECKOUT, Checkout(cwd, folders.checkpoints, [home, folders.artifacts]))
        )
        self.artifacts = Watcher(self, ARTIFACTS, Artifacts(folders.artifacts, folders.checkpoints))
        # A parent may hand its child the path of its own artifacts.
        self._watchers: list[Watcher[Any]] = [self.checkout, *(each.artifacts for each in self._and_callers)]
        self._child_sources: list[str] = []
        self._is_read_only = False
        self.has_hand_edits = False
        """Set if a run ends with edits by hand that nobody has ruled on. A checkpoint would hide them from a resume."""
        self._at_work: dict[OpenAttempt, dict[tuple[RunFiles, str], int | None]] = {}
        """Each with what the child workflows' files held when it began."""

    def follow(self, compiled: Compiled, places: Places) -> None:
        """Say which workflow the run works from."""
        self._is_read_only = not compiled.require().mutates_checkout
        if files := compiled.source.child_files:
            self._child_sources = [os.path.relpath(path, self._cwd) for path in in_checkout(files, places, self._cwd)]

    async def enter(self, attempt: OpenAttempt) -> None:
        if attempt not in self._at_work:
            for watcher in self._watchers:
                await watcher.recent()
            self._at_work[attempt] = {
                (each, path): _content(os.path.join(each._cwd, path))
                for each in self._and_callers
                for path in (*each._child_sources, *each.history.written_sources)
            }
            writer = Writer(self, attempt.lineage)
            for watcher in self._watchers:
                watcher.writers[attempt] = writer

    async def leave(self, attempt: OpenAttempt) -> None:
        if attempt not in self._at_work:
            return
        sample, *_ = [await watcher.look() for watcher in self._watchers]
        writer = self.checkout.writers[attempt]
        for watcher in self._watchers:
            del watcher.writers[attempt]
        # In the first pass nothing has been built on the node yet, so there is nothing to put out of date.
        if sample.state is None and (sample.problem or self._is_resumed) and self._may_change_files(attempt):
            self.checkout.host.log_change(CHECKOUT, None, None, [writer])
        for (owner, path), content in self._at_work.pop(attempt).items():
            if _content(os.path.join(owner._cwd, path)) != content:
                owner.journal.add(SOURCES_WRITTEN, None, {"files": [path]})
                owner.log_change("sources", None, None, [writer])

    async def leave_all(self) -> None:
        for attempt in list(self._at_work):
            await self.leave(attempt)

    @asynccontextmanager
    async def cleaning_up(self, *steps: Lineage) -> AsyncIterator[None]:
        """Record what changes meanwhile as the work of these steps' cleanups, or it would pass for an edit by hand."""
        watchers = [each for each in self._watchers if not each.host.has_hand_edits]
        writers = {object(): Writer(self, step, is_cleanup=True) for step in steps}
        for watcher in watchers:
            await watcher.recent()
            watcher.writers.update(writers)
        try:
            yield
            for watcher in watchers:
                await watcher.look()
        finally:
            for watcher in watchers:
                watcher.writers = {key: each for key, each in watcher.writers.items() if key not in writers}

    async def charge_orphans(self, lineages: Sequence[Lineage]) -> None:
        """What has changed since the last checkpoint is the work of the attempts that died with the last owner."""
        writers = [Writer(self, lineage) for lineage in lineages]
        if self.checkout.host is not self and self._is_resumed:
            self.log_change("shared checkout", None, None, writers)
        for watcher in (each for each in self._watchers if each.host is self):
            watcher.writers.update(enumerate(writers))
            await watcher.look()
            watcher.writers.clear()

    def log_change(self, place: str, before: State | None, after: State | None, writers: Iterable[Writer]) -> None:
        """To a place of this run: in its log, and in that of each child run on the way down to a writer."""
        by: dict[RunFiles, list[Lineage]] = {self: []}
        change: dict[str, Any] = {"id": new_id(), "before": before, "after": after}
        for files, lineage, is_cleanup in writers:
            if is_cleanup:
                change.setdefault("cleanups", []).append(lineage)
            else:
                for each in files._and_callers[: files._and_callers.index(self) + 1]:
                    by.setdefault(each, []).append(lineage)
        if by[self] and self.journal.row.parent_id:
            self.journal.update_document(files_mark=change["id"])
        for each, lineages in by.items():
            own_name = place if each is self or place == CHECKOUT else f"{place} of {self.journal.row.id}"
            each.journal.add(CHANGED, None, {**change, "place": own_name, "by": lineages})
        if len(by) > 1:
            for each in by:
                each.journal.commit()  # A child's result must not be in the store before its effect on the parent is.

    @property
    def _is_resumed(self) -> bool:
        return any(each.journal.history.passes for each in self._and_callers)

    def _may_change_files(self, attempt: OpenAttempt) -> bool:
        """Whether to assume that it changed files, where the checkout cannot be seen.

        Not of a group or a poll, which only run a test, nor inside a node that is `always_run` or read-only.
        """
        around: OpenAttempt | None = attempt
        while around is not None and not (around.node.always_run or around.node.read_only):
            around = around.outer
        return around is None and attempt.kind.uses_checkout and not self._is_read_only


def _content(path: str) -> int | None:
    try:
        status = os.stat(path)
        return _hash_of(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError:
        return None


@lru_cache(maxsize=4096)
def _hash_of(path: str, *stamp: int) -> int:
    with open(path, "rb") as file:
        return hash(file.read())
