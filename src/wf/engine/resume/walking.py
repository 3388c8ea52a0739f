"""Goes through what a run has done so far, giving each node the scope that it would be judged in. Writes nothing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from wf.engine.base.failures import NodeError
from wf.engine.context.attempt import Attempt, World
from wf.engine.context.scope import Scope
from wf.engine.execute.kind import attempt_at, kind_of
from wf.errors import WfError
from wf.language.plan import Action
from wf.records.history import Entry


def traced_nodes(scope: Scope) -> Iterator[Attempt[Action]]:
    """Each node that has a trace, as an attempt that is not started. A container comes before the nodes inside it."""
    for node in (scope.graph.nodes[node_id] for layer in scope.graph.layers for node_id in layer):
        entry = scope.entry(node.id)
        if entry is not None and entry.trace is not None:
            yield (attempt := attempt_at(scope, node, World(), entry))
            with suppress(NodeError, WfError):
                for inner in kind_of(node).inner_scopes(attempt):
                    yield from traced_nodes(inner)
        scope.settle(node, entry or Entry(scope.path(node.id)))
