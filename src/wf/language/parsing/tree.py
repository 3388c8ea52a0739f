"""A parsed YAML file: plain values, and beside them where each one was written."""

from typing import Any, NamedTuple, TypeAlias

from wf.language.plan import Json

Marks: TypeAlias = Any
"""Character offsets in the shape of a value: `offset` for a scalar, `(offset, [marks])` for a list, and
`(offset, {key: (key's offset, marks)})` for a mapping. They are builtins so that `marshal` can cache them."""


class Tree(NamedTuple):
    value: Json
    marks: Marks
    duplicates: list[tuple[str, int]]
    """Each repeated key, with the offset of the repeat. The last value stands."""
    surprises: tuple[tuple[str, str, int], ...] = ()
    """A message, a fix and an offset for each value that its author may have meant otherwise."""


class UnreadableError(Exception):
    """A file that cannot be read, decoded or parsed. `offset` counts characters of `text`."""

    def __init__(self, code: str, message: str, fix: str, offset: int = 0, text: str = "") -> None:
        super().__init__(message)
        self.code, self.message, self.fix, self.offset, self.text = code, message, fix, offset, text
