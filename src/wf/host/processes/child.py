"""Starts one child process and waits for it, with no thread and no child watcher."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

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
_DEFAULT_SIGNALS = (*_OFTEN_IGNORED, signal.SIGPIPE, signal.SIGXFSZ)
_STATUS_LOST = 255
_LONGEST_POLL_SECONDS = 0.02


class Process:
    """A child in a session of its own.

    Where the system allows, it stays a zombie until `reap`. That reserves its pid, so the session of that number is
    certainly this child's for as long as its attempt is open.
    """

    def __init__(self, argv: Sequence[str], cwd: str, env: Mapping[str, str], stdout: int, stderr: int) -> None:
        self._popen: subprocess.Popen[bytes] | None = None
        _keep_exit_statuses()
        try:
            if _can_spawn_directly(argv[0], cwd, env) and min(stdout, stderr) > 2:
                self.pid = _spawn_directly(argv, env, stdout, stderr)
            else:
                self._popen = _popen(argv, cwd, env, stdout, stderr)
                self.pid = self._popen.pid
        except ValueError as error:
            raise OSError(f"cannot start {argv[0]}: {error} in its arguments or environment") from None
        self._reaped = False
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
            if self._popen:
                self._popen.poll()
            elif not self._reaped:
                with suppress(ChildProcessError):
                    os.waitpid(self.pid, os.WNOHANG)
            self._reaped = True

    def _poll(self) -> int | None:
        with self._lock:
            if self._status is None:
                self._status = self._peek()
            return self._status

    def _peek(self) -> int | None:
        if self._popen and not hasattr(os, "waitid"):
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
    if not hasattr(os, "pidfd_open"):
        return
    try:
        descriptor = os.pidfd_open(pid)
    except OSError:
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


def _can_spawn_directly(program: str, cwd: str, env: Mapping[str, str]) -> bool:
    """`posix_spawn` takes far less of our time than `subprocess`, but can use only our own folder and search path."""
    if sys.platform != "linux" or ("/" not in program and env.get("PATH") != os.environ.get("PATH")):
        return False
    try:
        return cwd == os.getcwd()
    except OSError:
        return False


def _spawn_directly(argv: Sequence[str], env: Mapping[str, str], stdout: int, stderr: int) -> int:
    actions: list[tuple[Any, ...]] = [
        (os.POSIX_SPAWN_DUP2, stdout, 1),
        (os.POSIX_SPAWN_DUP2, stderr, 2),
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDWR, 0),
        *((os.POSIX_SPAWN_CLOSE, descriptor) for descriptor in _inherited_descriptors()),
    ]
    program = _bash_on(env.get("PATH")) if argv[0] == "bash" else argv[0]
    return os.posix_spawnp(program, list(argv), env, file_actions=actions, setsid=True, setsigdef=_DEFAULT_SIGNALS)


@cache
def _bash_on(search_path: str | None) -> str:
    """Remembered, as a shell would: this process stands still while the new one tries each folder in turn."""
    from shutil import which

    return which("bash", path=search_path) or "bash"


@cache
def _inherited_descriptors() -> list[int]:
    """What our own parent left open, such as a pipe whose reader must not wait for a node's background process."""
    found = []
    with suppress(OSError):
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            with suppress(OSError):
                if descriptor > 2 and os.get_inheritable(descriptor):
                    found.append(descriptor)
    return found


def _popen(
    argv: Sequence[str], cwd: str, env: Mapping[str, str], stdout: int, stderr: int
) -> "subprocess.Popen[bytes]":
    # Exec resets a caught signal but keeps an ignored one ignored, so each is caught for the moment.
    ignored = [number for number in _OFTEN_IGNORED if signal.getsignal(number) is signal.SIG_IGN and _in_main_thread()]
    for number in ignored:
        signal.signal(number, lambda *_: None)
    try:
        return subprocess.Popen(
            argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True
        )
    finally:
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)


def _keep_exit_statuses() -> None:
    """While SIGCHLD is ignored, the system discards them."""
    if signal.getsignal(signal.SIGCHLD) is signal.SIG_IGN and _in_main_thread():
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
