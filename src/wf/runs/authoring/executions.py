"""Pairs what a run's log holds with the nodes of its plan."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from wf.language.plan import Composed, Graph, Halt, LoopGroup, Node
from wf.language.walk import inner_graph
from wf.records.history import Entry, History, inner_prefix
from wf.records.node_states import LoopKey


class Execution(NamedTuple):
    """One node, in one iteration of the groups around it and for one item of the fan-outs around it."""

    site: str
    node: Node
    entry: Entry
    iterations: LoopKey
    items: tuple[int, ...]
    """Positions, from 0 and outermost first."""

    @property
    def state(self) -> str:
        """`completed`, `failed`, `skipped`, `paused`, `cancelled`, `running` or `pending`."""
        if isinstance(self.node.action, Halt) and self.entry.state == "started":
            return "completed"  # It ends the run, and so never gets a second row.
        if self.entry.state == "failed" and self.entry.data.get("failure_kind") == "cancelled":
            return "cancelled"
        return {"suspended": "paused", "started": "running", "cleared": "pending"}.get(
            self.entry.state, self.entry.state
        )


class _Place(NamedTuple):
    site: str = ""
    path: str = ""
    iterations: LoopKey = ()
    items: tuple[int, ...] = ()


def executions(graph: Graph, history: History) -> list[Execution]:
    """Layer by layer, each container before what it holds. The order does not depend on which node ended first."""
    return list(_of_graph(graph, history, _Place()))


def _of_graph(graph: Graph, history: History, place: _Place) -> Iterator[Execution]:
    for node in (graph.nodes[node_id] for layer in graph.layers for node_id in layer):
        if entry := history.entries.get((place.path + node.id, place.iterations)):
            yield Execution(place.site + node.id, node, entry, place.iterations, place.items)
            if (inner := inner_graph(node)) and entry.state != "skipped":
                yield from _inside(node, entry, inner, history, place._replace(site=f"{place.site}{node.id}."))


def _inside(node: Node, entry: Entry, inner: Graph, history: History, place: _Place) -> Iterator[Execution]:
    if isinstance(node.action, Composed):
        prefix = inner_prefix(entry.path, entry.data)
        for each in entry.progress.instances or ():
            item = place._replace(path=f"{prefix}{each['identity']}__", items=(*place.items, each["ordinal"]))
            yield from _of_graph(inner, history, item)
    elif isinstance(node.action, LoopGroup):
        # A loop that ran out of iterations has forgotten how far it came.
        for number in range(1, entry.progress.iteration + 1) or count(1):
            iteration = place._replace(path=f"{entry.path}.", iterations=(*place.iterations, number))
            if not (found := list(_of_graph(inner, history, iteration))):
                return
            yield from found
    else:
        yield from _of_graph(inner, history, place)
