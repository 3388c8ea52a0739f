"""Evaluates a `when`. Pure: values come through `read`."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable

from wf.engine.base.failures import Skip, unresolved
from wf.engine.base.outputs import Nothing, Output, Value, as_text
from wf.language.plan import Comparison, Condition, Ref
from wf.records.wording import excerpt

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
NUMBER = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*", re.ASCII)


def condition_skip(condition: Condition, read: Callable[[Ref], Value]) -> Skip | None:
    """Why the condition keeps a node from running; None if it holds."""
    is_lenient, is_undecided = condition.dialect == "archon", not condition.clauses
    for clause in condition.clauses:
        results = (compare(comparison, read, is_lenient) for comparison in clause)
        holds = next((result for result in results if not result), True)
        if holds:
            return None
        is_undecided |= holds is None
        if is_undecided and is_lenient:
            break
    if is_undecided:
        return Skip("when_condition_parse_error", {"kind": "condition_parse_error", "expr": condition.written})
    return Skip("when_condition", {"kind": "condition", "expr": condition.written})


def compare(comparison: Comparison, read: Callable[[Ref], Value], is_lenient: bool) -> bool | None:
    """None if an ordering has no number to go by. Archon takes the one that a text starts with."""
    value = read(comparison.left)
    if not isinstance(value, Output) and isinstance(value, dict | list):
        raise unresolved(comparison.left, "`when` compares single values, and this is an object or an array")
    left, right = as_text(value), comparison.right
    if not isinstance(right, str):
        right = "".join(part if isinstance(part, str) else as_text(read(part)) for part in right.parts)
    if comparison.operator in ("==", "!="):
        return (left == right) == (comparison.operator == "==")
    left_number, right_number = map(NUMBER.match if is_lenient else NUMBER.fullmatch, (left, right))
    if left_number and right_number:
        return bool(ORDERINGS[comparison.operator](float(left_number[0]), float(right_number[0])))
    if is_lenient or isinstance(value, Nothing):
        return None
    text = excerpt(right if left_number else left, 40)
    raise unresolved(comparison.left, f"`when` compares numbers with `{comparison.operator}`, and {text!r} is not one")
