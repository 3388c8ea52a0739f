"""A run as a tree of boxes: nodes, and inside them iterations, items and child runs. Insides are built on demand.

A box's *key* is the way down to it, such as `fix/2/test`. Unlike a path, it tells iterations apart.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple
from urllib.parse import quote

from wf.language import plan
from wf.language.values import canonical
from wf.language.walk import inner_graph, written_as
from wf.records.clock import epoch_seconds
from wf.records.events import Position
from wf.records.history import inner_prefix
from wf.records.node_spend import own_since
from wf.records.node_states import START, LoopKey
from wf.server.view.ledger import Attempt, Entry
from wf.server.view.library import Library, Reading, status_of
from wf.store.ids import child_id_of
from wf.store.rows import RunRow

UNSETTLED = ("running", "waiting")
LABELS = {"prompt": "agent", "command": "agent", "loop_group": "loop", "approval": "gate", "include": "fan-out"}
NAMING_KEYS = ("name", "title", "label", "id", "path", "file")
STATE_OF_RUN = {"paused": "waiting", "abandoned": "interrupted"}


class Box:
    def __init__(self, key: str, label: str, kind: str, run: Reading, attempts: Sequence[Attempt] = ()) -> None:
        self.key, self.label, self.kind, self.run, self.attempts = key, label, kind, run, attempts
        self.state = attempts[-1].state if attempts else "pending"
        if self.state in UNSETTLED and not run.is_going:
            self.state = "interrupted"
        self.is_part = kind in ("iteration", "item", "run")
        """Whether it is one of a row of its like, and no node of a graph."""
        self.after: Sequence[int] = ()
        """The positions, among its siblings, of the boxes that it depends on."""
        self.path: str | None = None
        self.node: plan.Node | None = None
        self.graph: plan.Graph | None = None
        """The one that the node is written in."""
        self.entry: Entry | None = None
        self.child: RunRow | None = None
        self.fill: Callable[[], list[Box]] | None = None
        """Set if the box opens up."""
        self.earlier: list[Box] = []
        """The node as it was before each time that it began anew, if it had iterations, items or child runs then."""
        self.is_stale = False
        """Whether its result is from before something that it depends on began again."""
        self._inside: list[Box] | None = None

    @cached_property
    def failed_items(self) -> int:
        """How many items a fan-out has completed without."""
        action = self.node.action if self.node else None
        fan_out = action.fan_out if isinstance(action, plan.Composed | plan.Child) else None
        if self.state != "completed" or fan_out is None or fan_out.join == "all_success":
            return 0
        return sum(item.state in ("failed", "cancelled") for item in self.inside)

    @property
    def own_attempts(self) -> Sequence[Attempt]:
        """In a fork, without those that were copied from the first run."""
        if not (since := own_since(self.run.row.document)):
            return self.attempts
        return [each for each in self.attempts if each.ended is None or each.ended >= epoch_seconds(since)]

    @property
    def look(self) -> str:
        """How it is drawn: as its state, unless that would mislead."""
        return "pending" if self.is_stale else "partial" if self.failed_items else self.state

    @property
    def is_spoken(self) -> bool:
        """Whether its output is an agent's words, which are Markdown. A command's are not."""
        return self.kind == "iteration" or (
            self.node is not None and isinstance(self.node.action, plan.Agent | plan.Loop)
        )

    @property
    def inside(self) -> list[Box]:
        if self._inside is None:
            self._inside = self.fill() if self.fill else []
        return self._inside


class Place(NamedTuple):
    """Where a graph runs."""

    run: Reading
    key: str = ""
    prefix: str = ""
    loop_key: LoopKey = ()
    floor: Position = START
    ceiling: Position | None = None
    """Set for a graph that has been run anew since, to the position at which it was."""

    def find(self, path: str) -> Entry | None:
        entry = self.run.ledger.states.find(path, self.loop_key, self.floor)
        if entry is not None and self.ceiling is not None:
            entry = entry.as_of(self.ceiling)
        return entry if entry is not None and entry.at > self.floor else None


def find_box(boxes: Sequence[Box], key: str) -> Box | None:
    found = next((box for box in boxes if f"{key}/".startswith(f"{box.key}/")), None)
    return found if found is None or found.key == key else find_box([*found.inside, *found.earlier], key)


def first_failure(boxes: Sequence[Box]) -> Box | None:
    """The innermost box on the way down through failures, passing over those that were allowed if there is another."""
    failed = [box for box in boxes if box.look == "failed"]
    box = min(failed, key=lambda box: bool(box.node and box.node.allow_failure), default=None)
    return box and (first_failure(box.inside) or box)


def box_at_work(boxes: Sequence[Box], entry: Entry) -> Box | None:
    """The box of an entry that runs or waits, in the boxes' own run."""
    for box in boxes:
        if box.entry is entry:
            return box
        if box.state in UNSETTLED and box.child is None and (found := box_at_work(box.inside, entry)):
            return found
    return None


