"""What a kind of node provides, and the table in which each is registered."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from typing import Any, Generic, TypeAlias, TypeVar, cast

from wf.engine.base.failures import Skip
from wf.engine.base.outputs import Output
from wf.engine.context.attempt import Attempt, Effect, World
from wf.engine.context.scope import Scope
from wf.engine.log.open_attempt import Traits
from wf.language.plan import Action, Node
from wf.records.history import Entry
from wf.records.traces import Trace

A = TypeVar("A", bound=Action)
Work: TypeAlias = Effect[Output | Skip]

KINDS = {
    "Agent": "agent.AGENT",
    "Exec": "step.STEP",
    "Loop": "loop.LOOP",
    "LoopGroup": "loop_group.LOOP_GROUP",
    "Gate": "gate.GATE",
    "Halt": "gate.HALT",
    "TimeWait": "wait.TIME_WAIT",
    "PollingWait": "wait.POLLING_WAIT",
    "Question": "wait.QUESTION",
    "Child": "child.CHILD",
    "Composed": "composed.COMPOSED",
    "Instance": "composed.INSTANCE",
}
"""From the type of a node's action to its `Kind` in `wf.engine.nodes`. A run imports only those that it uses."""


@dataclass(frozen=True, kw_only=True)
class Kind(Traits, Generic[A]):
    name: str
    """What its records call it."""
    prepare: Callable[[Attempt[A]], Work]
    """Fills in whatever the start row has to carry, and returns the work.

    The work raises `NodeError` to fail, and waits in `pauses.wait_for` to suspend. It is done again after a pause or a
    crash, and finds what it had already done in `attempt.entry.progress`.
    """
    describe: Callable[[A], Mapping[str, Any]] = lambda action: {}
    """Further keys for the `node` group of its records."""
    outlasts: Callable[[A, Sequence[str]], bool] = lambda action, changed: False
    """Whether an invocation can go on although these names in its trace have changed."""
    inner_scopes: Callable[[Attempt[A]], Iterable[Scope]] = lambda attempt: ()
    """Those that an invocation has worked in so far, in order. Asking writes nothing."""

    def identify(self, node: Node) -> dict[str, Any]:
        return {"id": node.id, "kind": self.name, **self.describe(cast(A, node.action))}


def only(work: Callable[[Attempt[A]], Awaitable[Output | Skip]]) -> Callable[[Attempt[A]], Work]:
    """For `prepare`, where there is nothing to do before the work."""
    return lambda attempt: partial(work, attempt)


def judged_inside(action: Action, changed: Sequence[str]) -> bool:
    """The `outlasts` of a container: it always goes on, and each node inside it is judged by its own trace."""
    return True


def kind_of(node: Node) -> Kind[Action]:
    return _load(type(node.action).__name__)


def attempt_at(
    scope: Scope, node: Node, world: World, earlier: Entry | None = None, trace: Trace | None = None
) -> Attempt[Action]:
    kind = kind_of(node)
    return Attempt(scope, node, kind, kind.identify(node), world, earlier, trace)


@cache
def _load(action: str) -> Kind[Action]:
    module, _, name = KINDS[action].partition(".")
    kind: Kind[Action] = getattr(import_module(f"wf.engine.nodes.{module}"), name)
    return kind
