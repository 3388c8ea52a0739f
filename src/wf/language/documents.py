"""Reads text and YAML files, and points at places inside them."""

from __future__ import annotations

import os
import stat
from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple

from wf.errors import WorkflowError
from wf.language import limits
from wf.language.diagnostics import Findings, Reporter, render_errors
from wf.language.parsing.cache import parse_cached
from wf.language.parsing.tree import Tree, UnreadableError
from wf.language.plan import Json

LONGEST_SOURCE_LINE = 300


class Document:
    """A file's text, with LF line ends, and its parse if it is YAML."""

    def __init__(self, path: str, text: str, tree: Tree | None = None) -> None:
        self.path, self.text = path, text
        self.tree = tree or Tree(None, 0, [])
        self._line_starts: list[int] = []

    def locate(self, offset: int) -> tuple[int, int, str]:
        """The line, column and source line of a character."""
        if not self._line_starts:
            self._line_starts = [0, *accumulate(len(line) + 1 for line in self.text.split("\n"))]
        line = bisect_right(self._line_starts, min(offset, len(self.text)))
        start, end = self._line_starts[line - 1], self._line_starts[line] - 1
        return line, offset - start + 1, self.text[start : min(end, start + LONGEST_SOURCE_LINE)]

    def at_offset(self, offset: int) -> Where:
        return Where(self, offset=offset)


class Where(NamedTuple):
    """A place in a document. It stays a path until something is reported there, so making one costs little."""

    document: Document
    path: tuple[str | int, ...] = ()
    on_key: bool = False
    span: tuple[str, int, int] | None = None
    offset: int | None = None

    def at(self, *steps: str | int) -> Where:
        return Where(self.document, self.path + steps)

    def key(self, *steps: str | int) -> Where:
        return Where(self.document, self.path + steps, True)

    def inside(self, value: str, start: int, end: int) -> Where:
        """`value[start:end]`, where `value` is the string at this place."""
        return Where(self.document, self.path, False, (value, start, end))

    def locate(self) -> tuple[int, int, str]:
        offset = self._follow_path() if self.offset is None else self.offset
        return self.document.locate(self._find_span(offset, *self.span) if self.span else offset)

    def _follow_path(self) -> int:
        """Where the path leads, or as far along it as the file goes."""
        marks, key_offset = self.document.tree.marks, None
        for step in self.path:
            children = marks[1] if isinstance(marks, tuple) else None
            if isinstance(children, dict) and step in children:
                key_offset, marks = children[step]
            elif isinstance(children, list) and isinstance(step, int) and step < len(children):
                key_offset, marks = None, children[step]
            else:
                break
        else:
            if self.on_key and key_offset is not None:
                return int(key_offset)
        return int(marks[0] if isinstance(marks, tuple) else marks)

    def _find_span(self, scalar_offset: int, value: str, start: int, end: int) -> int:
        """Quoting and indentation shift the text, so look for the same occurrence of it in the source."""
        if value is self.document.text:
            return start
        token, found = value[start:end], scalar_offset - 1
        for _ in range(value.count(token, 0, start) + 1):
            if (found := self.document.text.find(token, found + 1)) < 0:
                return scalar_offset
        return found


def read_bytes(path: str) -> bytes:
    """Raises UnreadableError."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise UnreadableError("unreadable", "this is not a regular file", "give the path of a file")
        with open(path, "rb") as file:
            return within_size_limit(file.read(limits.FILE_BYTES + 1))
    except OSError as error:
        message = f"the file cannot be read: {error.strerror}"
        raise UnreadableError("unreadable", message, "check its path and permissions") from None


def within_size_limit(data: bytes) -> bytes:
    if len(data) > limits.FILE_BYTES:
        message = f"the file is over the size limit of {limits.FILE_BYTES >> 20} MiB"
        raise UnreadableError("limit", message, "split it, or move data into files that the nodes read")
    return data


def decode(data: bytes) -> str:
    """UTF-8 without its BOM, with LF line ends. Raises UnreadableError."""
    fix = "save the file as UTF-8"
    if b"\0" in data:
        raise UnreadableError("encoding", "the file is not UTF-8 text: it holds NUL bytes, as UTF-16 does", fix)
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        message = f"the file is not valid UTF-8: byte 0x{error.object[error.start]:02X} is from another encoding"
        offset, text = len(error.object[: error.start].decode()), error.object.decode(errors="replace")
        raise UnreadableError("encoding", message, fix, offset, text) from None


def parse_document(path: str, data: bytes, home: str | None) -> Document:
    """Parse YAML, through the cache under `home` if one is given. Raises UnreadableError."""
    text = decode(data)
    try:
        return Document(path, text, parse_cached(text, home))
    except UnreadableError as error:
        error.text = text
        raise


def report_unreadable(report: Reporter, path: str, error: UnreadableError) -> None:
    report.error(Document(path, error.text).at_offset(error.offset), error.code, error.message, error.fix)


def report_misreads(report: Reporter, document: Document) -> None:
    for key, offset in document.tree.duplicates:
        message = f"the key `{key}` is repeated, so its earlier value is lost"
        report.strict(document.at_offset(offset), "duplicate_key", message, "keep one, or start a new item with `- `")
    for message, fix, offset in document.tree.surprises:
        report.warning(document.at_offset(offset), "misread_value", message, fix)


def load_yaml_file(path: str | os.PathLike[str]) -> Json:
    """The value of any YAML file, read by the same rules as a workflow. Raises WorkflowError."""
    path = os.path.abspath(path)
    report, value = Reporter(Findings(os.getcwd())), None
    try:
        document = parse_document(path, read_bytes(path), None)
        report_misreads(report, document)
        value = document.tree.value
    except UnreadableError as error:
        report_unreadable(report, path, error)
    if report.findings.error_count:
        raise WorkflowError(render_errors(report.findings.in_order()))
    return value
