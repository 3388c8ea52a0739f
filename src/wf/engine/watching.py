"""Takes a checkpoint whenever a node's work begins or ends, and charges each change to the nodes that were at work.

Nodes that work at the same time cannot be told apart, so each is charged. A change while none works is from outside.
"""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from wf.engine.crew import uninterrupted
from wf.host.checkout import Checkout
from wf.host.checkpoints import Artifacts, Sample, Watched
from wf.language.places import in_checkout
from wf.records.file_changes import ARTIFACTS, CHANGED, CHECKOUT, SOURCES_WRITTEN, Lineage, State
from wf.store.ids import new_id

if TYPE_CHECKING:
    from wf.engine.attempt import Attempt
    from wf.engine.run import Run

T = TypeVar("T")
Place = TypeVar("Place", bound=Watched)
RECENT_SECONDS = 0.05
"""For this long, the sample at one node's end also serves for the next one's start."""


class Writer(NamedTuple):
    run: Run
    lineage: Lineage


def log_change(host: Run, place: str, before: State | None, after: State | None, writers: Iterable[Writer]) -> None:
    """In the log of the run whose place it is, and in that of each child run on the way down to a writer."""
    by: dict[Run, list[Lineage]] = {host: []}
    for writer in writers:
        for run in writer.run.and_callers():
            by.setdefault(run, []).append(writer.lineage)
            if run is host:
                break
    change = {"id": new_id(), "before": before, "after": after}
    if by[host] and host.row.parent_id:
        host.journal.update_document(files_mark=change["id"])
    for run, lineages in by.items():
        own_name = place if run is host or place == CHECKOUT else f"{place} of {host.id}"
        run.journal.add(CHANGED, None, {**change, "place": own_name, "by": lineages})
    if len(by) > 1:
        for run in by:
            run.journal.flush()  # A child's result must not be in the store before its effect on the parent is.


class Watcher(Generic[Place]):
    """One place. Child runs that work in it share its host's watcher."""

    def __init__(self, host: Run, name: str, place: Place) -> None:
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
        before = self.host.history.files.latest.get(self.name)
        if sample.state is not None and sample.state != before:
            log_change(self.host, self.name, before, sample.state, self.writers.values())
        return sample


class RunFiles:
    """The places that one run's nodes can write to."""

    def __init__(self, run: Run) -> None:
        self._run, store, parent = run, run.folders.checkpoints, run.parent
        self.checkout: Watcher[Checkout] = (
            parent.files.checkout
            if parent and parent.cwd == run.cwd
            else Watcher(run, CHECKOUT, Checkout(run.cwd, store, [run.driver.home, run.folders.artifacts]))
        )
        self.artifacts = Watcher(run, ARTIFACTS, Artifacts(run.folders.artifacts, store))
        callers = list(run.and_callers())[1:]
        # A parent may hand its child the path of its own artifacts.
        self._watchers: list[Watcher[Any]] = [self.checkout, self.artifacts, *(up.files.artifacts for up in callers)]
        self._at_work: dict[Attempt, dict[tuple[Run, str], int | None]] = {}
        """Each with what the child workflows' files held when it began."""

    async def observation(self) -> dict[str, Any]:
        """Of the checkout, as the run's records have it."""
        run, sample = self._run, await self.checkout.recent()
        workspace = run.journal.document["workspace"]
        return sample.observation(run.folders.artifacts, run.id, workspace and workspace["base_sha"])

    async def enter(self, attempt: Attempt) -> None:
        if attempt not in self._at_work:
            for watcher in self._watchers:
                await watcher.recent()
            self._at_work[attempt] = dict(self._child_sources())
            writer = Writer(self._run, attempt.scope.lineage(attempt.node.id))
            for watcher in self._watchers:
                watcher.writers[attempt] = writer

    async def leave(self, attempt: Attempt) -> None:
        if attempt not in self._at_work:
            return
        sample, *_ = [await watcher.look() for watcher in self._watchers]
        writer = self.checkout.writers[attempt]
        for watcher in self._watchers:
            del watcher.writers[attempt]
        if sample.state is None and (sample.problem or self._run.is_resumed) and _may_change_files(attempt):
            # In the first pass nothing has been built on the node yet, so there is nothing to put out of date.
            log_change(self.checkout.host, CHECKOUT, None, None, [writer])
        for (run, path), content in self._at_work.pop(attempt).items():
            if _content(os.path.join(run.cwd, path)) != content:
                run.journal.add(SOURCES_WRITTEN, None, {"files": [path]})
                log_change(run, "sources", None, None, [writer])

    async def leave_all(self) -> None:
        for attempt in list(self._at_work):
            await self.leave(attempt)

    async def charge_orphans(self, lineages: Sequence[Lineage]) -> None:
        """What has changed since the last checkpoint is the work of the attempts that died with the last owner."""
        run, writers = self._run, [Writer(self._run, lineage) for lineage in lineages]
        if self.checkout.host is not run:
            log_change(run, "shared checkout", None, None, writers if run.is_resumed else ())
        for watcher in (each for each in self._watchers if each.host is run):
            watcher.writers.update(enumerate(writers))
            await watcher.look()
            watcher.writers.clear()

    def _child_sources(self) -> Iterator[tuple[tuple[Run, str], int | None]]:
        for run in self._run.and_callers():
            for path in (*run.files._frozen_child_sources, *run.history.files.written_sources):
                yield (run, path), _content(os.path.join(run.cwd, path))

    @cached_property
    def _frozen_child_sources(self) -> list[str]:
        run = self._run
        files = run.compiled.source.child_files
        return [os.path.relpath(path, run.cwd) for path in in_checkout(files, run.places, run.cwd)] if files else []


def _may_change_files(attempt: Attempt) -> bool:
    """The assumption where the checkout cannot be seen. A group's own work is only its completion test."""
    if not (attempt.kind.uses_checkout and attempt.run.plan.mutates_checkout):
        return False
    around: Attempt | None = attempt
    while around is not None and not (around.node.always_run or around.node.read_only):
        around = around.scope.container or around.run.caller
    return around is None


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
