"""Which of a run's results an edit of its workflow, or `resume --from`, puts out of date."""

from __future__ import annotations

from typing import Any

from wf.language.compiler import Compiled
from wf.language.plan import Agent, Child, Composed, Exec, Gate, Graph, Loop, Node, Question, ScriptFile, TimeWait
from wf.language.walk import all_nodes, inner_graph


def edited_sites(old: Compiled, new: Compiled) -> dict[str, list[str]]:
    """`outdated` nodes run again if they had completed; `restarted` ones also give up what they had begun."""
    before = dict(all_nodes(old.require().graph))
    changes: dict[str, list[str]] = {"outdated": [], "restarted": []}
    for site, node in all_nodes(new.require().graph):
        if site not in before or _definition(before[site], old) != _definition(node, new):
            changes["outdated"].append(site)
            if site not in before or _terms(before[site]) != _terms(node):
                changes["restarted"].append(site)
    return changes


def _definition(node: Node, compiled: Compiled) -> list[Any]:
    """The node, all inside it, and the files that they name."""
    inner = inner_graph(node)
    # An agent may be told its node's description. To any other node it means nothing.
    definition: list[Any] = [repr(node if isinstance(node.action, Agent | Loop) else node._replace(description=None))]
    for each in (node, *(pair[1] for pair in (all_nodes(inner) if inner else ()))):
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
