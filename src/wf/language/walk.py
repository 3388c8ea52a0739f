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
    return _parts_in(node.action, node.when, node.frames, node.env, node.produces)


def _parts_in(*pieces: object) -> Iterator[object]:
    unvisited = list(pieces)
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


def outputs_read_by(node: Node) -> Iterator[OutputRef]:
    """What the node, and all inside it, reads of the outputs around it, in this iteration or the last."""
    graph = inner_graph(node)
    inner = graph.nodes if graph else {}
    # A group's `until_bash` sees the nodes of its body, where a fan-out's `with` does not see those of its block.
    hidden = inner if isinstance(node.action, LoopGroup) else {}
    yield from outputs_read_in(node.when, node.include_gates, node.frames, node.env, node.produces)
    yield from (ref for ref in outputs_read_in(node.action) if ref.node not in hidden)
    yield from (ref for each in inner.values() for ref in outputs_read_by(each) if ref.node not in inner)


def outputs_read_in(*pieces: object) -> Iterator[OutputRef]:
    for part in _parts_in(*pieces):
        if isinstance(part, OutputRef):
            yield part
        elif isinstance(part, JinjaTemplate):
            from wf.language.jinja import node_paths

            for path in node_paths(part.source):
                refs = (ref for name, ref in part.nodes.items() if path[:1] in ((), (name,)))
                yield from (OutputRef(ref.node, path[2:]) for ref in refs if path[1:2] in ((), ("output",)))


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
