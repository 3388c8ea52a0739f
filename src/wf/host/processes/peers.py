"""Finds the process of this machine at the other end of a TCP connection."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

import psutil


def processes_at(host: str, port: int) -> Iterator[int]:
    """Those that hold the socket with this local address. Another user's cannot be seen, nor another machine's."""
    for pid in reversed(psutil.pids()):
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if pid != os.getpid() and any(
                (each.laddr.ip.removeprefix("::ffff:"), each.laddr.port) == (host.removeprefix("::ffff:"), port)
                for each in process.net_connections("tcp")
            ):
                yield pid
