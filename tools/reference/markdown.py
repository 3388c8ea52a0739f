"""Tables, and the marked part of a page that holds them."""

from collections.abc import Sequence

NOTHING = "—"


class GenerationError(Exception):
    """The reference cannot be built as things stand."""


def code(text: str) -> str:
    return f"`{text}`"


def table(header: Sequence[str], rows: Sequence[Sequence[str]], *, padded: bool = True) -> str:
    """Pad a table whose cells are short. With sentences in them, padding makes every edit touch every line."""
    cells = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) if padded else 0 for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * max(3, width) for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def replace_between_markers(page: str, name: str, generated: str) -> str:
    """`page` with new text between its two marker comments, and the rest untouched."""
    begin, end = f"<!-- BEGIN GENERATED {name} -->", f"<!-- END GENERATED {name} -->"
    for marker in (begin, end):
        if page.count(marker) != 1:
            raise GenerationError(f"{marker} must appear once, not {page.count(marker)} times")
    if page.index(end) < page.index(begin):
        raise GenerationError(f"{end} comes before {begin}")
    return f"{page[: page.index(begin)]}{begin}\n\n{generated}\n\n{page[page.index(end) :]}"
