"""Queues for what only so many may use at once, across processes and machines.

A place counts only while its run has a live owner, so nothing needs to be freed after a crash.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from wf.store.database import Database, Row, Transaction
from wf.store.rows import decode

PAGE_ROWS = 32
IsAlive = Callable[[dict[str, object], str | None], bool]
"""Of an owner, given its last heartbeat."""


class Place(NamedTuple):
    name: str
    holder: str
    """The run, or the attempt, that wants it."""
    run_id: str
    epoch: int
    """0 while the run has yet to be claimed. Its first owner then takes the place over."""


class Queues:
    def __init__(self, database: Database) -> None:
        self._database = database

    def join(self, place: Place) -> None:
        """At the back, unless it is in the queue already. What the run's earlier owners left is forgotten."""

        def work(transaction: Transaction) -> None:
            transaction.run("DELETE FROM slots WHERE run_id = ? AND epoch > 0 AND epoch < ?", place[2:])
            transaction.run(
                "INSERT INTO slots (name, holder, run_id, epoch, queued) VALUES (?, ?, ?, ?, ?)"
                " ON CONFLICT (name, holder) DO UPDATE SET epoch = ?",
                (*place, time.time_ns(), place.epoch),
            )

        self._database.transact(work)

    def take(self, place: Place, capacity: int, is_alive: IsAlive) -> bool:
        """Whether it holds a slot now. It gets one once fewer than `capacity` hold one or stand before it."""

        def work(transaction: Transaction) -> bool:
            # Writing this row makes all who want the same slots take turns.
            lock = "INSERT INTO notes (name, value) VALUES (?, '0') ON CONFLICT (name) DO UPDATE SET value = '0'"
            transaction.run(lock, (f"queue:{place.name}",))
            granted = _has_room(transaction.run, place, capacity, is_alive)
            transaction.run("UPDATE slots SET granted = ? WHERE name = ? AND holder = ?", (int(granted), *place[:2]))
            return granted

        return _has_room(self._database.query, place, capacity, is_alive) and self._database.transact(work)

    def leave(self, place: Place) -> None:
        sql = "DELETE FROM slots WHERE name = ? AND holder = ? AND epoch <= ?"
        self._database.transact(lambda transaction: transaction.run(sql, (*place[:2], place.epoch)))

    def waiting(self) -> list[Place]:
        """Those of unfinished runs that have no slot yet, first come first."""
        sql = (
            "SELECT name, holder, slots.run_id, slots.epoch FROM slots JOIN runs ON runs.id = slots.run_id"
            " JOIN heads ON heads.run_id = runs.id WHERE granted = 0 AND status IN ('pending', 'running')"
            " AND slots.epoch IN (0, heads.epoch) ORDER BY queued"
        )
        return [Place(*row) for row in self._database.query(sql)]

    def of_resources(self, is_alive: IsAlive) -> list[tuple[Place, bool]]:
        """The places of live runs, first come first, each with whether it has a slot."""
        sql = (
            "SELECT name, holder, slots.run_id, slots.epoch, granted, owner, heartbeat_at FROM slots"
            " JOIN heads ON heads.run_id = slots.run_id"
            " WHERE name LIKE ? AND owner IS NOT NULL AND slots.epoch = heads.epoch ORDER BY queued"
        )
        rows = self._database.query(sql, ("resource %",))
        return [(Place(*row[:4]), bool(row[4])) for row in rows if is_alive(decode(row[5]), row[6])]


def _has_room(query: Callable[..., list[Row]], place: Place, capacity: int, is_alive: IsAlive) -> bool:
    others, was_reached = 0, False
    for holder, granted, owner, heartbeat in _in_order(query, place.name):
        was_reached |= holder == place.holder
        if was_reached and not granted:
            break
        others += holder != place.holder and is_alive(decode(owner), heartbeat)
        if others >= capacity:
            return False
    return True


def _in_order(query: Callable[..., list[Row]], name: str) -> Iterator[Row]:
    """Those that hold a slot, then those that wait. Only the front of a long queue is ever read."""
    sql = (
        "SELECT holder, granted, owner, heartbeat_at FROM slots JOIN heads ON heads.run_id = slots.run_id"
        " WHERE name = ? AND granted = ? AND owner IS NOT NULL AND slots.epoch IN (0, heads.epoch)"
        f" ORDER BY queued LIMIT {PAGE_ROWS} OFFSET ?"
    )
    for granted in (1, 0):
        offset = 0
        while page := query(sql, (name, granted, offset)):
            yield from page
            offset += len(page)
