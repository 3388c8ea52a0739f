"""Prices one call to a provider as its meter moves, charges the budget for it, and logs what it came to."""

from __future__ import annotations

import asyncio
import math
import time

from wf.engine.context.attempt import Attempt
from wf.language.capabilities import Capabilities
from wf.language.plan import Action, ModelBinding
from wf.providers.prices import cost_of, find_price, how_to_price, price_list
from wf.providers.protocol import Meter
from wf.records.calls import CALL_COUNTED, CALL_ENDED, DIGITS, Call
from wf.records.measurements import is_number
from wf.records.totals import plus
from wf.store.rows import Usage

AXES = ("input", "output", "cacheRead", "cacheWrite")


class Bill:
    def __init__(self, attempt: Attempt[Action], model: ModelBinding, can: Capabilities) -> None:
        self._attempt, self._model, self._can, self._prices = attempt, model, can, attempt.run.plan.config.prices
        self.meter = Meter()
        self._began = time.monotonic()
        self._tokens: dict[str, float] = {}
        self._turns = 0
        self._reported: float | None = None
        self._listed: float | None = None
        """The list price of the tokens that the reported cost does not cover."""
        self._has_gap = False
        """Whether some counted tokens have neither."""
        self._charged = Usage()

    async def open(self) -> None:
        """Raises NodeError if a spending limit could not hold."""
        if self._model.model not in self._prices and not price_list.cache_info().currsize:
            await asyncio.to_thread(price_list)
        if self._can.reports_cost is False and not find_price(self._prices, self._model.model):
            self._refuse_under_a_limit()
            self._attempt.run.budgets.fail_if_refused()
        self._began = time.monotonic()

    def count(self) -> None:
        """While the call lasts."""
        if self._read_meter():
            self._attempt.log(CALL_COUNTED, self._call(self._has_gap).to_event())
            self._charge()

    def close(self, has_answered: bool) -> None:
        self._read_meter()
        # A request that was turned down has no count either, and is free.
        is_uncounted = not self._tokens and self._reported is None and (has_answered or not self._can.reports_tokens)
        is_whole = self._reported is not None and not self.meter.cost_partial
        is_lost = self.meter.tokens_unknown and not is_whole
        call = self._call(self._has_gap or is_uncounted or is_lost)
        self._attempt.log(CALL_ENDED, call.to_event())
        self._charge()
        if is_lost:
            self._attempt.run.budgets.set_aside(self._cost_of_a_request(call))
        # A reported cost that lacks only the lost request is no reason to stop.
        lacks_a_price = self._has_gap and not (is_lost and self._reported is not None)
        if has_answered and (lacks_a_price or is_uncounted):
            self._refuse_under_a_limit()

    def _cost_of_a_request(self, call: Call) -> float:
        """On average. Without a count to go by, it may have cost anything."""
        if call.estimated_cost_usd is None or not (call.estimated_cost_usd or any(self._tokens.values())):
            return math.inf
        return call.estimated_cost_usd / max(self._turns, 1)

    def _read_meter(self) -> bool:
        """Whether it has moved."""
        meter = self.meter
        counts = {axis: count for axis in AXES if is_number(count := (meter.tokens or {}).get(axis))}
        gained = {axis: max(count - self._tokens.get(axis, 0), 0) for axis, count in counts.items()}
        cost = meter.cost_usd if is_number(meter.cost_usd) else None
        has_moved = any(gained.values()) or cost != self._reported
        if cost is not None and (cost != self._reported or not meter.cost_partial):
            self._listed, self._has_gap = None, meter.cost_partial
        elif any(gained.values()):
            self._add_list_price(gained)
        self._tokens |= {axis: self._tokens.get(axis, 0) + more for axis, more in gained.items()}
        self._reported, self._turns = cost, meter.turns or 0
        return has_moved

    def _add_list_price(self, tokens: dict[str, float]) -> None:
        # The sum of several requests says nothing of how long each was, so they get the rate for short ones.
        size = tokens.get("input", 0) if self.meter.turns == self._turns + 1 else 0
        if price := find_price(self._prices, self.meter.model, self._model.model, request_tokens=size):
            self._listed = (self._listed or 0) + cost_of(tokens, price)
        else:
            self._has_gap = True

    def _call(self, is_unpriced: bool) -> Call:
        estimate = plus(self._reported, self._listed)
        return Call(
            provider=self._model.provider,
            model=self.meter.model or self._model.model,
            tokens=dict(self._tokens) or None,
            tokens_partial=self.meter.tokens_unknown,
            cost_usd=self._reported,
            cost_partial=is_unpriced or self._listed is not None,
            estimated_cost_usd=estimate and round(estimate, DIGITS),
            unpriced=is_unpriced,
            duration_ms=round((time.monotonic() - self._began) * 1000),
        )

    def _charge(self) -> None:
        """A list price is given back once a reported cost takes its place."""
        before, tokens = self._charged, self._tokens.get("input", 0) + self._tokens.get("output", 0)
        self._charged = Usage(0, tokens, max(self._reported or 0, before.cost), self._listed or 0)
        self._attempt.run.budgets.charge(
            Usage._make(now - then for now, then in zip(self._charged, before, strict=True))
        )

    def _refuse_under_a_limit(self) -> None:
        provider, model = self._model.provider, self.meter.model or self._model.model
        if self._reported is None and not find_price(self._prices, model, self._model.model):
            when = "Before you resume with the edited config (`wf resume RUN --reload`)"
            why = f"{model or provider} has no price. {when}, {how_to_price(provider, model)}"
        else:
            why = "the provider did not report all that a call used."
        self._attempt.run.budgets.refuse_unpriced(why)
