"""The server as a process: its socket, its link, and the timers that it wakes."""

from __future__ import annotations

import gc
import ipaddress
import logging
import socket
import threading
import time
from types import FrameType
from urllib.parse import urlencode

import uvicorn

from wf.errors import WfError
from wf.runs.context import Context
from wf.runs.notifying.sending import send_owed
from wf.runs.resume import EditedByHandError
from wf.runs.triggers.service import Service
from wf.runs.triggers.starting import Starter
from wf.runs.wake import wake_due_runs
from wf.server.app import create_app
from wf.server.guard import Access
from wf.server.rendering import compile_templates
from wf.server.streams import Streams

WAKE_SECONDS = 1.0
NOTICE_SECONDS = 5
WAKE_AFTER_FAILURE_SECONDS = 15.0
SHUTDOWN_SECONDS = 5
OBJECTS_BETWEEN_COLLECTIONS = 50_000
"""At Python's default, looking for garbage takes half the time of reading a large run's log."""

log = logging.getLogger(__name__)


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        advice = "--host and --port choose another address"
        raise WfError("cannot_listen", f"Cannot listen on {host}:{port}: {error}. {advice}.") from error
    # asyncio sets this only on the sockets that it makes itself. Without it, each reply waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_private(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def link_to(listener: socket.socket, token: str) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/?{urlencode({'token': token})}"


def serve_until_stopped(context: Context, listener: socket.socket, access: Access, starter: Starter | None) -> None:
    streams, stopped = Streams(context), threading.Event()

    class Server(uvicorn.Server):
        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            streams.is_closing = True  # uvicorn waits for every response to end, and a stream never would.
            super().handle_exit(sig, frame)

    config = uvicorn.Config(
        create_app(context, access, streams, starter),
        log_level="warning",
        access_log=False,  # The link holds the token.
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    compile_templates()
    gc.freeze()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    for chore in (_wake_timers, _send_notices):
        threading.Thread(target=chore, args=(context, stopped), daemon=True).start()
    if starter:
        Service(starter).serve_until(stopped)
    try:
        Server(config).run([listener])
    finally:
        stopped.set()


def _wake_timers(context: Context, stopped: threading.Event) -> None:
    pause = 0.0
    stuck: dict[str, float] = {}  # When to look again at each run that could not be woken, which costs a scan.
    while not stopped.wait(pause):
        try:
            stuck = {run_id: due for run_id, due in stuck.items() if due > time.monotonic()}
            for run_id, why in wake_due_runs(context, but=stuck).left.items():
                stuck[run_id] = time.monotonic() + WAKE_AFTER_FAILURE_SECONDS
                if not isinstance(why, EditedByHandError):  # That one waits for a person.
                    log.warning("Could not wake run %s: %s", run_id[:8], why.message)
            pause = WAKE_SECONDS
        except Exception as error:  # Whatever went wrong, later timers must still be served.
            log.warning("Could not wake the runs that are due: %s", error)
            pause = WAKE_AFTER_FAILURE_SECONDS


def _send_notices(context: Context, stopped: threading.Event) -> None:
    """On a thread of its own, since a notifier may take its time."""
    while not stopped.wait(NOTICE_SECONDS):
        try:
            send_owed(context)
        except Exception as error:
            log.warning("Could not send the notices that are owed: %s", error)
