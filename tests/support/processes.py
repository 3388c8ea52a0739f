"""Waits on real processes."""

import time

import psutil


def eventually(condition, seconds=20):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.01)
    return value


def process_in(pid_file):
    """The process that writes its pid to the file. psutil never mistakes a later holder of the pid for it."""
    eventually(lambda: pid_file.exists() and pid_file.read_text().endswith("\n"))
    return psutil.Process(int(pid_file.read_text()))


def running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
