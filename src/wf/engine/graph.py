"""Runs one graph in one scope: the run's own, a loop body or a fan-out's block."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any

from wf.engine.admission import admit
from wf.engine.attempt import Attempt
from wf.engine.budget import fail_if_refused
from wf.engine.crew import Crew
from wf.engine.lifecycle import run_node
from wf.engine.run import Run
from wf.engine.schedule import Schedule
from wf.engine.scope import Scope
from wf.language.plan import Node


async def run_graph(scope: Scope) -> None:
    """Returns once every node has settled. A pause inside simply keeps it from returning."""
    nodes = scope.graph.nodes
    schedule = Schedule(scope.graph, layered=scope.run.plan.scheduling == "layers")
    ready = deque(schedule.first)
    async with Crew[Node](scope.run.activity) as crew:
        while ready or crew:
            if ready:
                node = nodes[ready.popleft()]
                if attempt := await admit(scope, node):
                    if ready or crew:
                        crew.start(_run(attempt))
                        continue
                    # Nothing else can happen here meanwhile, so a chain needs no task per node.
                    await run_node(attempt)
            else:
                node = await crew.next()
            scope.settle(node)
            ready.extend(schedule.settle(node.id))
    if scope.container and not scope.failed and scope.run.history.budget_refusal and scope.lacks_refused_work():
        # A container that completed would be kept on resume, and the refused work never done.
        fail_if_refused(scope.run)


async def _run(attempt: Attempt) -> Node:
    await run_node(attempt)
    return attempt.node


async def run_items(run: Run, count: int, width: int | None, work: Callable[[int], Coroutine[Any, Any, None]]) -> None:
    """Do `work` for each index, at most `width` at a time. A refused budget leaves the rest unstarted."""
    async with Crew[None](run.activity) as crew:
        for index in range(count):
            if width is not None and len(crew) >= width:
                await crew.next()
            if run.history.budget_refusal:
                break
            crew.start(work(index))
        while crew:
            await crew.next()
