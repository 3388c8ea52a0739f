"""How sure a success rate is, and whether two differ. Both use Wilson's 95% interval, which suits a few runs."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

Z = 1.959964
Verdict = Literal["better", "worse", "too few runs to tell", "no clear difference"]
CLOSE = 0.1
"""Two rates are alike once they are known to lie within this of each other."""


class Rate(NamedTuple):
    rate: float
    low: float
    high: float


def rate_of(successes: int, tries: int) -> Rate | None:
    if not tries:
        return None
    middle = (successes + Z**2 / 2) / (tries + Z**2)
    reach = Z * math.sqrt(successes * (tries - successes) / tries + Z**2 / 4) / (tries + Z**2)
    return Rate(successes / tries, max(round(middle - reach, 6), 0), min(round(middle + reach, 6), 1))


def compare(new: Rate | None, old: Rate | None) -> Verdict:
    """By Newcombe's interval for their difference."""
    if new is None or old is None:
        return "too few runs to tell"
    low = new.rate - old.rate - math.hypot(new.rate - new.low, old.high - old.rate)
    high = new.rate - old.rate + math.hypot(new.high - new.rate, old.rate - old.low)
    if low > 0 or high < 0:
        return "better" if low > 0 else "worse"
    return "no clear difference" if max(high, -low) <= CLOSE else "too few runs to tell"
