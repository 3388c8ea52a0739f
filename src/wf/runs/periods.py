"""The bounds of a period: what `--since` takes, and a last day."""

from __future__ import annotations

import time
from contextlib import suppress
from datetime import date, datetime

from wf.errors import RefusedError
from wf.language.durations import parse_duration

LATEST = 9e9
"""The store counts nanoseconds in 64 bits."""


def start_of(period: str | None) -> float:
    """In seconds since the epoch, from `7d` or from a local date or time. None stands for all time."""
    if period is None:
        return 0
    text = period.strip()
    with suppress(ValueError, OverflowError):
        if text[-1:] in ("s", "m", "h", "d"):  # A bare number could mean any unit.
            return max(time.time() - parse_duration(text) / 1000, 0)
        return min(max(datetime.fromisoformat(text).timestamp(), 0), LATEST)
    raise RefusedError("bad_usage", f"{period!r} is not a period such as 90m, 12h or 7d, or a date such as 2027-01-05.")


def end_of(day: str | None) -> float:
    """The last moment of a local date, in seconds since the epoch. None stands for no end."""
    if day is None:
        return LATEST
    with suppress(ValueError, OverflowError):
        last_moment = datetime.combine(date.fromisoformat(day.strip()), datetime.max.time())
        return min(max(last_moment.timestamp(), 0), LATEST)
    raise RefusedError("bad_usage", f"{day!r} is not a date such as 2027-01-05.")
