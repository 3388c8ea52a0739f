"""The project's instructions for agents: `AGENTS.md`, else `CLAUDE.md`.

They are taken from each folder between the checkout's root and the working directory, and never from outside it.
"""

import codecs
import os
from pathlib import Path

from wf.providers import events
from wf.providers.protocol import AgentRequest, Emit
from wf.providers.settings import text_list

_NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
_MAX_BYTES = 64 * 1024


def project_instructions(request: AgentRequest, emit: Emit) -> list[str]:
    """Sections for the system prompt, the nearest to the working directory last."""
    if "project" not in text_list({**request.settings, **request.options}, "settingSources", ("project",)):
        return []
    cwd = Path(os.path.realpath(request.cwd))
    upwards = [cwd, *cwd.parents]
    root = next((folder for folder in upwards if os.path.exists(folder / ".git")), cwd)
    sections = []
    for folder in upwards[upwards.index(root) :: -1]:
        for path in (folder / name for name in _NAMES):
            if text := _read(path, root, request, emit):
                sections.append(f"The project's instructions, from {path.relative_to(root)}:\n\n{text}")
                break
    return sections


def _read(path: Path, root: Path, request: AgentRequest, emit: Emit) -> str:
    def warn(problem: str) -> None:
        emit(events.warning("project_instructions", f"{path.relative_to(root)} {problem}"))

    if not os.path.isfile(path):
        return ""
    # A link in someone else's branch could otherwise show a private file to an agent that has no tools.
    if not path.resolve().is_relative_to(root):
        warn("is left out: it links to a file outside the checkout")
        return ""
    if request.sandbox and not request.sandbox.policy.may_read(str(path)):
        warn("is left out: the sandbox hides it")
        return ""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        warn(f"is left out: {error.strerror}")
        return ""
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    text = data[:_MAX_BYTES].decode(encoding, "replace").replace("\r\n", "\n").strip()
    if len(data) > _MAX_BYTES:
        warn(f"is cut at {_MAX_BYTES // 1024} KiB")
        text += "\n\n[Cut here. The file has the rest.]"
    return text
