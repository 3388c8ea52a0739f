"""Rules that tie one key of a node to another.

They look at the node as written, so that a key whose value was rejected is not reported as missing too.
"""

from collections.abc import Mapping

from wf.language.diagnostics import Reporter, listed
from wf.language.documents import Where
from wf.language.durations import parse_duration
from wf.language.plan import Json
from wf.language.reading.drafts import DraftNode

_WAIT_CONDITIONS = ("duration_ms", "until", "until_bash", "event", "attention")
_WAIT_COMPANIONS = {"every": "until_bash", "form": "attention", "options": "attention", "labels": "attention"}


def check_rules(node: DraftNode, raw: Mapping[str, Json], report: Reporter) -> None:
    if node.kind in ("loop", "loop_group"):
        _check_loop(raw[node.kind], node.kind, node.where, report)
    elif node.kind == "wait":
        _check_wait(raw["wait"], node.where, report)
        _check_choices(node.keys["wait"].get("options"), node.where.at("wait", "options"), report)
    elif node.kind == "approval":
        _exclusive(raw["approval"], ("on_reject", "decisions"), node.where.at("approval"), report)
        _check_choices(node.keys["approval"].get("decisions"), node.where.at("approval", "decisions"), report)
    elif node.kind == "workflow":
        _exclusive(raw, ("input", "with"), node.where, report)
    if "retry" in node.keys:
        _check_retry(node, report)
    if "fan_out" in node.keys:
        _check_fan_out(node, raw["fan_out"], report)
    if "on_timeout" in node.keys and "timeout" not in raw:
        message = "`on_timeout` has no effect without a `timeout`"
        report.warning(node.where.key("on_timeout"), "ignored_key", message, "add one, such as `timeout: 5m`")
    for key in ("timeout", "idle_timeout"):
        written = str(node.keys.get(key, "")).strip()
        if written[-1:].isdigit() and float(written) < 1000 and not report.lenient:
            message = f"`{key}: {written}` is in milliseconds, so it is under a second"
            report.warning(node.where.at(key), "bare_timeout", message, f"give its unit: {written}s or {written}ms")


def _exclusive(keys: Mapping[str, Json], choices: tuple[str, ...], where: Where, report: Reporter) -> None:
    if len(given := [key for key in keys if key in choices]) > 1:
        report.error(where.key(given[1]), "conflicting_keys", f"{listed(given, 'and')} exclude each other", "keep one")


def _needs_one(keys: Mapping[str, Json], choices: tuple[str, ...], section: str, node: Where, report: Reporter) -> None:
    if not any(key in keys for key in choices):
        report.error(node.key(section), "missing_key", f"`{section}` needs {listed(choices)}", "add one of those")


def _check_loop(keys: Mapping[str, Json], kind: str, node: Where, report: Reporter) -> None:
    where = node.at(kind)
    if kind == "loop":
        sources = {key: value for key, value in keys.items() if not isinstance(value, str) or value.strip()}
        _needs_one(sources, ("prompt", "command"), kind, node, report)
        _exclusive(sources, ("prompt", "command"), where, report)
    _needs_one(keys, ("until", "until_bash", "until_field")[: 3 if kind == "loop" else 2], kind, node, report)
    if keys.get("interactive") is True and "gate_message" not in keys:
        message = "an interactive loop needs `gate_message`"
        report.error(where.key("interactive"), "missing_key", message, "add the question to ask after each iteration")
    for key in ("signal_completes", "gate_message"):
        if keys.get(key) and not keys.get("interactive"):
            message = f"`{key}` has no effect unless the loop is interactive"
            report.warning(where.key(key), "ignored_key", message, "add `interactive: true`, or remove it")
    if "until" in keys and "until_bash" in keys:
        message = "`until` ends the loop by itself, even when `until_bash` would fail"
        report.warning(where.key("until"), "unchecked_signal", message, "remove `until` if the check has to pass")


def _check_wait(keys: Mapping[str, Json], node: Where, report: Reporter) -> None:
    where = node.at("wait")
    _needs_one(keys, _WAIT_CONDITIONS, "wait", node, report)
    _exclusive(keys, _WAIT_CONDITIONS, where, report)
    for key, condition in _WAIT_COMPANIONS.items():
        if key in keys and condition not in keys:
            report.error(where.key(key), "misplaced_key", f"`{key}` goes only with `{condition}`", "remove it")
    bounded = next((key for key in ("event", "until_bash") if key in keys), None)
    if bounded and "deadline_ms" not in keys:
        report.error(
            where.key(bounded), "missing_key", f"`{bounded}` needs `deadline_ms`", "add `deadline_ms: 3d`, say"
        )
    elif "deadline_ms" in keys and not bounded:
        message = "`deadline_ms` goes only with `event` or `until_bash`"
        report.error(where.key("deadline_ms"), "misplaced_key", message, "remove it")
    selects = keys.get("form") in ("select", "multi_select")
    if selects and "options" not in keys:
        report.error(where.key("form"), "missing_key", "a select form needs `options`", "add a list of {id, label}")
    elif "options" in keys and "attention" in keys and not selects:
        message = "`options` goes only with a select form"
        report.error(where.key("options"), "misplaced_key", message, "add `form: select` or `form: multi_select`")


def _check_choices(choices: Json, where: Where, report: Reporter) -> None:
    first: dict[str, int] = {}
    for index, choice in enumerate(choices if isinstance(choices, list) else ()):
        if "id" in choice and first.setdefault(choice["id"], index) != index:
            message = f"the choice `{choice['id']}` is listed twice"
            report.error(where.at(index, "id"), "duplicate_id", message, "give each its own id")


def _check_retry(node: DraftNode, report: Reporter) -> None:
    keys, where = node.keys["retry"], node.where.at("retry")
    shortest = 0 if node.kind == "loop" else 1000
    if "delay_ms" in keys and not shortest <= parse_duration(keys["delay_ms"]) <= 60_000:
        message = f"`retry.delay_ms` must be from {shortest} to 60000 milliseconds"
        report.error(where.at("delay_ms"), "invalid_value", message, "write a duration such as 3s")
    if node.kind == "loop" and keys.get("on_error") == "all":
        report.error(where.at("on_error"), "invalid_value", "a loop retries only transient failures", "remove it")
    if node.kind in ("bash", "script") and "on_error" not in keys:
        message = "`retry` repeats only a timeout here, not a non-zero exit"
        fix = "add `on_error: all`, or `on_error: transient` if that is what you mean"
        report.warning(node.where.key("retry"), "retry_ignores_exit", message, fix)


def _check_fan_out(node: DraftNode, written: Mapping[str, Json], report: Reporter) -> None:
    keys, where = node.keys["fan_out"], node.where.at("fan_out")
    if node.kind == "include" and "as" not in written:
        message = "`fan_out` on an include needs `as`"
        report.error(node.where.key("fan_out"), "missing_key", message, "name the input that takes the item")
    name = keys.get("as", None if node.kind in ("include", "workflow") else "item")
    if name in node.keys.get("with", ()):
        message = f"`{name}` is both the item's name and a key of `with`"
        report.error(node.where.key("with", name), "conflicting_keys", message, "rename one of them")
    if keys.get("max_parallel") == "all" and node.kind != "workflow":
        message = "`max_parallel: all` is only for `workflow` nodes"
        report.error(where.at("max_parallel"), "invalid_value", message, "write a number")
