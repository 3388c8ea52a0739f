"""Finds the quotes, substitutions, comments and heredocs of a bash script, and from them its assignments and pipes.

tree-sitter-bash does the parsing, but it is not shown the script as written. It misreads heredocs (two on a line, an
indented delimiter, arithmetic in the body), adjacent backticks, most `${...}` operators and much arithmetic, and one
such error can swallow the quotes that follow. So it gets a skeleton of the same length with those parts blanked out.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from wf.language.quoting.slots import Edit, apply_edits, is_escaped

Kind: TypeAlias = Literal["code", "double", "single", "ansi", "comment", "parameter", "arithmetic"]

_GRAMMAR = Language(tree_sitter_bash.language())
# For each node type: what it is to us, and the lengths of its opening and closing marks.
_REGIONS: dict[str, tuple[Kind, int, int]] = {
    "string": ("double", 1, 1),
    "raw_string": ("single", 1, 1),
    "ansi_c_string": ("ansi", 2, 1),
    "comment": ("comment", 1, 0),
    "expansion": ("parameter", 2, 1),
    "command_substitution": ("code", 2, 1),
    "process_substitution": ("code", 2, 1),
    "arithmetic_expansion": ("arithmetic", 3, 2),
}

_DOUBLE_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_OPENER = re.compile(
    r"""\\.|<<<|(?P<ticks>`(?:[^`\\]|\\.)*+`)
    |<<(?P<dash>-?)[ \t]*(?P<word>(?:[^\s;&|()<>'"`\\]|\\.|'[^'\n]*'|"[^"\n]*")++)""",
    re.VERBOSE | re.DOTALL,
)
_REST_OF_LINE = re.compile(rf"""(?:[ \t]\#[^\n]*|[^\n'"\\]|\\.|'[^']*'|{_DOUBLE_QUOTED})*+\n""", re.DOTALL)
_QUOTES_OR_HEREDOC = re.compile(r"""['"#]|\$\([^()\n]*<_""")  # In a skeleton, where `<<word` has become `<_____`.
_QUOTING = re.compile(r"""\\(.)|\$?'([^']*)'|"([^"]*)\"""")
# A name directly before `)` is one choice of a `case` or a regular expression.
_LAST_STAGE = re.compile(
    r"(?<![|>])\|&?\s*(?:sudo[ \t]+)?(?:[\w/]*/)?(tee|tail)(?![^\s;&<>])(?![ \t]*\))"
    r"(?:[<>]&|&>|[^;&|)\n])*+(?!\|(?!\|)|\|\|\s*(?:true|:)(?![^\s;&|)]))"
)
_PIPEFAIL = re.compile(r"([-+])\w*o[ \t]+pipefail")
_ASSIGNED = re.compile(r'(?<![^\s;&|(])\w+="?$')


class Region:
    """A stretch of the script with one set of quoting rules. `inside` and `close` bound it without its marks."""

    def __init__(self, kind: Kind, start: int, inside: int, close: int, end: int, source: str) -> None:
        self.kind = kind
        self.start = start
        self.inside = inside
        self.close = close
        self.end = end
        self.children: list[Region] = []
        self._source = source

    @cached_property
    def flat(self) -> str:
        """The inside with nested regions and escapes blanked, which leaves the syntax of this level only."""
        blanks = [
            (child.start - self.inside, child.end - self.inside, (" " if child.kind == "comment" else "_") * len(child))
            for child in self.children
        ]
        text = apply_edits(self._source[self.inside : self.close], blanks)
        return re.sub(r"\\.", "__", text.replace("\\\\", "__").replace("\\\n", "  "))

    @cached_property
    def understood_until(self) -> int:
        """The first quote or substitution at this level that the parser did not pair up."""
        pattern = {"code": r"""['"`]|\$[({]""", "parameter": r'["`]|\$[({]', "double": r"`|\$[({]"}.get(self.kind)
        stray = re.search(pattern, self.flat) if pattern else None
        return self.inside + stray.start() if stray else self.end

    def path_to(self, position: int) -> list[Region]:
        """The regions around a position, outermost first."""
        path = [self]
        while index := bisect_right(path[-1].children, position, key=lambda child: child.start):
            child = path[-1].children[index - 1]
            if position >= child.end:
                break
            path.append(child)
        return path

    def __len__(self) -> int:
        return self.end - self.start


class Backticks(NamedTuple):
    start: int
    end: int


