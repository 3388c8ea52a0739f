"""Checks one reference against what its reader can see, and renames it for the plan."""

from __future__ import annotations

from typing import Literal, TypeAlias

from wf.language.diagnostics import listed
from wf.language.documents import Where
from wf.language.lowering.schemas import declared_paths
from wf.language.lowering.scopes import Site
from wf.language.plan import ExecutionRef, FieldPaths, InputRef, OutputRef, Ref, VariableRef
from wf.language.reading.drafts import DraftNode

Use: TypeAlias = Literal["text", "unchecked", "binding", "checkout"]
"""How much a reference must prove. Archon never looked at `unchecked` ones, so its dialect only warns about them. A
`binding` must be upstream in either dialect. `checkout` is a binding that may be `$n.execution.checkoutStart`."""

_ANSWER_FIELDS = {
    "message": ("text",),
    "approval": ("decision", "text"),
    "select": ("decision", "text"),
    "multi_select": ("decisions", "text"),
}
_WORKING_KINDS = ("prompt", "command", "bash", "script", "loop", None)


def resolve(site: Site, ref: Ref, where: Where, use: Use = "text") -> Ref:
    if isinstance(ref, VariableRef):
        return ref
    if isinstance(ref, InputRef):
        check_input(site, ref.name, where)
        return ref
    owner = site.owner_of(ref.node)
    if owner is None:
        _report_unknown(site, ref.node, where, use)
        return ref._replace(node=site.scope.prefix + ref.node)
    scope, named = owner.scope, owner.scope.graph.nodes[ref.node]
    scope.read.add(ref.node)
    plan_id, producer = scope.result_of(named)
    if ref.previous:
        if scope.group is None:
            message = f"`$LOOP_PREV` reads a node of an enclosing `loop_group`, and `{ref.node}` is not in one"
            site.report.strict(where, "not_in_loop", message, f"write `${ref.node}.output`, or `$LOOP_PREV_OUTPUT`")
    else:
        require_upstream(owner, ref.node, where, always=use in ("binding", "checkout"))
    if isinstance(ref, ExecutionRef):
        _check_fact(site, ref, producer, where, use)
        ref = ref._replace(block=tuple(_block_of(scope.prefix, named)) if named.block else ())
    elif ref.fields:
        _check_fields(site, ref, producer, where)
    if named.block and "returns" not in named.block.keys and len(named.block.graph.sinks) > 1:
        sinks = named.block.graph.sinks
        message = f"`{named.block.name}` ends in {len(sinks)} nodes, and this reads only the first, `{sinks[0]}`"
        site.report.warning(where, "ambiguous_result", message, "name its result with `returns` in that file")
    return ref._replace(node=plan_id)


def _block_of(prefix: str, node: DraftNode) -> list[str]:
    """The ids in the plan of an include's nodes, less those whose failure its own file allows."""
    if node.block is None:
        return [prefix + node.id]
    strict = (each for each in node.block.graph.nodes.values() if not each.keys.get("allow_failure"))
    return [node_id for each in strict for node_id in _block_of(f"{prefix}{node.id}__", each)]


def require_upstream(owner: Site, producer: str, where: Where, always: bool) -> None:
    if (reader := owner.node) is None:
        return

    def complain() -> None:
        say = owner.report.error if always else owner.report.strict
        if reader.id == producer:
            fix = "an earlier iteration's output is `$LOOP_PREV_OUTPUT`, or `$LOOP_PREV.<id>.output` in a group"
            say(where, "not_upstream", f"`{producer}` reads its own result, which does not exist yet", fix)
        else:
            message = f"`{reader.id}` reads `{producer}`, but does not depend on it, so it may not have run"
            say(where, "not_upstream", message, f"add `{producer}` to the `depends_on` of `{reader.id}`")

    owner.scope.unless_upstream(reader, producer, complain)


