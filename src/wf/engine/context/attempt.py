"""What a kind of node is handed: one attempt, with its scope, its run and the world outside."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any, Generic, TypeAlias, TypeVar, cast

from wf.engine.base.failures import NodeError, Skip
from wf.engine.base.outputs import Output, Turn
from wf.engine.context.references import Reader
from wf.engine.context.scope import Scope
from wf.engine.log.open_attempt import Location, OpenAttempt, Traits
from wf.language.plan import Action, Child, Exec, Graph, Node, Sandbox
from wf.providers import catalog
from wf.records.events import Position
from wf.records.history import Entry
from wf.records.traces import TRACED, Trace

A_co = TypeVar("A_co", bound=Action, covariant=True)
T = TypeVar("T")
Effect: TypeAlias = Callable[[], Awaitable[T]]


class World:
    """Every way in which a node reaches outside the engine. Each method is given the real thing to do, and does it.

    A dry run overrides them, and is otherwise the real engine. An override may raise `NodeError` to fail the node.
    """

    makes_files = True
    """Whether promises of files can be checked."""

    def expect(self, providers: Collection[str]) -> None:
        """Their SDKs take a second or two to import, which can pass while the first steps run."""
        if providers:
            asyncio.get_running_loop().run_in_executor(None, catalog.load_ahead, providers)

    async def agent(self, attempt: Attempt[Action], prompt: str, call: Effect[Turn]) -> Turn:
        return await call()

    async def step(self, attempt: Attempt[Exec], run: Effect[Output | Skip]) -> Output | Skip:
        return await run()

    async def check(self, attempt: Attempt[Action], reader: Reader, run: Effect[int]) -> int:
        """The exit code of `until_bash`."""
        return await run()

    async def answer(
        self, attempt: Attempt[Action], pause: Mapping[str, Any], wait: Effect[dict[str, Any]]
    ) -> dict[str, Any]:
        """The message that ends a pause."""
        return await wait()

    async def children(self, attempt: Attempt[Child], run: Effect[Output]) -> Output:
        return await run()


class Attempt(OpenAttempt, Generic[A_co]):
    def __init__(
        self,
        scope: Scope,
        node: Node,
        kind: Traits,
        identity: Mapping[str, Any],
        world: World,
        earlier: Entry | None = None,
        trace: Trace | None = None,
    ) -> None:
        """Only one that may run has a trace."""
        run = scope.run
        caller = run.called_by and run.called_by.attempt
        location = Location(scope.path(node.id), scope.site(node.id), scope.loop_path, scope.container, caller)
        super().__init__(run.journal, run.services.guardian, node, kind, identity, location, earlier)
        self.scope, self.run, self.world, self._trace = scope, run, world, trace
        self.reader = Reader(scope, node.frames)
        self.is_recheck = bool(earlier and earlier.result and earlier.trace == trace)
        """Whether it completed on all that it reads now, so that the failures which it forgave then still stand."""

    @property
    def action(self) -> A_co:
        return cast(A_co, self.node.action)

    def sandbox(self, setting: Sandbox | None) -> Sandbox | None:
        """The setting, unless the run opts out."""
        return None if self.run.launch.no_sandbox else setting

    def inner_scope(self, graph: Graph, prefix: str, floor: Position | None = None, **more: Any) -> Scope:
        """For the nodes inside this one. `floor` hides their rows from before a position other than its beginning."""
        floor = self.entry.progress.floor if floor is None else floor
        return Scope(self.run, graph, self.reader.inputs(), (self.scope, self), prefix, floor, **more)

    async def start(self) -> None:
        """Write the start row of a new attempt, unless one is under way."""
        if self.state == "started":
            return
        sample = await self.run.observe_checkout() if self.kind.uses_checkout else None
        if self.run.stop:
            raise asyncio.CancelledError
        if self.kind.is_work:
            self.run.budgets.admit_work()
        self._write_start(sample)

    async def checkpoint(self) -> None:
        """Record the files as its work left them. A result is logged only after the files that go with it."""
        await self.run.files.leave(self)
        if self.run.placement:
            await self.run.placement.checkpoint(self.run)

    def record_trace(self) -> None:
        if self._trace is not None and self._trace != self.entry.trace:
            self.log(TRACED, {"trace": self._trace})

    def fail(self, error: NodeError) -> None:
        super().fail(error)
        self.record_trace()

    def _write_start(self, sample: dict[str, Any] | None) -> None:
        self.run.unpause()
        super()._write_start(sample)
