"""What `wf resume --dry-run` prints."""

from __future__ import annotations

from collections import Counter

from wf.cli.printing import harmless, print_json, say, show
from wf.records.labels import Labels
from wf.records.wording import some_of
from wf.runs.context import Context
from wf.runs.resume import Resumption, hand_edits_of, outlook_document
from wf.store.rows import RunRow

WIDEST_COLUMN = 40
SUMMARIES = {"run": "would run", "maybe": "may run, depending on those", "keep": "would be kept"}


def show_outlook(context: Context, row: RunRow, asked: Resumption, as_json: bool) -> int:
    document = outlook_document(context, row, asked)
    if not (asked.keep or asked.from_node) and (edits := hand_edits_of(context, row)):
        say(f"A real resume would stop to ask. {edits.refusal(row.id).message}")
    if as_json:
        print_json(document)
        return 0
    labels = Labels(context.store.log.read(row.id, provider_events=False))
    rows = [(node["verdict"], labels.of(node["path"]), some_of(node["reasons"])) for node in document["nodes"]]
    width = min(max(len(label) for _, label, _ in rows), WIDEST_COLUMN)
    lines = [f"{verdict:<7}{label:<{width}}  {reasons}".rstrip() for verdict, label, reasons in rows]
    counts = Counter(verdict for verdict, _, _ in rows)
    summary = "; ".join(f"{counts[verdict]} {words}" for verdict, words in SUMMARIES.items() if counts[verdict])
    show(harmless("\n".join([*lines, "", f"{summary}. Nothing was changed."])))
    return 0
