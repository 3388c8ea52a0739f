"""Starts one child process and waits for it, with no thread and no child watcher."""

import asyncio
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

# A shell's `&`, `nohup` and command substitution leave these ignored. `subprocess` itself restores SIGPIPE and SIGXFSZ.
_OFTEN_IGNORED = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGTSTP,
    signal.SIGTTIN,
    signal.SIGTTOU,
)
_STATUS_LOST = 255
_LONGEST_POLL_SECONDS = 0.02
_PIDFD_OPEN = 434
_libc = ctypes.CDLL(None)


class Process:
    """A child in a session of its own.

    Where the system allows, it stays a zombie until `reap`. That reserves its pid, so the session of that number is
    certainly this child's for as long as its attempt is open.
    """

    def __init__(self, argv: Sequence[str], cwd: str, env: Mapping[str, str], stdout: int, stderr: int) -> None:
        _keep_exit_statuses()
        try:
            self._popen = _popen(argv, cwd, env, stdout, stderr)
        except ValueError as error:
            raise OSError(f"cannot start {argv[0]}: {error} in its arguments or environment") from None
        self.pid = self._popen.pid
        self._status: int | None = None
        self._lock = threading.Lock()

    async def wait(self) -> int:
        """The exit status, or 128 + n after signal n. Safe to cancel and to call again."""
        if self._status is None:
            await exit_notice(self.pid)
        pause = 0.0005
        while (status := self._poll()) is None:
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_POLL_SECONDS)
        return status

    def has_ended(self) -> bool:
        """Asks the system, which may know before the event loop does."""
        return self._poll() is not None

    def reap(self) -> None:
        """Give up the pid: now if the process has exited, otherwise when a later child is reaped."""
        _unreaped.add(self)
        for process in list(_unreaped):
            if process._poll() is not None:
                _unreaped.discard(process)
                process._collect()

    def _collect(self) -> None:
        with self._lock:
            self._popen.poll()

    def _poll(self) -> int | None:
        with self._lock:
            if self._status is None:
                self._status = self._peek()
            return self._status

    def _peek(self) -> int | None:
        if not hasattr(os, "waitid"):
            code = self._popen.poll()
            return code if code is None or code >= 0 else 128 - code
        try:
            result = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return _STATUS_LOST  # Other code in this process collected it. An unknown result is not a success.
        if result is None:
            return None
        return result.si_status if result.si_code == os.CLD_EXITED else 128 + result.si_status


_unreaped: set[Process] = set()


async def exit_notice(pid: int) -> None:
    """Sleep until the process exits. Returns at once on a system without pidfds, so callers must then poll."""
    # Portable builds of Python, such as conda's, lack `os.pidfd_open`.
    descriptor = _libc.syscall(_PIDFD_OPEN, pid, 0) if sys.platform == "linux" else -1
    if descriptor < 0:
        return
    loop = asyncio.get_running_loop()
    exited = loop.create_future()

    def wake() -> None:
        if not exited.done():
            exited.set_result(None)

    try:
        loop.add_reader(descriptor, wake)
        await exited
    finally:
        loop.remove_reader(descriptor)
        os.close(descriptor)


def _popen(
    argv: Sequence[str], cwd: str, env: Mapping[str, str], stdout: int, stderr: int
) -> "subprocess.Popen[bytes]":
    """The child starts with no signal ignored, though exec would leave an ignored one so."""
    ignored = [number for number in _OFTEN_IGNORED if signal.getsignal(number) is signal.SIG_IGN]
    # Exec resets a caught signal, so each is caught for the moment. Only the main thread may do that: on another,
    # the child resets them itself, which needs a whole fork and is slower.
    caught = ignored if _in_main_thread() else []
    reset = partial(_set_handlers, ignored, signal.SIG_DFL) if ignored and not caught else None
    _set_handlers(caught, lambda *_: None)
    try:
        return subprocess.Popen(
            argv,
            executable=_bash_on(env.get("PATH", os.defpath)) if argv[0] == "bash" else None,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            preexec_fn=reset,
        )
    finally:
        _set_handlers(caught, signal.SIG_IGN)


@cache
def _bash_on(path: str) -> str | None:
    """Looked up once, since wf stands still while a child tries each folder in turn."""
    return shutil.which("bash", path=path) if all(map(os.path.isabs, path.split(os.pathsep))) else None


def _set_handlers(numbers: Sequence[signal.Signals], handler: signal.Handlers | Callable[..., None]) -> None:
    for number in numbers:
        signal.signal(number, handler)


def _keep_exit_statuses() -> None:
    """While SIGCHLD is ignored, the system discards them."""
    if signal.getsignal(signal.SIGCHLD) is signal.SIG_IGN and _in_main_thread():
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
