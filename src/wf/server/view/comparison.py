"""One run's side of a comparison. A fork's figures leave out what the run that it came from spent."""

from __future__ import annotations

from typing import NamedTuple

from wf.language.values import canonical
from wf.server.view.boxes import Box, Builder
from wf.server.view.library import Library, Reading
from wf.server.view.measurements import spend_of_box
from wf.store.rows import RunRow


class NodeFigures(NamedTuple):
    state: str
    spend: str
    is_kept: bool
    """Whether a fork has its result from the run that it came from."""


class Side(NamedTuple):
    row: RunRow
    terms: dict[str, str]
    """What it was given, by a name for people."""
    nodes: dict[str, NodeFigures]
    """The top-level ones."""


def side_of(library: Library, row: RunRow) -> Side:
    """Its terms are masked here, since the other side has other secrets."""
    with library.lock:
        run = library.read(row)
        nodes = {box.label: _figures(box) for box in Builder(library).run(run)}
        return Side(row, {name: library.masker.mask(text) for name, text in _terms(run).items() if text}, nodes)


def _figures(box: Box) -> NodeFigures:
    state = "pending" if box.is_stale else box.state
    return NodeFigures(state, spend_of_box(box).in_full, state == "completed" and not box.own_attempts)


def _terms(run: Reading) -> dict[str, str]:
    launch = run.launch.as_rebound()
    return {
        "Workflow version": launch.source[:8],
        "Provider": launch.provider or "",
        "Model": launch.model or "",
        "Message": launch.message,
        **{f"Input {name}": canonical(value) for name, value in launch.inputs.items()},
    }
