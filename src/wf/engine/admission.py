"""Decides what becomes of a node whose turn has come: keep its result, replay it, skip it, or run it."""

from __future__ import annotations

from collections.abc import Iterable

from wf.engine.attempt import Attempt
from wf.engine.conditions import condition_skip
from wf.engine.contracts import note_old_files
from wf.engine.failures import NodeError, Skip
from wf.engine.lifecycle import as_node_error
from wf.engine.nodes.kind import kind_of
from wf.engine.outputs import capped
from wf.engine.recovery import discard, set_aside
from wf.engine.references import Reader
from wf.engine.schedule import Dependency, trigger_skip
from wf.engine.scope import Scope
from wf.errors import WfError
from wf.language.plan import Child, Gate, Node, Question, TimeWait, TriggerRule
from wf.language.walk import nodes_read_by, sources_of
from wf.records.history import Entry
from wf.records.serializer import cache_row

PAUSING = (Gate, Question, TimeWait)


async def admit(scope: Scope, node: Node) -> Attempt | None:
    """The attempt to run, or None if the node has been settled without one."""
    entry = scope.entry(node.id)
    if entry is not None and entry.is_settled and entry.at > scope.run.history.pass_start:
        return None
    obstacle: Skip | NodeError | None
    try:
        obstacle = _include_skip(scope, node)
        if obstacle is None and entry is not None and _keeps_its_result(scope, node, entry):
            return None
        obstacle = obstacle or _own_skip(scope, node)
    except (NodeError, WfError) as error:
        obstacle = as_node_error(error)
    if entry is None or not entry.is_unfinished:
        goes_on = entry is not None and not obstacle and _reopens(scope, node, entry)
    elif _only_holds_back(scope, node, obstacle):
        goes_on = True
        set_aside(scope.run, entry)
    elif not (goes_on := not obstacle and not _must_start_over(scope, node, entry)):
        await discard(scope.run, entry)
    attempt = Attempt(scope, node, kind_of(node), entry if goes_on else None)
    if isinstance(obstacle, Skip):
        attempt.skip(obstacle)
    elif obstacle is not None:
        attempt.fail(obstacle)
    else:
        note_old_files(attempt)
    return None if obstacle else attempt


def _only_holds_back(scope: Scope, node: Node, obstacle: Skip | NodeError | None) -> bool:
    """The scope fails before it gets to this node, which keeps its progress for the next pass."""
    if isinstance(obstacle, Skip):
        return obstacle.cause["kind"] == "upstream_failed" and bool(scope.failed)
    return obstacle is not None and not node.allow_failure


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


def _keeps_its_result(scope: Scope, node: Node, entry: Entry) -> bool:
    """The resume cache, for a result from an earlier pass. Writes the cache row that says what was decided."""
    if not entry.is_settled or entry.state == "skipped":
        return False
    history, site = scope.run.history, scope.site(node.id)
    forced = (
        node.always_run or max(history.outdated_at.get(site, 0), history.reopened_at.get(site, 0)) > entry.settled_at
    )
    stale = [] if forced else _changed_inputs(scope, node, entry.settled_at)
    if entry.state == "failed":
        return node.allow_failure and not (forced or stale or entry.over_budget) and _was_acted_on(scope, node, entry)
    rule = node.trigger_rule
    if not forced and rule == "none_failed_min_one_success" and _rule_skip(scope, rule, node.depends_on):
        return False
    output = capped(scope.output(entry), scope.run.folders, entry.path).to_record()
    if forced:
        cache = {"action": "reset", "prior": output}
    elif stale:
        cache = {"action": "invalidated", "prior": output, "invalidatingDeps": stale}
    else:
        cache = {"action": "replayed", "output": output}
    event_type, data = cache_row({"node": entry.data["node"], "cache": cache})
    scope.run.journal.add(event_type, entry.path, data)
    return not forced and not stale


def _reopens(scope: Scope, node: Node, entry: Entry) -> bool:
    """Whether a finished `workflow` node or fan-out runs again for no other reason than an edit of what it runs."""
    history, site = scope.run.history, scope.site(node.id)
    if node.always_run or not history.outdated_at.get(site, 0) < entry.settled_at < history.reopened_at.get(site, 0):
        return False
    return not _changed_inputs(scope, node, entry.began_at)


def _changed_inputs(scope: Scope, node: Node, since: int) -> list[str]:
    """The dependencies, and the other nodes that this one reads, whose result is no longer what it was."""
    return [node_id for node_id in sources_of(node) if _has_changed(scope, node_id, since)]


def _has_changed(scope: Scope, node_id: str, since: int) -> bool:
    """Each failure is news to its handlers, but an allowed one that happens again in the same words is not."""
    owner, entry = scope.owner_of(node_id), scope.lookup(node_id)
    if owner is None or entry is None or entry.settled_at < since:
        return False
    return (entry.state == "failed" and not owner.graph.nodes[node_id].allow_failure) or entry.differs_from(since)


def _was_acted_on(scope: Scope, node: Node, failure: Entry) -> bool:
    """An allowed failure that a later node has already dealt with is recorded work, and is not repeated."""
    reached, seen = [node.id], set[str]()
    for source in reached:
        for node_id in scope.followers.get(source, ()):
            entry = scope.entry(node_id)
            if entry is None or entry.settled_at < failure.settled_at or node_id in seen:
                continue
            if entry.state == "completed":
                return True
            seen.add(node_id)
            if entry.state == "skipped":
                reached.append(node_id)
    return False


def _must_start_over(scope: Scope, node: Node, entry: Entry) -> bool:
    """Whether an unfinished invocation was begun on terms that no longer hold."""
    history = scope.run.history
    if entry.began_at > history.pass_start:
        return False
    if history.restarted_at.get(scope.site(node.id), 0) > entry.began_at:
        return True
    # A question is about all that precedes it, and a child run holds on to the values that it was given. Loops and
    # fan-outs keep their progress, unless `--from` or `--reload` has been given since they last worked.
    if isinstance(node.action, PAUSING) or history.directed_at > entry.worked_at:
        return bool(_changed_inputs(scope, node, entry.began_at))
    if isinstance(node.action, Child) and not node.action.fan_out:
        return not set(nodes_read_by(node)).isdisjoint(_changed_inputs(scope, node, entry.began_at))
    return False
