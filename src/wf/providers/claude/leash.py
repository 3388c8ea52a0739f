"""Holds Claude Code before its next request once wf has died.

Until the guardian's sweep it would go on alone, and pay for requests whose tool calls nobody is there to permit. Its
hook opens a named pipe, which returns at once while wf has the other end open, and otherwise blocks.
"""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wf.language.plan import Json


@contextmanager
def leash(scratch: Path) -> Iterator[None]:
    os.mkfifo(scratch / "leash", 0o600)
    pipe = os.open(scratch / "leash", os.O_RDWR)
    try:
        yield
    finally:
        os.close(pipe)


def leash_hooks(scratch: Path) -> Json:
    # Claude Code must end before the hook does. A hook that fails would have its say in the conversation.
    command = f"trap '' TERM; true < {shlex.quote(str(scratch / 'leash'))} || true"
    return {"PostToolBatch": [{"hooks": [{"type": "command", "command": command}]}]}