class Builder:
    def __init__(self, library: Library) -> None:
        self._library = library

    def run(self, run: Reading, key: str = "") -> list[Box]:
        if run.plan is not None:
            return self._graph(run.plan.graph, Place(run, key))
        label = run.ledger.labels.of
        return [
            _box_of(
                key + quote(path, safe=""), label(path), entry.attempts[-1].data.get("type", "node"), run, path, entry
            )
            for path, entry in run.ledger.states.latest.items()
        ]

    def _graph(self, graph: plan.Graph, place: Place) -> list[Box]:
        """In the order of the layers, so that a box comes after all that it depends on."""
        positions = {node_id: at for at, node_id in enumerate(each for layer in graph.layers for each in layer)}
        boxes = [self._node(graph.nodes[node_id], place) for node_id in positions]
        for box, node_id in zip(boxes, positions, strict=True):
            box.graph = graph
            box.after = [positions[each] for each in graph.nodes[node_id].depends_on if each in positions]
            box.is_stale = place.ceiling is None and any(_outdates(boxes[at], box) for at in box.after)
        return boxes

    def _node(self, node: plan.Node, place: Place) -> Box:
        entry = place.find(place.prefix + node.id)
        box = self._invocation(node, entry, place.key + quote(node.id, safe=""), place)
        for until, former in entry.earlier if entry and place.ceiling is None else ():
            number = len(box.earlier) + 1
            earlier = self._invocation(node, former, f"{box.key}/@{number}", place._replace(ceiling=until))
            if earlier.fill:
                earlier.label, earlier.is_part = f"Earlier run {number}", True
                box.earlier.append(earlier)
        if box.earlier and box.fill is None:
            box.fill = list
        return box

    def _invocation(self, node: plan.Node, entry: Entry | None, key: str, place: Place) -> Box:
        path, action = place.prefix + node.id, node.action
        box = _box_of(key, node.id, _kind_of(action), place.run, path, entry)
        box.node = node
        if place.ceiling is not None and box.state in UNSETTLED:
            box.state = "interrupted"
        if entry is None or box.state in ("pending", "skipped"):
            return box
        inner = place._replace(key=f"{box.key}/", floor=entry.began_at)
        if entry.iterations:
            box.fill = lambda: list(self._iterations(box, entry, inner._replace(prefix=f"{path}.")))
        elif isinstance(action, plan.Composed) and entry.items:
            prefix = inner_prefix(path, entry.attempts[-1].data)
            box.fill = lambda: list(self._items(action.block, entry, inner._replace(prefix=prefix)))
        elif isinstance(action, plan.Child) and action.fan_out and entry.items:
            box.fill = lambda: list(self._child_runs(entry, inner))
        elif isinstance(action, plan.Child) and not action.fan_out:
            child_id = child_id_of(entry.invocation_id, entry.items[0] if entry.items else {}, 0)
            self._attach(box, self._library.context.store.runs.find(child_id))
        elif isinstance(action, plan.Gate) and (rework := inner_graph(node)):
            reworked = self._graph(rework, inner)
            box.fill = reworked.copy if reworked[0].entry else None
        return box

    def _iterations(self, loop: Box, entry: Entry, place: Place) -> Iterator[Box]:
        body = inner_graph(loop.node) if loop.node else None
        for number, iteration in enumerate(entry.iterations, 1):
            box = Box(f"{place.key}{number}", f"Iteration {number}", "iteration", place.run, [iteration])
            box.after = [number - 2] if number > 1 else []
            if iteration.state != "completed" and number == len(entry.iterations):
                box.state = loop.state  # Only the loop's own rows say that it waits, or was cancelled.
            if body is not None:
                key, loop_key = f"{box.key}/", (*place.loop_key, number)
                self._fill(box, body, place._replace(key=key, loop_key=loop_key, floor=iteration.order))
            yield box

    def _items(self, block: plan.Graph, entry: Entry, place: Place) -> Iterator[Box]:
        first, *others = block.nodes.values()
        for instance in entry.items:
            key, path = f"{place.key}{instance['ordinal']}", place.prefix + instance["identity"]
            label, inner = (
                _item_label(instance["ordinal"], instance["item"]),
                place._replace(key=f"{key}/", prefix=f"{path}__"),
            )
            if not others and isinstance(first.action, plan.Agent | plan.Exec):
                box = self._node(first, inner)  # A box around it would only cost the reader a click.
                box.key, box.label, box.is_part = key, label, True
            else:
                box = _box_of(key, label, "item", place.run, path, place.find(path))
                if box.entry is not None:
                    self._fill(box, block, inner)
            yield box

    def _child_runs(self, entry: Entry, place: Place) -> Iterator[Box]:
        children = {row.id: row for row in self._library.context.store.runs.children(place.run.row.id)}
        for index, instance in enumerate(entry.items):
            child = children.get(child_id_of(entry.invocation_id, instance, index))
            attempts = [] if child is None else [_as_attempt(child)]
            box = Box(f"{place.key}{index}", _item_label(index, instance["item"]), "run", place.run, attempts)
            self._attach(box, child)
            yield box

    def _fill(self, box: Box, graph: plan.Graph, place: Place) -> None:
        box.fill = lambda: self._graph(graph, place)

    def _attach(self, box: Box, child: RunRow | None) -> None:
        if child is not None:
            box.child = child
            box.fill = lambda: self.run(self._library.read(child), f"{box.key}/")


