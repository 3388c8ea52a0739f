"""Budgets. Usage is charged in the store to a run and all above it, so a ceiling holds across processes too."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from wf.engine.failures import NodeError
from wf.records.history import is_unpriced
from wf.store.rows import Usage

if TYPE_CHECKING:
    from wf.engine.run import Run

REFUSED = "budget_refused"


def publish_budget(run: Run) -> None:
    """Put the plan's ceilings where the run's children can read them."""
    budget = run.plan.budget
    limits = {key: value for key, value in budget._asdict().items() if value is not None} if budget else {}
    if "max_duration_ms" in limits:
        # A parent whose children are on other machines stays `running` from one owner to the next.
        used = run.history.seconds_driven(time.time() if run.journal.status == "running" else None)
        limits["deadline"] = time.time() + limits["max_duration_ms"] / 1000 - used
    run.journal.change.budget = limits and {**limits, "run_id": run.id}
    ancestors = run.launch.ancestors
    run.is_budgeted = bool(limits or (ancestors and run.store.runs.budgets(ancestors)))


def admit_work(run: Run) -> None:
    """Charge one unit of work, or refuse it."""
    fail_if_refused(run)
    for limits, used in _budgets(run):
        for key, amount in zip(("max_work_units", "max_tokens", "max_spend_usd"), used, strict=True):
            if key in limits and amount >= limits[key]:
                _refuse(run, limits, f"{key} is {limits[key]:g}, and {amount:g} is used")
        if time.time() >= limits.get("deadline", float("inf")):
            _refuse(run, limits, f"max_duration of {limits['max_duration_ms'] / 1000:g} s has passed")
    _charge(run, Usage(work_units=1))


def fail_if_refused(run: Run) -> None:
    if run.history.budget_refusal:
        raise NodeError("fatal", run.history.budget_refusal["error"])


def charge_call(run: Run, tokens: Mapping[str, float] | None, spend: Mapping[str, Any]) -> None:
    """`tokens` are those counted, even if more were lost: a lower bound still counts against a ceiling."""
    counted = tokens.get("input", 0) + tokens.get("output", 0) if tokens else 0
    _charge(run, Usage(0, counted, spend["costUsd"].get("value", 0)))
    run.journal.change.durable = True


def _charge(run: Run, usage: Usage) -> None:
    run.journal.charge(usage)
    if run.is_budgeted:
        # Each child run batches its own commits, and a sibling must not be admitted on a total that lacks this.
        run.journal.flush()


def require_priced(run: Run, spend: Mapping[str, Any]) -> None:
    """A spending limit cannot hold once a finished call has no cost, so no further work is admitted."""
    unpriced = is_unpriced(spend) or "value" not in spend["costUsd"]
    for limits, _ in _budgets(run) if unpriced else ():
        if "max_spend_usd" in limits:
            error = f"{REFUSED}: max_spend_usd is set, and the provider did not report what a call cost."
            note_refusal(run, limits["run_id"], error)


def _refuse(run: Run, limits: Mapping[str, Any], reason: str) -> NoReturn:
    error = f"{REFUSED}: {reason}. Raise the budget in the workflow, then `wf resume RUN --reload`."
    note_refusal(run, limits["run_id"], error)
    raise NodeError("fatal", error)


def note_refusal(run: Run, budget_of: str, error: str) -> None:
    """From here on the run can only fail, whatever `allow_failure` or a join would forgive."""
    if not run.history.budget_refusal:
        run.journal.add("run_budget_refused", None, {"error": error, "budget_of": budget_of})


def _budgets(run: Run) -> list[tuple[dict[str, Any], Usage]]:
    if not run.is_budgeted:
        return []
    run.journal.flush_if_pending()
    return run.store.runs.budgets([run.id, *run.launch.ancestors])
