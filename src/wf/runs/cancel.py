"""Cancelling a run, and returning only once its work has stopped."""

from __future__ import annotations

import time
from contextlib import suppress

from wf.engine.base.ownership import is_responsive
from wf.engine.log.readers import Observer
from wf.errors import RefusedError, WfError
from wf.runs.context import Context
from wf.runs.detach import detach
from wf.runs.drive import drive_here
from wf.runs.run_files import artifacts_folder
from wf.store.inbox import CANCEL
from wf.store.rows import ENDED, Message, RunRow

POLL_SECONDS = 0.03


def cancel_run(context: Context, row: RunRow, reason: str) -> RunRow:
    runs, inbox = context.store.runs, context.store.inbox
    if row.status not in ENDED:
        message = Message(row.id, CANCEL, {"reason": context.vault(row).masker.mask(reason)})
        inbox.post(row.root_id, message, replace=True)
        while (row := runs.get(row.id)).status not in ENDED:
            if is_responsive(row) or is_responsive(runs.get(row.host_id)):
                time.sleep(POLL_SECONDS)
            else:
                _cancel_here(context, row)
        # If the run ended by itself first, the request must not lie in wait for its resume.
        inbox.dismiss(message)
    if row.status != "cancelled":
        raise WfError("not_running", f"Run {row.id[:8]} has already {row.status}, so there is nothing to cancel.")
    return row


def _cancel_here(context: Context, row: RunRow) -> None:
    with suppress(WfError):
        artifacts_folder(context, row)  # The terminal record lists them.
    try:
        drive_here(context, row, Observer())
    except RefusedError as error:
        if error.code != "run_is_live":
            raise
    root = context.store.runs.get(row.root_id)
    # A parent that was waiting for it now has a failure to deal with, and Temporal may hold a timer for it.
    if root.is_remote or (row.parent_id and root.status == "paused"):
        detach(context, root)
