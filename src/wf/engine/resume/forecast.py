"""What a pass would do with each node, found by judging the nodes in order without running any."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal, NamedTuple, TypeAlias, cast, get_args

from wf.engine.base.failures import NodeError, Skip
from wf.engine.context.attempt import Attempt, World
from wf.engine.context.run import Run
from wf.engine.context.scope import Scope, top_scope
from wf.engine.execute.judging import judge, obstacle_to
from wf.engine.execute.kind import attempt_at, kind_of
from wf.engine.nodes.child_terms import ChildTerms
from wf.engine.resume.passes import begin_pass, rehearsal_of
from wf.errors import WfError
from wf.language.plan import Action, Child, Node
from wf.language.walk import parts_in, upstream
from wf.records.events import RowData
from wf.records.file_changes import Address, Lineage
from wf.records.history import Entry
from wf.records.traces import CLEANED, INSIDE, SESSION, node_named

SKIPPED = "skipped"
EARLIER_ITERATIONS = "iterations"
"""Stands among the undecided nodes for the iterations before, as in `files of earlier iterations`."""
Verdict: TypeAlias = Literal["keep", "maybe", "run"]
WEIGHTS = get_args(Verdict)


class Outlook(NamedTuple):
    path: str
    """A node of a child run has its caller's path before its own, as `--from` takes it."""
    verdict: Verdict
    """`maybe`: it has a result, and depends on a node that runs."""
    reasons: list[str]
    lineage: Lineage
    entry: Entry | None
    has_work_after: bool = False
    """Whether a node that depends on it, directly or not, runs or may run."""

    @property
    def stands(self) -> bool:
        """Whether its result holds, so that a rewind leaves its changes alone."""
        return self.reasons == [CLEANED] or (self.verdict == "keep" and SKIPPED not in self.reasons)


class _Around(NamedTuple):
    lineage: Lineage = ()
    prefix: str = ""
    undecided: frozenset[str] = frozenset()
    """The ids, in the graphs around, of the nodes whose results are not known yet."""


async def forecast(run: Run) -> list[Outlook]:
    """Containers come before the nodes inside them, which are listed only if the container goes on."""
    return await _of_graph(top_scope(run), _Around(), [])


def by_path(outlooks: Iterable[Outlook]) -> list[dict[str, Any]]:
    """One entry for each node. One in a loop has the verdict of the iteration in which it does most."""
    weightiest: dict[str, Outlook] = {}
    for each in outlooks:
        weightiest[each.path] = max(weightiest.get(each.path, each), each, key=lambda one: WEIGHTS.index(one.verdict))
    return [{"path": path, "verdict": each.verdict, "reasons": each.reasons} for path, each in weightiest.items()]


async def _of_graph(scope: Scope, around: _Around, after: list[str]) -> list[Outlook]:
    """`after` names what has to run before the graph's first nodes are decided."""
    outlooks: list[Outlook] = []
    places: dict[str, int] = {}
    undecided = set(around.undecided - scope.graph.nodes.keys())
    for node in (scope.graph.nodes[node_id] for layer in scope.graph.layers for node_id in layer):
        awaited = [each for each in node.depends_on if each in undecided] if node.depends_on else after
        found = await _of_node(scope, node, around, awaited, undecided)
        if found[0].verdict != "keep" and found[0].reasons != [CLEANED]:
            undecided.add(node.id)
        places[node.id] = len(outlooks)
        outlooks += found
    for node_id in upstream(scope.graph, *(undecided & places.keys())):
        outlooks[places[node_id]] = outlooks[places[node_id]]._replace(has_work_after=True)
    return outlooks


