"""Runs one graph in one scope: the run's own, a loop body or a fan-out's block."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any

from wf.engine.base.tasks import Subtasks
from wf.engine.context.attempt import Attempt, World
from wf.engine.context.run import Run
from wf.engine.context.scope import Scope
from wf.engine.decide.schedule import Schedule
from wf.engine.execute.admission import admit
from wf.engine.execute.lifecycle import run_node
from wf.language.plan import Action, Node


async def run_graph(scope: Scope, world: World) -> None:
    """Returns once every node has settled. A pause inside simply keeps it from returning."""
    nodes = scope.graph.nodes
    schedule = Schedule(scope.graph, layered=scope.run.plan.scheduling == "layers")
    ready = deque(schedule.first)
    async with Subtasks[Node](scope.run.activity) as subtasks:
        while ready or subtasks:
            if ready:
                node = nodes[ready.popleft()]
                if attempt := await admit(scope, node, world):
                    if ready or subtasks:
                        subtasks.start(_run(attempt))
                        continue
                    # Nothing else can happen here meanwhile, so a chain needs no task per node.
                    await run_node(attempt)
            else:
                node = await subtasks.next()
            scope.settle(node)
            ready.extend(schedule.settle(node.id))
    if scope.container and not scope.failed and scope.run.history.budget_refusal and scope.lacks_refused_work():
        # A container that completed would be kept on resume, and the refused work never done.
        scope.run.budgets.fail_if_refused()


async def _run(attempt: Attempt[Action]) -> Node:
    await run_node(attempt)
    return attempt.node


async def run_items(run: Run, count: int, width: int | None, work: Callable[[int], Coroutine[Any, Any, None]]) -> None:
    """Do `work` for each index, at most `width` at a time. A refused budget leaves the rest unstarted."""
    async with Subtasks[None](run.activity) as subtasks:
        for index in range(count):
            if width is not None and len(subtasks) >= width:
                await subtasks.next()
            if run.history.budget_refusal:
                break
            subtasks.start(work(index))
        while subtasks:
            await subtasks.next()
