"""Schedules. Of the times that have passed only the last counts, and it is skipped while the last run is unfinished."""

from __future__ import annotations

from wf.errors import RefusedError
from wf.records.clock import iso
from wf.runs.triggers.catalog import Trigger
from wf.runs.triggers.starting import Starter
from wf.store.rows import ENDED

AFTER_REFUSAL_SECONDS = 60.0
"""The time stays due, since a cluster that is away for a moment must not cost the night's run."""


def serve_schedule(starter: Starter, trigger: Trigger) -> float:
    """Start its run if one is due. Returns when to come back."""
    states, now = starter.memory.states, starter.context.clock.time()
    state = states.get(trigger.id) or {}
    done = state.get("done", now)  # A new schedule has missed nothing.
    due = trigger.cron.latest(done, now)
    if due is not None and not _is_busy(starter, state.get("last_run")) and (current := starter.current(trigger)):
        try:
            starter.start(current, iso(due), current.keys.get("inputs", {}))
            starter.report(trigger.id, None)
        except RefusedError as error:
            starter.report(trigger.id, error.message)
            return min(now + AFTER_REFUSAL_SECONDS, trigger.cron.next_after(now))
    states.update(trigger.id, done=due or done)
    return trigger.cron.next_after(max(now, done))


def _is_busy(starter: Starter, run_id: str | None) -> bool:
    row = starter.context.store.runs.find(run_id) if run_id else None
    return row is not None and row.status not in ENDED
