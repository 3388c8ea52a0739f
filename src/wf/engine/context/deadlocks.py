"""Finds runs that would wait for each other for ever, and fails one of them.

A run keeps its resources and its checkout while a child of it queues, so two families can take the same two in opposite
order. The one that fails is the last to have queued, or the one that waits for the checkout, which no other can see.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from wf.engine.base.ownership import is_live_owner
from wf.errors import WfError
from wf.host.files.checkout_lock import CheckoutLock
from wf.store.queues import Place
from wf.store.store import Store

POLLS_BETWEEN_LOOKS = 10


class DeadlockWatch:
    """Over one run's waits. It has to see a deadlock twice, since a slot that has just come free looks like one."""

    def __init__(self, store: Store, run_id: str) -> None:
        self._store, self._run_id = store, run_id
        self._polls, self._suspected = 0, False

    def poll(self, wanted: Place | CheckoutLock) -> None:
        """Raises WfError if the wait will never end."""
        self._polls += 1
        if self._polls % POLLS_BETWEEN_LOOKS:
            return
        holders = self._stuck_holders(wanted)
        if holders and self._suspected:
            what = wanted.name if isinstance(wanted, Place) else "checkout"
            raise WfError(
                "deadlock",
                f"Run {min(holders)[:8]} holds the {what}, and waits for a resource that this run or its caller holds,"
                " so neither could go on. Resume this one once that has ended. To prevent it, give both callers the"
                " same `resource`.",
            )
        self._suspected = bool(holders)

    def _stuck_holders(self, wanted: Place | CheckoutLock) -> set[str]:
        """The runs that hold it, if none of them can go on before this one does."""
        holders: defaultdict[str, set[str]] = defaultdict(set)
        waiting: list[Place] = []
        for place, has_slot in self._store.queues.of_resources(is_live_owner):
            if has_slot:
                holders[place.name].add(place.run_id)
            else:
                waiting.append(place)
        if isinstance(wanted, Place):
            awaited, waiting = holders[wanted.name], waiting[: waiting.index(wanted) if wanted in waiting else 0]
        else:
            awaited = {holder[1]} if (holder := wanted.holder()) else set()
        mine, theirs = set(self._with_callers(self._run_id)), set[str]()
        while stuck := [each for each in waiting if holders[each.name] and holders[each.name] <= mine | theirs]:
            theirs.update(run_id for place in stuck for run_id in self._with_callers(place.run_id))
            waiting = list(set(waiting) - set(stuck))
        return awaited if awaited <= mine | theirs and awaited & theirs else set()

    def _with_callers(self, run_id: str) -> Iterator[str]:
        """As far up as they share a process. One whose child is on another worker lets go while it only waits."""
        yield run_id
        row = self._store.runs.get(run_id)
        if row.parent_id is not None and not row.is_placed:
            yield from self._with_callers(row.parent_id)
