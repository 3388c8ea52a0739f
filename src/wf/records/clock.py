"""Timestamps as records spell them: ISO 8601 in UTC, with milliseconds."""

import time
from datetime import datetime
from functools import lru_cache


def now() -> str:
    return _spell(time.time_ns() // 1_000_000)


def iso(seconds: float) -> str:
    """The timestamp of a moment given in seconds since the epoch."""
    return _spell(round(seconds * 1000))


def epoch_seconds(text: str) -> float:
    """Reads a timestamp with any offset. Raises ValueError if it is not ISO 8601."""
    return datetime.fromisoformat(text).timestamp()


def _spell(milliseconds: int) -> str:
    second, fraction = divmod(milliseconds, 1000)
    return f"{_spell_second(second)}.{fraction:03d}Z"


# A fast run stamps thousands of events within one second.
@lru_cache(maxsize=4)
def _spell_second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))


class Clock:
    """The time that deadlines go by, and the waits between tries. Tests and dry runs bring their own."""

    def time(self) -> float:
        return time.time()

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)
