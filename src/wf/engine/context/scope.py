"""Where a graph runs: the top of a run, one iteration of a group, or one instance of a fan-out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from wf.engine.base.outputs import EMPTY, Output, output_of_row
from wf.engine.context.run import Run
from wf.engine.log.open_attempt import OpenAttempt
from wf.language.plan import NOTHING, Composed, Graph, Node
from wf.records.events import NodePath, Position, Site
from wf.records.history import Entry
from wf.records.node_states import START, loop_key
from wf.records.traces import FILES_OF, RESULT_OF, Trace, digest


class Scope:
    def __init__(
        self,
        run: Run,
        graph: Graph,
        inputs: Mapping[str, Any],
        inside: tuple[Scope, OpenAttempt] | None = None,
        prefix: str = "",
        floor: Position = START,
        variables: Mapping[str, Any] = NOTHING,
        iteration: int | None = None,
        inherited: Trace = NOTHING,
    ) -> None:
        """`inside` is its container, with the scope of that. `inherited` is what its first nodes depend on."""
        self.inherited = inherited
        self.run, self.graph, self.inputs = run, graph, inputs
        self.prefix, self.floor, self.iteration = prefix, floor, iteration
        self.parent: Scope | None = inside[0] if inside else None
        self.container = container = inside[1] if inside else None
        self.variables: Mapping[str, Any] = {**self.parent.variables, **variables} if self.parent else variables
        self.loop_path: Sequence[Mapping[str, Any]] = self.parent.loop_path if self.parent else []
        if container and iteration is not None:
            self.loop_path = [*self.loop_path, {"groupId": container.node.id, "iteration": iteration}]
        self.loop_key = loop_key(self.loop_path)
        self.settled: dict[str, Entry] = {}
        self.failed: list[str] = []
        """The nodes whose failure fails the scope."""
        self.is_past: bool = bool(self.parent and self.parent.is_past)
        """Whether it lies in an iteration that its group has already left behind."""
        self._versions: dict[str, str] = {}

    @cached_property
    def layer_numbers(self) -> dict[str, int]:
        return {node_id: number for number, layer in enumerate(self.graph.layers) for node_id in layer}

    @cached_property
    def followers(self) -> dict[str, list[str]]:
        """By node: those that depend on it."""
        followers: dict[str, list[str]] = {}
        for node in self.graph.nodes.values():
            for source in node.depends_on:
                followers.setdefault(source, []).append(node.id)
        return followers

    def path(self, node_id: str) -> NodePath:
        return NodePath(self.prefix + node_id)

    def site(self, node_id: str) -> Site:
        if self.container is None:
            return Site(node_id)
        # The items of a fan-out are not written in the plan, so each has the site of the node that fans out.
        is_item = isinstance(self.container.node.action, Composed)
        return Site(self.container.location.site + ("" if is_item else f".{node_id}"))

    def entry(self, node_id: str) -> Entry | None:
        return self.run.history.find(self.path(node_id), self.loop_key, self.floor)

    def earlier_entry(self, node_id: str, iteration: int) -> Entry | None:
        return self.run.history.find(self.path(node_id), (*self.loop_key[:-1], iteration), self.floor)

    def settle(self, node: Node, entry: Entry | None = None) -> None:
        """Let the nodes that follow see its result: the one in the log, or `entry` in its place."""
        entry = entry or self.entry(node.id)
        assert entry is not None
        self.settled[node.id] = entry
        if entry.state == "failed" and not node.allow_failure:
            self.failed.append(node.id)
        # The version of its files moves when it changes any, and when a version upstream moves.
        parts = sorted({entry.as_traced.mark, *self._files_before(node).values()} - {""})
        self._versions[node.id] = digest(parts) if len(parts) > 1 else "".join(parts)

    def dependencies(self, node: Node) -> Trace:
        """The part of its trace that says how the nodes before it came out."""
        if not node.depends_on:
            return self.inherited
        return {**{RESULT_OF + each: self._result(each) for each in node.depends_on}, **self._files_before(node)}

    def _files_before(self, node: Node) -> Trace:
        if not node.depends_on:
            return {name: version for name, version in self.inherited.items() if name.startswith(FILES_OF)}
        return {FILES_OF + each: self._versions[each] for each in node.depends_on if self._versions[each]}

    def _result(self, node_id: str) -> str:
        """A digest of how the node came out.

        Each failed attempt has its own, so that the nodes which handle a failure run again for the next. An allowed
        failure has that of its error, so the same error again repeats nothing.
        """
        entry = self.settled[node_id].as_traced
        state, row = entry.state, entry.data
        if state == "failed":
            return digest(
                [state, row.get("error") if self.graph.nodes[node_id].allow_failure else row["attempt"]["id"]]
            )
        return digest([state, row.get("node_output"), row.get("structured_output")])

    def lacks_refused_work(self) -> bool:
        """Whether one of its nodes failed after a budget had refused further work."""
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


def top_scope(run: Run) -> Scope:
    return Scope(run, run.plan.graph, run.launch.inputs, inherited=run.launch.upstream or NOTHING)
