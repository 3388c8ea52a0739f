"""Results go to stdout, and everything else to stderr. Text from nodes and models reaches a terminal as text only."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TextIO

import click

_ESCAPES = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
STATE_COLOURS = {
    "completed": "green",
    "failed": "red",
    "abandoned": "red",
    "cancelled": "magenta",
    "paused": "yellow",
    "waiting": "yellow",
    "warning": "yellow",
    "retrying": "yellow",
    "running": "cyan",
    "started": "cyan",
}


def harmless(text: str) -> str:
    """Without the control characters that could move the cursor, retitle the window or hide words."""
    return text if text.isprintable() else re.sub(_ESCAPES, "", text)


def say(text: str) -> None:
    """A closed stderr must not stop a run."""
    try:
        sys.stderr.write(harmless(text) + "\n")
        sys.stderr.flush()
    except (OSError, ValueError):
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Send the rest nowhere. Otherwise Python would fail to flush it on the way out, and change the exit code."""
    with suppress(OSError, ValueError), open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def show(text: str = "") -> None:
    """A line of a result. It may hold `painted` parts, so the caller makes the others harmless."""
    encoding = sys.stdout.encoding
    click.echo(text.encode(encoding, "replace").decode(encoding))


def painted(state: str) -> str:
    return click.style(state, fg=STATE_COLOURS[state]) if state in STATE_COLOURS else click.style(state, dim=True)


def print_json(document: object) -> None:
    import json

    sys.stdout.write(json.dumps(document, indent=2 if sys.stdout.isatty() else None, check_circular=False) + "\n")


def print_bytes(chunks: Iterable[bytes], end_line: bool = False) -> None:
    """`end_line` adds the newline that a node's output lost, unless there was no output."""
    sys.stdout.flush()
    wrote = False
    for chunk in chunks:
        wrote |= bool(sys.stdout.buffer.write(chunk))
    if wrote and end_line:
        sys.stdout.buffer.write(b"\n")
    sys.stdout.buffer.flush()


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]], state_column: int | None = None) -> None:
    """Columns that are empty in every row are left out."""
    cells = [[harmless(cell) for cell in row] for row in rows]
    used = [column for column in range(len(header)) if any(row[column] for row in cells)]
    widths = {column: max(len(row[column]) for row in (header, *cells)) for column in used}
    show(click.style("  ".join(header[column].ljust(widths[column]) for column in used).rstrip(), bold=True))
    for row in cells:
        shown = {column: painted(row[column]) if column == state_column else row[column] for column in used}
        show("  ".join(shown[column] + " " * (widths[column] - len(row[column])) for column in used).rstrip())
