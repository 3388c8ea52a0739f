"""Lowers a file to a plan, node by node. An included file's nodes take the place of each include."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from wf.language.config_types import Config
from wf.language.durations import parse_duration
from wf.language.lowering.agents import lower_agent
from wf.language.lowering.bindings import fit_inputs, item_name, lower_fan_out, lower_frame
from wf.language.lowering.code import lower_exec
from wf.language.lowering.conditions import lower_condition
from wf.language.lowering.likely_mistakes import check_graph, check_include
from wf.language.lowering.loops import check_signal, lower_control, lower_loop
from wf.language.lowering.pauses import lower_gate, lower_wait
from wf.language.lowering.providers import file_defaults, group_defaults
from wf.language.lowering.sandbox import agent_sandbox, listed_secrets, report_container, step_sandbox
from wf.language.lowering.schemas import check_deciding_field, lower_schema
from wf.language.lowering.scopes import Call, Scope, Site, Unit
from wf.language.lowering.texts import lower_env, lower_template, lower_text
from wf.language.lowering.triggers import lower_triggers
from wf.language.plan import (
    NOTHING,
    Action,
    Agent,
    Budget,
    Child,
    Composed,
    Frame,
    Graph,
    Halt,
    IncludeGate,
    Json,
    LoopGroup,
    Node,
    Plan,
    PollingWait,
    Resource,
    Retry,
    Template,
    TriggerRule,
)
from wf.language.reading.drafts import DraftFile, DraftGraph, DraftNode
from wf.language.reading.files import lookup_problem
from wf.language.reading.order import layers_of, sinks_of

_WORK_KINDS = ("prompt", "command", "bash", "script", "loop")
_BROKEN = Halt(Template(()))
"""Stands for a node that has been reported, in a plan that is never returned."""


class _Includes(NamedTuple):
    """What the includes around a node pass down to it."""

    frames: tuple[Frame, ...] = ()
    gates: tuple[IncludeGate, ...] = ()
    depends_on: tuple[str, ...] = ()
    trigger_rule: TriggerRule = "all_success"
    allow_failure: bool = False


def file_scope(unit: Unit, file: DraftFile, prefix: str = "", supplied: frozenset[str] | None = None) -> Scope:
    scope = Scope(unit, file, file.graph, prefix, supplied)
    scope.defaults = file_defaults(scope)
    # The file's `env` reaches its first node too, so it is read where there are no nodes to name.
    before_any_node = Scope(unit, file, DraftGraph(NOTHING, [], (), 0, 0, []), prefix, supplied)
    scope.env = lower_env(Site(before_any_node, None), file.keys.get("env", NOTHING), file.where.at("env"))
    return scope


def lower_file(scope: Scope) -> Graph:
    graph = _lower_graph(scope)
    _finish(scope)
    returns = scope.graph.nodes.get(scope.file.keys.get("returns", ""))
    return graph._replace(returns=scope.result_of(returns)[0]) if returns else graph


def _finish(scope: Scope) -> None:
    scope.finish()
    check_graph(scope)


def _lower_graph(scope: Scope) -> Graph:
    nodes: dict[str, Node] = {}
    sites: dict[str, Site] = {}
    _add_nodes(scope, _Includes(), nodes, sites)
    edges = {node.id: node.depends_on for node in nodes.values()}
    layers = tuple(map(tuple, layers_of(edges)))
    for node_id in (node_id for layer in layers if len(layer) > 1 for node_id in layer):
        action, site = nodes[node_id].action, sites[node_id]
        if isinstance(action, Agent) and action.context == "shared":
            message = f"`{site.draft.id}` runs beside other nodes, so there is no one session for it to share"
            fix = "name the session: `context: {resume: <node id>}`"
            site.report.strict(site.at("context"), "shared_in_parallel", message, fix)
    for node_id, site in sites.items():
        if scope.group and isinstance(nodes[node_id].action, Child):
            message = "a `workflow` node cannot be in a loop's body"
            site.report.error(site.at("workflow"), "misplaced_node", message, "use `include`")
    return Graph(nodes, layers, sinks_of(edges))


def _add_nodes(scope: Scope, includes: _Includes, nodes: dict[str, Node], sites: dict[str, Site]) -> None:
    for draft in scope.graph.nodes.values():
        site = Site(scope, draft)
        if draft.depends_on:
            ends = (end for name in draft.depends_on for end in _ends(scope.prefix, scope.graph.nodes[name]))
            depends_on, rule = tuple(ends), draft.keys.get("trigger_rule", "all_success")
        else:
            depends_on, rule = includes.depends_on, draft.keys.get("trigger_rule", includes.trigger_rule)
        if draft.block:
            _add_block(site, includes._replace(depends_on=depends_on, trigger_rule=rule), nodes, sites)
            continue
        node = _lower_node(site)
        if node.id in nodes:
            message = f"the id `{node.id}` is used twice once includes are expanded"
            scope.report.error(site.at("id"), "duplicate_id", message, "rename this node, or the include")
        sites[node.id] = site
        nodes[node.id] = node._replace(
            depends_on=depends_on,
            trigger_rule=rule,
            frames=includes.frames + node.frames,
            include_gates=includes.gates,
            opens_block=bool(includes.frames) and not draft.depends_on,
            allow_failure=includes.allow_failure or draft.keys.get("allow_failure", False),
        )
    for draft in scope.graph.nameless:
        _lower_node(Site(scope, draft))


def _ends(prefix: str, node: DraftNode) -> list[str]:
    """The ids in the plan that depending on a node waits for."""
    if node.block is None:
        return [prefix + node.id]
    graph = node.block.graph
    return [end for sink in graph.sinks for end in _ends(f"{prefix}{node.id}__", graph.nodes[sink])]


def _add_block(site: Site, includes: _Includes, nodes: dict[str, Node], sites: dict[str, Site]) -> None:
    draft = site.draft
    scope, frame = _enter(site, f"{site.scope.prefix}{draft.id}__")
    gate = IncludeGate(includes.depends_on, includes.trigger_rule, lower_condition(site), includes.frames)
    inner = includes._replace(
        frames=(*includes.frames, frame),
        gates=(*includes.gates, gate) if gate.depends_on or gate.when else includes.gates,
        allow_failure=includes.allow_failure or draft.keys.get("allow_failure", False),
    )
    _add_nodes(scope, inner, nodes, sites)
    _finish(scope)


def _enter(site: Site, prefix: str) -> tuple[Scope, Frame]:
    """The scope of an include's target, and the inputs that it gets."""
    draft, target = site.draft, site.draft.target
    assert target is not None
    check_include(site.scope, draft, target)
    frame = fit_inputs(draft, lower_frame(site), target.name, target.inputs, site.report)
    # A required input that is missing has been reported once, and need not be at each use.
    required = (name for name, spec in target.inputs.items() if spec.required)
    supplied = frozenset(filter(None, (*frame, *required, item_name(draft))))
    return file_scope(site.scope.unit, target, prefix, supplied), frame


