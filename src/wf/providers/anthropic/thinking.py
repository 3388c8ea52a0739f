"""What each Claude model accepts for `thinking` and `max_tokens`. Any other model is sent what the author wrote."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from wf.language.plan import Json
from wf.providers.protocol import ProviderError

ROOM_AFTER_THINKING = 8_000

_CLAUDE = re.compile(r"claude-([a-z]+)-(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)")
_ADAPTIVE = {"type": "adaptive"}
_USUAL_BUDGET = 16_000
_LEAST_BUDGET = 1_024
# From version 5 on, these alone can do without thinking, and some only below effort `xhigh`.
_OFF_AT_ANY_EFFORT = {("sonnet", (5, 0))}
_OFF_AT_MODEST_EFFORT = {
    ("opus", (5, 0)): "disabled",
    ("haiku", (5, 5)): "disabled",
    ("sonnet", (5, 5)): "between_tools",
}


class _Claude(NamedTuple):
    family: str
    version: tuple[int, int]


def longest_reply(model: str) -> int | None:
    """Thinking counts towards it. None if the model is not known."""
    if (claude := _recognise(model)) is None:
        return None
    return 128_000 if claude.version >= (4, 7) else 64_000 if claude.version >= (4, 5) else 32_000


def asked_thinking(option: Json) -> dict[str, Json]:
    if option is None:
        return {}
    given = option if isinstance(option, Mapping) else {"type": option}
    kind, budget = given.get("type"), given.get("budgetTokens", given.get("budget_tokens"))
    if kind == "disabled" or kind is False:
        return {"type": "disabled"}
    if kind == "enabled" and isinstance(budget, int):
        return {"type": "enabled", "budget_tokens": budget}
    if kind in ("enabled", "adaptive", True):
        return _ADAPTIVE
    raise ProviderError("misconfigured", f"thinking must be adaptive, enabled or disabled, not {kind!r}")


def accepted_thinking(asked: dict[str, Json], model: str, effort: str | None, max_tokens: int) -> dict[str, Json]:
    """The nearest to what was asked that the model does not refuse."""
    if not asked or (claude := _recognise(model)) is None:
        return asked
    if asked["type"] == "disabled":
        if claude.version < (5, 0) or claude in _OFF_AT_ANY_EFFORT:
            return asked
        off = None if effort in ("xhigh", "max") else _OFF_AT_MODEST_EFFORT.get(claude)
        return {"type": off} if off else _ADAPTIVE
    if claude.version >= (4, 7) or (claude.version == (4, 6) and asked == _ADAPTIVE):
        return _ADAPTIVE
    budget = min(asked.get("budget_tokens", _USUAL_BUDGET), max_tokens - ROOM_AFTER_THINKING)
    return {"type": "enabled", "budget_tokens": max(budget, _LEAST_BUDGET)}


def _recognise(model: str) -> _Claude | None:
    match = _CLAUDE.search(model)
    return _Claude(match[1], (int(match[2]), int(match[3] or 0))) if match else None
