"""Continues the runs whose timer came due while no process had them."""

from __future__ import annotations

import time

from wf.engine.ownership import is_owned
from wf.runs.context import Context
from wf.runs.detach import detach
from wf.runs.status import POLL_SECONDS
from wf.store.rows import RunRow


def wake_due_runs(context: Context, wait: bool) -> list[RunRow]:
    """Each goes to a process of its own, so that a long one holds up no other. `wait` sees them all to a stop."""
    runs = context.store.runs
    due = (runs.get(root_id) for root_id in context.store.inbox.roots_to_wake())
    woken = [detach(context, row, stay=0).id for row in due if not is_owned(row)]
    while wait and any(is_owned(runs.get(run_id)) for run_id in woken):
        time.sleep(POLL_SECONDS)
    return [runs.get(run_id) for run_id in woken]