class Heredoc(NamedTuple):
    """`start` is the operator, `word` the delimiter as written, and `terminator` the delimiter after the body."""

    start: int
    word: tuple[int, int]
    body: tuple[int, int]
    terminator: tuple[int, int]
    quoted: bool


class Outline(NamedTuple):
    """`root` knows nothing of what is inside the `islands`, which are read by other rules."""

    root: Region
    islands: list[Backticks | Heredoc]


def outline(source: str) -> Outline:
    """Takes everything that looks like an island for one, then drops those that turn out to be quoted text."""
    mere_text: set[int] = set()
    while True:
        islands = _find_islands(source, mere_text)
        root = _parse(_without_islands(source, islands))
        paths = [(island, root.path_to(island.start)) for island in islands]
        mistaken = [island for island, path in paths if _is_text(island, path)] or [
            island for island, path in paths if not is_understood(path, island.start)
        ]
        if not mistaken:
            return Outline(root, islands)
        mere_text.add(mistaken[0].start)


def is_understood(path: list[Region], position: int) -> bool:
    return all(position < region.understood_until for region in path)


def _is_text(island: Backticks | Heredoc, path: list[Region]) -> bool:
    region = path[-1]
    if isinstance(island, Backticks):
        return region.kind in ("single", "ansi", "comment")
    return region.kind != "code" or in_double_parentheses(region.flat, island.start - region.inside)


def in_double_parentheses(flat: str, position: int) -> bool:
    """True inside `((...))`, but not inside `((a) | b)`, which is two subshells."""
    start = flat.find("((", 0, position)
    while start >= 0:
        end = closing(flat, start + 1)
        if end >= position and flat[end + 1 : end + 2] in (")", ""):
            return True
        start = flat.find("((", start + 1, position)
    return False


def closing(text: str, start: int) -> int:
    """Where the bracket at `start` is closed, or the length of the text."""
    depth = 0
    for bracket in re.compile(r"[()]" if text[start] == "(" else r"[\[\]]").finditer(text, start):
        depth += 1 if bracket[0] == text[start] else -1
        if depth == 0:
            return bracket.start()
    return len(text)


def _find_islands(source: str, mere_text: set[int]) -> list[Backticks | Heredoc]:
    islands: list[Backticks | Heredoc] = []
    position = 0
    line_end = bodies_end = 0  # Of the last line with heredocs, whose bodies follow one another.
    while found := _OPENER.search(source, position):
        position = found.end()
        if line_end <= found.start() < bodies_end:
            position = bodies_end
        elif found.start() in mere_text:
            position = found.start() + 1
        elif found["ticks"]:
            islands.append(Backticks(*found.span()))
        elif found["word"]:
            if found.start() >= line_end:
                rest = _REST_OF_LINE.match(source, position)
                if rest is None:
                    continue
                line_end = bodies_end = rest.end()
            heredoc = _read_heredoc(source, found, bodies_end)
            islands.append(heredoc)
            bodies_end = heredoc.terminator[1] + source.startswith("\n", heredoc.terminator[1])
    return islands


def _read_heredoc(source: str, operator: re.Match[str], body_start: int) -> Heredoc:
    delimiter = _QUOTING.sub(lambda quoted: quoted[quoted.lastindex or 0], operator["word"])
    quoted = delimiter != operator["word"]
    indent = r"\t*" if operator["dash"] else ""
    line = source[source.rfind("\n", 0, operator.start()) + 1 : operator.start()]
    ending = r"(?:$|(?=\)))" if line.count("(") > line.count(")") else "$"
    body_end, terminator = len(source), (len(source), len(source))
    for found in re.compile(f"^{indent}({re.escape(delimiter)}){ending}", re.MULTILINE).finditer(source, body_start):
        if quoted or not is_escaped(source, found.start() - 1):
            body_end, terminator = found.start(), found.span(1)
            break
    return Heredoc(operator.start(), operator.span("word"), (body_start, body_end), terminator, quoted)


def _without_islands(source: str, islands: list[Backticks | Heredoc]) -> str:
    """Backticks become a plain word, and a heredoc a redirection from a file."""
    text = list(source)
    for island in islands:
        if isinstance(island, Backticks):
            text[island.start : island.end] = "_" * (island.end - island.start)
        else:
            text[island.start + 1 : island.word[1]] = "_" * (island.word[1] - island.start - 1)
            text[island.body[0] : island.terminator[1]] = " " * (island.terminator[1] - island.body[0])
    return "".join(text)


