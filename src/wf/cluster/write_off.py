"""Ends a run whose log no worker can read. Left alone, it would be tried for ever while people waited for it."""

from __future__ import annotations

from wf.errors import WfError
from wf.records.clock import now
from wf.store.inbox import ACCEPTED, CHILDREN_MOVED, PARENTS_RESUME, resume_subject
from wf.store.log import new_event
from wf.store.rows import Change, Message, RunRow
from wf.store.store import Store

DAMAGE = ("store_damaged", "workflow_events_unavailable", "invalid_record")


def write_off(store: Store, claimed: RunRow, error: WfError) -> None:
    """The last event has no terminal record, which would have to be folded from the log."""
    document = store.runs.get(claimed.id).document
    change = Change()
    change.status, change.durable = "failed", True
    change.document = {**document, "completed_at": now(), "metadata": {**document["metadata"], "error": error.message}}
    change.events.append(new_event(claimed.id, "workflow_failed", None, {"error": error.message}))
    change.outcomes = dict.fromkeys((resume_subject(claimed.epoch - 1), PARENTS_RESUME), ACCEPTED)
    if claimed.parent_id is not None:
        change.for_parent = Message(claimed.parent_id, CHILDREN_MOVED, {})
    store.log.commit(claimed, claimed.epoch, change)
