"""The questions on a run's page: those that are open, and those that the reader has seen open, in a lasting order."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from wf.runs.documents import Document
from wf.server.view.ledger import Asked
from wf.server.view.library import Library, Reading


class Question:
    def __init__(self, run: Reading, asked: Asked, pause: Document | None) -> None:
        self.run, self.asked, self.is_open = run, asked, pause is not None
        self.data = {**asked.event["data"], **(pause or {})}
        self.name = asked.entry.path


def key_of(pause: Document) -> str:
    """How a page names a question that it shows."""
    return f"{pause['run_id']}:{pause['occurrence']}"


def questions_of(library: Library, root_id: str, pending: Sequence[Document], seen: Collection[str]) -> list[Question]:
    """`seen` holds the keys of those that the page shows already."""
    pauses = {key_of(pause): pause for pause in pending}
    readings: dict[str, Reading] = {}
    questions = []
    for key in dict.fromkeys([*seen, *pauses]):
        run_id, _, occurrence = key.partition(":")
        if run_id not in readings:
            row = library.context.store.runs.find(run_id)
            if row is None or row.root_id != root_id:
                continue
            readings[run_id] = library.read(row)
        if asked := readings[run_id].ledger.asked.get(occurrence):
            questions.append(Question(readings[run_id], asked, pauses.get(key)))
    return sorted(questions, key=lambda each: (each.asked.event["created_at"], each.asked.event["event_order"]))
