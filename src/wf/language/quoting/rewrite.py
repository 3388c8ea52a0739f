"""Replaces each reference in a piece of code with a read of a slot."""

from collections.abc import Callable, Sequence
from typing import Literal, NoReturn

from wf.language.plan import Code
from wf.language.quoting.slots import SlotTable, Span, UnjudgeablePositionError

__all__ = ["UnjudgeablePositionError", "rewrite"]


def _refuse(offset: int, message: str) -> NoReturn:
    raise UnjudgeablePositionError(offset, message)


def rewrite(
    language: Literal["bash", "python", "typescript"],
    written: str,
    spans: Sequence[Span],
    on_unportable: Callable[[int, str], None] = _refuse,
) -> Code:
    """`spans` are the references, in order, by character offsets. Every line keeps its number."""
    if not spans:
        return Code(language, written, written)
    table = SlotTable()
    if language == "bash":
        from wf.language.quoting.bash import rewrite_bash

        text = rewrite_bash(written, spans, table)
    else:
        from wf.language.quoting.scripts import rewrite_script

        text = rewrite_script(language, written, spans, table)
    for offset, message in table.unportable:
        on_unportable(offset, message)
    return Code(language, written, text, tuple(table.slots))
