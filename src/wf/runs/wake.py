"""Continues the runs whose timer came due while no process had them."""

from __future__ import annotations

import time
from collections.abc import Container, Sequence
from typing import NamedTuple

from wf.engine.base.ownership import is_owned
from wf.errors import WfError
from wf.runs.context import Context
from wf.runs.detach import detach
from wf.runs.resume import settle_hand_edits
from wf.runs.status import POLL_SECONDS
from wf.store.rows import RunRow


class Waking(NamedTuple):
    woken: list[RunRow]
    left: dict[str, WfError]
    """By run: why it stays paused, such as an `EditedByHandError`."""


def wake_due_runs(context: Context, keep: bool = False, but: Container[str] = ()) -> Waking:
    """Each goes to a process of its own, so that neither a long one nor a damaged one holds up another."""
    waking = Waking([], {})
    for root_id in (each for each in context.store.inbox.roots_to_wake() if each not in but):
        try:
            if not is_owned(row := context.store.runs.get(root_id)):
                settle_hand_edits(context, row, keep)
                waking.woken.append(detach(context, row, stay=0))
        except WfError as error:
            waking.left[root_id] = error
    return waking


def once_stopped(context: Context, rows: Sequence[RunRow]) -> list[RunRow]:
    """Waits until no process has any of them."""
    while any(map(is_owned, rows := [context.store.runs.get(row.id) for row in rows])):
        time.sleep(POLL_SECONDS)
    return list(rows)
