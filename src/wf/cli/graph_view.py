"""A graph as waves in the terminal, and as Mermaid."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from typing import TYPE_CHECKING

import click

from wf.cli.printing import harmless, painted
from wf.records.wording import first_line

if TYPE_CHECKING:
    from wf.records.authoring_documents import GraphDocument, GraphNode

WIDEST_LABEL = 48
MERMAID_COLOURS = {
    "completed": "#2da44e",
    "failed": "#cf222e",
    "abandoned": "#cf222e",
    "cancelled": "#8250df",
    "paused": "#bf8700",
    "running": "#0969da",
    "skipped": "#8c959f",
}
_SHAPES = {"approval": "{{%s}}", "wait": "{{%s}}", "workflow": "[[%s]]", "bash": "[%s]", "script": "[%s]"}


def as_waves(graph: GraphDocument) -> Iterator[str]:
    nodes = graph["nodes"]
    size = f"{_several(len(nodes), 'node')} in {_several(nodes[-1]['wave'], 'wave')}"
    run = f", run {graph['run_id'][:8]} is {painted(graph['status'] or '')}" if graph["run_id"] else ""
    yield f"{click.style(harmless(graph['workflow']), bold=True)}: {size}{run}\n"
    rows = list(_rows(nodes, ""))
    label_width = min(max(len(label) for label, _, _ in rows), WIDEST_LABEL)
    kind_width = max(len(node["kind"]) for _, _, node in rows)
    for label, rail, node in rows:
        state = f"{painted(node['state'])}{' ' * (11 - len(node['state']))}" if node["state"] else ""
        after = [f"after {', '.join(node['depends_on'])}"] if node["depends_on"] else []
        notes = _one_line("; ".join(after + node["notes"]))
        yield f"{label.ljust(label_width)}  {state}{node['kind'].ljust(kind_width)}  {notes}".rstrip()
        if node["description"]:
            yield rail + click.style(harmless(first_line(node["description"], 100)), dim=True)


def _rows(nodes: Sequence[GraphNode], margin: str) -> Iterator[tuple[str, str, GraphNode]]:
    """Each node's label, and the margin of the lines below it. A bracket joins the nodes that can run side by side."""
    left, digits = Counter(node["wave"] for node in nodes), len(str(nodes[-1]["wave"]))
    previous = 0
    for node in nodes:
        wave = node["wave"]
        left[wave] -= 1
        number, joints = (str(wave), "─┬") if wave != previous else ("", "└├")
        rail = f"{margin}{' ' * digits} {'│' if left[wave] else ' '}  "
        yield f"{margin}{number.rjust(digits)} {joints[bool(left[wave])]}─ {_one_line(node['id'])}", rail, node
        if node["nodes"]:
            yield from _rows(node["nodes"], rail + "  ")
        previous = wave


def _several(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _one_line(text: str) -> str:
    return " ".join(harmless(text).split())


def as_mermaid(graph: GraphDocument) -> Iterator[str]:
    yield "flowchart TD"
    states: dict[str, list[str]] = {}
    yield from _mermaid_lines(graph["nodes"], "  ", count(1), states)
    for state, names in states.items():
        yield f"  classDef {state} stroke:{MERMAID_COLOURS[state]},stroke-width:3px"
        yield f"  class {','.join(names)} {state}"


def _mermaid_lines(
    nodes: Sequence[GraphNode], margin: str, numbers: Iterator[int], states: dict[str, list[str]]
) -> Iterator[str]:
    """Nodes are numbered, since an id such as `end` means something to Mermaid."""
    names = {node["id"]: f"n{next(numbers)}" for node in nodes}
    for node in nodes:
        name, about = names[node["id"]], ", ".join(filter(None, (node["kind"], node["state"])))
        if node["nodes"]:
            title = f"{node['id']} ({about})"
            yield f'{margin}subgraph {name}["{_quoted(title)}"]'
            yield from _mermaid_lines(node["nodes"], margin + "  ", numbers, states)
            yield f"{margin}end"
        else:
            lines = filter(None, (node["id"], first_line(node["description"] or ""), about, *node["notes"]))
            yield margin + name + _SHAPES.get(node["kind"], "(%s)") % f'"{"<br/>".join(map(_quoted, lines))}"'
        if node["state"] in MERMAID_COLOURS:
            states.setdefault(node["state"], []).append(name)
    for node in nodes:
        yield from (f"{margin}{names[dependency]} --> {names[node['id']]}" for dependency in node["depends_on"])


def _quoted(text: str) -> str:
    """With an entity for every character that Mermaid, HTML or Markdown could act on."""
    return re.sub(r"[^\w ,.()=!'/-]|_(?=_)|(?<=_)_", lambda found: f"#{ord(found[0])};", _one_line(text))
