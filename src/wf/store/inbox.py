"""How other processes reach a run: the pauses that it has open, and the messages sent to it."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from wf.store.database import Database, Transaction
from wf.store.ids import new_id
from wf.store.rows import Message, decode, encode

CANCEL = "cancel"
REPORT = "report:"
STEER = "steer:"
SIGNAL = "signal:"
"""One that has come before its wait."""
HOLD = "hold"
"""`wf pause`, with `now`; or the `lift` of one. The later replaces the earlier."""
CHILDREN_MOVED = "children_moved"
"""Some child run has ended, paused or gone on without its parent. One such message stands for any number."""
PARENTS_RESUME = "resume:parent"
IS_NO_RESUME = "substr(subject, 1, 7) <> 'resume:'"
ACCEPTED, IGNORED = "accepted", "ignored"
UNANSWERED = "NOT EXISTS (SELECT 1 FROM inbox WHERE inbox.run_id = pauses.run_id AND inbox.subject = pauses.occurrence)"
ROOT_IS_UNFINISHED = (
    "EXISTS (SELECT 1 FROM runs WHERE runs.id = pauses.root_id AND runs.status IN ('pending', 'running', 'paused'))"
)


def resume_subject(epoch: int) -> str:
    """A request to resume is meant for the next owner only."""
    return f"resume:{epoch}"


def insert_message(transaction: Transaction, root_id: str, message: Message, message_id: str) -> bool:
    again = "UPDATE SET outcome = NULL" if message.subject == CHILDREN_MOVED else "NOTHING"
    transaction.run(
        "INSERT INTO inbox (run_id, subject, root_id, id, data) VALUES (?, ?, ?, ?, ?)"
        f" ON CONFLICT (run_id, subject) DO {again}",
        (message.run_id, message.subject, root_id, message_id, encode(message.data)),
    )
    stored = transaction.run("SELECT id FROM inbox WHERE run_id = ? AND subject = ?", message[:2])
    return bool(stored[0][0] == message_id)


class Inbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def post(self, root_id: str, message: Message, replace: bool = False) -> bool:
        """Store a message. False if its subject already has one, unless `replace` is set."""
        message_id = new_id()

        def work(transaction: Transaction) -> bool:
            if replace:
                transaction.run("DELETE FROM inbox WHERE run_id = ? AND subject = ?", message[:2])
            return insert_message(transaction, root_id, message, message_id)

        return self._database.transact(work, durable=not replace)

    def post_resume(
        self, run_id: str, epoch: int, request: dict[str, Any], stands: Callable[[dict[str, Any]], bool]
    ) -> bool:
        """Store a request for the next owner. False if it has made its claim, or if an earlier request `stands`."""
        message, message_id = Message(run_id, resume_subject(epoch), request), new_id()

        def work(transaction: Transaction) -> bool:
            # This locks the row that a claim changes, so requests and claims take turns.
            lock = "UPDATE heads SET epoch = epoch WHERE run_id = ? AND epoch = ? RETURNING epoch"
            is_unclaimed = transaction.run(lock, (run_id, epoch))
            stored = transaction.run(
                "SELECT id, data, outcome FROM inbox WHERE run_id = ? AND subject = ?", message[:2]
            )
            if stored and stored[0][0] == message_id:
                return True  # The transaction is being repeated, after a commit whose reply was lost.
            if not is_unclaimed or any(outcome is None and stands(decode(data)) for _, data, outcome in stored):
                return False
            transaction.run("DELETE FROM inbox WHERE run_id = ? AND subject = ?", message[:2])
            return insert_message(transaction, run_id, message, message_id)

        return self._database.transact(work)

    def resume_request(self, run_id: str, epoch: int) -> dict[str, Any]:
        """What was asked of the owner after `epoch`, whether or not it has acted yet. Empty if nothing was."""
        sql = "SELECT data FROM inbox WHERE run_id = ? AND subject = ?"
        rows = self._database.query(sql, (run_id, resume_subject(epoch)))
        return dict(decode(rows[0][0])) if rows else {}

    def dismiss(self, message: Message) -> None:
        """Give up on a message that no run will ever act on."""
        sql = "UPDATE inbox SET outcome = ? WHERE run_id = ? AND subject = ? AND outcome IS NULL"
        self._database.transact(lambda transaction: transaction.run(sql, (IGNORED, *message[:2])))

    def waiting(self, root_id: str) -> list[Message]:
        """The messages not yet acted on under a top-level run, but for requests to resume: only a claim reads those."""
        sql = f"SELECT run_id, subject, data FROM inbox WHERE root_id = ? AND outcome IS NULL AND {IS_NO_RESUME}"
        return [Message(row[0], row[1], decode(row[2])) for row in self._database.query(sql, (root_id,))]

    def waiting_for(self, run_id: str) -> dict[str, dict[str, Any]]:
        """One run's messages not yet acted on, by subject."""
        sql = "SELECT subject, data FROM inbox WHERE run_id = ? AND outcome IS NULL"
        return {subject: decode(data) for subject, data in self._database.query(sql, (run_id,))}

    def outcome(self, message: Message) -> str | None:
        """What became of a message; None while it waits."""
        rows = self._database.query("SELECT outcome FROM inbox WHERE run_id = ? AND subject = ?", message[:2])
        return rows[0][0] if rows else None

    def pending(self, root_id: str | None = None) -> list[dict[str, Any]]:
        """The pauses that can still be answered, oldest first: under one top-level run, or everywhere."""
        under = "" if root_id is None else "root_id = ? AND "
        sql = f"SELECT data FROM pauses WHERE {under}{UNANSWERED} AND {ROOT_IS_UNFINISHED} ORDER BY opened"
        return [decode(row[0]) for row in self._database.query(sql, () if root_id is None else (root_id,))]

    def pauses_of(self, run_id: str) -> list[dict[str, Any]]:
        """One run's open pauses, oldest first, whether or not an answer waits."""
        sql = "SELECT data FROM pauses WHERE run_id = ? ORDER BY opened"
        return [decode(row[0]) for row in self._database.query(sql, (run_id,))]

    def open_occurrences(self, run_id: str) -> list[str]:
        return [row[0] for row in self._database.query("SELECT occurrence FROM pauses WHERE run_id = ?", (run_id,))]

    def next_due(self, root_id: str) -> float | None:
        """The earliest deadline under a top-level run, in seconds since the epoch."""
        rows = self._database.query("SELECT MIN(due) FROM pauses WHERE root_id = ?", (root_id,))
        return None if rows[0][0] is None else float(rows[0][0])

    def due(self, root_id: str, now: float) -> list[tuple[str, str]]:
        """Run id and occurrence of each pause under a top-level run whose deadline has come."""
        sql = "SELECT run_id, occurrence FROM pauses WHERE root_id = ? AND due <= ?"
        return [(row[0], row[1]) for row in self._database.query(sql, (root_id, now))]

    def deadlines(self, root_id: str) -> list[tuple[str, float]]:
        """Each run under a top-level one that has a deadline, with its earliest."""
        sql = "SELECT run_id, MIN(due) FROM pauses WHERE root_id = ? AND due IS NOT NULL GROUP BY run_id"
        return [(row[0], float(row[1])) for row in self._database.query(sql, (root_id,))]

    def addressees(self) -> list[str]:
        """Every run with a message that it could act on. A child resumes only once its parent asks it to."""
        sql = (
            "SELECT DISTINCT inbox.run_id FROM inbox JOIN runs ON runs.id = inbox.root_id"
            " JOIN heads ON heads.run_id = inbox.run_id WHERE outcome IS NULL AND (subject = 'resume:' || epoch"
            f" OR ({IS_NO_RESUME} AND runs.status IN ('pending', 'running', 'paused')))"
        )
        return [row[0] for row in self._database.query(sql)]

    def roots_to_wake(self) -> list[str]:
        """The unfinished top-level runs with a deadline that has come, or an answer that nobody acted on."""
        sql = f"SELECT DISTINCT root_id FROM pauses WHERE (due <= ? OR NOT {UNANSWERED}) AND {ROOT_IS_UNFINISHED}"
        return [row[0] for row in self._database.query(sql, (time.time(),))]
