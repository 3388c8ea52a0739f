"""Problems found in a file, and the collector that the compiler's stages report them to."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple, TypeAlias

from wf.errors import WorkflowError
from wf.language.documents import Where
from wf.language.places import display_path

Severity: TypeAlias = Literal["error", "warning"]
MOST_RENDERED = 200
SUGGESTION_COMPARISONS = 20_000
MOST_PINPOINTED = 1000
MOST_SUGGESTED = 5


class Diagnostic(NamedTuple):
    """One problem. Lines and columns count from 1."""

    severity: Severity
    code: str
    file: str
    line: int
    column: int
    message: str
    fix: str | None = None
    source_line: str | None = None

    def to_json(self) -> dict[str, str | int | None]:
        return self._asdict()

    def render(self) -> str:
        lines = [f"{self.file}:{self.line}:{self.column}: {self.severity}: {self.message}"]
        if self.source_line:
            shown = "".join(character if character.isprintable() else " " for character in self.source_line)
            lines.append(f"  {self.line} | {shown}")
            if self.column <= len(shown) + 1:
                lines.append(f"  {' ' * len(str(self.line))} | {' ' * (self.column - 1)}^")
        if self.fix:
            lines.append(f"  fix: {self.fix}")
        return "\n".join(lines)


def render_errors(diagnostics: Iterable[Diagnostic]) -> str:
    errors = [diagnostic for diagnostic in diagnostics if diagnostic.severity == "error"]
    blocks = [error.render() for error in errors[:MOST_RENDERED]]
    if len(errors) > MOST_RENDERED:
        blocks.append(f"... and {len(errors) - MOST_RENDERED:,} more errors")
    return "\n".join(blocks)


class InvalidWorkflowError(WorkflowError):
    """A workflow that did not compile. The message renders its errors."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        # A target that names nothing has no line to point at.
        if lost := next((found for found in self.diagnostics if found.code in ("not_found", "ambiguous")), None):
            super().__init__(f"{lost.message}; {lost.fix}", lost.code)
        else:
            super().__init__(render_errors(self.diagnostics))


def closest(word: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The candidate that `word` is most likely a misspelling of."""
    from difflib import get_close_matches

    folded = {candidate.lower().replace("-", "_"): candidate for candidate in candidates}
    word = word[:200].lower().replace("-", "_")
    if matches := get_close_matches(word, folded, 1, cutoff):
        return folded[matches[0]]
    letters = sorted(word)
    return next((original for key, original in folded.items() if sorted(key) == letters), None)


def similar_names(word: str, names: Collection[str]) -> list[str]:
    """The names that `word` is a part of, or else the one that it is a misspelling of."""
    longer = sorted(name for name in names if word and word.lower() in name.lower())
    return longer or list(filter(None, [closest(word, names)]))


def did_you_mean(names: Iterable[str]) -> str | None:
    shown = list(dict.fromkeys(names))[:MOST_SUGGESTED]
    return f"did you mean {listed(shown)}?" if shown else None


def listed(words: Iterable[str], joiner: str = "or") -> str:
    """`a`, `b` or `c`"""
    *others, last = [f"`{word}`" for word in words]
    return f"{', '.join(others)} {joiner} {last}" if others else last


class Findings:
    """Everything reported during one compilation. A file that is included twice reports each problem once."""

    def __init__(self, cwd: str, is_frozen: bool = False) -> None:
        self.cwd = cwd
        self.is_frozen = is_frozen
        """Whether the source is that of a stored run, which an earlier version may have accepted."""
        self.found: dict[Diagnostic, None] = {}
        self.error_count = 0
        self.comparisons_left = SUGGESTION_COMPARISONS

    def in_order(self) -> tuple[Diagnostic, ...]:
        files = {file: index for index, file in enumerate(dict.fromkeys(found.file for found in self.found))}
        return tuple(sorted(self.found, key=lambda found: (files[found.file], found.line, found.column)))


class Reporter:
    """Reports the problems of one file. `lenient` is true in the archon dialect."""

    def __init__(self, findings: Findings, lenient: bool = False) -> None:
        self.findings = findings
        self.lenient = lenient

    def error(self, where: Where, code: str, message: str, fix: str) -> None:
        self.add("error", where, code, message, fix)

    def warning(self, where: Where, code: str, message: str, fix: str) -> None:
        self.add("warning", where, code, message, fix)

    def strict(self, where: Where, code: str, message: str, fix: str) -> None:
        """A mistake that Archon lets through: an error in the wf dialect, a warning in Archon's."""
        self.add("warning" if self.lenient else "error", where, code, message, fix)

    def refuse_new(self, where: Where, code: str, message: str, fix: str) -> None:
        """An error that earlier versions let through. A run that began with it must still open and resume."""
        if not self.findings.is_frozen:
            self.error(where, code, message, fix)

    def add(self, severity: Severity, where: Where, code: str, message: str, fix: str) -> None:
        if len(self.findings.found) > MOST_PINPOINTED:
            # Finding a span searches its whole value, so a value full of mistakes would cost their square.
            where = where._replace(span=None)
        line, column, source_line = where.locate()
        file = display_path(where.document.path, self.findings.cwd)
        self.findings.found[Diagnostic(severity, code, file, line, column, message, fix, source_line)] = None
        self.findings.error_count += severity == "error"

    def suggest(self, word: str, candidates: Collection[str], otherwise: str) -> str:
        """A fix that names the closest candidate. The search is rationed, or many mistakes would cost their square."""
        self.findings.comparisons_left -= len(candidates)
        match = closest(word, candidates) if self.findings.comparisons_left >= 0 else None
        return f"did you mean `{match}`?" if match else otherwise