def _blank(found: re.Match[str]) -> str:
    return "_" * len(found[0])


def _simplify_test(found: re.Match[str]) -> str:
    """Leaves of a `[[ ... ]]` a plain command, keeping only the parentheses that belong to a substitution."""
    text = found[0]
    kept: set[int] = set()
    for opener in re.finditer(r"\$\(", text):
        kept.update(range(opener.start(), closing(text, opener.start() + 1) + 1))
    return re.sub(r"[()|&<>;\n]", lambda mark: mark[0] if mark.start() in kept else "_", text)


def _skeleton(source: str) -> str:
    """No step touches a quote that could open or close a string, so each is harmless inside one."""
    text = re.sub(r"\\[^'\n]|[^\t\n -~]|`", _blank, source)
    text = re.sub(r"\$[$#]|\$(?![({'])|(?<=[^\s;&|(])#", _blank, text)
    text = re.sub(r"""(?<=\$\{)[^'"$(){}\n]+(?=\})""", lambda found: "x" * len(found[0]), text)
    text = re.sub(r"""(?<=\$\{)[^'"$}\n][^'"$}\n]""", lambda found: "xx" if found[0] == "xx" else "x-", text)
    text = re.sub(r"""(?<=\$\{x)x(?!x*\})""", "-", text)
    text = re.sub(r"(?<![^\s;&|(!])\[\[\s(?:[^\n]|(?<=[&|\\])\n)*?\s\]\]", _simplify_test, text)
    text = re.sub(r"[\[\]]", "_", text)
    text = re.sub(r"(?<=\s)=[=~]", " +", text)  # After these the parser reads a pattern, which can swallow a newline.
    edits: list[Edit] = []
    for opener in re.finditer(r"\(\(", text):
        end = closing(text, opener.start() + 1)
        inside = text[opener.end() : end]
        is_nested = bool(edits) and opener.start() < edits[-1][1]
        if not is_nested and text.startswith("))", end) and not _QUOTES_OR_HEREDOC.search(inside):
            edits.append((opener.end(), end, re.sub(r"[^;]", "1", inside)))
    return apply_edits(text, edits)


def _parse(source: str) -> Region:
    root = Region("code", 0, 0, len(source), len(source), source)
    pending: list[tuple[Node, Region]] = [(Parser(_GRAMMAR).parse(_skeleton(source).encode() + b"\n").root_node, root)]
    while pending:
        node, parent = pending.pop()
        children = node.children
        if node.type in _REGIONS and not (children and children[-1].is_missing):
            kind, opening, closing_ = _REGIONS[node.type]
            start, end = node.byte_range
            while source[start].isspace():  # Inside a string the parser counts leading blanks as part of a node.
                start += 1
            region = Region(kind, start, start + opening, end - closing_, end, source)
            parent.children.append(region)
            parent = region
        pending += [(child, parent) for child in reversed(children)]
    return root


def assignments(text: str) -> Iterator[tuple[str, str, int, int]]:
    """Name, value as written, start and end of each that sets a variable of the shell, and not just of one command."""
    # One byte for each character, so that offsets agree.
    unvisited = [Parser(_GRAMMAR).parse(text.encode("ascii", "replace")).root_node]
    while unvisited:
        node = unvisited.pop()
        for child in node.children:
            if child.type == "variable_assignment" and node.type != "command":
                name, _, value = text[child.start_byte : child.end_byte].partition("=")
                yield name, value, child.start_byte, child.end_byte
            unvisited.append(child)


def pipes_that_hide_a_status(script: str) -> Iterator[tuple[int, int]]:
    """The start and end of each such `tee` or `tail`, unless `pipefail`, `PIPESTATUS` or `|| true` deals with it."""
    root = outline(script).root
    switches = [found for found in _PIPEFAIL.finditer(script) if root.path_to(found.start())[-1].kind == "code"]
    regions = [root]
    for region in regions:
        regions += region.children
        line_so_far = script[script.rfind("\n", 0, region.start) + 1 : region.start]
        # Only an assignment takes on the status of a substitution, so elsewhere `pipefail` would change nothing.
        if region.kind != "code" or not (region is root or _ASSIGNED.search(line_so_far)):
            continue
        for stage in _LAST_STAGE.finditer(region.flat):
            start, end = (region.inside + offset for offset in stage.span(1))
            signs = [switch[1] for switch in switches if switch.start() < start]
            if signs[-1:] != ["-"] and "PIPESTATUS" not in script[end:]:
                yield start, end
