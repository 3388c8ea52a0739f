"""What a cluster adds to the engine: a run's files follow it between machines, and some children run elsewhere."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from wf.engine.run import Run
    from wf.language.plan import Plan
    from wf.records.file_changes import State
    from wf.store.rows import RunRow

MOST_TAKEOVERS = 3
"""A run that kills its workers must not go round the whole cluster."""

SetUp = Callable[[str], Awaitable[None]]
"""Runs a `worktree.setup` script in the run's working directory."""


class Placement(Protocol):
    async def fetch_source(self, digest: str) -> None: ...

    async def send_source(self, digest: str) -> None: ...

    async def fetch_files(self, row: RunRow) -> None:
        """Of another run, which may have been driven anywhere."""

    async def arrive(self, run: Run, set_up: SetUp) -> None:
        """Put the run's checkout and files on this machine as the log last had them, and set a new checkout up."""

    async def checkpoint(self, run: Run, rewound: Mapping[str, State | None] | None = None) -> None:
        """Send off what has changed, and log it. A result is recorded only after the files that go with it.

        So is the end of a rewind, which gives the states that it has left, by place.
        """

    def has_only_brought(self, run: Run, path: str, written_at: float) -> bool:
        """Whether a file is new only because the checkout was made on this machine, and no node had written it."""

    async def terms_for_child(self, run: Run, plan: Plan, source: str, own_worktree: bool) -> dict[str, Any]:
        """A new child's `Launch.remote`. Its key `placed` says whether any worker may take the child."""

    async def place(self, row: RunRow) -> None:
        """Have some worker drive that run. Asking twice is harmless."""
