"""Rewrites the references in bash as expansions of shell variables.

Bash does not scan what a variable expands to, so the position only decides which quotes go around the expansion. While
the text is worked on, each reference is a placeholder: its number between NULs, which bash source cannot hold.
"""

import re
from collections.abc import Sequence
from itertools import islice
from typing import NoReturn

from wf.language.plan import VariableRef
from wf.language.quoting.bash_outline import Backticks, Heredoc, Region, is_understood, outline
from wf.language.quoting.bash_uses import parameter_operator, typed_variables, use_at
from wf.language.quoting.program import shell_variable
from wf.language.quoting.slots import (
    Edit,
    SlotTable,
    Span,
    UnjudgeablePositionError,
    apply_edits,
    is_escaped,
    run_before,
)

_PLACEHOLDER = re.compile(r"\0(\d+)\0")
_EXPANSION_IN_HEREDOC = re.compile(r"\\.|\$\$|\$\{\w+\}|(?P<opener>\$[({\[]|`)", re.DOTALL)
_CLOSERS = {"$(": r"\)", "${": r"\}", "$[": r"\]", "`": "`"}
_MOST_CLOSERS_TRIED = 200

_UNCLEAR = (
    "follows a quote or substitution whose end cannot be found: check the quotes before it, or assign it to a "
    "variable at the top of the script and use that"
)
_ELEMENT = "is declared into an array, where some versions of bash would evaluate it"
_REFUSALS = {
    "name": "is used as a variable's name, which bash would evaluate: use a fixed name and make this its value",
    "array": "is assigned to an array as a whole, which bash would evaluate: write it as an element, name=(...)",
    "range": "is in a {from..to} range, which bash expands before any value: use `seq` or `for ((...))`",
}


def rewrite_bash(written: str, spans: Sequence[Span], table: SlotTable) -> str:
    if "\0" in written:
        raise UnjudgeablePositionError(spans[0][0], "the script holds a NUL character, which bash cannot: remove it")
    source = apply_edits(written, [(start, end, f"\0{number}\0") for number, (start, end, _) in enumerate(spans)])
    rewriter = _Rewriter(written, spans, table)
    # What is still a placeholder was in a comment or escaped.
    return _PLACEHOLDER.sub(rewriter.as_written, rewriter.script(source, numeric=False))


