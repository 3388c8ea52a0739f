"""Reads a `*.stubs.yaml` file: stubs for a dry run, and what a test expects of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from wf.errors import WorkflowError
from wf.language.diagnostics import Findings, Reporter, closest, listed, render_errors
from wf.language.documents import Document, UnreadableError, Where
from wf.language.loading import parse_document, read_bytes, report_misreads, report_unreadable
from wf.language.plan import NOTHING, Json

RESERVED_KEYS = ("fixture", "exec-code")
_EXPECTATIONS_ONLY = ("expect", "fail-node", "reached", "not-reached", "resolved-text-contains", "result-contains")
CALLS, ITEMS, FAILS, EXIT_CODE, TIMEOUT, PAUSE = "$calls", "$items", "$fails", "$exit-code", "$timeout", "$pause"
_DIRECTIVES = {
    CALLS: (list, "a list with one stub for each call"),
    ITEMS: (list, "a list with one stub for each item"),
    FAILS: (str, "the error's text"),
    EXIT_CODE: (int, "a number from 1 to 255"),
    TIMEOUT: (bool, "`true`"),
    PAUSE: (bool, "`true`"),
}


class Fixture(NamedTuple):
    stubs: Mapping[str, Json] = NOTHING
    exec_code: bool = False
    workflow: str | None = None
    message: str = ""
    inputs: Mapping[str, Json] = NOTHING
    expect: str = "completed"
    outcome: str | None = None
    fail_node: tuple[str, ...] | None = None
    reached: tuple[str, ...] = ()
    not_reached: tuple[str, ...] = ()
    resolved_text_contains: Mapping[str, tuple[str, ...]] = NOTHING
    result_contains: tuple[str, ...] = ()


def is_reserved(key: str) -> bool:
    return key in RESERVED_KEYS or key in _EXPECTATIONS_ONLY


def is_directive(stub: Json) -> bool:
    return isinstance(stub, dict) and not stub.keys().isdisjoint(_DIRECTIVES)


def is_plain(value: Json) -> bool:
    """Whether a value, written as a stub, would be read back as that value."""
    return not isinstance(value, str) and not (isinstance(value, dict) and any(key.startswith("$") for key in value))


def read_fixture(path: str, cwd: str) -> Fixture:
    """Raises WorkflowError, naming every mistake."""
    report, fixture = Reporter(Findings(cwd)), Fixture()
    try:
        document = parse_document(path, read_bytes(path), None)
        report_misreads(report, document)
        fixture = _read(document, report)
    except UnreadableError as error:
        report_unreadable(report, path, error)
    if report.findings.error_count:
        raise WorkflowError(render_errors(report.findings.in_order()), "invalid_stubs")
    return fixture


def _read(document: Document, report: Reporter) -> Fixture:
    from wf.language.syntax.fixture_file import Expectations, FixtureFile
    from wf.language.syntax.kinds import keys_of
    from wf.language.syntax.validation import validate

    raw, where = {} if document.tree.value is None else document.tree.value, Where(document)
    if not isinstance(raw, dict):
        report.error(where, "invalid_value", "a file of stubs must be a mapping", "write `node: its output` lines")
        return Fixture()
    stubs = {key: stub for key, stub in raw.items() if key not in RESERVED_KEYS}
    for key, stub in stubs.items():
        _check_stub(stub, where.at(key), report)
        # Taken for a stub, a misplaced expectation would only be unused, and the test would pass without it.
        if key in _EXPECTATIONS_ONLY:
            fix = f"indent it; for a node with this id, write `.{key}`"
            report.error(where.key(key), "misplaced_key", f"`{key}` belongs under `fixture`", fix)
        elif meant := _meant_reserved_key(key, stub, keys_of(Expectations)):
            fix = f"did you mean `{meant}`? For a node with this id, write `.{key}`"
            report.error(where.key(key), "misspelt_key", f"unknown key `{key}`", fix)
    reserved = validate(
        FixtureFile, {key: raw[key] for key in RESERVED_KEYS if raw.get(key) is not None}, where, report
    )
    keys = {key: value for key, value in reserved.get("fixture", {}).items() if key in keys_of(Expectations)}
    if keys.get("expect") == "failed" and "fail-node" not in raw["fixture"]:
        message = "`expect: failed` needs `fail-node`, or any failure would pass"
        report.error(where.key("fixture", "expect"), "missing_key", message, "add `fail-node: [the ids]`")
    for key in keys.keys() & {"fail-node", "reached", "not-reached", "result-contains"}:
        keys[key] = _several(keys[key])
    keys["resolved-text-contains"] = {
        name: _several(each) for name, each in keys.get("resolved-text-contains", {}).items()
    }
    settings = {key.replace("-", "_"): value for key, value in keys.items()}
    return Fixture(stubs, reserved.get("exec-code", False), **settings)


def _meant_reserved_key(key: str, stub: Json, expectations: frozenset[str]) -> str | None:
    """Judged by the value too, since a node may well be called `fixtures`."""
    if key.startswith("."):
        return None
    if isinstance(stub, bool):
        return closest(key, ["exec-code"], cutoff=0.85)
    is_expectations = isinstance(stub, dict) and bool(stub) and expectations.issuperset(stub)
    return closest(key, ["fixture"], cutoff=0.8) if is_expectations else None


def _several(written: str | list[str]) -> tuple[str, ...]:
    return (written,) if isinstance(written, str) else tuple(written)


def _check_stub(stub: Json, where: Where, report: Reporter) -> None:
    if not isinstance(stub, dict):
        return
    for key, value in stub.items():
        if key in _DIRECTIVES:
            kind, expected = _DIRECTIVES[key]
            if type(value) is not kind or not value or (key == EXIT_CODE and value not in range(256)):
                report.error(where.at(key), "invalid_value", f"`{key}` needs {expected}", f"write {expected}")
            elif isinstance(value, list):
                for index, each in enumerate(value):
                    _check_stub(each, where.at(key, index), report)
        elif key.startswith("$") and (meant := closest(key, _DIRECTIVES, cutoff=0.8)):
            report.error(where.key(key), "misspelt_key", f"unknown key `{key}`", f"did you mean `{meant}`?")
    if is_directive(stub) and len(stub) > 1 and stub.keys() != {FAILS, EXIT_CODE}:
        fix = f"keep one; only `{FAILS}` and `{EXIT_CODE}` go together"
        report.error(where, "invalid_value", f"a stub cannot have {listed(stub, 'and')} at once", fix)
