"""Carries `wf report` out of a sandbox, where the store is hidden. The socket takes reports and nothing else."""

import asyncio
import json
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

from wf.errors import WfError
from wf.host.sandbox.sockets import shortened

_MOST_BYTES = 16 * 2**20


class Report(NamedTuple):
    """It comes from the agent: the receiver must check that `run` and `node` name the attempt's own node."""

    run: str
    node: str
    result: dict[str, Any]
    """`status`, and `data` if there is any."""


Receiver = Callable[[Report], Awaitable[None]]
"""Raises WfError to turn the report down, which `send` raises again inside."""


def send(path: str, report: Report) -> None:
    try:
        with socket.socket(socket.AF_UNIX) as connection, shortened(path) as address:
            connection.connect(address)
            connection.sendall(json.dumps(report).encode())
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as answer:
                refusal = json.load(answer)
    except (OSError, ValueError):
        raise WfError(
            "report_ignored", f"'{report.node}' is no longer running, so the report changed nothing."
        ) from None
    if refusal:
        raise WfError(*refusal)


async def answer(receiver: Receiver, connection: socket.socket) -> None:
    loop, message = asyncio.get_running_loop(), bytearray()
    with suppress(OSError):
        while len(message) <= _MOST_BYTES and (chunk := await loop.sock_recv(connection, 2**16)):
            message += chunk
        refusal = None
        try:
            await receiver(_parsed(message))
        except WfError as error:
            refusal = [error.code, error.message]
        await loop.sock_sendall(connection, json.dumps(refusal).encode())


def _parsed(message: bytearray) -> Report:
    with suppress(ValueError, RecursionError):
        match json.loads(message):
            case [str(run), str(node), {"status": "done" | "failed", **rest} as result] if set(rest) <= {"data"}:
                return Report(run, node, dict(result))
    raise WfError("bad_usage", "A report names a run and a node, and has the status `done` or `failed`.")
