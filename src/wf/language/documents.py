"""A file's text and parse, and places inside it. Any path into a parsed value leads back to a line and a column."""

from __future__ import annotations

from bisect import bisect_right
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

from wf.language.plan import Json

LONGEST_SOURCE_LINE = 300

Marks: TypeAlias = Any
"""Character offsets in the shape of a value: `offset` for a scalar, `(offset, [marks])` for a list, and
`(offset, {key: (key's offset, marks)})` for a mapping. They are builtins so that `marshal` can cache them."""


class Tree(NamedTuple):
    value: Json
    marks: Marks
    duplicates: list[tuple[str, int]]
    """Each repeated key, with the offset of the repeat. The last value stands."""
    misreads: tuple[tuple[str, str, int], ...] = ()
    """A message, a fix and an offset for each value that its author may have meant otherwise."""


class UnreadableError(Exception):
    """A file that cannot be read, decoded or parsed. `offset` counts characters of `text`."""

    def __init__(self, code: str, message: str, fix: str, offset: int = 0, text: str = "") -> None:
        super().__init__(message)
        self.code, self.message, self.fix, self.offset, self.text = code, message, fix, offset, text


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
