"""Puts the top-level keys of a file around its graph."""

from __future__ import annotations

from wf.language.durations import parse_duration
from wf.language.lowering.graphs import file_scope, lower_file
from wf.language.lowering.schemas import check_flag_field
from wf.language.lowering.scopes import Scope, Unit
from wf.language.plan import NOTHING, Budget, Plan
from wf.language.reading.drafts import DraftFile


def lower_plan(unit: Unit, file: DraftFile) -> Plan:
    keys, config = file.keys, unit.models.config
    scope = file_scope(unit, file)
    graph = lower_file(scope)
    if "outcome_field" in keys:
        _check_outcome(scope)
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
        outcome_field=keys.get("outcome_field"),
        needs_evidence=keys.get("evidence_policy", {}).get("required", False),
        deprecation=keys.get("deprecated", {}).get("message"),
        tags=tuple(dict.fromkeys(filter(None, map(str.strip, keys.get("tags", ()))))),
    )


def _budget(file: DraftFile) -> Budget | None:
    if not (keys := file.keys.get("budget")):
        return None
    duration = parse_duration(keys["max_duration"]) if "max_duration" in keys else None
    return Budget(keys.get("max_work_units"), keys.get("max_spend_usd"), keys.get("max_tokens"), duration)


def _check_outcome(scope: Scope) -> None:
    file, where = scope.file, scope.file.where.at("outcome_field")
    if "returns" not in file.keys:
        file.report.error(where, "missing_key", "`outcome_field` needs `returns`", "name the node that has the field")
    elif file.result is not None:
        _, node = scope.result_of(file.result)
        if node.kind == "loop_group" or "fan_out" in node.keys:
            message = "`outcome_field` cannot be read from a group or a fan-out"
            file.report.error(where, "invalid_field", message, "return a later node that has an `output_format`")
        elif node.kind is not None:
            schema = node.keys.get("output_format")
            check_flag_field(schema, file.keys["outcome_field"], "outcome_field", where, file.report)
