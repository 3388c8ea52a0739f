"""A run's diff and artifacts, cut to what a page can hold."""

from __future__ import annotations

import base64
import mimetypes
import re
from collections.abc import Sequence
from typing import NamedTuple

from wf.errors import WfError
from wf.host.files.artifacts import list_artifacts, resolve_artifact
from wf.runs.context import Context
from wf.runs.diffs import family_of
from wf.runs.review import Changes, changes_of
from wf.runs.run_files import artifacts_folder
from wf.runs.workspaces import diff_of
from wf.store.rows import RunRow

MOST_DIFF_LINES = 4000
MOST_CHILDREN = 20
MOST_FILES = 300
MOST_PREVIEWS = 30
LONGEST_DOCUMENT = 100_000
"""In characters, of a Markdown artifact."""
PREVIEW_BYTES = 4 * LONGEST_DOCUMENT + 12_000
"""More than a page shows of a text in any script, so that a secret at the cut is masked whole."""
PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""What a browser may show as other than text. SVG and HTML can hold scripts."""
LARGEST_PICTURE = 2_000_000
MOST_PICTURE_BYTES = 8_000_000


class Room:
    """What a page can still take."""

    def __init__(self) -> None:
        self.lines, self.previews, self.picture_bytes = MOST_DIFF_LINES, MOST_PREVIEWS, MOST_PICTURE_BYTES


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
    start: str | None = None
    picture: str | None = None
    """As a `data:` URI, which needs neither the server nor its token."""
    why_unseen: str = ""

    @property
    def is_markdown(self) -> bool:
        return self.path.lower().endswith((".md", ".markdown"))


class Files(NamedTuple):
    row: RunRow
    changes: Changes | None = None
    why_no_changes: str = ""
    diffs: Sequence[FileDiff] = ()
    diffs_by_hand: Sequence[FileDiff] = ()
    notes: Sequence[str] = ()
    """What the reader should know beside the diffs."""
    artifacts: Sequence[Artifact] = ()
    why_no_artifacts: str = ""
    children: Sequence[Files] = ()
    """Of the runs under it that have something to show."""
    children_left_out: int = 0

    @property
    def pictures(self) -> dict[str, str]:
        return {each.path: each.picture for each in self.artifacts if each.picture}


def files_of(context: Context, row: RunRow, is_export: bool = False) -> Files:
    """Of the run and the runs under it. A saved page gets passed around, so it has nothing of the user's checkout."""
    room, children = Room(), []
    own = _files_of_one(context, row, room, is_export)
    descendants = iter(family_of(context, row)[1:])
    for child in descendants:
        # What a child changes in its parent's checkout is in the parent's diff.
        files = _files_of_one(context, child, room, is_export, bool(child.document["workspace"] or child.is_placed))
        if files.diffs or files.artifacts or files.why_no_changes or files.why_no_artifacts:
            children.append(files)
        if len(children) == MOST_CHILDREN:
            break
    return own._replace(children=children, children_left_out=len(list(descendants)))


def files_of_node(context: Context, row: RunRow, path: str, room: Room | None = None) -> Files:
    notes: list[str] = []
    try:
        patch = diff_of(context, row, path, notes.append)
    except WfError as error:
        return Files(row, why_no_changes=error.flagless_message)
    return Files(row, Changes(patch), diffs=split_patch(patch.decode(errors="replace"), room), notes=notes)


def _files_of_one(context: Context, row: RunRow, room: Room, is_export: bool, with_changes: bool = True) -> Files:
    files = Files(row)
    try:
        if with_changes:
            changes = changes_of(context, row, with_shared=not is_export)
            by_hand, diffs = (
                split_patch(each.decode(errors="replace"), room) for each in (changes.by_hand, changes.patch)
            )
            files = files._replace(changes=changes, diffs=diffs, diffs_by_hand=by_hand)
    except WfError as error:
        files = files._replace(why_no_changes=error.flagless_message)
    try:
        return files._replace(artifacts=_artifacts(artifacts_folder(context, row), room))
    except WfError as error:
        return files._replace(why_no_artifacts=error.flagless_message)


def split_patch(patch: str, room: Room | None = None) -> list[FileDiff]:
    diffs, room = [], room or Room()
    for section in re.split(r"(?m)^diff --git ", patch)[1:]:
        header, separator, body = section.partition("\n@@")
        lines = (separator + body).strip("\n").split("\n") if body else []
        signs = [line[:1] for line in lines]
        shown = lines[: min(room.lines, MOST_DIFF_LINES // 4)]
        room.lines -= len(shown)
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


def _artifacts(root: str, room: Room) -> list[Artifact]:
    """Documents first, since they were written to be read."""
    listed = (Artifact(each["path"], each["size"]) for each in list_artifacts(root))
    return [_previewed(root, each, room) for each in sorted(listed, key=lambda each: not each.is_markdown)]


def _previewed(root: str, artifact: Artifact, room: Room) -> Artifact:
    kind = mimetypes.guess_type(f"/{artifact.path}")[0]
    if kind in PICTURES and artifact.size > LARGEST_PICTURE:
        return artifact._replace(why_unseen=f"it is over {LARGEST_PICTURE // 1_000_000} MB")
    if not room.previews or (kind in PICTURES and artifact.size > room.picture_bytes):
        return artifact._replace(why_unseen="the page has no room left")
    try:
        with open(resolve_artifact(root, artifact.path), "rb") as file:
            start = file.read(LARGEST_PICTURE if kind in PICTURES else PREVIEW_BYTES)
    except (WfError, OSError):
        return artifact._replace(why_unseen="it cannot be read")
    if b"\0" not in start:  # Whatever its name, a text is shown as text, where its secrets are masked.
        room.previews -= 1
        return artifact._replace(start=start.decode("utf-8-sig", errors="replace"))
    if kind not in PICTURES:
        return artifact._replace(why_unseen="it is not text")
    room.previews -= 1
    room.picture_bytes -= len(start)
    return artifact._replace(picture=f"data:{kind};base64,{base64.b64encode(start).decode()}")
