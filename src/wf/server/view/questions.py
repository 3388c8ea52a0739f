"""The questions on a run's page: those that are open, and those that the reader has seen open, in a lasting order."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from wf.runs.documents import Document
from wf.server.view.ledger import Asked
from wf.server.view.library import Library, Reading
from wf.store.ids import child_id_of

PLACE = re.compile(r"\[(\d+)\]")


class Name(NamedTuple):
    """Of a node, as seen from its top-level run."""

    label: str = ""
    items: tuple[Any, ...] = ()
    """Of the fan-outs around it, outermost first."""


class Question:
    def __init__(self, run: Reading, asked: Asked, pause: Document | None, name: Name) -> None:
        self.run, self.asked, self.is_open, self.name = run, asked, pause is not None, name
        self.data = {**asked.event["data"], **(pause or {})}


class _Family:
    """Reads each run once, and finds the node that called it."""

    def __init__(self, library: Library, root_id: str) -> None:
        self._library, self._root_id = library, root_id
        self._readings: dict[str, Reading] = {}
        self._callers: dict[str, Name] = {}

    def read(self, run_id: str) -> Reading | None:
        if run_id not in self._readings:
            row = self._library.context.store.runs.find(run_id)
            if row is None or row.root_id != self._root_id:
                return None
            self._readings[run_id] = self._library.read(row)
        return self._readings[run_id]

    def name(self, run: Reading, path: str) -> Name:
        caller, labels = self._caller_of(run), run.ledger.labels
        label = f"{caller.label}.{labels.of(path)}".removeprefix(".")
        return Name(label, (*caller.items, *labels.items_around(path)))

    def _caller_of(self, run: Reading) -> Name:
        if run.row.id not in self._callers and run.row.parent_id and (parent := self.read(run.row.parent_id)):
            self._name_children(parent)
        return self._callers.setdefault(run.row.id, Name())

    def _name_children(self, parent: Reading) -> None:
        for path, entry in parent.ledger.states.latest.items():
            if entry.attempts and entry.attempts[-1].data["node"]["kind"] == "workflow":
                name = self.name(parent, path)
                for index, instance in enumerate(entry.items or [{}]):
                    item = Name(f"{name.label}[{index}]", (*name.items, instance.get("item")))
                    is_item = len(entry.items) > 1 or instance.get("item") is not None
                    self._callers[child_id_of(entry.invocation_id, instance, index)] = item if is_item else name


def key_of(pause: Document) -> str:
    """How a page names a question that it shows."""
    return f"{pause['run_id']}:{pause['occurrence']}"


def questions_of(library: Library, root_id: str, pending: Sequence[Document], seen: Collection[str]) -> list[Question]:
    """`seen` holds the keys of those that the page shows already."""
    pauses = {key_of(pause): pause for pause in pending}
    family, questions = _Family(library, root_id), []
    for key in dict.fromkeys([*seen, *pauses]):
        run_id, _, occurrence = key.partition(":")
        if (run := family.read(run_id)) and (asked := run.ledger.asked.get(occurrence)):
            questions.append(Question(run, asked, pauses.get(key), family.name(run, asked.entry.path)))
    return _in_order(questions)


def _in_order(questions: list[Question]) -> list[Question]:
    """As they were asked, but one gate's items together and as the graph has them."""
    by_gate: dict[str, list[Question]] = {}
    for each in sorted(questions, key=lambda each: (each.asked.event["created_at"], each.asked.event["event_order"])):
        by_gate.setdefault(PLACE.sub("", each.name.label), []).append(each)
    return [each for gate in by_gate.values() for each in sorted(gate, key=_places)]


def _places(question: Question) -> list[int]:
    return [int(place) for place in PLACE.findall(question.name.label)]
