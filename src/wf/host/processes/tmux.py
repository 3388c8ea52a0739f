"""Runs a node in a tmux window that a person can step into.

Each window has a server of its own, which ends with it. Nothing is shared with the user's tmux, or between nodes.
"""

import asyncio
import errno
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress

from wf.errors import WfError
from wf.host.processes import pane
from wf.host.processes.guardian import python_argv
from wf.host.processes.process_tree import ProcessTree
from wf.host.processes.sweep import unmarked

_START_SECONDS = 30
_LOOKS_PER_SECOND = 200
_WINDOW_CLOSED = 128 + signal.SIGHUP


class Window:
    def __init__(self, address: dict[str, str], pid: int, link: socket.socket, status: "asyncio.Task[int]") -> None:
        self.address = address
        self.pid = pid
        self._link = link
        self._status = status

    async def wait(self) -> int:
        """The node's exit status, or 129 if its window was closed. Safe to cancel and to call again."""
        return await asyncio.shield(self._status)

    def has_ended(self) -> bool:
        """Asks the link, on which the window says nothing until its end. It may know before the event loop does."""
        try:
            self._link.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True


async def start_window(
    tree: ProcessTree,
    argv: Sequence[str],
    cwd: str,
    env: Mapping[str, str],
    stdout: str,
    stderr: str,
    name: str,
    run_id: str,
    folder: str,
) -> Window:
    """Like `ProcessTree.spawn`, but on a terminal. The window's text is appended to `stdout` when the node ends."""
    program = shutil.which("tmux")
    if program is None:
        raise WfError("tmux_missing", "`host: tmux` needs tmux, which is not installed or is not on PATH")
    if not os.path.isdir(cwd):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), cwd)
    for path in (stdout, stderr):
        open(path, "ab").close()
    job = {"argv": list(argv), "cwd": os.path.abspath(cwd), "env": dict(env)}
    job |= {"stdout": os.path.abspath(stdout), "stderr": os.path.abspath(stderr)}
    session = "wf-" + _plain(run_id[:8])
    server = _Server(os.path.abspath(program), folder)
    try:
        window_id, pid = await asyncio.to_thread(server.open_window, session, _plain(name))
        link = await server.accept()
        tree.adopt(pid)
        status = asyncio.create_task(_follow(tree, server, link, json.dumps(job).encode() + b"\n", stderr))
        status.add_done_callback(lambda task: None if task.cancelled() else tree.disown(pid))
    except BaseException:
        server.stop()
        raise
    return Window({"socket": server.socket, "session": session, "window_id": window_id}, pid, link, status)


def attach_argv(address: Mapping[str, str]) -> list[str]:
    """The command that shows the window in the caller's terminal."""
    return ["tmux", "-S", address["socket"], "attach-session", "-t", f"={address['session']}:{address['window_id']}"]


async def _follow(tree: ProcessTree, server: "_Server", link: socket.socket, job: bytes, stderr: str) -> int:
    loop = asyncio.get_running_loop()
    reply = b""
    with link, suppress(ConnectionError):
        await loop.sock_sendall(link, job)
        while chunk := await loop.sock_recv(link, 16):
            reply += chunk
    if reply:
        return int(reply)
    # With the window gone, nobody can reach a program that ignored the hang-up.
    await tree.end()
    server.stop()
    with suppress(OSError), open(stderr, "ab") as file:
        file.write(b"the tmux window was closed before the node ended\n")
    return _WINDOW_CLOSED


class _Server:
    def __init__(self, program: str, preferred_folder: str) -> None:
        self._program = program
        self._folder, self._listener = _listen(preferred_folder)
        self.socket = os.path.join(self._folder, pane.SERVER_SOCKET)

    def open_window(self, session: str, name: str) -> tuple[str, int]:
        done = self._tmux(
            *("set-option", "-g", "history-limit", str(pane.HISTORY_LINES), ";"),
            *("new-session", "-d", "-s", session, "-n", name, "-x", "160", "-y", "48"),
            *("-P", "-F", "#{window_id} #{pane_pid}", "--", *python_argv(pane.__name__)),
        )
        if done.returncode != 0 or not done.stdout.startswith(b"@"):
            raise WfError(
                "tmux_failed", f"tmux could not open a window: {done.stderr.decode(errors='replace')}".strip()
            )
        window_id, pid = done.stdout.decode().split()
        return window_id, int(pid)

    async def accept(self) -> socket.socket:
        with self._listener:
            # Looks are counted, not seconds, so that time in which wf is suspended is not held against the window.
            for _ in range(_START_SECONDS * _LOOKS_PER_SECOND):
                with suppress(BlockingIOError):
                    link = self._listener.accept()[0]
                    link.setblocking(False)
                    return link
                await asyncio.sleep(1 / _LOOKS_PER_SECOND)
        raise WfError("tmux_failed", f"the tmux window did not start within {_START_SECONDS} s")

    def stop(self) -> None:
        self._listener.close()
        if os.path.exists(self.socket):
            with suppress(WfError):
                self._tmux("kill-server")
        shutil.rmtree(self._folder, ignore_errors=True)

    def _tmux(self, *args: str) -> "subprocess.CompletedProcess[bytes]":
        env = {name: value for name, value in unmarked(os.environ).items() if name not in ("TMUX", "TMUX_PANE")}
        try:
            return subprocess.run(
                [self._program, "-u", "-f", os.devnull, "-S", self.socket, *args],
                cwd="/",
                env=env | {pane.FOLDER_VARIABLE: self._folder, pane.TMUX_VARIABLE: self._program},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                start_new_session=True,
                timeout=_START_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise WfError("tmux_failed", f"cannot run tmux: {error}") from None


def _listen(preferred_folder: str) -> tuple[str, socket.socket]:
    """A private folder with a socket in it. A socket's path is limited to about 100 bytes, hence the alternatives."""
    for parent in (os.path.abspath(preferred_folder), tempfile.gettempdir(), "/tmp"):
        listener, folder = socket.socket(socket.AF_UNIX), None
        try:
            folder = tempfile.mkdtemp(prefix="wf-tmux-", dir=parent)
            listener.bind(os.path.join(folder, pane.RUNNER_SOCKET))
        except OSError:
            listener.close()
            if folder:
                os.rmdir(folder)
        else:
            listener.listen()
            listener.setblocking(False)
            return folder, listener
    raise WfError("tmux_failed", "no temporary folder can hold a socket for tmux")


def _plain(name: str) -> str:
    """tmux expands formats in names, and gives `.`, `:` and `;` meanings of their own."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[-60:] or "node"
