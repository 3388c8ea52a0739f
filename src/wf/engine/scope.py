"""Where a graph runs: the top of a run, one iteration of a group, or one instance of a fan-out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from wf.engine.outputs import EMPTY, Output, output_of_row
from wf.language.plan import NOTHING, Graph, Node
from wf.language.walk import sources_of
from wf.records.history import Entry, loop_key

if TYPE_CHECKING:
    from wf.engine.attempt import Attempt
    from wf.engine.run import Run


class Scope:
    """A node's *path* locates one execution in the run; its *site* locates its definition in the plan."""

    def __init__(
        self,
        run: Run,
        graph: Graph,
        inputs: Mapping[str, Any],
        container: Attempt | None = None,
        prefix: str = "",
        floor: int = 0,
        variables: Mapping[str, Any] = NOTHING,
        iteration: int | None = None,
    ) -> None:
        self.run, self.graph, self.inputs, self.container = run, graph, inputs, container
        self.prefix, self.floor, self.iteration = prefix, floor, iteration
        self.parent: Scope | None = container.scope if container else None
        self.variables: Mapping[str, Any] = {**self.parent.variables, **variables} if self.parent else variables
        self.loop_path: Sequence[Mapping[str, Any]] = self.parent.loop_path if self.parent else []
        if container and iteration is not None:
            self.loop_path = [*self.loop_path, {"groupId": container.node.id, "iteration": iteration}]
        self.loop_key = loop_key(self.loop_path)
        self.settled: dict[str, Entry] = {}
        self.failed: list[str] = []
        """The nodes whose failure fails the scope."""

    @cached_property
    def layer_numbers(self) -> dict[str, int]:
        return {node_id: number for number, layer in enumerate(self.graph.layers) for node_id in layer}

    @cached_property
    def followers(self) -> dict[str, list[str]]:
        """By node: those that depend on it or read it."""
        followers: dict[str, list[str]] = {}
        for node in self.graph.nodes.values():
            for source in sources_of(node):
                followers.setdefault(source, []).append(node.id)
        return followers

    def path(self, node_id: str) -> str:
        return self.prefix + node_id

    def site(self, node_id: str) -> str:
        return f"{self.container.site}.{node_id}" if self.container else node_id

    def entry(self, node_id: str) -> Entry | None:
        return self.run.history.find(self.path(node_id), self.loop_key, self.floor)

    def earlier_entry(self, node_id: str, iteration: int) -> Entry | None:
        return self.run.history.find(self.path(node_id), (*self.loop_key[:-1], iteration), self.floor)

    def settle(self, node: Node) -> None:
        entry = self.entry(node.id)
        assert entry is not None
        self.settled[node.id] = entry
        if entry.state == "failed" and not node.allow_failure:
            self.failed.append(node.id)

    def lacks_refused_work(self) -> bool:
        return any(entry.state == "failed" and entry.over_budget for entry in self.settled.values())

    def owner_of(self, node_id: str) -> Scope | None:
        """The nearest scope whose graph has that node."""
        scope: Scope | None = self
        while scope is not None and node_id not in scope.graph.nodes:
            scope = scope.parent
        return scope

    def lookup(self, node_id: str, previous: bool = False) -> Entry | None:
        """A settled node as a reference sees it; with `previous`, as the last iteration left it."""
        owner = self.owner_of(node_id)
        if previous:
            while owner is not None and owner.iteration is None:
                owner = owner.parent and owner.parent.owner_of(node_id)
            return owner.earlier_entry(node_id, owner.iteration - 1) if owner and owner.iteration else None
        return owner.settled.get(node_id) if owner else None

    def output(self, entry: Entry | None) -> Output:
        return output_of_row(entry.data, self.run.folders) if entry and entry.state == "completed" else EMPTY

    def first_with_text(self, node_ids: Sequence[str]) -> str | None:
        return next((each for each in node_ids if self.output(self.settled.get(each)).text.strip()), None)

    def failure_summary(self) -> str:
        first = min(self.failed, key=lambda node_id: self.settled[node_id].settled_at)
        others = f" ({len(self.failed) - 1} more failed too)" if len(self.failed) > 1 else ""
        return f"Node '{first}' failed{others}: {self.settled[first].data.get('error', 'Unknown error')}"
