"""A run's events as server-sent events. One task watches the store, however many streams are open."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator, Iterable
from itertools import islice

from starlette.concurrency import run_in_threadpool

from wf.errors import WfError
from wf.records.events import Event
from wf.runs.context import Context
from wf.runs.status import POLL_SECONDS, will_move
from wf.server.documents import public_event
from wf.store.log import PAGE_ROWS
from wf.store.rows import ENDED

KEEPALIVE_SECONDS = 15.0
RECONNECT_MILLISECONDS = 1000


class Streams:
    def __init__(self, context: Context) -> None:
        self.is_closing = False
        self._context = context
        self._waiting: dict[asyncio.Event, tuple[str, int]] = {}
        """Each idle stream's run, and the last event that it has sent."""
        self._watcher: asyncio.Task[None] | None = None

    def is_over(self, run_id: str, after: int) -> bool:
        """Whether the run has ended, and has no event past `after`."""
        store = self._context.store
        row = store.runs.get(run_id)
        return row.status in ENDED and not will_move(self._context, row) and store.log.length(run_id) <= after

    async def follow(self, run_id: str, after: int) -> AsyncIterator[bytes]:
        yield f"retry: {RECONNECT_MILLISECONDS}\n\n".encode()
        try:
            while not self.is_closing:
                frames, after, is_over = await run_in_threadpool(self._next_page, run_id, after)
                if frames:
                    yield frames
                if is_over:
                    return
                if not await self._news(run_id, after):
                    yield b": still here\n\n"
        except WfError as error:
            failure = json.dumps({"ok": False, "error": error.code, "message": error.flagless_message})
            yield f"event: failure\ndata: {failure}\n\n".encode()

    def _next_page(self, run_id: str, after: int) -> tuple[bytes, int, bool]:
        events = list(islice(self._context.store.log.read(run_id, after), PAGE_ROWS))
        last = events[-1]["event_order"] if events else after
        frames = "".join(map(_frame, events))
        return frames.encode(errors="replace"), last, self.is_over(run_id, last)

    async def _news(self, run_id: str, after: int) -> bool:
        """Waits until the log is longer than `after`. False if it stayed quiet for a while instead."""
        woken = asyncio.Event()
        self._waiting[woken] = (run_id, after)
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        try:
            await asyncio.wait_for(woken.wait(), KEEPALIVE_SECONDS)
        except TimeoutError:
            return False
        finally:
            del self._waiting[woken]
        return True

    async def _watch(self) -> None:
        while self._waiting:
            waiting = dict(self._waiting)
            lengths = await run_in_threadpool(self._lengths, {run_id for run_id, _ in waiting.values()})
            for woken, (run_id, after) in waiting.items():
                if self.is_closing or lengths.get(run_id, after + 1) > after:
                    woken.set()
            await asyncio.sleep(POLL_SECONDS)

    def _lengths(self, run_ids: Iterable[str]) -> dict[str, int]:
        """A run that cannot be read is left out, so that its streams wake and meet the failure themselves."""
        lengths = {}
        for run_id in run_ids:
            try:
                lengths[run_id] = self._context.store.log.length(run_id)
            except (WfError, IndexError):
                continue
        return lengths


def _frame(event: Event) -> str:
    line = json.dumps(public_event(event), ensure_ascii=False, separators=(",", ":"))
    return f"id: {event['event_order']}\ndata: {line}\n\n"
