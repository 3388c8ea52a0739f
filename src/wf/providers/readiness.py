"""Whether a provider could run now, judged without importing it or using the network."""

from typing import NamedTuple


class Readiness(NamedTuple):
    ready: bool
    detail: str
    fix: str | None = None
    """The command that makes it ready."""
