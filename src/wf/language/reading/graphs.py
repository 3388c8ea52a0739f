"""Reads a list of nodes, and checks their ids and dependencies."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from wf.language.diagnostics import Reporter
from wf.language.documents import Where
from wf.language.plan import Json
from wf.language.reading.drafts import DraftFile, DraftGraph, DraftNode
from wf.language.reading.nodes import read_node
from wf.language.reading.order import cycles_in, layers_of, sinks_of

_MOST_NAMED_IN_CYCLE = 20


def count_nodes(raw: Json) -> int:
    """How many nodes a list holds, bodies included. It is quick, so that too many are refused before any is read."""
    if not isinstance(raw, list):
        return 0
    groups = (node["loop_group"] for node in raw if isinstance(node, dict) and "loop_group" in node)
    return len(raw) + sum(count_nodes(group.get("nodes")) for group in groups if isinstance(group, dict))


def read_graph(
    raw: Sequence[Json],
    where: Where,
    report: Reporter,
    read_target: Callable[[DraftNode], DraftFile | None],
    enclosing: tuple[Mapping[str, DraftNode], ...] = (),
) -> DraftGraph:
    nodes: dict[str, DraftNode] = {}
    nameless = []
    for index, item in enumerate(raw):
        node = read_node(item, where.at(index), report)
        if node.id and _is_new_id(node, nodes, enclosing, report):
            nodes[node.id] = node
        else:
            nameless.append(node)
    size = depth = 0
    for node in (*nodes.values(), *nameless):
        _link(node, nodes, enclosing, report)
        if node.kind == "loop_group":
            body = node.keys["loop_group"].get("nodes", ())
            node.body = read_graph(body, node.where.at("loop_group", "nodes"), report, read_target, (nodes, *enclosing))
            size, depth = size + node.body.size, max(depth, node.body.include_depth)
        elif node.kind == "include" and (target := read_target(node)):
            node.target = target
            size, depth = size + target.graph.size, max(depth, target.graph.include_depth + 1)
        size += node.block is None
    edges = {node.id: node.depends_on for node in nodes.values()}
    order = [node_id for layer in layers_of(edges) for node_id in layer]
    if len(order) < len(nodes):
        for cycle in cycles_in(edges):
            _report_cycle(cycle, nodes, report)
    _check_paths(nodes, report)
    return DraftGraph(nodes, order, sinks_of(edges), size, depth, nameless)


def _is_new_id(
    node: DraftNode, nodes: Mapping[str, DraftNode], enclosing: Sequence[Mapping[str, DraftNode]], report: Reporter
) -> bool:
    for others in (nodes, *enclosing):
        if node.id in others:
            line = others[node.id].where.at("id").locate()[0]
            message = f"the id `{node.id}` is already used on line {line}"
            report.error(node.where.at("id"), "duplicate_id", message, "give each node its own id")
            return others is not nodes
    return True


def _link(
    node: DraftNode, nodes: Mapping[str, DraftNode], enclosing: Sequence[Mapping[str, DraftNode]], report: Reporter
) -> None:
    for index, written in enumerate(node.keys.get("depends_on", ())):
        if not isinstance(written, str):
            continue
        if (name := written.strip()) in nodes:
            node.depends_on[name] = None
            continue
        if any(name in outer for outer in enclosing):
            message = f"`{name}` is outside this loop's body, where only siblings can be dependencies"
            fix = "move it to the `depends_on` of the group"
        else:
            message = f"`depends_on` names `{name}`, but there is no such node"
            fix = report.suggest(name, nodes, "name the id of another node")
        report.error(node.where.at("depends_on", index), "unknown_dependency", message, fix)


def _report_cycle(cycle: list[str], nodes: Mapping[str, DraftNode], report: Reporter) -> None:
    shown = cycle[:_MOST_NAMED_IN_CYCLE]
    if len(cycle) > len(shown):
        shown.append(f"({len(cycle) - len(shown):,} more)")
    message = f"the dependencies form a cycle: {' -> '.join([*shown, cycle[0]])}"
    fix = "remove one of them; to repeat work, use `loop_group`"
    report.error(nodes[cycle[0]].where.key("depends_on"), "cycle", message, fix)


def _check_paths(nodes: Mapping[str, DraftNode], report: Reporter) -> None:
    """Records are kept by path, so an id must not spell the path of what runs inside another node."""
    for node in nodes.values():
        group, _, inner = node.id.partition(".")
        body = nodes[group].body if inner and group in nodes else None
        is_rework = node.id.endswith(":on_reject") and node.id.removesuffix(":on_reject") in nodes
        if is_rework or (body and inner.partition(".")[0] in body.nodes):
            message = f"the id `{node.id}` is also the path of a node inside another"
            report.error(node.where.at("id"), "duplicate_id", message, "rename it")
