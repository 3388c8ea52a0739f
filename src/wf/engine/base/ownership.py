"""Who drives a run. A first start, a resume and a takeover all make the same claim."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from wf.host.processes.identity import Owner, is_alive, this_process
from wf.records.clock import epoch_seconds
from wf.store.inbox import resume_subject
from wf.store.rows import RunRow
from wf.store.store import Store

TICK_SECONDS = 0.1
"""How often an owner reads its inbox, and how often anyone who waits for one looks."""
HEARTBEAT_SECONDS = 5
UNRESPONSIVE_SECONDS = 15
"""Three heartbeats."""


def has_live_owner(row: RunRow) -> bool:
    return row.owner is not None and is_live_owner(row.owner, row.heartbeat_at)


def is_live_owner(owner: Mapping[str, Any], heartbeat_at: str | None) -> bool:
    return is_alive(Owner(*(owner[field] for field in Owner._fields)), heartbeat_at)


def is_owned(row: RunRow) -> bool:
    """Whether a claim has to wait. Whoever created a run stands as its owner, but leaves the first claim to anyone."""
    return row.epoch > 0 and has_live_owner(row)


def is_responsive(row: RunRow, patience: float = UNRESPONSIVE_SECONDS) -> bool:
    """Whether its owner is not just alive but at work. One that is frozen can be superseded."""
    return is_owned(row) and time.time() - epoch_seconds(row.heartbeat_at or "") < patience


def awaits_resume(store: Store, row: RunRow) -> bool:
    """Whether a request to resume lies ready for the next owner, or for the one that has just made its claim."""
    waiting = store.inbox.waiting_for(row.id)
    return resume_subject(row.epoch) in waiting or (resume_subject(row.epoch - 1) in waiting and is_owned(row))


def claim(store: Store, row: RunRow) -> RunRow | None:
    """The run under its new epoch, with `owner` still naming the last one. None if another process was quicker."""
    epoch = store.log.claim(row, this_process()._asdict())
    if epoch is None:
        return None
    # An owner that was given up for dead may have committed since `row` was read, though it no longer can.
    return (store.runs.get(row.id) if row.epoch else row)._replace(epoch=epoch, owner=row.owner)
