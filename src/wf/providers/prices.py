"""What a model's tokens cost: the config's `prices`, or else the list that ships with genai-prices.

Nothing is fetched. The list takes a third of a second to load, so that happens only once a price is needed from it.
"""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from wf.language.config_types import Price

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot


@cache
def price_list() -> DataSnapshot:
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


def find_price(configured: Mapping[str, Price], *models: str | None, request_tokens: float = 0) -> Price | None:
    """Of the first of a model's names that has one. Some lists charge more for a request with many tokens."""
    names = [name for name in models if name]
    if own := next((configured[name] for name in names if name in configured), None):
        return own
    return next(filter(None, (_listed(name, request_tokens) for name in names)), None)


def cost_of(tokens: Mapping[str, float], price: Price) -> float:
    """`input` includes the cached tokens. Those cost the same as others where no price is given for them."""
    read, written = tokens.get("cacheRead", 0), tokens.get("cacheWrite", 0)
    return (
        max(tokens.get("input", 0) - read - written, 0) * price.input
        + read * (price.input if price.cache_read is None else price.cache_read)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + tokens.get("output", 0) * price.output
    ) / 1_000_000


def how_to_price(provider: str, model: str | None) -> str:
    import json

    name = json.dumps(model, ensure_ascii=False) if model else "MODEL"
    first = "" if model else f"name the `model` that {provider} is to use. If wf has no price for that, "
    lines = f"    prices:\n      {name}: {{input: DOLLARS, output: DOLLARS}}"
    return f"{first}add its price for a million tokens to .wf/config.yaml:\n{lines}"


def _listed(name: str, request_tokens: float) -> Price | None:
    vendor, slash, model = name.partition("/")
    try:
        _, found = price_list().find_provider_model(model if slash else name, None, vendor if slash else None, None)
    except LookupError:
        return None
    rates = vars(found.get_prices(datetime.now(UTC)))
    input_, output, *cached = (_rate(rates.get(f"{field}_mtok"), request_tokens) for field in Price._fields)
    return None if input_ is None or output is None else Price(input_, output, *cached)


def _rate(listed: Any, request_tokens: float) -> float | None:
    if hasattr(listed, "tiers"):
        listed = [listed.base, *(tier.price for tier in listed.tiers if request_tokens > tier.start)][-1]
    return None if listed is None else float(listed)
