"""What the operating system says about running processes: /proc on Linux, psutil elsewhere.

psutil reads the table several times slower, and importing it would slow the start of every run.
"""

import os
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

HAS_PROC = sys.platform == "linux"
# Output files are opened with these flags. No ordinary writer uses them all, so they identify inherited descriptors.
OUTPUT_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW
# Linux has not enforced this limit since 2.4, yet every child inherits it, whatever it does to its environment.
_RLIMIT_LOCKS = 10
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")

FileId = tuple[int, int]


class ProcessInfo(NamedTuple):
    pid: int
    parent: int
    group: int
    session: int
    started: float
    """Seconds on the `process_clock`."""
    running: bool
    """False for a zombie."""


def process_clock() -> float:
    """Now, on the clock that process start times use. On Linux it counts from boot and cannot be set."""
    if sys.platform == "linux" and HAS_PROC:
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.time()


def describe(pid: int) -> ProcessInfo | None:
    """None if there is no such process, or it is hidden from this user."""
    if not HAS_PROC:
        return _describe_with_psutil(pid)
    # The command name comes before the last bracket, and may hold anything.
    fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    if not fields:
        return None
    # A process whose first thread has exited reads as a zombie while its other threads run.
    running = fields[0] not in b"ZX" or int(fields[17]) > 1
    started = int(fields[19]) / _TICKS_PER_SECOND
    return ProcessInfo(pid, int(fields[1]), int(fields[2]), int(fields[3]), started, running)


def all_processes() -> Iterator[ProcessInfo]:
    if HAS_PROC:
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    else:
        import psutil

        pids = psutil.pids()
    # Newest first: they are the likeliest to fork and exit before being read.
    return filter(None, map(describe, reversed(pids)))


def read_variable(pid: int, name: str) -> str:
    """A variable of the environment the process started with. Empty if unset or unreadable."""
    if not HAS_PROC:
        import psutil

        try:
            return psutil.Process(pid).environ().get(name, "")
        except (psutil.Error, OSError):
            return ""
    environment = b"\0" + _read(f"/proc/{pid}/environ")
    return os.fsdecode(environment.partition(f"\0{name}=".encode())[2].partition(b"\0")[0])


def write_tag(pid: int, tag: int) -> None:
    """Give a process a number that its future descendants inherit. Linux only, and best effort."""
    if sys.platform == "linux" and HAS_PROC:
        with suppress(OSError, ValueError):
            resource.prlimit(pid, _RLIMIT_LOCKS, (tag, resource.prlimit(pid, _RLIMIT_LOCKS)[1]))


def read_tag(pid: int) -> int | None:
    if sys.platform == "linux" and HAS_PROC:
        with suppress(OSError):
            return resource.prlimit(pid, _RLIMIT_LOCKS)[0]
    return None


def write_brand(pid: int, brand: int) -> None:
    """Like a tag, but only root can take it off. It is the same limit's hard value, so it must exceed any tag."""
    if sys.platform == "linux" and HAS_PROC:
        with suppress(OSError, ValueError):
            tag = resource.prlimit(pid, _RLIMIT_LOCKS)[0]
            resource.prlimit(pid, _RLIMIT_LOCKS, (tag if 0 <= tag < brand else brand, brand))


def read_brand(pid: int) -> int | None:
    if sys.platform == "linux" and HAS_PROC:
        with suppress(OSError):
            return resource.prlimit(pid, _RLIMIT_LOCKS)[1]
    return None


def inherited_outputs(pid: int, wanted: set[FileId]) -> Iterator[FileId]:
    """Those of the wanted files that the process holds open with `OUTPUT_FLAGS`. Linux only."""
    try:
        descriptors = os.listdir(f"/proc/{pid}/fd") if HAS_PROC else []
    except OSError:
        return
    for descriptor in descriptors:
        try:
            status = os.stat(f"/proc/{pid}/fd/{descriptor}")
        except OSError:
            continue
        if (status.st_dev, status.st_ino) in wanted:
            flags = _read(f"/proc/{pid}/fdinfo/{descriptor}").partition(b"flags:")[2].split()
            if flags and int(flags[0], 8) & OUTPUT_FLAGS == OUTPUT_FLAGS:
                yield status.st_dev, status.st_ino


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""


def _describe_with_psutil(pid: int) -> ProcessInfo | None:
    import psutil

    try:
        process = psutil.Process(pid)
        running = process.status() != psutil.STATUS_ZOMBIE
        return ProcessInfo(pid, process.ppid(), os.getpgid(pid), os.getsid(pid), process.create_time(), running)
    except (psutil.Error, OSError):
        return None
