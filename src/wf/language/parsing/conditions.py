"""Parses a `when`: comparisons joined by `&&` and `||`, where `&&` binds tighter."""

import re
from typing import Any, NamedTuple

from wf.language.parsing.references import FIELD, NAME, Span, whole_reference
from wf.language.plan import OutputRef, Ref, VariableRef

_LEFT = r"\s*(\$[A-Za-z0-9_.-]+)"
_OPERATOR = r"\s*(==|!=|<=|>=|<|>)"
_RIGHT = rf"\s*(?:'([^']*)'|(-?[0-9]+(?:\.[0-9]+)?|true|false|\$INPUTS\.{NAME})(?![\w.]))"
_JOINER = r"\s*(&&|\|\||\Z)"


class Atom(NamedTuple):
    left: Span
    operator: Any
    right: str


class ConditionSyntaxError(ValueError):
    def __init__(self, expected: str, text: str, offset: int) -> None:
        rest = text[offset:].lstrip()
        super().__init__(f"expected {expected} " + (f"at `{rest[:40]}`" if rest else "at the end"))
        self.offset = len(text) - len(rest)


def parse_condition(text: str) -> list[list[Atom]]:
    """The clauses of a condition. Raises ConditionSyntaxError."""
    clauses: list[list[Atom]] = [[]]
    position = 0
    while True:
        left = _expect(_LEFT, "a reference such as `$node.output.field`", text, position)
        if (reference := _left_reference(left[1])) is None:
            raise ConditionSyntaxError("`$node.output`, `$node.execution.status` or `$INPUTS.name`", text, position)
        operator = _expect(_OPERATOR, "one of == != < <= > >=", text, left.end())
        right = _expect(_RIGHT, "'text in single quotes', a number, true or false", text, operator.end())
        joiner = _expect(_JOINER, "&& or ||", text, right.end())
        clauses[-1].append(Atom((*left.span(1), reference), operator[1], right[2] or right[1]))
        if not joiner[1]:
            return clauses
        if joiner[1] == "||":
            clauses.append([])
        position = joiner.end()


def _expect(pattern: str, expected: str, text: str, position: int) -> re.Match[str]:
    if (match := re.compile(pattern).match(text, position)) is None:
        raise ConditionSyntaxError(expected, text, position)
    return match


def _left_reference(written: str) -> Ref | None:
    reference = whole_reference(written)
    if reference is None and (short := re.fullmatch(rf"\$({NAME})\.({FIELD})", written)):
        return OutputRef(short[1], (short[2],))
    return None if isinstance(reference, VariableRef) else reference
