"""Limits on what works at the same time.

To work, a node needs a *seat*: its run's resources and lock on the checkout, a turn at the checkout, and a slot in its
run and in each run above it in this process. Everyone acquires in that order, so nobody can hold what an earlier
waiter needs. Only a child run breaks that order, since its caller keeps what it has: see `deadlocks`.
"""

from __future__ import annotations

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

from wf.engine.base.ownership import is_live_owner
from wf.engine.base.tasks import Activity
from wf.engine.context.deadlocks import DeadlockWatch
from wf.engine.log.budgets import Budgets
from wf.engine.log.journal import Journal
from wf.host.files.checkout_lock import CheckoutLock
from wf.records.clock import Clock
from wf.records.conversations import IS_HELD, PAUSE_LIFTED, PAUSE_REQUESTED
from wf.store.database import StoreError
from wf.store.ids import new_id
from wf.store.queues import Place
from wf.store.store import Store

QUEUE_POLL_SECONDS = 0.1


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


class Hold:
    """`wf pause`: while a run is held, nothing new starts in it. The hold is stored, so it outlasts this process."""

    def __init__(self, journal: Journal, activity: Activity, clock: Clock) -> None:
        self._journal, self._activity, self._clock = journal, activity, clock
        self._requested = asyncio.Event()
        self._waiters: list[str] = []

    def __bool__(self) -> bool:
        return IS_HELD in self._journal.document["metadata"]

    def place(self, now: bool) -> None:
        if now or not self:
            self._journal.update_metadata(**{IS_HELD: True})
            self._journal.add(PAUSE_REQUESTED, None, {"now": now})
        self._requested.set()

    def lift(self) -> None:
        if self:
            self._journal.update_metadata(**{IS_HELD: None})
            self._journal.add(PAUSE_LIFTED, None, {})
            self._requested.clear()
            while self._waiters:
                self._activity.wake(self._waiters.pop())

    async def wait_out(self) -> None:
        while self:
            self._waiters.append(key := new_id())
            await self._activity.park(key)

    async def wait_in_line(self, queue: Callable[[], Awaitable[None]]) -> None:
        """A hold takes the run out of the queue, and it joins again once that is lifted."""
        while True:
            await self.wait_out()
            queued, held = asyncio.ensure_future(queue()), asyncio.ensure_future(self._requested.wait())
            try:
                done, _ = await asyncio.wait([queued, held], return_when=asyncio.FIRST_COMPLETED)
            finally:
                queued.cancel()
                held.cancel()
            if queued in done:
                return queued.result()

    async def sleep(self, seconds: float) -> None:
        """A wait between two tries, which a hold cuts short."""
        waits = [asyncio.ensure_future(each) for each in (self._clock.sleep(seconds), self._requested.wait())]
        try:
            await asyncio.wait(waits, timeout=0 if self else None, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for each in waits:
                each.cancel()


class SharedSlot:
    """A place in a queue of the store. A parent shares its own with its children by sharing this object."""

    def __init__(self, store: Store, place: Place, capacity: int) -> None:
        self._queues, self.place, self._capacity = store.queues, place, capacity
        self._users, self._is_taken = 0, False

    async def acquire(self, on_wait: Callable[[], None], while_waiting: Callable[[], None] = lambda: None) -> None:
        self._users += 1
        try:
            if not self._is_taken:
                self._queues.join(self.place)
                if not self._take():
                    on_wait()
                while not self._take():
                    while_waiting()
                    await asyncio.sleep(QUEUE_POLL_SECONDS)
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        self._users -= 1
        if not self._users:
            self._is_taken = False
            with suppress(StoreError):  # It counts no longer once this owner has gone.
                self._queues.leave(self.place)

    def _take(self) -> bool:
        self._is_taken = self._is_taken or self._queues.take(self.place, self._capacity, is_live_owner)
        return self._is_taken


class Claims:
    """What a run holds while it works, and gives up while it only waits. It takes them in their order."""

    def __init__(
        self,
        wanted: Sequence[tuple[SharedSlot | CheckoutLock, Callable[[], None]]],
        budgets: Budgets,
        watch: DeadlockWatch | None,
        hold: Hold | None = None,
    ) -> None:
        """Each comes with what to do if it has to be waited for. `hold` ends such a wait."""
        self.wanted, self._budgets, self._hold, self._held = wanted, budgets, hold, 0
        self._watch, self._acquiring = watch, asyncio.Lock()
        self.has_queued = False

    async def take(self) -> None:
        if self._held < len(self.wanted):
            await (self._acquire() if self._hold is None else self._hold.wait_in_line(self._acquire))

    async def _acquire(self) -> None:
        async with self._acquiring:
            while self._held < len(self.wanted):
                claim, on_wait = self.wanted[self._held]
                with self._budgets.in_line():
                    await claim.acquire(partial(self._queue, on_wait), partial(self._poll, claim))
                self._held += 1

    def _queue(self, on_wait: Callable[[], None]) -> None:
        self.has_queued = True
        on_wait()

    def _poll(self, claim: SharedSlot | CheckoutLock) -> None:
        if self._watch:
            self._watch.poll(claim.place if isinstance(claim, SharedSlot) else claim)

    def release(self) -> None:
        while self._held:
            self._held -= 1
            self.wanted[self._held][0].release()


class Seats:
    """Those of one run."""

    def __init__(
        self,
        hold: Hold,
        budgets: Budgets,
        claims: Sequence[Claims],
        slots: Sequence[Slots],
        turns: Slots | None,
        after_queueing: Callable[[], None],
    ) -> None:
        """`turns` are those of the run whose checkout it shares. They keep read-only nodes apart from the others."""
        self._after_queueing = after_queueing
        self._hold, self._claims, self.slots, self.turns = hold, claims, slots, turns or Slots(math.inf)
        self._budgets = budgets

    @asynccontextmanager
    async def take(self, read_only: bool) -> AsyncIterator[None]:
        while True:
            await self._hold.wait_out()
            await self.lock_checkout()
            for claims in (each for each in self._claims if each.has_queued):
                claims.has_queued = False
                self._after_queueing()
            held: list[Slots] = []
            try:
                with self._budgets.in_line():
                    for slots, group in ((self.turns, read_only), *((each, False) for each in self.slots)):
                        await slots.acquire(group)
                        held.append(slots)
                if not self._hold:
                    with self._budgets.at_work():
                        yield
                    return
            finally:
                for slots in reversed(held):
                    slots.release()

    async def lock_checkout(self) -> None:
        for claims in self._claims:
            await claims.take()

    def release(self) -> None:
        for claims in self._claims:
            claims.release()
