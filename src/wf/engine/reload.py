"""Which of a run's results an edit of its workflow, or `resume --from`, puts out of date."""

from __future__ import annotations

from typing import Any

from wf.engine.launch import Launch
from wf.language.compiler import Compiled
from wf.language.inputs import input_variable
from wf.language.plan import (
    Agent,
    Child,
    Composed,
    Exec,
    Gate,
    Graph,
    InputRef,
    JinjaTemplate,
    Loop,
    LoopGroup,
    Node,
    Question,
    ScriptFile,
    TimeWait,
)
from wf.language.walk import all_nodes, inner_graph, parts_of

NO_NODES = Graph({}, (), ())


def reload_request(launch: Launch, old: Compiled | None, new: Compiled) -> dict[str, Any]:
    """`old` is None if there is no telling what changed. Raises WorkflowError if the given inputs no longer fit.

    `outdated` nodes run again if they had completed, and `restarted` ones also give up what they had begun. `reopened`
    ones are `workflow` nodes and fan-outs of which only the nodes inside changed, and those are judged one by one.
    `reprompted` ones are loops whose agent would be asked differently.
    """
    given = {name: value for name, value in launch.inputs.items() if name not in launch.defaulted}
    now = launch.with_inputs(new.require(), given)
    changed = [name for name in {**launch.inputs, **now.inputs} if _value(launch, name) != _value(now, name)]
    before = dict(all_nodes(old.require().graph)) if old else {}
    request: dict[str, Any] = {"outdated": [], "restarted": [], "reopened": [], "reprompted": []}
    for site, node in all_nodes(new.require().graph):
        reads_changed = any(_may_read(node, name) for name in changed)
        if old is None or site not in before:
            kinds = ["outdated", "restarted"]
        elif not reads_changed and _definition(before[site], old) == _definition(node, new):
            kinds = []
        elif isinstance(node.action, Child | Composed) and not reads_changed and _shell(before[site]) == _shell(node):
            kinds = ["reopened"]
        elif _terms(before[site]) != _terms(node) or (reads_changed and not isinstance(node.action, Loop | LoopGroup)):
            kinds = ["outdated", "restarted"]
        elif isinstance(node.action, Loop) and (reads_changed or _asking(before[site]) != _asking(node)):
            kinds = ["outdated", "reprompted"]
        else:
            kinds = ["outdated"]
        for kind in kinds:
            request[kind].append(site)
    return {**request, "launch": {"source": new.source.digest, "inputs": now.inputs, "defaulted": now.defaulted}}


def _value(launch: Launch, name: str) -> str:
    return repr(launch.inputs.get(name, ()))


def _may_read(node: Node, name: str) -> bool:
    """Commands also get inputs as variables. What a script file reads cannot be told."""
    spelled = repr(node)
    if any(sign in spelled for sign in (repr(InputRef(name)), input_variable(name), "ScriptFile(")):
        return True
    parts = (part for each in _with_inner(node) for part in parts_of(each))
    return any(isinstance(part, JinjaTemplate) and (part.inputs is None or name in part.inputs) for part in parts)


def _with_inner(node: Node) -> list[Node]:
    inner = inner_graph(node)
    return [node, *(each for _, each in (all_nodes(inner) if inner else ()))]


def _as_run(node: Node) -> str:
    """An agent may be told its node's description. To any other node it means nothing."""
    return repr(node if isinstance(node.action, Agent | Loop) else node._replace(description=None))


def _shell(node: Node) -> str:
    """The node, less the block that it runs for each item."""
    action = node.action
    return _as_run(node._replace(action=action._replace(block=NO_NODES)) if isinstance(action, Composed) else node)


def _asking(loop: Node) -> str:
    assert isinstance(loop.action, Loop)
    return repr((loop.action.prompt, loop.action.settings, loop.schema, loop.frames))


def _definition(node: Node, compiled: Compiled) -> list[Any]:
    """The node, all inside it, and the files that they name."""
    definition: list[Any] = [_as_run(node)]
    for each in _with_inner(node):
        if isinstance(each.action, Child):
            definition.append(compiled.source.child_digests.get(each.action.target))
        elif isinstance(each.action, Exec):
            scripts = (command for command in each.action.commands if isinstance(command, ScriptFile))
            definition += [compiled.source.scripts.get(script.path) for script in scripts]
    return definition


def _terms(node: Node) -> str:
    """What an unfinished invocation holds on to, and could not take up midway."""
    action = node.action
    if isinstance(action, Composed):
        return repr((action.inputs, action.fan_out.items, action.fan_out.item_name, node.frames))
    if isinstance(action, Child):
        fan_out = action.fan_out and (action.fan_out.items, action.fan_out.item_name)
        return repr((action._replace(fan_out=None), fan_out, node.frames))
    if isinstance(action, Gate):
        return repr((action.message, action.decisions, node.frames))
    return repr((action, node.frames)) if isinstance(action, Question | TimeWait) else type(action).__name__


def sites_from(graph: Graph, site: str) -> list[str]:
    """The sites that run again from this one: itself and its descendants, with all inside them.

    An include's id stands for its whole block. A node inside a group or a fan-out stands for all of that container.
    """
    top_id = site if site in graph.nodes else site.partition(".")[0]
    chosen = {node_id for node_id in graph.nodes if node_id == top_id or node_id.startswith(f"{top_id}__")}
    for layer in graph.layers:
        chosen.update(node_id for node_id in layer if not chosen.isdisjoint(graph.nodes[node_id].depends_on))
    return [node_id for node_id in graph.nodes if node_id in chosen]
