"""Holds Codex before each model request.

Its protocol has no such point, but its hooks do. This one waits for a line on a named pipe, and Codex announces it as
it starts, so wf decides between the announcement and the line.
"""

import json
import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from wf.language.plan import Json

_LONGEST_HOLD_SECONDS = 7 * 86_400


class Gate:
    def __init__(self, path: str, pipe: int) -> None:
        self._pipe = pipe
        self._command = shlex.join(("/bin/sh", "-c", 'read line < "$0"', path))

    def arguments(self) -> tuple[str, ...]:
        command = json.dumps(self._command, ensure_ascii=False)
        hook = f'{{type="command", command={command}, timeout={_LONGEST_HOLD_SECONDS}}}'
        return "-c", f"hooks.PreModelRequest=[{{hooks=[{hook}]}}]"

    def trust(self, listed: Mapping[str, Json]) -> dict[str, Json]:
        """From the answer to `hooks/list`, the `hooks.state` that lets this hook run, and no other."""
        hooks = (hook for folder in listed["data"] for hook in folder["hooks"] if hook.get("command") == self._command)
        return {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in hooks}

    @staticmethod
    def is_reached(method: str, params: Mapping[str, Json]) -> bool:
        run = params["run"] if method == "hook/started" else {}
        return (run.get("eventName"), run.get("source")) == ("preModelRequest", "sessionFlags")

    def let_through(self) -> None:
        os.write(self._pipe, b"\n")


@contextmanager
def open_gate(folder: Path) -> Iterator[Gate]:
    """Closing it lets a waiting request go, so end Codex first."""
    path = str(folder / "gate")
    os.mkfifo(path, 0o600)
    # Opened both ways, the pipe keeps a line for a hook that has yet to open it.
    pipe = os.open(path, os.O_RDWR)
    try:
        yield Gate(path, pipe)
    finally:
        os.close(pipe)
