"""Budgets. Usage is charged in the store to a run and all above it, so a ceiling holds across processes too."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NoReturn

from wf.engine.base.failures import NodeError
from wf.engine.log.journal import Journal
from wf.errors import WfError
from wf.language.plan import Budget
from wf.records.calls import DIGITS
from wf.records.running_time import QUEUED
from wf.store.rows import Usage

REFUSED = "budget_refused"
SHORTEST_QUEUE_SECONDS = 0.05
MOST_SET_ASIDE = 1 / 20
"""Of `max_spend_usd`, for one call that lost a count."""


class Budgets:
    """A run's own, and those of the runs above it."""

    def __init__(self, journal: Journal, callers: Budgets | None) -> None:
        """`callers` are those of the run above it, if that is in this process."""
        self._journal, self._history, self._callers = journal, journal.history, callers
        self._own: Budget | None = None
        self._apply = False
        self._at_work = self._in_line = 0
        """How many nodes, here and in the runs under it."""
        self._queued_since: float | None = None

    def publish(self, own: Budget | None) -> None:
        """Put the run's ceilings where its children can read them."""
        journal, self._own = self._journal, own
        limits = {key: value for key, value in own._asdict().items() if value is not None} if own else {}
        if "max_duration_ms" in limits:
            # A parent whose children are on other machines stays `running` from one owner to the next.
            used = self._history.running_time.seconds(time.time() if journal.status == "running" else None)
            limits["deadline"] = time.time() + limits["max_duration_ms"] / 1000 - used
        journal.set_ceilings(limits and {**limits, "run_id": journal.row.id})
        self._apply = bool(limits or (journal.ancestors and journal.store.runs.budgets(journal.ancestors)))

    def go_on_after_pause(self) -> None:
        """A pause or a queue does not count against `max_duration`, and child runs read the deadline from the store."""
        if self._apply:
            self.publish(self._own)
            self._journal.commit()

    def at_work(self) -> AbstractContextManager[None]:
        return self._counting(at_work=1, in_line=0)

    def in_line(self, was_at_work: bool = False) -> AbstractContextManager[None]:
        """Around a wait for a turn. While something waits and nothing works, `max_duration` stands still."""
        return self._counting(at_work=-was_at_work, in_line=1)

    @contextmanager
    def _counting(self, at_work: int, in_line: int) -> Iterator[None]:
        self._count(at_work, in_line)
        try:
            yield
        finally:
            self._count(-at_work, -in_line)

    def _count(self, at_work: int, in_line: int) -> None:
        self._at_work += at_work
        self._in_line += in_line
        if self._in_line and not self._at_work:
            self._queued_since = self._queued_since or time.time()
        elif self._queued_since:
            seconds, self._queued_since = time.time() - self._queued_since, None
            if seconds >= SHORTEST_QUEUE_SECONDS and self._own and self._own.max_duration_ms is not None:
                self._journal.add(QUEUED, None, {"seconds": round(seconds, 3)})
                with suppress(WfError):  # The journal has stopped the run.
                    self.go_on_after_pause()
        if self._callers:
            self._callers._count(at_work, in_line)

    def admit_work(self) -> None:
        """Charge one unit of work, or refuse it."""
        self._require_room(("max_work_units", "max_tokens", "max_spend_usd"))
        self._charge(Usage(work_units=1))

    def admit_request(self) -> None:
        """Refuse an agent's next model request, if a ceiling has been reached."""
        self._require_room(("max_tokens", "max_spend_usd"))

    def _require_room(self, keys: Sequence[str]) -> None:
        self.fail_if_refused()
        for limits, used in self._standing():
            amounts = (used.work_units, used.tokens, round(used.cost + used.listed + used.set_aside, DIGITS))
            for key, amount in zip(("max_work_units", "max_tokens", "max_spend_usd"), amounts, strict=True):
                if key in keys and key in limits and amount >= limits[key]:
                    is_inflated = key == "max_spend_usd" and used.set_aside
                    aside = f", with {used.set_aside:g} set aside for lost counts" if is_inflated else ""
                    self._refuse(limits, f"{key} is {limits[key]:g}, and {amount:g} is used{aside}")
            if time.time() >= limits.get("deadline", float("inf")):
                self._refuse(limits, f"max_duration of {limits['max_duration_ms'] / 1000:g} s has passed")

    def fail_if_refused(self) -> None:
        if self._history.budget_refusal:
            raise NodeError("fatal", self._history.budget_refusal["error"])

    def charge(self, usage: Usage) -> None:
        if any(usage):
            self._charge(usage)

    def set_aside(self, likely_usd: float) -> None:
        """For a request whose count was lost: so little that one stops no run, and enough that many do."""
        if ceilings := [limits["max_spend_usd"] for limits, _ in self._standing() if "max_spend_usd" in limits]:
            self.charge(Usage(set_aside=min(likely_usd, min(ceilings) * MOST_SET_ASIDE)))

    def refuse_unpriced(self, why: str) -> None:
        """A spending limit cannot hold over a call that has no price, so under one no further work is admitted."""
        for limits, _ in self._standing():
            if "max_spend_usd" in limits:
                self.note_refusal(limits["run_id"], f"{REFUSED}: max_spend_usd is set, and {why}")

    def note_refusal(self, budget_of: str, error: str) -> None:
        """From here on the run can only fail, whatever `allow_failure` or a join would forgive."""
        if not self._history.budget_refusal:
            self._journal.add("run_budget_refused", None, {"error": error, "budget_of": budget_of})

    def _charge(self, usage: Usage) -> None:
        self._journal.charge(usage)
        if self._apply:
            # Each child run batches its own commits, and a sibling must not be admitted on a total that lacks this.
            self._journal.commit()

    def _refuse(self, limits: Mapping[str, Any], reason: str) -> NoReturn:
        advice = "Raise the budget in the workflow, then resume with that edit (`wf resume RUN --reload`)"
        error = f"{REFUSED}: {reason}. {advice}."
        self.note_refusal(limits["run_id"], error)
        raise NodeError("fatal", error)

    def _standing(self) -> list[tuple[dict[str, Any], Usage]]:
        if not self._apply:
            return []
        self._journal.commit()
        return self._journal.store.runs.budgets([self._journal.row.id, *self._journal.ancestors])
