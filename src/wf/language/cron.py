"""The times that a cron line names in a zone, as seconds since the epoch.

A job at a fixed time runs once on the night that the clocks go back, and at the first minute that exists on the night
that they go forward.
"""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from itertools import takewhile
from math import inf
from typing import NamedTuple

_LOOKS_BACK = (60, 3600, 86_400, 32 * 86_400, inf)
"""Short ones first, so that a year without a server is not walked minute by minute."""


class Cron(NamedTuple):
    line: str
    zone: tzinfo

    def times_after(self, moment: float) -> Iterator[float]:
        from cronsim import CronSim

        times = (each.timestamp() for each in CronSim(self.line, datetime.fromtimestamp(moment, self.zone)))
        # Asked during the hour that is repeated, cronsim begins with a time from its first round.
        return (each for each in times if each > moment)

    def next_after(self, moment: float) -> float:
        return next(self.times_after(moment), inf)

    def latest(self, after: float, until: float) -> float | None:
        for span in _LOOKS_BACK:
            if found := list(takewhile(lambda each: each <= until, self.times_after(max(after, until - span)))):
                return found[-1]
        return None


def zone_named(name: str) -> tzinfo | None:
    from zoneinfo import ZoneInfo

    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None


def line_problem(line: str) -> str | None:
    from cronsim import CronSim, CronSimError

    if (count := len(line.split())) != 5:
        return f"it needs five fields, and has {count}"
    try:
        next(CronSim(line, datetime(2000, 1, 1)))
    except (CronSimError, ValueError) as error:
        return str(error).lower()
    except StopIteration:
        return "that time never comes"
    return None
