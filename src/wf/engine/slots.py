"""Limits on what runs at the same time."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Sequence


class Slots:
    """First come, first served: at most `limit` holders at once, all of the same group."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._holders = 0
        self._group: object = None
        self._queue: deque[tuple[object, asyncio.Future[None]]] = deque()

    async def acquire(self, group: object = None) -> None:
        if not self._queue and self._take(group):
            return
        turn = asyncio.get_running_loop().create_future()
        self._queue.append((group, turn))
        try:
            await turn
        except asyncio.CancelledError:
            if turn.cancelled():
                self._admit()
            else:
                self.release()
            raise

    def release(self) -> None:
        self._holders -= 1
        self._admit()

    def _admit(self) -> None:
        while self._queue and (self._queue[0][1].cancelled() or self._take(self._queue[0][0])):
            turn = self._queue.popleft()[1]
            if not turn.cancelled():
                turn.set_result(None)

    def _take(self, group: object) -> bool:
        if self._holders >= self._limit or (self._holders and group != self._group):
            return False
        self._holders += 1
        self._group = group
        return True


class Seat:
    """The right to work: a turn at the checkout, then a slot in this run and in each local run above it.

    Everyone acquires in that order, so nobody can hold what an earlier waiter needs.
    """

    def __init__(self, checkout_turns: Slots, read_only: bool, slots: Sequence[Slots]) -> None:
        self._wanted = [(checkout_turns, read_only), *((each, False) for each in slots)]
        self._held: list[Slots] = []

    async def __aenter__(self) -> None:
        try:
            for slots, group in self._wanted:
                await slots.acquire(group)
                self._held.append(slots)
        except BaseException:
            await self.__aexit__()
            raise

    async def __aexit__(self, *exception: object) -> None:
        while self._held:
            self._held.pop().release()
