"""What a provider reported, or the reason that it did not. Absence never becomes zero."""

import math
from collections.abc import Mapping
from typing import Any, TypeGuard

_TOKEN_COUNTS = ("input", "output", "cacheRead", "cacheWrite", "total", "cost")


def is_number(value: object) -> TypeGuard[float]:
    """Finite, and not a boolean."""
    return type(value) is int or (type(value) is float and math.isfinite(value))


def reported(value: object) -> dict[str, Any]:
    return {"source": "provider", "value": value}


def unavailable(reason: str) -> dict[str, Any]:
    return {"source": "unavailable", "reason": reason}


def starting_reason(flag: bool | None) -> str:
    """Why a measurement has no value yet, given what the provider declares that it reports."""
    if flag is None:
        return "unknown"
    return "not_reported" if flag else "unsupported"


NO_SPEND: dict[str, Any] = {
    key: unavailable("not_applicable") for key in ("tokens", "costUsd", "stopReason", "numTurns")
}
"""The spend of an attempt that called no provider. Every such record shares it: never change it."""


def starting_spend(
    tokens: bool | None, cost: bool | None, stop_reason: bool | None, turns: bool | None
) -> dict[str, Any]:
    """The spend of a start row, from the provider's four capability flags."""
    flags = {"tokens": tokens, "costUsd": cost, "stopReason": stop_reason, "numTurns": turns}
    return {key: unavailable(starting_reason(flag)) for key, flag in flags.items()}


def finished_spend(
    start: Mapping[str, Any],
    *,
    tokens: Mapping[str, Any] | None = None,
    tokens_unknown: bool = False,
    cost_usd: float | None = None,
    cost_partial: bool = False,
    stop_reason: str | None = None,
    turns: float | None = None,
) -> dict[str, Any]:
    """`start` with what was observed. None keeps the start's value; a bad value spoils only its own field."""
    spend = dict(start)
    if tokens_unknown:
        spend["tokens"] = unavailable("incomplete")
    elif tokens is not None:
        spend["tokens"] = _measured_tokens(tokens)
    if cost_usd is not None:
        spend["costUsd"] = _measured_number(cost_usd)
        if cost_partial and is_number(cost_usd):
            spend["costUsd"]["partial"] = True
    if stop_reason is not None:
        spend["stopReason"] = reported(stop_reason)
    if turns is not None:
        spend["numTurns"] = _measured_number(turns)
    return spend


def _measured_number(value: object) -> dict[str, Any]:
    return reported(value) if is_number(value) else unavailable("invalid")


def _measured_tokens(tokens: object) -> dict[str, Any]:
    if not isinstance(tokens, Mapping):
        return unavailable("invalid")
    counts = {key: tokens[key] for key in _TOKEN_COUNTS if tokens.get(key) is not None}
    if "input" not in counts or "output" not in counts or not all(map(is_number, counts.values())):
        return unavailable("invalid")
    partial = tokens.get("cachePartial")
    if partial is None:
        return reported(counts)
    return reported({**counts, "cachePartial": True}) if partial is True else unavailable("invalid")


def is_unpriced(spend: Mapping[str, Any]) -> bool:
    """Whether tokens were spent that the reported cost, if any, does not cover."""
    spent_tokens = "value" in spend["tokens"] or spend["tokens"]["reason"] == "incomplete"
    return bool(spend["costUsd"].get("partial")) or (spent_tokens and "value" not in spend["costUsd"])
