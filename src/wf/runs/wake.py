"""Continues the runs whose timer came due while no process had them."""

from __future__ import annotations

import time
from collections.abc import Container
from typing import NamedTuple

from wf.engine.base.ownership import is_owned
from wf.runs.context import Context
from wf.runs.detach import detach
from wf.runs.resume import EditedByHandError, settle_hand_edits
from wf.runs.status import POLL_SECONDS
from wf.store.rows import RunRow


class Waking(NamedTuple):
    woken: list[RunRow]
    left: list[EditedByHandError]
    """For each run that stays paused, because its work was edited by hand."""


def wake_due_runs(context: Context, wait: bool, keep: bool = False, but: Container[str] = ()) -> Waking:
    """Each goes to a process of its own, so that a long one holds up no other. `wait` sees them all to a stop."""
    runs, woken, left = context.store.runs, [], []
    due = (runs.get(root_id) for root_id in context.store.inbox.roots_to_wake() if root_id not in but)
    for row in (each for each in due if not is_owned(each)):
        try:
            settle_hand_edits(context, row, keep)
        except EditedByHandError as refusal:
            left.append(refusal)
        else:
            woken.append(detach(context, row, stay=0).id)
    while wait and any(is_owned(runs.get(run_id)) for run_id in woken):
        time.sleep(POLL_SECONDS)
    return Waking([runs.get(run_id) for run_id in woken], left)
