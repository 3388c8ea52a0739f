"""How a front end watches the runs that this process drives."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wf.records.events import Event

if TYPE_CHECKING:
    from wf.host.secrets import Masker
    from wf.language.plan import Plan
    from wf.providers.protocol import Meter
    from wf.store.rows import RunRow


class Observer:
    """Ignores everything; a front end overrides what it shows."""

    asks_questions = False
    """Whether a person is there to answer, so that a run with an open question should not sit out its timers."""

    def driving(self, row: RunRow, plan: Plan, checkout: str, provider: str | None, masker: Masker) -> None:
        """A run, or a child run, is about to work through its graph."""

    def event(self, event: Event) -> None:
        """An event was committed."""

    def metering(self, run_id: str, path: str, meter: Meter) -> None:
        """An agent is being called. `meter` stays current until the call ends."""

    def stderr(self, run_id: str, path: str, tail: str) -> None:
        """A command that succeeded wrote to its standard error."""

    def warn(self, message: str) -> None:
        """Something that the log cannot or need not hold."""