def check_input(site: Site, name: str, where: Where) -> None:
    supplied, declared = site.scope.supplied, site.scope.file.inputs
    if name in site.bound or name in (declared if supplied is None else supplied):
        return
    known = [*site.bound, *(declared if supplied is None else supplied)]
    if supplied is not None:
        message = f"the include does not supply the input `{name}`"
        fix = "add it to the include's `with`, or give it a default under `inputs`"
        site.report.error(where, "unknown_input", message, site.report.suggest(name, sorted(known), fix))
    elif declared:
        fix = site.report.suggest(name, sorted(known), "declare it under `inputs`")
        site.report.strict(where, "unknown_input", f"there is no input `{name}`", fix)


def _report_unknown(site: Site, node_id: str, where: Where, use: Use) -> None:
    report, nodes = site.report, site.scope.graph.nodes
    fix = "name the id of an upstream node in this file"
    if report.findings.comparisons_left >= 0:
        fix = report.suggest(node_id, nodes, fix)
        if group := next((node for node in nodes.values() if node.body and node_id in node.body.nodes), None):
            fix = f"it is inside `{group.id}`, and cannot be seen from outside: read `${group.id}.output`"
    say = report.strict if use == "unchecked" else report.error
    say(where, "unknown_node", f"there is no node `{node_id}` to read", fix)


def _check_fact(site: Site, ref: ExecutionRef, producer: DraftNode, where: Where, use: Use) -> None:
    if ref.fact != "checkoutStart":
        return
    if use != "checkout":
        message = "`checkoutStart` can only be the whole value of a `with` key"
        site.report.strict(
            where, "invalid_binding", message, f"write `with: {{start: ${ref.node}.execution.{ref.fact}}}`"
        )
    elif producer.kind not in _WORKING_KINDS or "fan_out" in producer.keys:
        message = f"`{ref.node}` records no checkout when it starts"
        site.report.error(where, "invalid_binding", message, "name an agent, exec or loop node")


def _check_fields(site: Site, ref: OutputRef, producer: DraftNode, where: Where) -> None:
    if "fan_out" in producer.keys:
        message = f"the output of the fan-out `{ref.node}` is an array, which has no field `{ref.fields[0]}`"
        site.report.strict(where, "unknown_field", message, f"read the whole of `${ref.node}.output`")
        return
    paths = _paths_of(site, producer)
    # An event's payload is whatever the signal carried.
    fields = ref.fields[:1] if producer.kind == "wait" else ref.fields
    if paths is None or fields in paths:
        return
    depth = next(depth for depth in range(len(fields)) if fields[: depth + 1] not in paths)
    siblings = [path[-1] for path in paths if path[:-1] == fields[:depth]]
    otherwise = f"it has {listed(siblings[:12], 'and')}" if siblings else "declare it under `properties`"
    message = f"the output of `{ref.node}` has no field `{'.'.join(fields[: depth + 1])}`"
    site.report.strict(where, "unknown_field", message, site.report.suggest(fields[depth], siblings, otherwise))


def _paths_of(site: Site, producer: DraftNode) -> FieldPaths | None:
    keys = producer.keys
    if producer.kind == "wait":
        is_question = "attention" in keys["wait"]
        form = keys["wait"].get("form", "message")
        fields = _ANSWER_FIELDS[form] if is_question else ("status", "waited_ms", "event", "payload")
    elif producer.kind == "approval" and "decisions" in keys["approval"]:
        fields = _ANSWER_FIELDS["select"]
    else:
        schema = site.scope.unit.schemas.get(producer)
        return schema.paths if schema else declared_paths(keys.get("output_format"))
    return tuple((field,) for field in fields)


def warn_if_skippable(site: Site, ref: Ref, where: Where) -> None:
    """A prompt goes ahead with a hole in it when the node that it reads was skipped."""
    if not isinstance(ref, OutputRef) or ref.previous or (owner := site.owner_of(ref.node)) is None:
        return
    keys = owner.scope.graph.nodes[ref.node].keys
    runs_anyway = owner.node is not None and owner.node.keys.get("trigger_rule", "all_success") != "all_success"
    if runs_anyway and ("when" in keys or "on_timeout" in keys):
        outcome = "reading a field of it then fails" if ref.fields else "this is then empty"
        fix = f"bind it under `with` as {{from: ${ref.node}.output, if_skipped: <value>}}, and read `$INPUTS.<name>`"
        site.report.warning(where, "may_be_skipped", f"`{ref.node}` may be skipped, and {outcome}", fix)