def _lower_node(site: Site) -> Node:
    """The node, less what its place in the graph decides."""
    draft, keys = site.draft, site.draft.keys
    node_id = site.scope.prefix + draft.id
    if draft.kind not in _WORK_KINDS:
        has_commands = draft.kind == "loop_group" or "until_bash" in keys.get("wait", ())
        env = site.scope.env if has_commands else NOTHING
        node = Node(node_id, _lower_flow(site), env=env, secrets=listed_secrets(site))
        if isinstance(node.action, PollingWait):
            node = node._replace(sandbox=step_sandbox(site))
    elif "fan_out" in keys:
        inner = _lower_work(site._replace(bound=frozenset({item_name(draft) or ""})), node_id)
        block = Graph({node_id: inner}, ((node_id,),), (node_id,), node_id)
        node = Node(node_id, Composed(block, NOTHING, lower_fan_out(site)))
    else:
        node = _lower_work(site, node_id)
    return node._replace(
        when=lower_condition(site if "fan_out" in keys else site._replace(bound=_own_inputs(draft))),
        description=keys.get("description"),
        output_type=keys.get("output_type"),
        always_run=keys.get("always_run", False),
        dialect=site.scope.file.dialect,
    )


def _own_inputs(draft: DraftNode) -> frozenset[str]:
    return frozenset(draft.keys.get("with", ()) if draft.kind in _WORK_KINDS else ())


def _lower_work(site: Site, node_id: str) -> Node:
    draft, keys = site.draft, site.draft.keys
    frame = lower_frame(site)
    site = site._replace(bound=site.bound.union(frame)) if frame else site
    is_exec = draft.kind in ("bash", "script")
    schema = lower_schema(site)
    action: Action = lower_exec(site) if is_exec else lower_loop(site) if draft.kind == "loop" else lower_agent(site)
    env = site.scope.env
    if "env" in keys:
        env = {**env, **lower_env(site, keys["env"], site.at("env"))}
    globs = enumerate(keys.get("produces", ()))
    return Node(
        node_id,
        action,
        description=keys.get("description"),
        frames=(frame,) if frame else (),
        env=env,
        schema=schema,
        retry=_retry(draft),
        timeout_ms=_timeout(site, is_exec),
        produces=tuple(lower_template(site, glob, site.at("produces", index)) for index, glob in globs),
        always_run=keys.get("always_run", False),
        read_only=keys.get("mutates_checkout") is False,
        dialect=site.scope.file.dialect,
        secrets=listed_secrets(site),
        sandbox=step_sandbox(site) if is_exec else agent_sandbox(site),
    )


def _retry(draft: DraftNode) -> Retry | None:
    if (keys := draft.keys.get("retry")) is None:
        return None
    return Retry(keys.get("max_attempts", 1), parse_duration(keys.get("delay_ms", 3000)), keys.get("on_error") == "all")


def _timeout(site: Site, is_exec: bool) -> float | None:
    if "timeout" not in site.draft.keys:
        return None
    if is_exec or not site.report.lenient:
        return parse_duration(site.draft.keys["timeout"])
    message = "`timeout` does not bound an agent in the archon dialect"
    site.report.warning(site.draft.where.key("timeout"), "ignored_key", message, "use `idle_timeout`, or `dialect: wf`")
    return None


