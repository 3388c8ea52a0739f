"""Durations, spend and skips in words, for every front that people read. What is unknown never reads as zero."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from wf.records.calls import NO_ESTIMATE, Estimate
from wf.records.totals import Tally


def duration(milliseconds: float) -> str:
    seconds = milliseconds / 1000
    if seconds < 1:
        return f"{milliseconds:.0f}ms"
    if seconds < 60:
        return f"{seconds:.1f}s"
    for size, unit, smaller_size, smaller_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "m")):
        if seconds >= size:
            return f"{seconds // size:.0f}{unit}{seconds % size // smaller_size:02.0f}{smaller_unit}"
    return f"{seconds // 60:.0f}m{int(seconds % 60):02d}s"


def count(number: float) -> str:
    if number >= 1_000_000:
        return f"{number / 1_000_000:.1f}M"
    return f"{number / 1000:.1f}k" if number >= 1000 else f"{number:g}"


def tokens(tally: Tally) -> str:
    if tally.tokens_unknown:
        return "tokens unknown"
    return f"{count(tally.tokens['input'])} in, {count(tally.tokens['output'])} out" if tally.tokens else ""


def dollars(amount: float) -> str:
    if 0 < amount < 0.00005:
        return f"${amount:.{-math.floor(math.log10(amount))}f}"
    return f"${amount:.2f}" if amount >= 0.1 or not amount else f"${amount:.4f}"


def cost(tally: Tally, estimate: Estimate = NO_ESTIMATE) -> str:
    """`$1.20` if providers reported all of it, and otherwise `~$1.20` or `~$1.20 + 2 calls unpriced`."""
    is_reported = tally.cost is not None and math.isclose(tally.cost, estimate.usd or 0, abs_tol=1e-8)
    if estimate == NO_ESTIMATE or (is_reported and not estimate.unpriced):
        return "" if tally.cost is None else "at least " * tally.cost_partial + dollars(tally.cost)
    unpriced = f"{estimate.unpriced} call{'s' * (estimate.unpriced > 1)} unpriced" if estimate.unpriced else ""
    return " + ".join(filter(None, ("" if estimate.usd is None else f"~{dollars(estimate.usd)}", unpriced)))


def summed_cost(rows: Sequence[Mapping[str, Any]], shared_by: int = 1) -> str:
    """Of rows of statistics."""
    estimate, reported = Estimate.sum(map(Estimate.from_keys, rows)), Tally()
    if costs := [row["cost_usd"] for row in rows if row["cost_usd"] is not None]:
        reported.cost = sum(costs) / shared_by
    return cost(reported, estimate._replace(usd=estimate.usd and estimate.usd / shared_by))


def rate(figures: Mapping[str, float] | None) -> str:
    """With its confidence interval."""
    return f"{figures['rate']:.0%} ({figures['low']:.0%}-{figures['high']:.0%})" if figures else ""


def spend(tally: Tally, estimate: Estimate = NO_ESTIMATE) -> str:
    return ", ".join(filter(None, (tokens(tally), cost(tally, estimate))))


def run_spend(keys: Mapping[str, Any]) -> str:
    """From a run's metadata."""
    if (so_far := keys.get("spent_so_far")) is None:
        return spend(Tally.from_metadata(keys), Estimate.from_keys(keys))
    priced, estimate = Tally(), Estimate(so_far.get("estimated_cost_usd"), keys.get("unpriced_calls", 0))
    priced.cost = so_far.get("cost_usd")
    counted = f"{count(so_far['tokens'])} tokens" if "tokens" in so_far else ""
    return f"at least {', '.join(filter(None, (counted, cost(priced, estimate))))} so far"


def tally_of(spend_group: Mapping[str, Any] | None) -> Tally:
    tally = Tally()
    if spend_group:
        tally.add_spend(spend_group)
    return tally


def skip_cause(cause: Mapping[str, Any]) -> str:
    return {
        "condition": f"false: {cause.get('expr')}",
        "condition_parse_error": f"cannot evaluate: {cause.get('expr')}",
        "timeout": "timed out",
        "upstream_failed": f"{cause.get('origin')} failed",
        "upstream_skipped": f"{cause.get('origin')} was skipped",
    }.get(cause.get("kind", ""), "")


def excerpt(text: str, most: int) -> str:
    """The ellipsis also tells whoever masks the text that a secret may have been cut short there."""
    return text if len(text) <= most else f"{text[:most]}..."


def first_line(text: str, width: int = 80) -> str:
    line, _, rest = text.strip().partition("\n")
    return f"{line[: width - 3]}..." if len(line) > width else f"{line} ..." if rest else line


def some_of(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def answered_by(answer: Mapping[str, Any]) -> str:
    """Such as `by ada@laptop via cli`. An earlier wf recorded only the way."""
    via = f"via {answer['via']}" if "via" in answer else ""
    if not (by := answer.get("by")):
        return via
    who = "@".join(filter(None, (by["user"], by["host"])))
    return f"by a step of {who} {via}" if by["role"] == "step" else f"by {who} {via}"
