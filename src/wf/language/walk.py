"""Questions about a compiled plan that need a walk over it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from wf.language.plan import (
    Code,
    Composed,
    Constant,
    ExecutionRef,
    Gate,
    Graph,
    JinjaTemplate,
    LoopGroup,
    Node,
    OutputRef,
    Schema,
)


def inner_graph(node: Node) -> Graph | None:
    action = node.action
    if isinstance(action, LoopGroup):
        return action.body
    if isinstance(action, Gate) and action.rework is not None:
        return Graph({action.rework.id: action.rework}, ((action.rework.id,),), (action.rework.id,))
    return action.block if isinstance(action, Composed) else None


def all_nodes(graph: Graph, prefix: str = "") -> Iterator[tuple[str, Node]]:
    """Every node at any depth, with its site: the ids from the top down to it, joined by dots."""
    for node in graph.nodes.values():
        yield prefix + node.id, node
        if inner := inner_graph(node):
            yield from all_nodes(inner, f"{prefix}{node.id}.")


def parts_of(node: Node) -> Iterator[object]:
    """The references, templates and graphs that a node is made of. It does not look inside the graphs."""
    unvisited: list[object] = [node.action, node.when, node.frames, node.env, node.produces]
    while unvisited:
        part = unvisited.pop()
        if isinstance(part, OutputRef | ExecutionRef | JinjaTemplate | Graph):
            yield part
        elif isinstance(part, Code):
            unvisited += part.slots
        elif isinstance(part, tuple) and not isinstance(part, Schema | Constant):
            unvisited += [each for each in part if isinstance(each, tuple | Mapping)]
        elif isinstance(part, Mapping):
            unvisited += part.values()


def sources_of(node: Node) -> list[str]:
    """The ids that the node depends on or reads."""
    return list(dict.fromkeys((*node.depends_on, *nodes_read_by(node))))


def nodes_read_by(node: Node) -> Iterator[str]:
    """The ids that the node refers to, but not through `$LOOP_PREV` and not to nodes inside itself."""
    inner = inner_graph(node)
    for part in parts_of(node):
        read: tuple[str, ...] = ()
        if isinstance(part, OutputRef | ExecutionRef) and not part.previous:
            read = (part.node, *part.block) if isinstance(part, ExecutionRef) else (part.node,)
        elif isinstance(part, JinjaTemplate):
            read = tuple(node_id for ref in part.nodes.values() for node_id in (ref.node, *ref.block))
        elif isinstance(part, Graph):
            read = tuple(node_id for each in part.nodes.values() for node_id in nodes_read_by(each))
        yield from (node_id for node_id in read if inner is None or node_id not in inner.nodes)
