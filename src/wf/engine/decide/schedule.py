"""Decides what may run next. Pure, and linear in the number of edges.

Guarantees: every node is handed out exactly once, and only after all its dependencies have settled. Under `layers`,
also only after every node of the layers before it has.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from wf.engine.base.failures import Skip
from wf.language.plan import Graph, TriggerRule


class Schedule:
    def __init__(self, graph: Graph, layered: bool) -> None:
        # A barrier is one more vertex, keyed by its layer's number, so both orders share one algorithm.
        self._waiting: dict[str | int, int] = {}
        self._dependants: dict[str | int, list[str | int]] = {}
        for node in graph.nodes.values():
            self._add(node.id, node.depends_on)
        if layered:
            for number in range(1, len(graph.layers)):
                self._add(number, graph.layers[number - 1])
                for node_id in graph.layers[number]:
                    self._add(node_id, [number])
        self.first = [node_id for node_id in graph.nodes if not self._waiting[node_id]]

    def _add(self, vertex: str | int, dependencies: Sequence[str | int]) -> None:
        self._waiting[vertex] = self._waiting.get(vertex, 0) + len(dependencies)
        for dependency in dependencies:
            self._dependants.setdefault(dependency, []).append(vertex)

    def settle(self, vertex: str | int) -> list[str]:
        """The nodes that become ready now that this one has settled."""
        ready = []
        for dependant in self._dependants.get(vertex, ()):
            self._waiting[dependant] -= 1
            if not self._waiting[dependant]:
                ready += [dependant] if isinstance(dependant, str) else self.settle(dependant)
        return ready


class Dependency(NamedTuple):
    id: str
    state: str
    cause: Mapping[str, Any] | None = None
    """Why it was skipped."""


def trigger_skip(rule: TriggerRule, dependencies: Iterable[Dependency]) -> Skip | None:
    """Why the rule keeps a node from running; None if it lets it run."""
    completed = False
    failed_origin = skipped_origin = None
    for node_id, state, cause in dependencies:
        if state == "completed":
            completed = True
        elif cause is None or cause["kind"] == "upstream_failed":
            failed_origin = failed_origin or (cause["origin"] if cause else node_id)
        else:
            skipped_origin = skipped_origin or cause.get("origin", node_id)
    origin = failed_origin or skipped_origin
    if origin is None or rule == "all_done":
        return None
    if completed and (rule == "one_success" or (rule == "none_failed_min_one_success" and not failed_origin)):
        return None
    return Skip("trigger_rule", {"kind": "upstream_failed" if failed_origin else "upstream_skipped", "origin": origin})
