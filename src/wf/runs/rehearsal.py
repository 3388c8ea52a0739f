"""Trying something on a run in memory, to learn what it would lead to before anything is stored."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from wf.engine.context.run import Run
from wf.engine.context.services import Services
from wf.engine.resume.migration import migrate
from wf.engine.resume.passes import begin_pass
from wf.language.compiler import Compiled
from wf.runs.context import Context
from wf.store.rows import RunRow

T = TypeVar("T")


def rehearse(
    context: Context,
    row: RunRow,
    work: Callable[[Run], Awaitable[T]],
    request: dict[str, Any] | None = None,
    compiled: Compiled | None = None,
) -> T:
    """Do `work` on the run as it would stand once `request` had begun a pass. Not for a thread with an event loop."""

    async def rehearsal() -> T:
        run = Run(Services(context.store, context.home), row)
        if compiled:
            run.services.plans[compiled.source.digest, run.launch.overrides] = compiled
        migrate(run)
        if request is not None:
            begin_pass(run, request)
        return await work(run)

    return asyncio.run(rehearsal())
