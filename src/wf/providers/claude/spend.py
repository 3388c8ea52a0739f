"""Keeps the meter true while Claude Code works.

The stream gives the tokens of each request of the main agent. Claude Code's totals cover the whole session, with
sub-agents and cost; less what they were when the call began, they replace the running count.
"""

import time
from collections.abc import Mapping
from typing import Any

from claude_agent_sdk import ResultMessage

from wf.providers.baselines import Totals, difference, total
from wf.providers.protocol import Meter


class Spend:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self.baseline: Totals | None = {}
        """The session's totals before this call. None if they are not known."""
        self._asked_at: float | None = None
        self._streaming: dict[str, Any] | None = None
        self._delegated = self._unpriced = self._lost = False

    @property
    def streaming(self) -> bool:
        return self._streaming is not None

    def requesting(self, after_ms: float = 0) -> None:
        self._lost |= self.streaming
        self._asked_at, self._meter.called = time.monotonic() + after_ms / 1000, True
        self._update()

    def stream(self, event: Mapping[str, Any]) -> None:
        if event["type"] == "message_start":
            self._streaming = event["message"].get("usage") or {}
            self._meter.model = event["message"].get("model")
        elif event["type"] == "message_delta" and self._streaming is not None:
            usage = self._streaming | {key: count for key, count in (event.get("usage") or {}).items() if count}
            self._meter.tokens = total(self._meter.tokens or {}, _request_tokens(usage))
            self._asked_at, self._streaming, self._unpriced = None, None, True
            self._update()

    def delegated(self) -> None:
        """A sub-agent or a compaction is making requests that only the next totals will count."""
        self._delegated = True
        self._update()

    def request_ended(self, refused: bool) -> None:
        """The request in flight, if there is one, will not be completed."""
        sent = self._asked_at is not None and self._asked_at <= time.monotonic()
        self._lost |= self.streaming or (sent and not refused)
        self._asked_at = self._streaming = None
        self._update()

    def cut_short(self) -> bool:
        """Whether a stream was open. Claude Code will give it an ending of its own, whose count is not the model's."""
        if was_open := self.streaming:
            self.request_ended(refused=False)
        return was_open

    def settle(self, result: ResultMessage, still_delegated: bool) -> None:
        meter = self._meter
        meter.turns = (meter.turns or 0) + result.num_turns
        # After an API error the reason is that of a message which Claude Code made up.
        made_up = result.is_error and result.stop_reason == "stop_sequence"
        meter.stop_reason = None if made_up else result.stop_reason
        self._asked_at = self._streaming = None
        self.reconcile(session_totals(result.model_usage, result.total_cost_usd), still_delegated)

    def reconcile(self, totals: Totals, still_delegated: bool) -> None:
        meter = self._meter
        spent = None if self.baseline is None else difference(totals, self.baseline)
        if spent is not None and min(spent.values()) >= 0 and spent["input"] >= (meter.tokens or {}).get("input", 0):
            meter.cost_usd, self._unpriced = spent.pop("cost", None), False
            meter.tokens = spent
        else:
            # The session's earlier share is not known, so the stream's count stands and there is no cost to give.
            self._lost |= self._delegated
        self._delegated = still_delegated
        self._update()

    def _update(self) -> None:
        meter = self._meter
        meter.tokens_unknown = self._lost or self._asked_at is not None or self._delegated
        meter.cost_partial = meter.cost_usd is not None and (meter.tokens_unknown or self._unpriced)


def _request_tokens(usage: Mapping[str, Any]) -> Totals:
    keys = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return _tokens(*(usage.get(key) or 0 for key in keys))


def session_totals(model_usage: Mapping[str, Mapping[str, Any]] | None, cost_usd: float | None) -> Totals:
    models = (model_usage or {}).values()
    keys = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    tokens = _tokens(*(sum(model.get(key, 0) for model in models) for key in keys))
    return tokens if cost_usd is None else tokens | {"cost": cost_usd}


def _tokens(uncached: float, output: float, read: float, written: float) -> Totals:
    return {"input": uncached + read + written, "output": output, "cacheRead": read, "cacheWrite": written}
