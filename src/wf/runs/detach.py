"""Hands a run to a process of its own, which outlives this one. Run as a module, this is that process."""

from __future__ import annotations

import math
import os
import subprocess
import sys
import threading
import time

from wf.engine.base.ownership import awaits_resume, is_owned
from wf.errors import WfError
from wf.host.processes.sweep import unmarked
from wf.runs.context import Context
from wf.runs.remote.waking import wake_workers
from wf.store.inbox import resume_subject
from wf.store.rows import Message, RunRow

POLL_SECONDS = 0.02


def detach(context: Context, row: RunRow, stay: float = math.inf) -> RunRow:
    """Returns once the run has been taken up, so that the next command finds it as it really is."""
    if row.is_remote:
        wake_workers(context.store, row)
        return context.store.runs.get(row.id)
    folders = context.folders(row)
    os.makedirs(folders.node_logs, exist_ok=True)
    log = f"{folders.node_logs}/driver.log"
    with open(log, "ab") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-X", "utf8", "-m", __name__, row.id, str(stay)],
            cwd=context.places.cwd,
            env={**unmarked(os.environ), "WF_HOME": context.home},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    # Someone has to collect its exit status, or a long-lived caller would gather zombies.
    threading.Thread(target=process.wait, daemon=True).start()
    while True:
        exit_code = process.returncode
        if exit_code == 0 or _was_taken_up(context, row):
            return context.store.runs.get(row.id)
        if exit_code is not None:
            # A server lives on, and its request would stand in the way of the next.
            context.store.inbox.dismiss(Message(row.id, resume_subject(row.epoch), {}))
            raise WfError("detach_failed", f"The background process for run {row.id[:8]} stopped at once. See {log}.")
        time.sleep(POLL_SECONDS)


def _was_taken_up(context: Context, before: RunRow) -> bool:
    if awaits_resume(context.store, context.store.runs.get(before.id)):
        return False
    now = context.store.runs.get(before.id)
    has_moved = now.status == "running" or (now.status != "pending" and not context.store.inbox.waiting(now.id))
    return has_moved and (now.epoch > before.epoch or is_owned(now))


def main(run_id: str, stay: float) -> None:
    from wf.engine.log.readers import Observer
    from wf.runs.drive import follow

    follow(Context(), run_id, Observer(), stay)


if __name__ == "__main__":
    try:
        main(sys.argv[1], float(sys.argv[2]))
    except WfError as failure:
        sys.exit(failure.message)
