"""Acts on the judgement of a node: replays its result, skips it, fails it, or hands it over to be run."""

from __future__ import annotations

from wf.engine.base.failures import NodeError, Skip
from wf.engine.base.outputs import capped, output_of_row
from wf.engine.context.attempt import Attempt, World
from wf.engine.context.scope import Scope
from wf.engine.execute.judging import Judgement, is_shut_out, judge, obstacle_to
from wf.engine.execute.kind import attempt_at
from wf.engine.execute.recovery import discard, set_aside
from wf.engine.work.cleanup import clean_up_after
from wf.language.plan import Action, Node
from wf.records.file_changes import Address
from wf.records.history import Entry
from wf.records.serializer import cache_row
from wf.records.traces import ALWAYS_RUN, DISCARDS, VERIFIED, node_named


async def admit(scope: Scope, node: Node, world: World) -> Attempt[Action] | None:
    """The attempt to run, or None if the node has been settled without one."""
    entry = scope.entry(node.id)
    if entry is not None and scope.run.history.has_settled_in_this_pass(entry):
        return None
    if obstacle := obstacle_to(scope, node):
        await _turn_away(scope, node, world, obstacle)
        return None
    judgement = judge(scope, node)
    if entry is not None:
        _record(scope, node, entry, judgement)
        if judgement.course == "keep":
            return None
        if judgement.course == "start" and entry.is_unfinished:
            await discard(scope.run, entry)
    address = Address(scope.run.id, scope.path(node.id), scope.loop_key)
    if judgement.course == "start" and address in scope.run.history.cleanups.due:
        # What its last invocation set up would be in the way of the next. A failure is shown, and tried again.
        await clean_up_after(scope.run, address, "running")
    return attempt_at(scope, node, world, entry if judgement.course == "go on" else None, judgement.trace)


async def _turn_away(scope: Scope, node: Node, world: World, obstacle: Skip | NodeError) -> None:
    entry = scope.entry(node.id)
    held_back = None
    if entry is not None and entry.state == "completed":
        if not is_shut_out(scope, node) and (judgement := judge(scope, node)).reasons:
            _record(scope, node, entry, judgement)
    elif entry is not None and entry.is_unfinished:
        if _only_holds_back(scope, node, obstacle):
            set_aside(scope.run, held_back := entry)
        else:
            await discard(scope.run, entry)
    attempt = attempt_at(scope, node, world, held_back)
    if isinstance(obstacle, Skip):
        attempt.skip(obstacle)
    else:
        attempt.fail(obstacle)


def _only_holds_back(scope: Scope, node: Node, obstacle: Skip | NodeError) -> bool:
    """Whether the obstacle is a failure that fails the whole scope. The node then keeps its progress for a resume."""
    if isinstance(obstacle, Skip):
        return obstacle.cause["kind"] == "upstream_failed" and bool(scope.failed)
    return not node.allow_failure


def _record(scope: Scope, node: Node, entry: Entry, judgement: Judgement) -> None:
    """Log why the node runs again, if it does, and the row that replays or clears its earlier result."""
    run, reasons = scope.run, judgement.reasons
    if reasons or (entry.result and not run.history.is_latest(entry)):
        run.journal.add(VERIFIED, entry.path, {"reasons": reasons, "loopPath": scope.loop_path})
    if entry.result is None:
        if judgement.course == "keep":
            # An allowed failure has no cache row to settle it, and must not be judged again after a pause.
            run.journal.add(VERIFIED, entry.path, {"reasons": [], "kept": True, "loopPath": scope.loop_path})
        return
    output = capped(output_of_row(entry.result, run.folders), run.spills, entry.path).to_record()
    stale = [each for each in dict.fromkeys(map(node_named, reasons)) if each and scope.owner_of(each)]
    if judgement.course == "keep":
        cache = {"action": "replayed", "output": output}
    elif stale and {*DISCARDS, ALWAYS_RUN}.isdisjoint(reasons):
        cache = {"action": "invalidated", "prior": output, "invalidatingDeps": stale}
    else:
        cache = {"action": "reset", "prior": output}
    event_type, data = cache_row({"node": entry.result["node"], "cache": cache})
    run.journal.add(event_type, entry.path, data)