def _box_of(key: str, label: str, kind: str, run: Reading, path: str, entry: Entry | None) -> Box:
    box = Box(key, label, kind, run, entry.attempts if entry else ())
    box.path, box.entry = path, entry
    if entry is not None and entry.state == "cleared":
        box.state = "pending"
    return box


def _outdates(source: Box, box: Box) -> bool:
    """Whether `source` is being done again, or has been, and no pass has come to `box` since."""
    if box.entry is None or source.entry is None or box.state not in ("completed", "failed", "skipped"):
        return False
    has_begun_again = len(source.attempts) > 1 and source.attempts[-1].order > box.entry.at
    return has_begun_again or source.is_stale or (source.state == "pending" and source.entry.at > box.entry.at)


def _item_label(number: int, item: plan.Json) -> str:
    """Numbered as errors and commands number it. Objects tend to begin alike, so one is called by its name."""
    if isinstance(item, dict):
        item = next((item[key] for key in NAMING_KEYS if item.get(key) not in (None, "")), item)
    return f"[{number}] {canonical(item)}"


def _kind_of(action: plan.Action) -> str:
    key = "question" if isinstance(action, plan.Question) else written_as(action)
    return LABELS.get(key, key)


def _as_attempt(child: RunRow) -> Attempt:
    document, status = child.document, status_of(child)
    attempt = Attempt(START, document["started_at"])
    attempt.state = STATE_OF_RUN.get(status, status)
    if document["completed_at"]:
        attempt.ended = epoch_seconds(document["completed_at"])
    if error := document["metadata"].get("error"):
        attempt.data = {"error": error}
    return attempt