class _Rewriter:
    """`numeric` is passed down wherever the text is itself a part of some arithmetic."""

    def __init__(self, written: str, spans: Sequence[Span], table: SlotTable) -> None:
        self._written = written
        self._spans = spans
        self._table = table
        self._variables = typed_variables(written)

    def as_written(self, placeholder: re.Match[str]) -> str:
        start, end, _ = self._spans[int(placeholder[1])]
        return self._written[start:end]

    def script(self, source: str, numeric: bool) -> str:
        root, islands = outline(source)
        edits: list[Edit] = []
        elsewhere: set[int] = set()
        for island in islands:
            if isinstance(island, Heredoc) and (named := _PLACEHOLDER.search(source, *island.word)):
                self._refuse(named, "is a heredoc's delimiter: use a fixed word there")
            inside = list(_PLACEHOLDER.finditer(source, *(island.body if isinstance(island, Heredoc) else island)))
            if not inside:
                continue
            elsewhere.update(found.start() for found in inside)
            path = root.path_to(island.start)
            uses = self._uses(source, path if isinstance(island, Backticks) else path[:-1], island.start, inside[0])
            is_numeric = numeric or bool(uses)
            if isinstance(island, Heredoc):
                edits += self._heredoc(source, island, is_numeric)
            else:
                text = self._backticks(source[island.start : island.end], path[-1].kind == "double", is_numeric)
                edits.append((island.start, island.end, text))
        for found in _PLACEHOLDER.finditer(source):
            if found.start() not in elsewhere:
                edits += self._reference(source, root.path_to(found.start()), found, numeric)
        return apply_edits(source, edits)

    def _reference(self, source: str, path: list[Region], found: re.Match[str], numeric: bool) -> list[Edit]:
        start, end = found.span()
        if not is_understood(path, start):
            self._refuse(found, _UNCLEAR)
        if path[-1].kind == "single" and _is_default_in_quotes(path[:-1]):
            path = path[:-1]
        kind = path[-1].kind
        if kind == "comment" or (kind not in ("single", "ansi") and is_escaped(source, start)):
            return []
        uses = self._uses(source, path, start, found)
        read = self._read(found, numeric or bool(uses))
        if kind == "single":
            return [(start, end, f"'\"{read}\"'")]
        if kind == "ansi":
            return [(start, end, "\\" * is_escaped(source, start) + f"'\"{read}\"$'")]
        if kind == "double" or "arithmetic" in uses or _is_default_in_quotes(path):
            return [_expansion(source, found, read)]
        if _is_replacement(path[-1], start):
            # Before 4.3 bash keeps quotes here as text, and since 5.2 it reads an unquoted `&` as the match.
            return [_expansion(source, found, f'${{0+"{read}"}}')]
        return [_expansion(source, found, f'"{read}"')]

    def _uses(self, source: str, path: list[Region], position: int, found: re.Match[str]) -> set[str]:
        """The ways, other than as text, in which the regions of a path use a position."""
        uses: set[str] = {use_at(region, position, source, self._variables) for region in path}
        for use, problem in _REFUSALS.items():
            if use in uses:
                self._refuse(found, problem)
        if "element" in uses:
            self._table.unportable.append(self._about(found, _ELEMENT))
        return uses - {"text", "element"}

    def _read(self, found: re.Match[str], numeric: bool) -> str:
        # A function exported to another shell does not take the variable along. It must not see empty text instead.
        ref = self._spans[int(found[1])][2]
        name = shell_variable(self._table.index(ref, numeric))
        # In `${s:offset:length}`, bash 3.2 pairs every `?` with a `:`, even this one. So it gets one of its own.
        required = "?wf:unset" if numeric else "?"
        if isinstance(ref, VariableRef):
            return f"${{{name}-${{{ref.name}{required}}}}}"
        return f"${{{name}{required}}}"

    def _backticks(self, text: str, in_quotes: bool, numeric: bool) -> str:
        escape = r'\\([\\`$"])' if in_quotes else r"\\([\\`$])"
        command = self.script(re.sub(escape, r"\1", text[1:-1]), numeric)
        return "`" + re.sub(r"[\\`]", r"\\\g<0>", command) + "`"

    def _heredoc(self, source: str, heredoc: Heredoc, numeric: bool) -> list[Edit]:
        body = source[slice(*heredoc.body)]
        if not heredoc.quoted:
            return [(*heredoc.body, self._expanding_body(body, numeric))]
        # Nothing expands in a quoted heredoc, so it becomes an unquoted one in which all else is escaped.
        delimiter = "WF_END"
        while delimiter in source:
            delimiter += "_"
        body = _PLACEHOLDER.sub(lambda found: self._read(found, numeric), re.sub(r"[\\$`]", r"\\\g<0>", body))
        is_terminated = heredoc.body[1] < len(source)
        return [(*heredoc.word, delimiter), (*heredoc.body, body), (*heredoc.terminator, delimiter * is_terminated)]

    def _expanding_body(self, body: str, numeric: bool) -> str:
        """Quotes are plain text in the body, but each expansion in it reads as it would between double quotes."""
        edits: list[Edit] = []
        position = 0
        while found := _PLACEHOLDER.search(body, position):
            mark = _EXPANSION_IN_HEREDOC.search(body, position, found.start())
            if mark is None:
                if not is_escaped(body, found.start()):
                    edits.append(_expansion(body, found, self._read(found, numeric)))
                position = found.end()
            elif mark["opener"]:
                position = _end_of_expansion(body, mark) or self._refuse(found, _UNCLEAR)
                text = body[mark.start() : position]
                if position > found.start() and mark[0] == "`":
                    edits.append((mark.start(), position, self._backticks(text, False, numeric)))
                elif position > found.start():
                    edits.append((mark.start(), position, self.script(f'"{text}"', numeric)[1:-1]))
            else:
                position = mark.end()
        return apply_edits(body, edits)

    def _refuse(self, found: re.Match[str], problem: str) -> NoReturn:
        raise UnjudgeablePositionError(*self._about(found, problem))

    def _about(self, found: re.Match[str], problem: str) -> tuple[int, str]:
        return self._spans[int(found[1])][0], f"{self.as_written(found)} {problem}"


def _expansion(source: str, found: re.Match[str], text: str) -> Edit:
    """Keeps the first `$` of `$$price.output` as text; it would otherwise join the one that follows."""
    start = found.start()
    dollars = run_before(source, start, "$")
    if dollars and (dollars - is_escaped(source, start - dollars)) % 2:
        return start - 1, found.end(), "\\$" + text
    return start, found.end(), text


def _end_of_expansion(body: str, opener: re.Match[str]) -> int | None:
    """The first closing mark at which the text from the opener is one whole expansion."""
    for closer in islice(re.compile(_CLOSERS[opener[0]]).finditer(body, opener.end()), _MOST_CLOSERS_TRIED):
        text = body[opener.start() : closer.end()]
        if opener[0] == "`":
            is_whole = not is_escaped(body, closer.start())
        elif opener[0] == "$[":
            is_whole = text.count("[") == text.count("]")
        else:
            path = outline(f'"{text}"').root.path_to(1)
            is_whole = len(path) == 3 and len(path[2]) == len(text) and is_understood(path, len(text))
        if is_whole:
            return closer.end()
    return None


def _is_default_in_quotes(path: list[Region]) -> bool:
    """True in the word of `"${x:-word}"`, where single quotes are text and double quotes are not needed."""
    for region in reversed(path):
        if region.kind != "parameter":
            return region.kind == "double" and region is not path[-1]
        if not re.match(r":?[-=+?]", region.flat[parameter_operator(region) :]):
            return False
    return False


def _is_replacement(region: Region, position: int) -> bool:
    if region.kind != "parameter":
        return False
    return re.match(r"/.+/", region.flat[parameter_operator(region) : position - region.inside], re.DOTALL) is not None
