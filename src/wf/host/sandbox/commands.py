"""wf's side of `resident`. Only numbers and descriptors come back from it, since an agent may have taken it over."""

import asyncio
import errno
import marshal
import os
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from wf.host.processes.origin import brand
from wf.host.sandbox.mechanism import python_script
from wf.host.sandbox.sockets import receive

_PATIENCE_SECONDS = 2


class Command:
    """A command that runs inside. Cancelling `wait` kills it."""

    def __init__(self, resident: "Resident", connection: socket.socket, program: str) -> None:
        self._resident, self._connection, self._program = resident, connection, program

    async def wait(self) -> int:
        """The exit status, or 128 + n after signal n. Call it once. Raises OSError if the command could not start."""
        status, descriptors = await self._resident.answer(self._connection, self._program)
        for descriptor in descriptors:
            os.close(descriptor)
        return status

    def kill(self) -> None:
        """Kills it and its descendants, but not what earlier commands left running."""
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)
            # A command can stop the process that would kill it. The wait must end all the same.
            asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, self._give_up)

    def _give_up(self) -> None:
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RD)


class Resident:
    """Started when first needed, and again if a command has killed it."""

    def __init__(self, prefix: Sequence[str], env: Mapping[str, str], folder: str) -> None:
        self._argv, self._env, self._folder = [*prefix, *python_script("resident.py")], env, folder
        self._processes: list[subprocess.Popen[bytes]] = []
        self._requests: socket.socket | None = None
        self._errors: int | None = None

    async def start(self, argv: Sequence[str], cwd: str, env: Mapping[str, str], output: int) -> Command:
        return Command(self, await self._ask(("run", list(argv), cwd, dict(env)), output), argv[0])

    async def open(self, path: str, flags: int) -> int:
        _, descriptors = await self.answer(await self._ask(("open", path, flags)), path)
        for extra in descriptors[1:]:
            os.close(extra)
        if not descriptors:
            raise OSError(errno.EIO, "The sandbox opened nothing", path)
        return descriptors[0]

    async def answer(self, connection: socket.socket, subject: str) -> tuple[int, list[int]]:
        with connection:
            data, descriptors = await receive(connection)
        if not data.removeprefix(b"-").isdigit():
            said = os.pread(self._errors, 500, 0).decode(errors="replace").strip() if self._errors else ""
            raise OSError(errno.EIO, f"The sandbox ended before it answered{said and ': '}{said}")
        if (number := int(data[:5])) < 0:
            raise OSError(-number, os.strerror(-number), subject)
        return number, descriptors

    async def close(self) -> None:
        """What commands left in the background lives on."""
        if self._requests:
            self._requests.close()
        if self._errors:
            os.close(self._errors)
        self._requests = self._errors = None
        for process in self._processes:
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    while process.poll() is None:
                        await asyncio.sleep(0.002)
            if process.poll() is None:
                process.kill()
                process.wait()

    async def _ask(self, request: tuple[Any, ...], *descriptors: int) -> socket.socket:
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                try:
                    socket.send_fds(self._requests or self._launch(), [b"."], [theirs.fileno(), *descriptors])
                except ConnectionError:
                    socket.send_fds(self._launch(), [b"."], [theirs.fileno(), *descriptors])
            ours.setblocking(False)
            message = marshal.dumps(request)
            with suppress(ConnectionError):  # `answer` says why.
                await asyncio.get_running_loop().sock_sendall(ours, len(message).to_bytes(4) + message)
        except BaseException:
            ours.close()
            raise
        return ours

    def _launch(self) -> socket.socket:
        if self._requests:
            self._requests.close()
        self._errors = self._errors or tempfile.mkstemp(prefix="errors-", dir=self._folder)[0]
        self._requests, theirs = socket.socketpair()
        self._requests.setblocking(False)
        with theirs:
            self._processes.append(
                subprocess.Popen(
                    self._argv,
                    cwd="/",
                    env=self._env,
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=self._errors,
                    start_new_session=True,
                )
            )
        brand(self._processes[-1].pid, self._env)
        return self._requests
