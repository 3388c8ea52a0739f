"""Finds `$` references in text, in one pass from left to right."""

import re
from functools import cache
from typing import Any, TypeAlias, cast

from wf.language.plan import ExecutionRef, InputRef, OutputRef, Ref, VariableRef

Span: TypeAlias = tuple[int, int, Ref]

NAME = r"[A-Za-z_][A-Za-z0-9_-]*"
FIELD = r"[A-Za-z_][A-Za-z0-9_]*"
PASTED_VARIABLES = (
    "WORKFLOW_ID",
    "ARTIFACTS_DIR",
    "STATE_DIR",
    "TYPED_ARTIFACTS_FILE",
    "BASE_BRANCH",
    "DOCS_DIR",
    "ADOPTED_RUN_DIR",
)
"""The variables that are references in bash and scripts too. Code reads the others from its environment."""
_MESSAGE_VARIABLES = ("ARGUMENTS", "USER_MESSAGE", "LOOP_PREV_OUTPUT", "LOOP_USER_INPUT", "REJECTION_REASON")
_CONTEXT_VARIABLES = ("CONTEXT", "EXTERNAL_CONTEXT", "ISSUE_CONTEXT")
VARIABLES = PASTED_VARIABLES + _MESSAGE_VARIABLES + _CONTEXT_VARIABLES


@cache
def _pattern() -> re.Pattern[str]:
    variables = "|".join(PASTED_VARIABLES + _MESSAGE_VARIABLES) + rf"|(?:{'|'.join(_CONTEXT_VARIABLES)})\b"
    return re.compile(
        rf"\$(?:LOOP_PREV\.(?P<previous>{NAME})\.(?:output(?P<previous_fields>(?:\.{FIELD})*)"
        r"|execution\.(?P<previous_fact>status|exitCode|error)\b)"
        rf"|(?P<variable>{variables})"
        rf"|INPUTS\.(?P<input>{NAME})"
        rf"|(?P<node>{NAME})\.(?:output(?P<fields>(?:\.{FIELD})*)"
        r"|execution\.(?P<fact>status|exitCode|error|checkoutStart)\b))",
        re.ASCII,
    )


def find_references(text: str) -> list[Span]:
    if "$" not in text:
        return []
    return [(match.start(), match.end(), _reference(match)) for match in _pattern().finditer(text)]


def whole_reference(text: str) -> Ref | None:
    """The reference that `text` consists of, if it is exactly one."""
    match = _pattern().fullmatch(text) if text.startswith("$") else None
    return _reference(match) if match else None


def is_name(text: str) -> bool:
    """Whether a reference can spell this node id or input name."""
    return text.isascii() and not text.startswith("-") and text.replace("-", "_").isidentifier()


def runs_into_word(text: str, end: int) -> bool:
    """Whether a reference that ends here is only the start of a longer word, as in `$a.outputs`."""
    following = text[end : end + 1]
    return following.isascii() and (following.isalnum() or following == "_")


def _reference(match: re.Match[str]) -> Ref:
    if match["previous_fact"]:
        return ExecutionRef(match["previous"], cast(Any, match["previous_fact"]), True)
    if match["previous"]:
        return OutputRef(match["previous"], tuple(match["previous_fields"].split(".")[1:]), True)
    if match["variable"]:
        return VariableRef(match["variable"])
    if match["input"]:
        return InputRef(match["input"])
    if match["fact"]:
        return ExecutionRef(match["node"], cast(Any, match["fact"]))
    return OutputRef(match["node"], tuple(match["fields"].split(".")[1:]))
