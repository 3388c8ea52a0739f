"""What should become of a node whose turn has come. Nothing here writes, so a forecast can ask the same questions."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, NamedTuple

from wf.engine.base.failures import NodeError, Skip, as_node_error
from wf.engine.context.references import Reader
from wf.engine.context.scope import Scope
from wf.engine.decide.conditions import condition_skip
from wf.engine.decide.schedule import Dependency, trigger_skip
from wf.engine.execute.kind import kind_of
from wf.engine.execute.tracing import trace_of
from wf.engine.work.contracts import lacks_products
from wf.errors import WfError
from wf.language.plan import Gate, Node, PollingWait, Question, TimeWait, TriggerRule
from wf.records.history import Entry
from wf.records.traces import ALWAYS_RUN, DISCARDS, PRODUCES, Trace, differences

PAUSING = (Gate, Question, TimeWait, PollingWait)


class Judgement(NamedTuple):
    course: Literal["keep", "go on", "start"]
    """Keep what it settled with, go on with its invocation, or start a new one."""
    trace: Trace
    reasons: list[str]
    """Why its earlier work does not stand as it is."""


def obstacle_to(scope: Scope, node: Node) -> Skip | NodeError | None:
    """What keeps the node from running, and from keeping an earlier result."""
    try:
        return _include_skip(scope, node) or _own_skip(scope, node)
    except (NodeError, WfError) as error:
        return as_node_error(error)


def is_shut_out(scope: Scope, node: Node) -> bool:
    """Whether an include around it is skipped, which comes before any question of its own."""
    with suppress(NodeError, WfError):
        return _include_skip(scope, node) is not None
    return True


def judge(scope: Scope, node: Node) -> Judgement:
    trace, entry, kind = trace_of(scope, node), scope.entry(node.id), kind_of(node)
    if entry is None or not (entry.result or (entry.is_unfinished and (entry.starts or entry.trace))):
        return Judgement("start", trace, [])
    reasons = differences(entry.trace, trace)
    has_rechecks = False
    if entry.result and not scope.is_past:
        # A fork starts from the run as it stood at that node, with every result that came before.
        reasons += [ALWAYS_RUN] if node.always_run and not scope.run.root.history.is_forks_first_pass else []
        reasons += [PRODUCES] if lacks_products(scope, node) else []
        has_rechecks = scope.run.definitions.of(node).has_rechecks
    if not reasons:
        stands = not has_rechecks if entry.result else _failure_stands(scope, node, entry)
        return Judgement("keep" if stands else "go on", trace, [])
    is_void = not {*DISCARDS, ALWAYS_RUN, PRODUCES}.isdisjoint(reasons) or entry.data["node"] != kind.identify(node)
    return Judgement("go on" if not is_void and kind.outlasts(node.action, reasons) else "start", trace, reasons)


def _failure_stands(scope: Scope, node: Node, entry: Entry) -> bool:
    """An allowed failure that later work has already dealt with is recorded work, and is not repeated."""
    if not (node.allow_failure and entry.is_settled and entry.state == "failed") or entry.over_budget:
        return False
    if scope.is_past or (scope.container and scope.container.had_result):
        return True
    reached, seen = [node.id], set[str]()
    for source in reached:
        for node_id in scope.followers.get(source, ()):
            follower = scope.entry(node_id)
            if follower is None or follower.settled_at < entry.settled_at or node_id in seen:
                continue
            if follower.result:
                return True
            seen.add(node_id)
            if follower.state == "skipped":
                reached.append(node_id)
    return False


def _rule_skip(scope: Scope, rule: TriggerRule, depends_on: Iterable[str]) -> Skip | None:
    entries = ((node_id, scope.settled[node_id]) for node_id in depends_on)
    return trigger_skip(rule, (Dependency(node_id, each.state, each.data.get("cause")) for node_id, each in entries))


def _include_skip(scope: Scope, node: Node) -> Skip | None:
    for gate in node.include_gates:
        skip = _rule_skip(scope, gate.trigger_rule, gate.depends_on)
        if skip is None and gate.when is not None:
            skip = condition_skip(gate.when, Reader(scope, gate.frames).value)
        if skip is not None:
            return skip
    return None


def _own_skip(scope: Scope, node: Node) -> Skip | None:
    skip = _rule_skip(scope, node.trigger_rule, node.depends_on) if node.depends_on else None
    if skip is None and scope.failed and scope.iteration is not None and isinstance(node.action, PAUSING):
        # The group is bound to fail, so nobody should be kept waiting for it.
        skip = Skip("trigger_rule", {"kind": "upstream_failed", "origin": scope.failed[0]})
    if skip is None and node.when is not None:
        skip = condition_skip(node.when, Reader(scope, node.frames).value)
    return skip
