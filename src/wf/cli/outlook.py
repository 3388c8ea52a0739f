"""What `wf resume --dry-run` prints."""

from __future__ import annotations

from collections.abc import Sequence

from wf.cli.narration import Line
from wf.cli.printing import harmless, print_json, show
from wf.engine.forecast import Outlook, by_path
from wf.records.labels import Labels
from wf.records.wording import some_of
from wf.runs.context import Context
from wf.store.rows import RunRow


def show_outlook(context: Context, row: RunRow, outlooks: Sequence[Outlook], as_json: bool) -> int:
    nodes = by_path(outlooks)
    if as_json:
        print_json({"nodes": nodes})
    else:
        labels = Labels(context.store.log.read(row.id, provider_events=False))
        lines = (Line(node["verdict"], labels.of(node["path"]), some_of(node["reasons"])) for node in nodes)
        show(harmless("\n".join(map(str, lines))))
    return 0
