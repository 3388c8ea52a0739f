"""Evaluates a `when`. Pure: values come through `read`."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable

from wf.engine.failures import Skip
from wf.engine.outputs import Output
from wf.engine.references import Value, as_text, unresolved
from wf.language.plan import Comparison, Condition, Ref

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
LEADING_NUMBER = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def condition_skip(condition: Condition, read: Callable[[Ref], Value]) -> Skip | None:
    """Why the condition keeps a node from running; None if it holds."""
    unparsed = Skip("when_condition_parse_error", {"kind": "condition_parse_error", "expr": condition.written})
    if not condition.clauses:
        return unparsed
    for clause in condition.clauses:
        for comparison in clause:
            holds = compare(comparison, read)
            if holds is None:
                return unparsed
            if not holds:
                break
        else:
            return None
    return Skip("when_condition", {"kind": "condition", "expr": condition.written})


def compare(comparison: Comparison, read: Callable[[Ref], Value]) -> bool | None:
    """None if an ordering meets something that is not a number."""
    value = read(comparison.left)
    if not isinstance(value, Output) and isinstance(value, dict | list):
        raise unresolved(comparison.left, "`when` compares single values, and this is an object or an array")
    left, right = as_text(value), comparison.right
    if not isinstance(right, str):
        right = "".join(part if isinstance(part, str) else as_text(read(part)) for part in right.parts)
    if comparison.operator in ("==", "!="):
        return (left == right) == (comparison.operator == "==")
    left_number, right_number = LEADING_NUMBER.match(left), LEADING_NUMBER.match(right)
    if not left_number or not right_number:
        return None
    return bool(ORDERINGS[comparison.operator](float(left_number[0]), float(right_number[0])))
