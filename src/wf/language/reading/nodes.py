"""Checks one node's keys: its id, its kind, and what that kind takes."""

from wf.language.diagnostics import Reporter, listed
from wf.language.documents import Where
from wf.language.plan import FAN_OUT_MARKER, Json
from wf.language.reading.drafts import DraftNode
from wf.language.reading.rules import check_rules
from wf.language.reading.unsupported import without_unsupported_node_keys
from wf.language.syntax.kinds import MODE_KEYS, keys_of, kinds_by_key, model_of
from wf.language.syntax.validation import describe_value, near_miss, report_unknown_key, validate
from wf.language.values import canonical

# Ignoring one of these would run something other than what was asked for, so no dialect does.
_NEVER_IGNORED = ("fan_out", "isolation")
_LOOP_KEYS = ("max_iterations", "until", "until_bash", "fresh_context", "gate_message", "signal_completes")
_SECTION_OF = {**dict.fromkeys((*_LOOP_KEYS, "until_field", "interactive"), "loop"), "nodes": "loop_group"}


def read_node(raw: Json, where: Where, report: Reporter) -> DraftNode:
    """The id is empty if the node has no usable one."""
    if not isinstance(raw, dict):
        message = f"a node must be a mapping, but this is {describe_value(raw)}"
        report.error(where, "invalid_value", message, "write `- id: name`, and a key such as `bash:` below it")
        return DraftNode("", None, {}, where)
    node_id = _read_id(raw, where, report)
    kind = _read_kind(raw, where, report)
    if kind is None:
        dependencies = raw.get("depends_on")
        keys = {"depends_on": dependencies} if isinstance(dependencies, list) else {}
        return DraftNode(node_id, None, keys, where)
    raw = _without_misplaced(without_unsupported_node_keys(raw, where, report), kind, where, report)
    keys = validate(model_of(kind), raw, where, report)
    if kind not in keys:
        return DraftNode(node_id, None, keys, where)
    node = DraftNode(node_id, kind, keys, where)
    check_rules(node, raw, report)
    return node


def _read_id(raw: dict[str, Json], where: Where, report: Reporter) -> str:
    written = raw.get("id")
    # An id of the wrong type is reported with the other keys. Keeping it spares an error wherever it is named.
    node_id = canonical(written).strip() if isinstance(written, str | int | float) else ""
    if node_id in ("INPUTS", "LOOP_PREV") or FAN_OUT_MARKER in node_id:
        reserved = FAN_OUT_MARKER if FAN_OUT_MARKER in node_id else node_id
        report.error(where.at("id"), "reserved_id", f"`{reserved}` is reserved, and cannot be in an id", "rename it")
    elif not node_id.isprintable():
        message = f"the id {node_id!r} holds a control or invisible character"
        report.error(where.at("id"), "invalid_value", message, "type it again, with letters, digits, `_` and `-`")
    return node_id


def _is_blank(value: Json) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _read_kind(raw: dict[str, Json], where: Where, report: Reporter) -> str | None:
    present = [key for key in raw if key in MODE_KEYS]
    kinds = [key for key in present if not _is_blank(raw[key])]
    if len(kinds) == 1:
        return kinds[0]
    if kinds:
        message = f"a node has one mode key, but this one has {listed(kinds, 'and')}"
        in_loop = "loop" in kinds and ("prompt" in kinds or "command" in kinds)
        fix = "move the prompt or command under `loop:`" if in_loop else "split it into one node for each"
        report.error(where.key(kinds[1]), "mode_key", message, fix)
    elif present:
        report.error(
            where.key(present[0]), "mode_key", f"`{present[0]}` is empty", "give it a value, indented below it"
        )
    else:
        _report_no_kind(raw, where, report)
    return None


def _report_no_kind(raw: dict[str, Json], where: Where, report: Reporter) -> None:
    for key in raw:
        if key not in kinds_by_key() and (meant := near_miss(key, frozenset(MODE_KEYS))):
            report_unknown_key(key, meant, where.key(key), Reporter(report.findings))
            return
    report.error(where, "mode_key", "the node does not say what to do", f"add one of {listed(MODE_KEYS)}")


def _without_misplaced(raw: dict[str, Json], kind: str, where: Where, report: Reporter) -> dict[str, Json]:
    """Drop the keys that mean something, but not on this kind of node."""
    known = keys_of(model_of(kind))
    if known.issuperset(raw):
        return raw
    kept = dict(raw)
    for key in raw:
        if key in known or not (key in kinds_by_key() or key in _SECTION_OF):
            continue
        del kept[key]
        if key in _SECTION_OF:
            fix = f"move it under `{kind if kind.startswith('loop') else _SECTION_OF[key]}:`"
        else:
            fix = f"remove it: it is for {listed(kinds_by_key()[key], 'and')} nodes"
        if key not in MODE_KEYS:
            say = report.error if key in _NEVER_IGNORED else report.strict
            say(where.key(key), "misplaced_key", f"`{key}` has no effect on this `{kind}` node", fix)
    return kept
