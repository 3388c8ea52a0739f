"""Code and terminal output as coloured HTML. All text is escaped, and a colour is a class, so it follows the theme."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from typing import Any

from markupsafe import Markup, escape

from wf.host.secrets import Masker

LONGEST_LEXED_LINE = 500
"""Some lexers take quadratic time over a line."""
TOKEN_COLOURS = (
    ("Token.Comment", "grey"),
    ("Token.Keyword", "magenta"),
    ("Token.Literal.String", "cyan"),
    ("Token.Literal.Number", "yellow"),
    ("Token.Name.Function", "blue"),
    ("Token.Name.Class", "blue"),
    ("Token.Name.Tag", "blue"),
    ("Token.Generic.Inserted", "green"),
    ("Token.Generic.Deleted", "red"),
    ("Token.Generic.Subheading", "grey"),
)
TERMINAL_COLOURS = ("grey", "red", "green", "yellow", "blue", "magenta", "cyan", "")


def terminal(text: str, masker: Masker) -> Markup:
    """Escape codes become colours, or are dropped."""
    if "\x1b" not in text:
        return escape(masker.mask(text))
    from rich.text import Text

    decoded = Text.from_ansi(re.sub(r"\r\n?", "\n", text))  # Or what a carriage return overwrites would be lost.
    plain, pieces, at = decoded.plain, [], 0
    if (masked := masker.mask(plain)) != plain:  # Codes in the middle of a secret have hidden it until now.
        return escape(masked)
    for start, end, style in decoded.spans:
        pieces += [escape(plain[at:start]), _coloured(plain[start:end], _classes_of(style))]
        at = end
    return Markup().join([*pieces, plain[at:]])


def _classes_of(style: Any) -> str:
    from rich.color import ColorSystem

    colour = style.color if style.transparent_background else style.bgcolor
    number = colour.downgrade(ColorSystem.STANDARD).number if colour else None
    name = "" if number is None else TERMINAL_COLOURS[number % 8]
    return f"{name or 'grey' * bool(style.dim)} {'bold' * bool(style.bold)}".strip()


def code(text: str, language: str) -> Markup:
    return Markup("\n").join(_lines(text.split("\n"), _lexer(language, is_file=False)))


def diff_lines(lines: Sequence[str], path: str) -> Iterator[tuple[str, Markup]]:
    """Each line's class, and its text in the colours of the file's language."""
    lexer = _lexer(os.path.basename(path), is_file=True)
    for is_code, group in groupby(lines, lambda line: line.startswith(("+", "-", " "))):
        stretch = list(group)
        if is_code:
            for line, html in zip(stretch, _lines([each[1:] for each in stretch], lexer), strict=True):
                yield {"+": "added", "-": "removed"}.get(line[0], ""), escape(line[0]) + html
        else:
            yield from (("hunk", escape(line)) for line in stretch)


@lru_cache(1024)
def _lexer(name: str, is_file: bool) -> Any:
    from pygments.lexers import get_lexer_by_name, get_lexer_for_filename

    with suppress(ValueError):
        return get_lexer_for_filename(name) if is_file else get_lexer_by_name(name)
    return None


def _lines(lines: Sequence[str], lexer: Any) -> list[Markup]:
    text = "\n".join(lines) + "\n"
    can_lex = lexer is not None and max(map(len, lines)) <= LONGEST_LEXED_LINE
    tokens = list(lexer.get_tokens_unprocessed(text)) if can_lex else []
    if "".join(value for _, _, value in tokens) != text:  # A reviewer must see the very text, whatever a lexer does.
        return [escape(line) for line in lines]
    rows: list[list[Markup]] = [[]]
    for colour, run in groupby(tokens, lambda token: _colour_of(token[1])):
        first, *others = (_coloured(piece, colour) for piece in "".join(token[2] for token in run).split("\n"))
        rows[-1].append(first)
        rows += [[each] for each in others]
    return [Markup().join(row) for row in rows[:-1]]


@lru_cache(1024)
def _colour_of(kind: object) -> str:
    return next((colour for prefix, colour in TOKEN_COLOURS if str(kind).startswith(prefix)), "")


def _coloured(text: str, classes: str) -> Markup:
    return Markup('<i class="ink {}">{}</i>').format(classes, text) if classes and text else escape(text)
