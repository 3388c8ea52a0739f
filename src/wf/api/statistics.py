"""`wf stats`, for Python."""

from __future__ import annotations

import os
from contextlib import closing
from typing import Any

from wf.api.arguments import check_flag, check_text
from wf.api.reading import places_at
from wf.runs.context import Context
from wf.runs.stats import Grouping, stats_document


def stats(
    workflow: str | None = None,
    *,
    since: str | None = None,
    by: Grouping = "workflow",
    all: bool = False,
    cwd: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """What `wf stats --json` prints, for the project that `cwd` is in, or with `all` for every project."""
    check_text("workflow", workflow, optional=True)
    check_text("since", since, optional=True)
    check_flag("all", all)
    with closing(Context(places_at(cwd))) as context:
        return stats_document(context, workflow, since, by, all)
