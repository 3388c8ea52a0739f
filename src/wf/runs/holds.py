"""Whether `wf pause` holds a run, and the end of that. A request counts as soon as it is stored, owner or not."""

from __future__ import annotations

from wf.records.conversations import IS_HELD
from wf.runs.context import Context
from wf.store.inbox import HOLD
from wf.store.rows import ENDED, Message, RunRow


def is_held(context: Context, row: RunRow) -> bool:
    if row.status in ENDED:
        return False
    request = context.store.inbox.waiting_for(row.id).get(HOLD)
    return IS_HELD in row.document["metadata"] if request is None else "lift" not in request


def lift_hold(context: Context, row: RunRow) -> bool:
    """For the run and all under it. False if none of them was held."""
    held = [each for each in (row, *context.unfinished_under(row)) if is_held(context, each)]
    for each in held:
        context.store.inbox.post(row.id, Message(each.id, HOLD, {"lift": True}), replace=True)
    return bool(held)
