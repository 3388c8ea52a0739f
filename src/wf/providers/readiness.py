"""Whether a provider could run now, judged without importing it or using the network."""

import shlex
import sys
from typing import NamedTuple


class Readiness(NamedTuple):
    ready: bool
    detail: str
    fix: str | None = None
    """The command that makes it ready."""


def install_command(package: str) -> str:
    """Works from any folder, and where there is no pip: uv comes with wf, and installs for the Python that runs it."""
    return shlex.join([sys.executable, "-m", "uv", "pip", "install", package])
