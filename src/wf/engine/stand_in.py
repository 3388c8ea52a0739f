"""What a dry run puts in place of the outside world. Everything else about it is the real engine."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from wf.engine.attempt import Attempt
    from wf.engine.failures import Skip
    from wf.engine.outputs import Output
    from wf.engine.references import Reader


class StandIn(Protocol):
    """Each method may raise `NodeError` to fail the node."""

    def agent(self, attempt: Attempt, prompt: str) -> Output:
        """In place of one call to a provider."""

    def command(self, attempt: Attempt) -> Output | Skip | None:
        """In place of an exec node's commands; None runs them for real."""

    def check(self, attempt: Attempt, reader: Reader) -> bool | None:
        """In place of `until_bash`; None runs it for real."""

    def answer(self, attempt: Attempt, pause: Mapping[str, Any]) -> dict[str, Any] | None:
        """The message that ends a pause; None leaves it open."""

    def child(self, attempt: Attempt) -> Output:
        """In place of a `workflow` node's child runs."""
