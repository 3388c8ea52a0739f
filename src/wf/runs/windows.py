"""Finding the tmux window of a running node."""

from __future__ import annotations

import os
from shlex import quote

from wf.errors import WfError
from wf.runs.context import Context
from wf.runs.status import status_document
from wf.store.rows import RunRow

MOST_WINDOWS_LISTED = 20


def window_of(context: Context, row: RunRow, path: str | None) -> dict[str, str]:
    """The address of the one open window that is meant, in the run or in a run under it."""
    windows = [(run, node) for run in status_document(context, row)["runs"] for node in run["active"] if "tmux" in node]
    if not windows:
        advice = f"A node with `host: tmux` has one while it runs; `wf logs {row.id[:8]}` shows those that have ended"
        raise WfError("no_window", f"Run {row.id[:8]} has no open tmux window. {advice}.")
    meant = [(run, node) for run, node in windows if path in (None, node["path"])]
    # The listing below names a run and a path, which has to be enough even if a child run has the same path.
    if path is not None:
        meant = [(run, node) for run, node in meant if run["id"] == row.id] or meant
    if len(meant) != 1:
        problem = "has several windows; say which" if meant else f"has no window for {path!r}. It has these"
        listed = (meant or windows)[:MOST_WINDOWS_LISTED]
        commands = "".join(f"\n  wf attach {run['id'][:8]} {quote(node['path'])}" for run, node in listed)
        raise WfError("ambiguous_window" if meant else "no_window", f"Run {row.id[:8]} {problem}:{commands}")
    run, node = meant[0]
    if run["owner"]["host"] != os.uname().nodename:
        raise WfError(
            "other_machine", f"The window of '{node['path']}' is on {run['owner']['host']}. Attach from there."
        )
    return dict(node["tmux"])
