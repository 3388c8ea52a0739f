"""Spellings from later Archon releases that wf does not run. Each is refused by name, with what to write instead."""

from wf.language.diagnostics import Reporter
from wf.language.documents import Where
from wf.language.plan import Json

_IN_QUESTION = "put it in the text of the question"
_ON_EXHAUSTED = "set `allow_failure: true`, and `trigger_rule: all_done` on what follows"
_WORKFLOW_KEYS = {
    ("inputs", "*", "result_of"): "give the value when the run starts, or with `with` from a calling workflow",
    ("returns", "asks"): "ask with a `wait` node",
    ("returns", "options"): "ask with a `wait` node",
    ("returns", "waits"): "wait with a `wait` node",
    ("returns", "summary"): "remove it: the whole result is printed",
    ("returns", "ends"): "remove it: no run leads to another",
}
_NODE_KEYS = {
    ("on_exhausted",): _ON_EXHAUSTED,
    ("loop", "on_exhausted"): _ON_EXHAUSTED,
    ("loop_group", "on_exhausted"): _ON_EXHAUSTED,
    ("wait", "other"): "remove it: every answer may carry free text",
    ("wait", "recommendation"): _IN_QUESTION,
    ("wait", "options", "*", "does"): "put it in the option's `label`",
    ("wait", "options", "*", "value"): "branch on the option's `id`",
}
_NODE_SECTIONS = frozenset(path[0] for path in _NODE_KEYS)
_IGNORABLE = ("result_of", "on_exhausted", "summary", "ends")
"""Without these no question goes unasked and no wait is skipped, so the archon dialect only warns of them."""


def refuse(spelling: str, fix: str, where: Where, report: Reporter, loads_in_archon: bool = False) -> None:
    say = report.strict if loads_in_archon else report.error
    say(where, "unsupported", f"`{spelling}` is from a newer Archon, and wf does not support it", fix)


def without_unsupported_workflow_keys(raw: dict[str, Json], where: Where, report: Reporter) -> dict[str, Json]:
    for path, fix in _WORKFLOW_KEYS.items():
        raw = _without(raw, path, fix, where, report)
    return raw


def without_unsupported_node_keys(raw: dict[str, Json], where: Where, report: Reporter) -> dict[str, Json]:
    if not _NODE_SECTIONS.isdisjoint(raw):
        for path, fix in _NODE_KEYS.items():
            raw = _without(raw, path, fix, where, report)
    if raw.get("context") == "same":
        fix = "remove it: a group's agents continue their session in each iteration unless `fresh_context` is true"
        refuse("context: same", fix, where.at("context"), report)
        raw = {**raw, "context": "fresh"}
    if isinstance(raw.get("retry"), dict) and raw["retry"].get("on_error") == "schema_unmet":
        fix = "write `on_error: all`, which also retries an agent that missed its schema"
        refuse("retry.on_error: schema_unmet", fix, where.at("retry", "on_error"), report)
        raw = {**raw, "retry": {**raw["retry"], "on_error": "transient"}}
    return raw


def _without(value: Json, path: tuple[str, ...], fix: str, where: Where, report: Reporter) -> Json:
    """A copy without the key at the path, where `*` stands for every entry."""
    step, rest = path[0], path[1:]
    if step == "*" and isinstance(value, list):
        return [_without(item, rest, fix, where.at(index), report) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    if step == "*":
        return {key: _without(item, rest, fix, where.at(key), report) for key, item in value.items()}
    if step not in value:
        return value
    if rest:
        return {**value, step: _without(value[step], rest, fix, where.at(step), report)}
    refuse(step, fix, where.key(step), report, loads_in_archon=step in _IGNORABLE)
    return {key: item for key, item in value.items() if key != step}
