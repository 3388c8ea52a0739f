"""Warnings about graphs that load, but may well not do what their author thinks."""

from __future__ import annotations

from wf.language.lowering.scopes import Scope
from wf.language.reading.drafts import DraftFile, DraftNode

_RUN_KEYS = ("worktree", "container", "evidence_policy", "budget", "max_parallel", "scheduling")


def advise(scope: Scope) -> None:
    """Call it once every reference into the scope has been resolved."""
    returns = None if scope.group else scope.file.keys.get("returns")
    results = {returns} if returns else set(scope.graph.sinks)
    for node in scope.graph.nodes.values():
        if node.id not in scope.read and node.id != returns:
            _warn_if_unread(scope, node, node.id in results)
        if node.keys.get("trigger_rule") == "none_failed_min_one_success" and len(node.depends_on) == 1:
            (dependency,) = node.depends_on
            if "when" in scope.graph.nodes[dependency].keys:
                message = f"`{node.id}` is skipped whenever its only dependency, `{dependency}`, is"
                fix = "also depend on a node that always runs, or use `all_done`"
                scope.report.warning(node.where.at("trigger_rule"), "single_branch", message, fix)


def _warn_if_unread(scope: Scope, node: DraftNode, is_result: bool) -> None:
    wait = node.keys["wait"] if node.kind == "wait" else {}
    decisions = node.keys["approval"].get("decisions", ()) if node.kind == "approval" else ()
    # In the wf dialect a rejection, an expiry or a failed item fails the node. Any other decision is still lost.
    if scope.file.dialect == "wf" and {each.get("id") for each in decisions} <= {"approve", "reject"}:
        return
    if "event" in wait:
        key, fact = "wait", "completes even if its event never comes"
        fix = f"add `when: ${node.id}.output.status == 'satisfied'` to what follows"
    elif wait.get("form") == "approval" or decisions:
        key, fact = node.kind or "", "completes whatever the answer is"
        fact += ", short of `reject`" if scope.file.dialect == "wf" else ""
        fix = f"test `${node.id}.output.decision` in a `when` or in `until_bash`"
    elif "fan_out" in node.keys and "join" not in node.keys["fan_out"] and not is_result:
        key, fact = "fan_out", "completes even if every item fails"
        fix = "write `join: all_success`, or `join: all_done` if failures do not matter"
    else:
        return
    message = f"`{node.id}` {fact}, and nothing reads its output"
    scope.report.warning(node.where.key(key), "unread_result", message, fix)


def advise_on_include(scope: Scope, node: DraftNode, target: DraftFile) -> None:
    where = node.where.at("include")
    for key in filter(target.keys.__contains__, _RUN_KEYS):
        message = f"`{key}` in `{target.name}` has no effect when that file is included"
        scope.report.warning(where, "ignored_key", message, "set it in this file, or call that one with `workflow:`")
    if node.block and "output_type" in node.keys:
        message = "`output_type` has no effect on an include"
        scope.report.warning(node.where.key("output_type"), "ignored_key", message, "set it on a node of that file")
    if not node.block and target.result and "when" in target.result.keys:
        message = f"the result of `{target.name}`, `{target.result.id}`, may be skipped, which fails the whole fan-out"
        scope.report.warning(where, "may_be_skipped", message, "have `returns` name a node that always runs")
