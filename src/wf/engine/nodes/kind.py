"""What a node kind provides, and where each one is registered."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from wf.language.plan import Node, Retry

if TYPE_CHECKING:
    from wf.engine.attempt import Attempt
    from wf.engine.failures import Skip
    from wf.engine.outputs import Output
    from wf.engine.scope import Scope

MODULES = {
    "Agent": "agent",
    "Exec": "execute",
    "Loop": "loop",
    "LoopGroup": "loop_group",
    "Gate": "gate",
    "Halt": "halt",
    "TimeWait": "time_wait",
    "Question": "question",
    "Child": "child",
    "Composed": "composed",
    "Instance": "instance",
}
"""From the type of a node's action to the module that holds its `KIND`. A run imports only those that it uses."""


class Kind(NamedTuple):
    identify: Callable[[Node], dict[str, Any]]
    """The `node` group of its records."""
    perform: Callable[[Attempt], Awaitable[Output | Skip]]
    """Its work. It raises `NodeError` to fail, and waits in `pauses.wait_for` to suspend.

    It is called again after a pause or a crash, and finds what it had already done in `attempt.entry.progress`.
    """
    prepare: Callable[[Attempt], Awaitable[None]] | None = None
    """Fills in whatever the start row has to carry."""
    is_work: bool = False
    """An attempt takes a seat, costs a unit of the budget, can be retried and can receive a report."""
    uses_checkout: bool = False
    default_retry: Retry | None = None
    accounting: str = "node"
    pause_point: str | None = None
    """What a suspended row says; by default, the point of the pause inside."""
    outlasts: Callable[[Node, Sequence[str]], bool] = lambda node, changed: False
    """Whether an invocation can go on although these names in its trace have changed."""
    inner_scopes: Callable[[Attempt], Iterable[Scope]] = lambda attempt: ()
    """Those that an invocation has worked in so far, in order. Asking writes nothing."""


def judged_inside(node: Node, changed: Sequence[str]) -> bool:
    """For `outlasts`: the nodes inside have traces of their own."""
    return True


def plain(kind: str) -> Callable[[Node], dict[str, Any]]:
    return lambda node: {"id": node.id, "kind": kind}


def kind_of(node: Node) -> Kind:
    return _load(type(node.action).__name__)


@cache
def _load(action: str) -> Kind:
    kind: Kind = import_module(f"wf.engine.nodes.{MODULES[action]}").KIND
    return kind
