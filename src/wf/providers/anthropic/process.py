"""Runs one program for a tool."""

import asyncio
import os
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from subprocess import DEVNULL
from typing import NamedTuple

from wf.host.processes.origin import brand
from wf.providers.protocol import AgentRequest

_SHOWN_BYTES = 30_000
_MAX_OUTPUT_BYTES = 256 * 1024 * 1024
_CHECK_EVERY_SECONDS = 0.2


class Outcome(NamedTuple):
    output: str
    exit_code: int
    stopped: str | None
    """Why the program was killed, if it was."""


async def run_process(argv: Sequence[str], request: AgentRequest, timeout: float) -> Outcome:
    """Returns when the program exits. Output goes to a file, so a child left in the background holds nothing up."""
    # A confined command can open /dev/stderr again only if the file lies where it may write.
    with tempfile.TemporaryFile("a+b", dir=request.sandbox.outbox if request.sandbox else None) as log:
        exited, kill = await _start(argv, request, log.fileno())
        try:
            stopped = await _watch(exited, log.fileno(), timeout)
        finally:
            if not exited.done():
                kill()
            exit_code = await exited
        return Outcome(_both_ends(log.fileno()), exit_code, stopped)


async def _start(
    argv: Sequence[str], request: AgentRequest, log: int
) -> tuple["asyncio.Future[int]", Callable[[], None]]:
    if request.sandbox:
        command = await request.sandbox.start(argv, request.cwd, log)
        return asyncio.ensure_future(command.wait()), command.kill
    process = await asyncio.create_subprocess_exec(
        *argv,
        cwd=request.cwd,
        env=request.env,
        stdin=DEVNULL,
        stdout=log,
        stderr=log,
        start_new_session=True,
        preexec_fn=lambda: brand(0, request.env),  # Afterwards would be too late: a shell forks at once.
    )
    return asyncio.ensure_future(process.wait()), partial(_kill_tree, process.pid)


async def _watch(exited: "asyncio.Future[int]", log: int, timeout: float) -> str | None:
    deadline = time.monotonic() + timeout
    while True:
        await asyncio.wait([exited], timeout=min(_CHECK_EVERY_SECONDS, deadline - time.monotonic()))
        if exited.done():
            return None
        if time.monotonic() >= deadline:
            # When wf wakes from a suspension, its timers fire before it hears of what ended meanwhile.
            await asyncio.wait([exited], timeout=_CHECK_EVERY_SECONDS)
            return None if exited.done() else f"timed out after {timeout:g} s"
        if os.fstat(log).st_size > _MAX_OUTPUT_BYTES:
            return f"printed more than {_MAX_OUTPUT_BYTES >> 20} MiB"


def _kill_tree(pid: int) -> None:
    import psutil

    # Descendants that left the process group can only be found while their parent lives.
    descendants = []
    with suppress(psutil.Error):
        descendants = psutil.Process(pid).children(recursive=True)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    for descendant in descendants:
        with suppress(psutil.Error):
            descendant.kill()


def _both_ends(log: int) -> str:
    size, half = os.fstat(log).st_size, _SHOWN_BYTES // 2
    if size <= _SHOWN_BYTES:
        data = os.pread(log, size, 0)
    else:
        gap = f"\n[{size - _SHOWN_BYTES} bytes left out]\n".encode()
        data = os.pread(log, half, 0) + gap + os.pread(log, half, size - half)
    return data.decode(errors="replace")
