"""Whether a workflow reads a node's verdict. A "no" that nothing reads has to fail, or what follows would go ahead."""

from __future__ import annotations

from wf.engine.attempt import Attempt
from wf.language.plan import Instance, LoopGroup, Question
from wf.language.walk import outputs_read_by, outputs_read_in


def goes_unheeded(attempt: Attempt, field: str) -> bool:
    """Whether this field of the node's output is lost on the workflow. The archon dialect lets that pass."""
    return attempt.node.dialect == "wf" and not _is_read(attempt, field)


def unheeded_outcome(attempt: Attempt, field: str | None) -> str | None:
    """The error of a `workflow` node whose child's `outcome_field` is false."""
    return f"Its outcome is failed: `{field}` is false." if field and goes_unheeded(attempt, field) else None


def _is_read(attempt: Attempt, field: str) -> bool:
    node, graph, container = attempt.node, attempt.scope.graph, attempt.scope.container
    if container and isinstance(node.action, Instance):
        return _is_read(container, field)
    refs = [ref for each in graph.nodes.values() for ref in outputs_read_by(each)]
    if container and isinstance(container.node.action, LoopGroup):
        refs += outputs_read_in(container.node.action.control)
    if any(ref.node == node.id and ref.fields[:1] in ((), (field,)) for ref in refs):
        return True
    if outer := container or attempt.run.caller:
        return _is_passed_on(attempt) and _is_read(outer, field)
    return node.id == graph.returns


def _is_passed_on(attempt: Attempt) -> bool:
    """Whether the node's output becomes that of the item, the group or the child run that it is in."""
    node, graph = attempt.node, attempt.scope.graph
    if attempt.scope.iteration is not None and isinstance(node.action, Question) and node.depends_on:
        return False  # A group's output is what its closing question was about.
    return node.id == (graph.returns or graph.sinks[0])
