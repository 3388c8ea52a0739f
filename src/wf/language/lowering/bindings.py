"""Lowers `with` and `fan_out`, the values that a node is given."""

from __future__ import annotations

from collections.abc import Mapping

from wf.language.diagnostics import Reporter, listed
from wf.language.documents import Where
from wf.language.inputs import convert_text, report_collisions, value_problem
from wf.language.lowering.likely_mistakes import warn_of_references_inside
from wf.language.lowering.references import Use, resolve
from wf.language.lowering.scopes import Site
from wf.language.lowering.texts import lower_template
from wf.language.parsing.references import whole_reference
from wf.language.plan import NOTHING, Binding, Constant, Directive, FanOut, Frame, InputSpec, Json, OutputRef, Template
from wf.language.reading.drafts import DraftNode
from wf.language.values import canonical, parse_json

_DIRECTIVE_KEYS = frozenset({"from", "if_skipped"})
_CALLING_KINDS = ("include", "workflow")


def lower_frame(site: Site) -> Frame:
    written = site.draft.keys.get("with")
    if not written:
        return NOTHING
    report_collisions(written, site.at("with"), site.report)
    return {name: _lower_binding(site, value, site.at("with", name)) for name, value in written.items()}


def _lower_binding(site: Site, value: Json, where: Where) -> Binding:
    node = site.draft
    is_call = node.kind in _CALLING_KINDS
    if isinstance(value, str):
        use: Use = "binding" if not is_call or (node.kind == "include" and "fan_out" in node.keys) else "text"
        template = lower_template(
            site, value, where, "checkout" if whole_reference(value) and not is_call else use, "prompt"
        )
        return Constant(value) if all(isinstance(part, str) for part in template.parts) else template
    if isinstance(value, dict) and (not is_call or _is_directive(value)):
        return _lower_directive(site, value, where)
    if isinstance(value, dict | list):
        warn_of_references_inside(site, value, where)
    return Constant(value)


def _is_directive(value: Mapping[str, Json]) -> bool:
    source = value.get("from")
    return _DIRECTIVE_KEYS.issuperset(value) and isinstance(source, str) and whole_reference(source) is not None


def _lower_directive(site: Site, value: Mapping[str, Json], where: Where) -> Binding:
    shape = "write {from: $node.output, if_skipped: <value>}, or pass the mapping as JSON text"
    if unknown := [key for key in value if key not in _DIRECTIVE_KEYS]:
        fix = site.report.suggest(unknown[0], sorted(_DIRECTIVE_KEYS), shape)
        site.report.error(where.key(unknown[0]), "invalid_binding", f"unknown key `{unknown[0]}` in a binding", fix)
        return Constant(value)
    source = whole_reference(value["from"].strip()) if isinstance(value.get("from"), str) else None
    if not isinstance(source, OutputRef) or source.previous:
        message = "`from` must be one whole output reference, and not to `$LOOP_PREV`"
        site.report.error(where.at("from"), "invalid_binding", message, shape)
        return Constant(value)
    resolved = resolve(site, source, where.at("from"), "binding")
    assert isinstance(resolved, OutputRef)
    return Directive(resolved, Constant(value["if_skipped"]) if "if_skipped" in value else None)


def item_name(node: DraftNode) -> str | None:
    if "fan_out" not in node.keys:
        return None
    name: str | None = node.keys["fan_out"].get("as", None if node.kind in _CALLING_KINDS else "item")
    return name


def lower_fan_out(site: Site) -> FanOut:
    keys, where = site.draft.keys["fan_out"], site.at("fan_out", "items")
    written = keys.get("items", [])
    if isinstance(written, list):
        items = Template((canonical(written),))
        _warn_of_references(site, written, where)
    else:
        items = lower_template(site, written.strip(), where, "binding")
        if all(isinstance(part, str) for part in items.parts) and not _is_json_array(written):
            message = "`fan_out.items` must be a list, or text that gives a JSON array"
            site.report.strict(where, "invalid_value", message, "write a list, or a reference such as `$node.output`")
    width = keys.get("max_parallel", 5)
    join = keys.get("join", "all_done" if site.scope.file.dialect == "archon" else "all_success")
    return FanOut(items, item_name(site.draft), None if width == "all" else width, join)


def _warn_of_references(site: Site, items: list[Json], where: Where) -> None:
    for index, item in enumerate(items):
        if isinstance(item, str) and whole_reference(item):
            message = f"`{item}` stays as written, since the items of a list are literal"
            fix = "have a node print the JSON array, and write `items: $node.output`"
            site.report.strict(where.at(index), "unreplaced", message, fix)


def _is_json_array(text: str) -> bool:
    try:
        return isinstance(parse_json(text), list)
    except ValueError:
        return False


def fit_inputs(node: DraftNode, frame: Frame, name: str, specs: Mapping[str, InputSpec], report: Reporter) -> Frame:
    """Check what a node passes against what its target declares. Returns it with the defaults filled in."""
    if not specs:
        return frame
    # A child's inputs are checked again when it starts, so Archon lets a mismatch load.
    say = report.strict if node.kind == "workflow" else report.error
    item = item_name(node)
    places = {key: node.where.key("with", key) for key in frame}
    if item:
        places[item] = node.where.at("fan_out", "as")
    fitted = {key: spec.default for key, spec in specs.items() if spec.default is not None and key != item} | {**frame}
    for key, where in places.items():
        if key not in specs:
            fix = report.suggest(key, specs, f"it takes {listed(specs, 'and')}")
            say(where, "unknown_input", f"`{name}` has no input `{key}`", fix)
        elif isinstance(given := frame.get(key), Constant):
            value = convert_text(specs[key], given.value) if isinstance(given.value, str) else given.value
            fitted[key] = Constant(value)
            if problem := value_problem(specs[key], value):
                say(node.where.at("with", key), "invalid_value", f"input `{key}` of `{name}` {problem}", "change it")
    for key, spec in specs.items():
        if spec.required and key not in places:
            message = f"`{name}` needs the input `{key}`"
            say(node.where.at(node.kind or ""), "missing_input", message, f"add `with: {{{key}: <value>}}`")
    return fitted
