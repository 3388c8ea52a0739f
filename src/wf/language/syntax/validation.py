"""Checks a mapping against a model, and words what is wrong."""

from collections.abc import Callable, Collection, Mapping
from functools import cache, lru_cache
from typing import Any, TypeAlias, get_args, get_origin

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails
from typing_extensions import is_typeddict

from wf.language.diagnostics import Reporter, closest, listed
from wf.language.documents import Where
from wf.language.plan import Json
from wf.language.syntax.fields import PATTERN_NAMES
from wf.language.syntax.kinds import keys_of
from wf.language.syntax.sandbox import WITHOUT_EFFECT
from wf.language.values import canonical

Path: TypeAlias = tuple[str | int, ...]

# An unknown key inside these would change what a run may do or what a test checks, so it is never just a warning.
_CLOSED_SECTIONS = ("hooks", "wait", "budget", "fixture", "sandbox", "container", "on")
_HABITS = {
    "needs": "depends_on",
    "depends": "depends_on",
    "dependencies": "depends_on",
    "if": "when",
    "run": "bash",
    "retries": "retry",
    "steps": "nodes",
}
_EXPECTED = {
    "string_type": "text",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "a mapping",
    "too_short": "at least one entry",
    "greater_than": "a number above {gt:g}",
    "greater_than_equal": "a number of at least {ge}",
    "less_than_equal": "a number of at most {le}",
    "literal_error": "{expected}",
    "expected": "{expected}",
}


@cache
def _validator(model: Any) -> Callable[[Json], object]:
    return TypeAdapter(model).validator.validate_python


def validate(
    model: Any, raw: dict[str, Json], where: Where, report: Reporter, droppable: Collection[str] = ()
) -> dict[str, Json]:
    """Report what is wrong with `raw`, and return the rest of it, so that later stages can check that too.

    A required key may therefore be absent from the result. The archon dialect only warns about `droppable` keys.
    """
    try:
        _validator(model)(raw)
    except ValidationError as failure:
        errors = failure.errors(include_url=False)
    else:
        return raw
    misspelt = {_report_unknown(model, error["loc"], raw, where, report) for error in errors if _is_unknown(error)}
    rejected: dict[Any, Any] = {}
    for error in errors:
        path = tuple(step for step in error["loc"] if step != "[key]")
        if not _is_unknown(error) and path not in misspelt:
            say = report.strict if path[0] in droppable else report.error
            say(*_describe(error, path, where, report))
        if error["type"] != "missing":
            _mark(rejected, path)
    kept: dict[str, Json] = _without(raw, rejected)
    return kept


def _is_unknown(error: ErrorDetails) -> bool:
    return error["type"] == "extra_forbidden"


def _mark(rejected: dict[Any, Any], path: Path) -> None:
    """Add a path to a tree of rejected places, whose leaves are None."""
    for step in path[:-1]:
        rejected = rejected.setdefault(step, {})
        if rejected is None:
            return
    rejected[path[-1]] = None


def _without(value: Json, rejected: Mapping[Any, Any]) -> Json:
    """A copy, since an alias may share the value with another place."""
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    kept = {
        step: _without(child, rejected[step]) if step in rejected else child
        for step, child in entries
        if rejected.get(step, True) is not None
    }
    return kept if isinstance(value, dict) else list(kept.values())


@lru_cache(maxsize=1024)
def near_miss(key: str, known: frozenset[str]) -> str | None:
    if _HABITS.get(key) in known:
        return _HABITS[key]
    return closest(key, sorted(known), cutoff=0.8)


def report_unknown_key(key: str, meant: str | None, where: Where, report: Reporter) -> None:
    if key == "finally":
        report.error(
            where, "unknown_key", "there is no `finally`", "put `cleanup: BASH` on the step that sets things up"
        )
    elif meant:
        report.strict(where, "misspelt_key", f"unknown key `{key}`; did you mean `{meant}`?", f"rename it to `{meant}`")
    else:
        report.warning(where, "unknown_key", f"unknown key `{key}` is ignored", f"remove it, or name it `x-{key}`")


def _report_unknown(model: Any, path: Path, raw: Json, where: Where, report: Reporter) -> Path | None:
    """Returns the path that was meant, if the error about it already says all there is to say."""
    key, parent = str(path[-1]), raw
    if key.startswith("x-") or key == "$schema":
        return None
    for step in path[:-1]:
        parent = parent[step]
    known = keys_of(_model_at(model, path[:-1]))
    meant = near_miss(key, known.difference(parent))
    if path[0] == "sandbox" and key in WITHOUT_EFFECT:
        message = f"`{key}` is for Claude Code's own sandbox, and has no effect: {WITHOUT_EFFECT[key]}"
        report.warning(where.key(*path), "ignored_key", message, "remove it")
        return None
    if len(path) > 1 and path[0] in _CLOSED_SECTIONS:
        hint = f"; did you mean `{meant}`?" if meant else ""
        fix = f"use {listed(sorted(known))}"
        report.error(where.key(*path), "unknown_key", f"unknown key `{key}` in `{path[0]}`{hint}", fix)
    else:
        report_unknown_key(key, meant, where.key(*path), report)
    return (*path[:-1], meant) if meant and not report.lenient else None


def _model_at(annotation: Any, path: Path) -> Any:
    """The model of the mapping that a path leads to, or None if this annotation has none there."""
    if is_typeddict(annotation):
        fields = {key.removesuffix("_"): field for key, field in annotation.__annotations__.items()}
        return _model_at(fields.get(path[0]), path[1:]) if path else annotation
    rest = path[1:] if get_origin(annotation) in (list, dict) else path
    return next(filter(None, (_model_at(argument, rest) for argument in get_args(annotation))), None)


def _describe(error: ErrorDetails, path: Path, where: Where, report: Reporter) -> tuple[Where, str, str, str]:
    name, value, facts = _dotted(path), error["input"], error.get("ctx", {})
    if error["type"] == "missing":
        owner = f"`{_dotted(path[:-1])}`" if len(path) > 1 else "this mapping"
        return where.key(*path[:-1]), "missing_key", f"{owner} needs `{path[-1]}`", f"add `{path[-1]}:`"
    if error["type"] == "string_pattern_mismatch":
        expected = PATTERN_NAMES[facts["pattern"]]
    else:
        expected = _EXPECTED[error["type"]].format(**facts) if error["type"] in _EXPECTED else error["msg"]
    fix = f"write {expected}"
    if error["type"] == "literal_error":
        choices = expected.split("'")[1::2]
        expected = listed(choices)
        fix = report.suggest(canonical(value), choices, "use one of those")
    elif error["type"] == "string_type" and value is not None:
        fix = "put the value in quotes"
    elif error["type"] == "expected" and isinstance(value, list) and any(isinstance(v, dict | list) for v in value):
        fix = "put text that starts with `[` or holds `: ` in quotes"
    elif error["type"] == "list_type" and isinstance(value, str):
        fix = f"write `[{value[:60]}]`"
    if error["loc"][-1] == "[key]":
        return where.key(*path), "invalid_key", f"a key of `{_dotted(path[:-1])}` must be {expected}: `{value}`", fix
    return where.at(*path), "invalid_value", f"`{name}` needs {expected}, but has {describe_value(value)}", fix


def describe_value(value: Json) -> str:
    if value is None:
        return "no value"
    if isinstance(value, dict | list):
        return ("a " if value else "an empty ") + ("mapping" if isinstance(value, dict) else "list")
    return f"the text {value[:60]!r}" if isinstance(value, str) else canonical(value)


def _dotted(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
