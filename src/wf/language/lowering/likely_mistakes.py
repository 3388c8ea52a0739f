"""Reports what is valid as written, but would not do what its author most likely means.

Examples are a misspelt reference that stays as text, a pipe that hides a failure, and an answer that nothing reads.
These checks only report: none changes the plan.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from wf.language.diagnostics import closest
from wf.language.documents import Where
from wf.language.lowering.scopes import Scope, Site
from wf.language.parsing.references import NAME, VARIABLES, Span, whole_reference
from wf.language.plan import Json, VariableRef
from wf.language.reading.drafts import DraftFile, DraftNode

_DOTTED = re.compile(rf"\$({NAME})\.(?!output)(execution\.\w+|[\w-]+)(\.[A-Za-z_])?", re.ASCII)
_FACTS = ("output", "execution.status", "execution.exitCode", "execution.error")
_RUN_KEYS = (
    "worktree",
    "evidence_policy",
    "budget",
    "resource",
    "notify",
    "on",
    "max_parallel",
    "scheduling",
)


def warn_of_near_references(site: Site, text: str, where: Where) -> None:
    for match in _DOTTED.finditer(text):
        head, word, field = match.groups()
        written = text[match.start() : match.end(2)]
        if head == "INPUTS":
            spec = site.scope.file.inputs.get(word)
            if field and spec and spec.type == "object" and word not in site.bound:
                message = f"`{written}` is the whole object here, and what follows it stays as text"
                fix = "read its fields with `template: jinja`, or in a script"
                site.report.warning(where.inside(text, *match.span()), "partial_reference", message, fix)
        elif site.owner_of(head) and not whole_reference(written) and (meant := closest(word, _FACTS, cutoff=0.8)):
            place = where.inside(text, match.start(), match.end(2))
            site.report.warning(place, "unreplaced", f"`{written}` is not a reference", f"write `${head}.{meant}`")


def warn_of_references_inside(site: Site, value: Json, where: Where) -> None:
    for step, member in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(member, dict | list):
            warn_of_references_inside(site, member, where.at(step))
        elif isinstance(member, str) and whole_reference(member):
            message = f"`{member}` stays as written inside a list or a mapping"
            site.report.warning(where.at(step), "unreplaced", message, "give it a key of its own under `with`")


def check_variable(site: Site, name: str, text: str, env: Where) -> None:
    if name in VARIABLES:
        message = f"wf sets {name} itself, so this value is never seen"
        site.report.strict(env.key(name), "reserved_variable", message, "give the variable another name")
    elif re.search(rf"\$\{{?{re.escape(name)}\b(?!\.)", text):
        message = f"`env` does not expand `${name}`, so the variable loses the value that it had"
        site.report.warning(env.at(name), "unreplaced", message, f"write `export {name}=...` in the command")


def check_pipes(site: Site, bash: str, where: Where, ends_a_loop: bool = False) -> None:
    """`make test | tee log` passes whatever the tests do. wf sets no `pipefail`, which would flip `if a | grep -q`."""
    if site.scope.file.dialect != "wf" or "|" not in bash or not re.search(r"\b(tee|tail)\b", bash):
        return
    from wf.language.quoting.bash_outline import pipes_that_hide_a_status

    for start, end in pipes_that_hide_a_status(bash):
        place, fix = where.inside(bash, start, end), "put `set -o pipefail;` before it"
        message = f"this pipe has the status of `{bash[start:end]}`, so a failure before it"
        if ends_a_loop:
            site.report.refuse_new(place, "hidden_status", f"{message} would end the loop as a success", fix)
        else:
            fix += ", or `|| true` after it if the status does not matter"
            site.report.warning(place, "hidden_status", f"{message} goes unnoticed", fix)


def refuse_assigned_references(site: Site, bash: str, spans: Sequence[Span], where: Where) -> None:
    """After `DOCS_DIR=$(mktemp -d)`, `rm -r "$DOCS_DIR"` would still delete the project's documents."""
    last_reads = {ref.name: start for start, _, ref in spans if isinstance(ref, VariableRef)}
    if not any(f"{name}=" in bash for name in last_reads):
        return
    from wf.language.quoting.bash_outline import assignments

    for name, value, start, end in assignments(bash):
        # An assignment of the variable itself, as in `X="${X:-main}"`, changes nothing that matters.
        if end <= last_reads.get(name, 0) and not re.fullmatch(rf'"?\$({name}|\{{{name}(:?[-?][^}}]*)?\}})"?', value):
            message = f"`${name}` is a reference to wf's own value, so it does not see this assignment"
            place = where.inside(bash, start, start + len(name))
            site.report.strict(place, "reserved_variable", message, "give the variable another name")
            del last_reads[name]


def check_graph(scope: Scope) -> None:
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
    included = node.target.keys if node.target else {}
    if scope.file.dialect == "wf" and (field := included.get("outcome_field") or included.get("returns.outcome")):
        key, fact = "include", f"completes whatever its outcome, `{field}`, is"
        fix = "test that field, or call the file with `workflow:`, which fails on a failed outcome"
    elif scope.file.dialect == "wf" and {each.get("id") for each in decisions} <= {"approve", "reject"}:
        return  # There a rejection, an expiry or a failed item fails the node. Any other decision is still lost.
    elif "event" in wait:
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


def check_include(scope: Scope, node: DraftNode, target: DraftFile) -> None:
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
