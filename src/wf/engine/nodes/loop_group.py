"""`loop_group`: a graph that repeats, each iteration in a scope of its own."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

from wf.engine.base.failures import NodeError
from wf.engine.base.outputs import EMPTY, Output, capped
from wf.engine.context.attempt import Attempt
from wf.engine.context.references import Reader
from wf.engine.context.scope import Scope
from wf.engine.decide.signals import without_signals
from wf.engine.execute.graph import run_graph
from wf.engine.execute.kind import Kind, judged_inside, only
from wf.engine.execute.recovery import drop_later_iterations, set_aside_inside
from wf.engine.nodes.looping import Iteration, elapsed_ms, feedback_for, repeat
from wf.language.plan import LoopGroup
from wf.language.walk import closing_questions, speakers
from wf.records.history import Entry
from wf.records.traces import FILES_OF, digest


class Iterations:
    def __init__(self, attempt: Attempt[LoopGroup]) -> None:
        self._attempt = attempt
        self._body, self.control = attempt.action
        self._questions, self._speakers = closing_questions(self._body), speakers(self._body)
        self._files_after = [""]
        """By iteration: the version of the files that it and those before it changed."""

    def scope(self, number: int) -> Scope:
        attempt, progress = self._attempt, self._attempt.entry.progress
        scope = attempt.inner_scope(self._body, f"{attempt.path}.", iteration=number)
        previous = self._output(scope, lambda node_id: scope.earlier_entry(node_id, number - 1))
        previous = without_signals(previous, self.control.until)
        own = {"LOOP_USER_INPUT": feedback_for(attempt, number), "LOOP_PREV_OUTPUT": previous}
        scope.variables = {**scope.variables, **own}
        scope.is_past |= number < progress.furthest
        scope.inherited = attempt.scope.dependencies(attempt.node)
        for earlier in range(len(self._files_after), number):
            entries = (scope.earlier_entry(node_id, earlier) for node_id in self._body.nodes)
            marks = sorted(entry.as_traced.mark for entry in entries if entry and entry.as_traced.mark)
            self._files_after.append(digest([self._files_after[-1], marks]) if marks else self._files_after[-1])
        if version := self._files_after[number - 1]:
            scope.inherited = {**scope.inherited, f"{FILES_OF}earlier iterations": version}
        return scope

    async def work(self, number: int, feedback: str) -> Iteration:
        attempt, began, scope = self._attempt, time.monotonic(), self.scope(number)
        await run_graph(scope, attempt.world)
        if scope.failed:
            error = f"Iteration {number}: {scope.failure_summary()}"
            about = {"nodeId": attempt.node.id, "iteration": number, "duration": elapsed_ms(began)}
            attempt.log("loop_iteration_failed", {**about, "error": error})
            raise NodeError("child_failed", error)
        return Iteration(
            self._output(scope, scope.settled.get),
            Reader(scope, strict=True),
            worked_at=max(entry.worked_at for entry in scope.settled.values()),
            earns_another=any(scope.settled[node_id].state == "completed" for node_id in self._questions),
        )

    def _output(self, scope: Scope, find: Callable[[str], Entry | None]) -> Output:
        outputs = (scope.output(find(node_id)) for node_id in self._speakers)
        return next((each._replace(paths=None) for each in outputs if each.text.strip()), EMPTY)


async def perform(attempt: Attempt[LoopGroup]) -> Output:
    """Once its trace has changed, a group goes through its iterations again, keeping in each what still holds."""
    run, progress, iterations = attempt.run, attempt.entry.progress, Iterations(attempt)
    if progress.furthest and not progress.iteration:
        set_aside_inside(run, attempt.entry)
    output = await repeat(attempt, iterations.control, iterations.work)
    if progress.iteration < progress.furthest:
        await drop_later_iterations(run, attempt.entry)
    return capped(output, run.spills, attempt.path)


def inner_scopes(attempt: Attempt[LoopGroup]) -> Iterator[Scope]:
    return map(Iterations(attempt).scope, range(1, attempt.entry.progress.furthest + 1))


LOOP_GROUP = Kind(
    name="loop_group", prepare=only(perform), outlasts=judged_inside, inner_scopes=inner_scopes, accounting="aggregate"
)
