"""Who owns a run, and whether that process still lives."""

import os
import time
from functools import cache
from typing import NamedTuple

from wf.host.processes import process_table
from wf.records.clock import epoch_seconds, iso

HEARTBEAT_EXPIRY_SECONDS = 30


class Owner(NamedTuple):
    host: str
    pid: int
    started_at: str
    birth: str
    """Opaque. Tells this process from a later one with the same pid, even after a reboot or a change of clock."""


def this_process() -> Owner:
    return _owner_of(os.getpid())


def is_alive(owner: Owner, heartbeat_at: str | None) -> bool:
    """Ask the operating system if the owner is within sight; otherwise go by its heartbeat."""
    heartbeat_age = time.time() - epoch_seconds(heartbeat_at) if heartbeat_at else float("inf")
    beating = heartbeat_age < HEARTBEAT_EXPIRY_SECONDS
    if owner.host != os.uname().nodename or owner.birth.count("/") != 2:
        return beating
    boot, namespace, started = owner.birth.split("/")
    our_boot, our_namespace = _pid_space()
    if boot != our_boot:
        # We have rebooted, unless the heartbeat came after our boot: then another machine shares our name.
        return beating and heartbeat_age < process_table.process_clock()
    if namespace != our_namespace:
        return beating
    process = process_table.describe(owner.pid)
    if process is None:
        return beating and _belongs_to_another_user(owner.pid)
    return process.running and _start_of(process) == started


@cache
def _owner_of(pid: int) -> Owner:
    process = process_table.describe(pid)
    if process is None:
        # Without /proc there is no birth to compare, which leaves the heartbeat to decide.
        return Owner(os.uname().nodename, pid, iso(time.time()), f"unknown-{time.time_ns()}")
    started_at = iso(time.time() - (process_table.process_clock() - process.started))
    return Owner(os.uname().nodename, pid, started_at, "/".join([*_pid_space(), _start_of(process)]))


def _start_of(process: process_table.ProcessInfo) -> str:
    """The start time as the kernel recorded it, which reads the same for every observer and at any time."""
    if process_table.HAS_PROC:
        return repr(process.started)
    import psutil

    # On macOS, `create_time()` moves by however much the clock has been stepped since psutil was imported. The
    # time by which psutil itself tells processes apart does not, but has no public name.
    try:
        return repr(psutil.Process(process.pid)._ident[1])  # type: ignore[attr-defined]
    except psutil.Error:
        return ""


@cache
def _pid_space() -> tuple[str, str]:
    """The boot and the pid namespace. Empty off Linux, where start times are absolute and pids are global."""
    try:
        with open("/proc/sys/kernel/random/boot_id", "rb") as file:
            return file.read().decode().strip(), str(os.stat("/proc/self/ns/pid").st_ino)
    except OSError:
        return "", ""


def _belongs_to_another_user(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return False
