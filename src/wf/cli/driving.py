"""What `run`, `resume`, the answers and `signal` all end with: see the run on, here or in the background."""

from __future__ import annotations

import math
import sys

from wf.cli.asking import ask_in_place
from wf.cli.endings import conclude
from wf.cli.printing import print_json, say, show
from wf.cli.progress import Progress
from wf.language.compiler import Compiled, Overrides
from wf.runs.context import Context
from wf.runs.documents import run_document
from wf.runs.drive import DEFAULT_STAY_SECONDS, drive, follow
from wf.runs.holds import is_held
from wf.store.rows import RunRow


def drive_and_report(
    context: Context,
    row: RunRow,
    as_json: bool,
    detach: bool,
    stay: float | None,
    compiled: tuple[Compiled, Overrides] | None = None,
) -> int:
    """With `compiled`, this command must become the owner; without, it may find one and follow it."""
    if detach:
        return _detach(context, row, as_json, math.inf if stay is None else stay)
    stay = DEFAULT_STAY_SECONDS if stay is None else stay
    progress = _progress(row.id)
    progress.asks_questions &= not as_json
    if row.is_remote:
        say(
            f"Run {row.id[:8]} is with the cluster's workers. Ctrl-C stops watching; `wf cancel {row.id[:8]}` stops it."
        )
    with progress:
        ending = drive(context, row, progress, stay, compiled) if compiled else follow(context, row.id, progress, stay)
    while progress.asks_questions and _waits_by_itself(context, ending.row) and ask_in_place(context, ending.row):
        with progress:
            ending = follow(context, row.id, progress, stay)
    return conclude(context, ending.row, as_json, ending.signal)


def _progress(root_id: str) -> Progress:
    if not sys.stderr.isatty():
        return Progress(root_id)
    from wf.cli.live import LiveProgress

    return LiveProgress(root_id)


def _waits_by_itself(context: Context, row: RunRow) -> bool:
    return row.status == "paused" and not is_held(context, row)


def _detach(context: Context, row: RunRow, as_json: bool, stay: float) -> int:
    from wf.runs.detach import detach

    row = detach(context, row, stay)
    say(f"Run {row.id[:8]} goes on in the background. Follow it: wf logs {row.id[:8]} --follow")
    if as_json:
        print_json(run_document(context, row))
    else:
        show(row.id)
    return 0
