"""Whether a run needs its checkout to itself, and whom it may share it with."""

from __future__ import annotations

import asyncio
from functools import cached_property
from typing import TYPE_CHECKING

from wf.host.checkout_lock import CheckoutLock
from wf.host.git import find_root
from wf.language.plan import Agent, Loop
from wf.language.walk import all_nodes

if TYPE_CHECKING:
    from wf.engine.run import Run


class CheckoutClaim:
    """Held while the run works, and given up while it only waits."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._held = False
        self._acquiring = asyncio.Lock()

    async def hold(self) -> None:
        if self._held or self._lock is None:
            return
        async with self._acquiring:
            if not self._held:
                await self._lock.acquire(self._say_that_it_waits)
                self._held = True

    def release(self) -> None:
        if self._held and self._lock is not None:
            self._held = False
            self._lock.release()

    def _say_that_it_waits(self) -> None:
        self._run.notice(None, f"Waiting for the checkout: another run has agents at work in {self._run.cwd}.")

    @cached_property
    def _lock(self) -> CheckoutLock | None:
        run = self._run
        writers = (node for _, node in all_nodes(run.plan.graph) if not node.read_only)
        if run.driver.stand_in or run.row.is_placed or not run.plan.mutates_checkout:
            return None
        if not any(isinstance(node.action, Agent | Loop) for node in writers):
            return None
        sharers = run.id
        descendant = run
        while descendant.caller and descendant.caller.run.cwd == run.cwd:
            caller = descendant.caller
            if caller.run.checkout_claim._lock is not None:
                return caller.run.checkout_claim._lock
            if caller.record["node"].get("fanOut"):
                sharers = caller.entry.invocation_id
            descendant = caller.run
        checkout = find_root(run.cwd) or run.cwd
        return run.driver.checkout_locks.setdefault(sharers, CheckoutLock(run.driver.home, checkout))