async def _of_node(scope: Scope, node: Node, around: _Around, awaited: list[str], undecided: set[str]) -> list[Outlook]:
    entry, path = scope.entry(node.id), scope.path(node.id)
    lineage = (*around.lineage, Address(scope.run.id, path, scope.loop_key))
    own = Outlook(around.prefix + path, "keep", [], lineage, entry)
    if entry is not None and scope.run.history.has_settled_in_this_pass(entry):
        scope.settle(node)
        return [own._replace(reasons=[SKIPPED] if entry.state == "skipped" else [])]
    obstacle = None if awaited else obstacle_to(scope, node)
    course, trace, reasons = judge(scope, node)
    scope.settle(node, _expected(entry or Entry(path), obstacle, course))
    if isinstance(obstacle, Skip):
        return [own._replace(reasons=[SKIPPED])]
    if obstacle or entry is None or not (entry.result or course == "keep"):
        reasons = reasons or ["failed" if entry and entry.state == "failed" else "not done"]
    elif awaited:
        reasons = [name for name in reasons if not _may_come_out_the_same(name, node, entry, undecided)]
        if reasons in ([], [CLEANED]):
            verdict: Verdict = "run" if reasons else "maybe"
            return [own._replace(verdict=verdict, reasons=[*reasons, *(f"after {each}" for each in awaited)])]
    inside = []
    if course == "go on" and not (awaited or obstacle):
        attempt = attempt_at(scope, node, World(), entry, trace)
        # Whatever keeps it from getting inside will fail it when it runs.
        with suppress(NodeError, WfError):
            inside = await _inside(attempt, _Around(lineage, around.prefix, frozenset(undecided)))
    if not reasons and any(each.verdict != "keep" for each in inside):
        reasons = [INSIDE]
    return [own._replace(verdict="run", reasons=reasons) if reasons else own, *inside]


def _may_come_out_the_same(name: str, node: Node, entry: Entry, undecided: set[str]) -> bool:
    """Whether that part of its trace is made from a result that is not known yet."""
    if name.startswith("$LOOP_PREV"):
        return EARLIER_ITERATIONS in undecided
    if name.startswith("$INPUTS."):
        bindings = (frame.get(name.partition(".")[2]) for frame in node.frames)
        return any(getattr(part, "node", None) in undecided for part in parts_in(*bindings))
    return name == SESSION or (node_named(name) in undecided and name in (entry.trace or ()))


def _expected(entry: Entry, obstacle: Skip | NodeError | None, course: str) -> Entry:
    """The entry that the nodes after it are judged against. One that will run is assumed to give its old result."""
    expected = copy.copy(entry)
    if isinstance(obstacle, Skip):
        expected.state, expected.data = "skipped", cast(RowData, {"cause": obstacle.cause})
    elif entry.result:
        expected.restore_result()
    elif course != "keep":
        expected.state = "cleared"
    return expected


async def _inside(attempt: Attempt[Action], around: _Around) -> list[Outlook]:
    if isinstance(attempt.node.action, Child):
        return await _of_children(attempt, attempt.node.action, around)
    return await _of_scopes(kind_of(attempt.node).inner_scopes(attempt), around)


async def _of_scopes(scopes: Iterable[Scope], around: _Around) -> list[Outlook]:
    outlooks: list[Outlook] = []
    after: list[str] = []
    for scope in scopes:
        found = await _of_graph(scope, around, after)
        if any(each.verdict != "keep" for each in found):
            after, around = ["earlier iterations"], around._replace(undecided=around.undecided | {EARLIER_ITERATIONS})
        outlooks += found
    return outlooks


async def _of_children(attempt: Attempt[Action], action: Child, around: _Around) -> list[Outlook]:
    run, outlooks = attempt.run, []
    statuses = {child_id: status for child_id, status, _ in run.store.runs.started_by(attempt.entry.invocation_id)}
    for index, (_, child_id, request) in enumerate(await ChildTerms(attempt, action).match(statuses)):
        path = around.prefix + attempt.path + (f"[{index}]" if action.fan_out else "")
        if child_id is None:
            outlooks.append(Outlook(path, "run", ["not done"], around.lineage, None))
        elif request or statuses[child_id] not in ("cancelled", "failed"):
            child = rehearsal_of(run, child_id)
            if request or child.row.status == "completed":
                begin_pass(child, request or {})
            outlooks += await _of_graph(top_scope(child), _Around(around.lineage, f"{path}."), [])
    return outlooks
