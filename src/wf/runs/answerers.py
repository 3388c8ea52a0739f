"""Who is behind a request that only a person may make. A step is the author's code, and may stand in for one."""

from __future__ import annotations

import os
import pwd
import socket
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from wf.errors import RefusedError
from wf.host.processes.origin import role_of
from wf.runs.context import Context

CLIENT: ContextVar[tuple[str, int] | None] = ContextVar("client", default=None)
"""The address that the HTTP request being served came from."""


def answerer(context: Context, what: str) -> dict[str, Any]:
    """As the log records them. Raises RefusedError for an agent. `what` completes "only a person may"."""
    client = CLIENT.get()
    if client is None:
        pids = [os.getpid()]
    else:
        from wf.host.processes.peers import processes_at

        if not (pids := list(processes_at(*client))):
            return {"role": "person", "user": None, "host": client[0]}
    roles = {role_of(pid, context.store.database.name) for pid in pids}
    if "agent" in roles:
        problem = f"This request comes from an agent's process, and only a person may {what}"
        raise RefusedError("agent_refused", f"{problem}. Finish your own task, and say in your answer what is needed.")
    return {"role": "step" if "step" in roles else "person", "user": _user(pids[0]), "host": socket.gethostname()}


def _user(pid: int) -> str:
    uid = os.getuid()
    if pid != os.getpid():
        import psutil

        with suppress(psutil.Error):
            uid = psutil.Process(pid).uids().real
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
