"""Slots, the numbered stand-ins for references in code, and the text edits that the three rewriters share."""

from collections.abc import Sequence
from typing import TypeAlias

from wf.errors import WorkflowError
from wf.language.plan import Ref, Slot

Span: TypeAlias = tuple[int, int, Ref]
Edit: TypeAlias = tuple[int, int, str]


class UnjudgeablePositionError(WorkflowError):
    """A reference sits where its value could not be kept as data. `offset` is where the reference starts."""

    def __init__(self, offset: int, message: str) -> None:
        super().__init__(message)
        self.offset = offset


class SlotTable:
    """Numbers the distinct references of one piece of code."""

    def __init__(self) -> None:
        self.slots: list[Slot] = []
        self.unportable: list[tuple[int, str]] = []
        """The offset and problem of each reference that was rewritten, but that some versions of bash would run."""
        # Named tuples compare as plain tuples, so `$INPUTS.DOCS_DIR` would otherwise equal `$DOCS_DIR`.
        self._indexes: dict[tuple[type, Ref], int] = {}

    def index(self, ref: Ref, numeric: bool = False) -> int:
        index = self._indexes.setdefault((type(ref), ref), len(self.slots))
        if index == len(self.slots):
            self.slots.append(Slot(ref, numeric))
        elif numeric:
            self.slots[index] = Slot(ref, numeric)
        return index


def apply_edits(text: str, edits: Sequence[Edit]) -> str:
    """Replaces ranges that do not overlap."""
    pieces = []
    done = 0
    for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [text[done:start], replacement]
        done = end
    return "".join(pieces) + text[done:]


def run_before(text: str, position: int, character: str) -> int:
    """How many times `character` stands directly before `position`."""
    start = position
    while start and text[start - 1] == character:
        start -= 1
    return position - start


def is_escaped(text: str, position: int) -> bool:
    return run_before(text, position, "\\") % 2 == 1
