"""Keeps the agents of two runs out of one checkout. The kernel drops the lock when its holder dies."""

from __future__ import annotations

import asyncio
import fcntl
import os
from collections.abc import Callable
from contextlib import suppress

from wf.errors import WfError
from wf.host.files.folders import project_key
from wf.host.processes.origin import is_awaited_by

POLL_SECONDS = 0.1


class CheckoutLock:
    """One claim on a checkout. Runs that may share it, such as the children of a fan-out, share this object."""

    def __init__(self, home: str, checkout: str, run_id: str) -> None:
        self._file = f"{home}/locks/{project_key(os.path.realpath(checkout))}"
        self._checkout, self._run_id = checkout, run_id
        self._descriptor: int | None = None
        self._holders = 0

    async def acquire(self, on_wait: Callable[[], None], while_waiting: Callable[[], None]) -> None:
        if not self._take():
            self._require_an_end_to_waiting()
            on_wait()
            while not self._take():
                while_waiting()
                await asyncio.sleep(POLL_SECONDS)
        self._holders += 1

    def release(self) -> None:
        self._holders -= 1
        if not self._holders and self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def holder(self) -> tuple[int, str] | None:
        """The process and the run that took it last."""
        with suppress(OSError, ValueError), open(self._file) as file:
            pid, _, run_id = file.read().strip().partition(" ")
            return int(pid), run_id
        return None

    def _require_an_end_to_waiting(self) -> None:
        if (holder := self.holder()) and is_awaited_by(holder[0]):
            raise WfError(
                "checkout_busy",
                f"This run was started from inside another run that holds {self._checkout}, so each would wait"
                " for the other. Give it a worktree (`wf run --worktree`), leave it to the background"
                " (`wf run --detach`), or call it from a `workflow` node.",
            )

    def _take(self) -> bool:
        if self._descriptor is None:
            os.makedirs(os.path.dirname(self._file), exist_ok=True)
            descriptor = os.open(self._file, os.O_CREAT | os.O_RDWR, 0o600)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(descriptor)
                return False
            self._descriptor = descriptor
            with suppress(OSError):
                os.pwrite(descriptor, f"{os.getpid():10} {self._run_id:64}".encode(), 0)
        return True