def _lower_flow(site: Site) -> Action:
    draft = site.draft
    if draft.kind == "loop_group":
        return _lower_group(site)
    if draft.kind == "approval":
        return lower_gate(site)
    if draft.kind == "wait":
        return lower_wait(site)
    if draft.kind == "cancel":
        return Halt(lower_text(site, draft.keys["cancel"], site.at("cancel"), "message"))
    if draft.kind == "workflow":
        return _lower_child(site)
    if draft.target and "fan_out" in draft.keys:
        scope, frame = _enter(site, "")
        block = lower_file(scope)
        result = draft.target.result
        block = block._replace(returns=scope.result_of(result)[0]) if result else block
        return Composed(block, frame, lower_fan_out(site))
    return _BROKEN


def _lower_group(site: Site) -> LoopGroup:
    scope = site.scope.body_of(site, group_defaults(site))
    body = _lower_graph(scope)
    control = lower_control(site, Site(scope, None))
    _finish(scope)
    check_signal(site, body, control)
    return LoopGroup(body, control)


def _lower_child(site: Site) -> Child:
    draft, keys, unit = site.draft, site.draft.keys, site.scope.unit
    target, origin = keys["workflow"].strip(), site.scope.file.path
    frame = lower_frame(site)
    found = unit.library.find("workflow", target, origin)
    if len(found) == 1:
        unit.calls.append(Call(draft, found[0], frame, site.report))
    else:
        code, message, fix = lookup_problem(unit.library, "workflow", target, found, origin, site.report)
        if not found and (draft.depends_on or site.scope.supplied is not None):
            site.report.warning(site.at("workflow"), code, f"{message}, so an earlier node has to write it", fix)
        else:
            site.report.strict(site.at("workflow"), code, message, fix)
    return Child(
        target,
        origin,
        message=lower_template(site, keys["input"], site.at("input")) if "input" in keys else None,
        inputs=frame,
        own_worktree=keys.get("isolation") == "worktree",
        fan_out=lower_fan_out(site) if "fan_out" in keys else None,
    )


def lower_plan(unit: Unit, file: DraftFile) -> Plan:
    keys, config = file.keys, unit.models.config
    scope = file_scope(unit, file)
    graph = lower_file(scope)
    outcome_field = _outcome_field(scope)
    if config.container:
        report_container(scope)
    return Plan(
        name=file.name,
        description=keys.get("description"),
        file=file.path,
        dialect=file.dialect,
        graph=graph,
        config=config,
        model=scope.defaults,
        inputs=file.inputs or NOTHING,
        scheduling=keys.get("scheduling", "layers" if file.dialect == "archon" else "ready"),
        max_parallel=keys.get("max_parallel"),
        worktree=keys.get("worktree", {}).get("enabled"),
        worktree_setup=keys.get("worktree", {}).get("setup", config.worktree_setup),
        mutates_checkout=keys.get("mutates_checkout", True),
        budget=_budget(file),
        outcome_field=outcome_field,
        resource=_resource(file, config),
        notify=(*config.notify, *keys.get("notify", ())),
        triggers=lower_triggers(file),
        needs_evidence=keys.get("evidence_policy", {}).get("required", False),
        deprecation=keys.get("deprecated", {}).get("message"),
    )


def _resource(file: DraftFile, config: Config) -> Resource | None:
    if not (written := file.keys.get("resource")):
        return None
    keys: Mapping[str, Json] = {"name": written} if isinstance(written, str) else written
    name = keys.get("name", "").strip()
    return Resource(name, config.resource_limits.get(name) or keys.get("capacity", 1))


def _budget(file: DraftFile) -> Budget | None:
    if not (keys := file.keys.get("budget")):
        return None
    duration = parse_duration(keys["max_duration"]) if "max_duration" in keys else None
    return Budget(keys.get("max_work_units"), keys.get("max_spend_usd"), keys.get("max_tokens"), duration)


def _outcome_field(scope: Scope) -> str | None:
    file = scope.file
    key = "returns.outcome" if file.keys.get("returns.outcome") else "outcome_field"
    field: str | None = file.keys.get(key)
    if field is None:
        return None
    where = file.where.at(*key.split("."))
    if file.keys.get("outcome_field", field) != field:
        file.report.error(where, "invalid_field", "`outcome_field` names another field", "keep one of the two")
    elif "returns" not in file.keys:
        file.report.error(where, "missing_key", "`outcome_field` needs `returns`", "name the node that has the field")
    elif file.result is not None:
        _, node = scope.result_of(file.result)
        if node.kind == "loop_group" or "fan_out" in node.keys:
            message = f"`{key}` cannot be read from a group or a fan-out"
            file.report.error(where, "invalid_field", message, "return a later node that has an `output_format`")
        elif node.kind is not None:
            schema = node.keys.get("output_format")
            check_deciding_field(schema, field, key, where, file.report)
    return field
