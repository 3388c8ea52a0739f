"""Finds the stub for each call that a dry run would have made."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from wf.engine.base.failures import NodeError
from wf.engine.context.attempt import Attempt
from wf.engine.log.open_attempt import OpenAttempt
from wf.language.fixtures import CALLS, ITEMS, is_directive
from wf.language.plan import (
    Action,
    Agent,
    Child,
    Exec,
    Gate,
    Graph,
    Instance,
    Json,
    Loop,
    LoopGroup,
    Node,
    PollingWait,
    Question,
    TimeWait,
)
from wf.language.walk import all_nodes

NO_STUB: Any = object()
CHECK, GATE = ":until_bash", ":gate"
"""After a loop's name, these name its `until_bash` and its interactive gate."""


def names_of(site: str, node: Node) -> tuple[str, ...]:
    """What a fixture may call a node, the most exact name first. A leading dot frees an id such as `fixture`."""
    return (f".{site}", site, node.id)


def stub_names(graph: Graph) -> set[str]:
    """Every key that could be a stub of this workflow."""
    return {name + part for site, node in all_nodes(graph) for part in _parts(node) for name in names_of(site, node)}


def _parts(node: Node) -> list[str]:
    action = node.action
    parts = [""] if isinstance(action, Agent | Exec | Loop | Child | Gate | Question | TimeWait) else []
    if isinstance(action, Loop | LoopGroup):
        parts += [CHECK] * bool(action.control.until_bash) + [GATE] * bool(action.control.gate_message)
    return [CHECK] if isinstance(action, PollingWait) else parts


def items_around(attempt: OpenAttempt) -> tuple[int, ...]:
    """The position of the item in each fan-out that encloses the node, outermost first."""
    if (container := attempt.location.container) is None:
        return ()
    action = container.node.action
    return (*items_around(container), action.ordinal) if isinstance(action, Instance) else items_around(container)


class Stubs:
    """Calls are counted for each node and item apart, so the order in which items run makes no difference."""

    def __init__(self, written: Mapping[str, Json]) -> None:
        self._written = written
        self._calls: Counter[tuple[str, tuple[int, ...]]] = Counter()
        self._used: set[str] = set()
        self.missing: dict[str, None] = {}
        self.tolerated: dict[str, None] = {}
        """Missing, but made up because the node runs under `all_done`."""
        self.misfits: dict[str, None] = {}
        """What is wrong with each stub that its node could not have produced."""

    @property
    def unused(self) -> list[str]:
        return [key for key in self._written if key not in self._used]

    def take(self, attempt: Attempt[Action], part: str = "", item: int | None = None) -> Json:
        """The stub for the node's next call, or NO_STUB. `item` is a position in the node's own fan-out."""
        keys = (name + part for name in names_of(attempt.location.site, attempt.node))
        if (key := next(filter(self._written.__contains__, keys), None)) is None:
            return NO_STUB
        self._used.add(key)
        items = items_around(attempt) + (() if item is None else (item,))
        stub, call = self._written[key], self._calls[attempt.location.site + part, items]
        self._calls[attempt.location.site + part, items] += 1
        positions = iter(items)
        while is_directive(stub) and (CALLS in stub or ITEMS in stub):
            choices, index = (stub[CALLS], call) if CALLS in stub else (stub[ITEMS], next(positions, None))
            if index is None:
                raise self.misfit(attempt, f"has `{ITEMS}`, but the node is in no such fan-out", part)
            stub = choices[min(index, len(choices) - 1)]
        return stub

    def misfit(self, attempt: Attempt[Action], problem: str, part: str = "") -> NodeError:
        message = f"The stub for '{attempt.node.id}{part}' {problem}."
        self.misfits[message] = None
        return NodeError("config", message)
