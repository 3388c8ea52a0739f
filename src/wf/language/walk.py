"""Walks a compiled plan: its nodes at any depth, the outputs that they read, and what is upstream or downstream."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TypeAlias

from wf.language.plan import (
    Action,
    Agent,
    Child,
    Code,
    Composed,
    Constant,
    Exec,
    Gate,
    Graph,
    Halt,
    Instance,
    JinjaTemplate,
    Loop,
    LoopGroup,
    Node,
    OutputRef,
    PollingWait,
    Question,
    Ref,
    Schema,
    TimeWait,
)

Part: TypeAlias = Ref | JinjaTemplate | Graph
_KEYS: Mapping[type, str] = {
    Loop: "loop",
    LoopGroup: "loop_group",
    Gate: "approval",
    Halt: "cancel",
    TimeWait: "wait",
    PollingWait: "wait",
    Question: "wait",
    Child: "workflow",
    Composed: "include",
}


def written_as(action: Action) -> str:
    """The YAML key that makes a node of this kind, for whatever draws a workflow."""
    if isinstance(action, Agent):
        return "command" if action.command else "prompt"
    if isinstance(action, Exec):
        return "bash" if action.runtime == "sh" else "script"
    return _KEYS[type(action)]


def inner_graph(node: Node) -> Graph | None:
    action = node.action
    if isinstance(action, LoopGroup):
        return action.body
    if isinstance(action, Gate) and action.rework is not None:
        return Graph({action.rework.id: action.rework}, ((action.rework.id,),), (action.rework.id,))
    return action.block if isinstance(action, Composed | Instance) else None


def all_nodes(graph: Graph, prefix: str = "") -> Iterator[tuple[str, Node]]:
    """Every node at any depth, with its site: the ids from the top down to it, joined by dots."""
    for node in graph.nodes.values():
        yield prefix + node.id, node
        if inner := inner_graph(node):
            yield from all_nodes(inner, f"{prefix}{node.id}.")


def parts_of(node: Node) -> Iterator[Part]:
    """The references, templates and graphs that a node is made of. It does not look inside the graphs."""
    return parts_in(node.action, node.when, node.frames, node.env, node.produces)


def parts_in(*pieces: object) -> Iterator[Part]:
    unvisited = list(pieces)
    while unvisited:
        part = unvisited.pop()
        if isinstance(part, Part):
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
    for part in parts_in(*pieces):
        if isinstance(part, OutputRef):
            yield part
        elif isinstance(part, JinjaTemplate):
            from wf.language.jinja import node_paths

            for path in node_paths(part.source):
                refs = (ref for name, ref in part.nodes.items() if path[:1] in ((), (name,)))
                yield from (OutputRef(ref.node, path[2:]) for ref in refs if path[1:2] in ((), ("output",)))


def speakers(body: Graph) -> list[str]:
    """The nodes that an iteration's output may come from: its sinks, but looking through a closing question."""
    questions = closing_questions(body)
    asked_about = {dependency for node_id in questions for dependency in body.nodes[node_id].depends_on}
    wanted = (set(body.sinks) - set(questions)) | asked_about
    return [node_id for node_id in body.nodes if node_id in wanted] or questions


def closing_questions(body: Graph) -> list[str]:
    return [node_id for node_id in body.sinks if isinstance(body.nodes[node_id].action, Question)]


def downstream(graph: Graph, node_ids: set[str]) -> list[str]:
    """These nodes and all that depend on them, directly or not."""
    found = set(node_ids)
    for layer in graph.layers:
        found.update(node_id for node_id in layer if not found.isdisjoint(graph.nodes[node_id].depends_on))
    return [node_id for node_id in graph.nodes if node_id in found]


def upstream(graph: Graph, *node_ids: str) -> list[str]:
    """All that these nodes depend on, directly or not."""
    found = {each for node_id in node_ids for each in graph.nodes[node_id].depends_on}
    for layer in reversed(graph.layers):
        found.update(*(graph.nodes[each].depends_on for each in layer if each in found))
    return [each for each in graph.nodes if each in found]
