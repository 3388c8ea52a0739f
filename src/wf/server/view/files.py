"""A run's diff and artifacts, cut to what a page can hold."""

from __future__ import annotations

import re
from typing import NamedTuple

from wf.errors import WfError
from wf.host.files.artifacts import list_artifacts, resolve_artifact
from wf.runs.context import Context
from wf.runs.review import Changes, changes_of
from wf.runs.run_files import artifacts_folder
from wf.store.rows import RunRow

MOST_DIFF_LINES = 4000
MOST_FILES = 300
MOST_PREVIEWS = 30
PREVIEW_BYTES = 32_000
"""More than a page shows of a text, so that a secret at the cut is masked whole."""


class FileDiff(NamedTuple):
    name: str
    note: str
    added: int
    removed: int
    lines: list[str]
    lines_left_out: int


class Artifact(NamedTuple):
    path: str
    size: int
    start: str | None
    """None if it is binary, or not previewed."""


class Files(NamedTuple):
    changes: Changes | None
    why_no_changes: str
    diffs: list[FileDiff]
    artifacts: list[Artifact]
    why_no_artifacts: str


def files_of(context: Context, row: RunRow, is_export: bool = False) -> Files:
    """A saved page gets passed around, so it holds nothing from the user's own checkout."""
    changes, artifacts, why_no_changes, why_no_artifacts = None, [], "", ""
    try:
        changes = changes_of(context, row, with_shared=not is_export)
    except WfError as error:
        why_no_changes = error.message
    try:
        artifacts = _artifacts(artifacts_folder(context, row))
    except WfError as error:
        why_no_artifacts = error.message
    diffs = split_patch(changes.patch.decode(errors="replace")) if changes else []
    return Files(changes, why_no_changes, diffs, artifacts, why_no_artifacts)


def split_patch(patch: str) -> list[FileDiff]:
    diffs, room = [], MOST_DIFF_LINES
    for section in re.split(r"(?m)^diff --git ", patch)[1:]:
        header, separator, body = section.partition("\n@@")
        lines = (separator + body).strip("\n").split("\n") if body else []
        signs = [line[:1] for line in lines]
        shown = lines[: min(room, MOST_DIFF_LINES // 4)]
        room -= len(shown)
        diffs.append(
            FileDiff(*_name_and_note(header), signs.count("+"), signs.count("-"), shown, len(lines) - len(shown))
        )
    return diffs


def _name_and_note(header: str) -> tuple[str, str]:
    if moved := re.search(r"(?m)^rename from (.*)\nrename to (.*)$", header):
        return _unquoted(moved[2]), f"renamed from {_unquoted(moved[1])}"
    both = header.partition("\n")[0]  # The same name twice, which may hold spaces.
    marks = {
        "\nnew file mode": "new",
        "\ndeleted file mode": "deleted",
        "\nold mode": "mode",
        "\nGIT binary": "binary",
        "\nBinary files": "binary",
    }
    note = ", ".join(word for mark, word in marks.items() if mark in header)
    return _unquoted(both[len(both) // 2 + 1 :]).removeprefix("b/"), note


def _unquoted(name: str) -> str:
    """Git writes an unusual name as a C string."""
    if not name.startswith('"'):
        return name
    return name[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


def _artifacts(root: str) -> list[Artifact]:
    return [
        Artifact(each["path"], each["size"], _start_of(root, each["path"]) if number < MOST_PREVIEWS else None)
        for number, each in enumerate(list_artifacts(root))
    ]


def _start_of(root: str, path: str) -> str | None:
    try:
        with open(resolve_artifact(root, path), "rb") as file:
            start = file.read(PREVIEW_BYTES)
    except (WfError, OSError):
        return None
    return None if b"\0" in start else start.decode("utf-8-sig", errors="replace")
