"""What is running or waiting now, and waiting for that to change."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from wf.engine.base.ownership import has_live_owner
from wf.records.clock import epoch_seconds
from wf.records.conversations import IS_HELD
from wf.runs.context import Context
from wf.runs.documents import Document, pending_of
from wf.runs.holds import is_held
from wf.runs.remote.waking import is_in_hand
from wf.store.rows import ENDED, UNFINISHED, RunRow

POLL_SECONDS = 0.1
SETTLING_SECONDS = 1.0
"""How long a run with an open question is given to finish its other work and pause."""
WAKING_SECONDS = 3.0


def liveness(row: RunRow) -> str | None:
    if row.status not in ("pending", "running"):
        return None
    waits_in_the_cluster = row.is_remote and row.owner is None
    return "live" if waits_in_the_cluster or has_live_owner(row) else "abandoned"


def status_document(context: Context, row: RunRow | None) -> Document:
    """Of one run, or of the project's unfinished ones; each is followed by its unfinished child runs."""
    tops = [row] if row else context.newest(UNFINISHED)
    queued: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for place in context.store.queues.waiting():
        queued[place.run_id][place.name] = None
    rows = (each for top in tops for each in (top, *context.unfinished_under(top)))
    return {"runs": [activity(context, each, list(queued[each.id])) for each in rows]}


def activity(context: Context, row: RunRow, queued_for: Sequence[str] = ()) -> Document:
    state = liveness(row)
    owner = row.owner and {key: row.owner[key] for key in ("host", "pid", "started_at")}
    return {
        "id": row.id,
        "workflow_name": row.document["workflow_name"],
        "status": row.status,
        "parent_run_id": row.parent_id,
        "liveness": state,
        "owner": owner and {**owner, "heartbeat_at": row.heartbeat_at},
        "active": [_as_of_now(entry) for entry in row.active or ()] if state == "live" else [],
        "pending": pending_of(context, row),
        "queued_for": list(queued_for) if state == "live" else [],
        **({IS_HELD: True} if is_held(context, row) else {}),
    }


def _as_of_now(stored: dict[str, Any]) -> Document:
    entry = {key: value for key, value in stored.items() if key not in ("deadline_at", "attempt_id")}
    entry["elapsed_secs"] = round(max(time.time() - epoch_seconds(entry["started_at"]), 0), 3)
    if "deadline_at" in stored:
        remaining = epoch_seconds(stored["deadline_at"]) - time.time()
        entry["remaining_secs"] = round(min(max(remaining, 0), entry["timeout_secs"]), 3)
    return entry


def will_move(context: Context, row: RunRow) -> bool:
    """Whether some process is going to write more to this run without anybody's doing."""
    if row.is_remote:
        return is_in_hand(context.store, row) and not (row.status == "paused" and is_held(context, row))
    if row.status in ENDED:
        return False
    return has_live_owner(row) or (row.parent_id is not None and has_live_owner(context.store.runs.get(row.root_id)))


def wait_for_run(context: Context, row: RunRow, timeout: float | None) -> tuple[RunRow, bool]:
    """Blocks until the run ends, needs an answer or needs a process that it lacks. Also says whether time ran out."""
    began = asked_at = time.monotonic()
    while True:
        pending = pending_of(context, row)
        has_question = any("form" in pause for pause in pending)
        row = context.store.runs.get(row.id)
        if not (will_move(context, row) or _sleeps_in_good_time(context, row, pending)):
            if (latest := context.store.runs.get(row.id)).epoch == row.epoch:
                return latest, False
            continue  # Someone has just taken it up.
        if not has_question:
            asked_at = time.monotonic()
        elif row.status == "paused" or time.monotonic() - asked_at > SETTLING_SECONDS:
            return row, False
        if timeout is not None and time.monotonic() - began >= timeout:
            return row, not has_question
        time.sleep(POLL_SECONDS)


def _sleeps_in_good_time(context: Context, row: RunRow, pending: list[Document]) -> bool:
    """A run that waits for a time or an event needs no process until then. Whoever wakes it is given a moment."""
    if row.status != "paused" or is_held(context, row):
        return False
    due = context.store.inbox.next_due(row.root_id)
    return due is not None and time.time() < due + WAKING_SECONDS and all("form" not in each for each in pending)
