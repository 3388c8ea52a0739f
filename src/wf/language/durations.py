"""Durations: milliseconds, or a number with a unit."""

import re

UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
LONGEST_MS = 1000 * 365.25 * UNIT_MS["d"]
PATTERN = r"^([0-9]+(?:\.[0-9]+)?) ?(ms|s|m|h|d)?$"


def parse_duration(value: str | float) -> float:
    """Milliseconds from `1500`, `90s`, `5m`, `2h` or `3d`. Raises ValueError."""
    milliseconds: float
    if isinstance(value, str) and (match := re.match(PATTERN, value.strip())):
        milliseconds = float(match[1]) * UNIT_MS[match[2] or "ms"]
    elif isinstance(value, int | float) and not isinstance(value, bool) and value >= 0:
        milliseconds = value
    else:
        raise ValueError(f"{value!r} is not a duration: write milliseconds, or a number and a unit (90s, 5m, 2h, 3d)")
    if milliseconds > LONGEST_MS:
        raise ValueError(f"{value!r} is over the limit of 1000 years")
    return int(milliseconds) if milliseconds == int(milliseconds) else milliseconds
