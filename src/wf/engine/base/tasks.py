"""Concurrent work that knows when only pauses remain.

A paused node is simply a task that waits. To tell that state from work in progress, each task of a run holds one
token of its `Activity`, and gives it up only while it waits for a pause or for its own subtasks. A task that ends hands
its token straight to a waiting parent, so the count never touches zero in passing.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Coroutine
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Activity:
    def __init__(self) -> None:
        self.tokens = 1
        self.stirred = asyncio.Event()
        """Set when the driver should look at the run: it went idle, ended or must stop."""
        self._parked: dict[str, asyncio.Future[Any]] = {}

    def rest(self) -> None:
        self.tokens -= 1
        if not self.tokens:
            self.stirred.set()

    async def park(self, key: str) -> Any:
        """Wait, holding no token, for `wake(key, value)`."""
        future = self._parked[key] = asyncio.get_running_loop().create_future()
        self.rest()
        return await future

    def is_parked(self, key: str) -> bool:
        return key in self._parked

    def wake(self, key: str, value: object = None) -> None:
        future = self._parked.pop(key, None)
        if future is not None and not future.done():
            self.tokens += 1
            future.set_result(value)


class Subtasks(Generic[T]):
    """Tasks that never outlive the `async with` block that started them."""

    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self._running: set[asyncio.Task[T]] = set()
        self._finished: deque[asyncio.Task[T]] = deque()
        self._waiter: asyncio.Future[None] | None = None

    def __len__(self) -> int:
        return len(self._running) + len(self._finished)

    def start(self, work: Coroutine[Any, Any, T]) -> None:
        self._activity.tokens += 1
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._on_done)

    async def next(self) -> T:
        """The result of the next task to end."""
        if not self._finished:
            self._waiter = asyncio.get_running_loop().create_future()
            self._activity.rest()
            await self._waiter
        return self._finished.popleft().result()

    def _on_done(self, task: asyncio.Task[T]) -> None:
        self._running.discard(task)
        self._finished.append(task)
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)
        else:
            self._activity.rest()

    async def __aenter__(self) -> Subtasks[T]:
        return self

    async def __aexit__(self, *exception: object) -> None:
        if len(self):
            # Tokens no longer add up once tasks are torn down, and must not read as a pause meanwhile.
            self._activity.tokens += len(self) + 1
            for task in self._running:
                task.cancel()
            await uninterrupted(asyncio.gather(*self._running, *self._finished, return_exceptions=True))


async def uninterrupted(work: Awaitable[T]) -> T:
    """Finish `work` even if this task is cancelled meanwhile; the cancellation then takes effect."""
    task = asyncio.ensure_future(work)
    cancelled = False
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            cancelled = True
    result = task.result()
    if cancelled:
        raise asyncio.CancelledError
    return result
