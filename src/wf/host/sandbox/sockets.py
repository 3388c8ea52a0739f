"""Unix sockets between wf and a sandbox: at paths of any length, carrying descriptors, and served until closed."""

import asyncio
import os
import socket
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

_MOST_DESCRIPTORS = 64
_PAUSE_SECONDS = 0.1

Handler = Callable[[socket.socket], Coroutine[Any, Any, None]]


class Servers:
    """Serves listening sockets. Closing it ends every connection too."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def serve(self, listener: socket.socket, handle: Handler) -> None:
        listener.setblocking(False)
        self._start(listener, self._accept(listener, handle))

    def serve_path(self, path: str, handle: Handler) -> None:
        listener = socket.socket(socket.AF_UNIX)
        with shortened(path) as address:
            listener.bind(address)
        listener.listen()
        self.serve(listener, handle)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start(self, owned: socket.socket, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: owned.close())

    async def _accept(self, listener: socket.socket, handle: Handler) -> None:
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:
                await asyncio.sleep(_PAUSE_SECONDS)  # Out of descriptors, until some connection ends.
            else:
                self._start(connection, handle(connection))


@contextmanager
def shortened(path: str) -> Iterator[str]:
    """A socket's address holds about 100 bytes, and WF_HOME can be longer."""
    if not os.path.isdir("/proc/self/fd"):
        yield path
        return
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{os.path.basename(path)}"
    finally:
        os.close(folder)


async def receive(connection: socket.socket) -> tuple[bytes, list[int]]:
    """One short message and its descriptors. Empty once the other side has gone."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(connection)
    with suppress(ConnectionError):
        data, descriptors, _, _ = socket.recv_fds(connection, 64, _MOST_DESCRIPTORS)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return data, descriptors
    return b"", []
