"""Gemini CLI takes its model on the command line, and ends normally after a stream that it could not complete."""

from wf.providers.acp.agent import Agent
from wf.providers.acp.turn import Turn
from wf.providers.protocol import ProviderError


class Gemini(Agent):
    def prepare(self) -> None:
        if model := self.choices.pop("model"):
            self.command.append(f"--model={model}")

    def review(self, turn: Turn) -> None:
        # A version that reports usage follows every finished reply with it.
        if turn.failure is None and turn.meter.tokens is not None and turn.spoke_since_usage:
            turn.failure = ProviderError("transient", "gemini: the stream ended before the reply was complete")
            turn.meter.tokens_unknown, turn.meter.stop_reason = True, None
