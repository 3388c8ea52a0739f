"""The shape of a workflow, or of a run with the state of each node."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from wf.engine.base.launch import Launch
from wf.engine.log.journal import fold_history
from wf.errors import WfError
from wf.language.discovery import discover
from wf.language.models import resolve_model
from wf.language.plan import (
    Agent,
    AgentSettings,
    Child,
    Composed,
    Graph,
    Loop,
    LoopGroup,
    Node,
    Plan,
)
from wf.language.walk import inner_graph, written_as
from wf.providers.catalog import capabilities
from wf.runs.authoring.executions import Execution, executions
from wf.runs.context import Context, RunNotFoundError
from wf.runs.review import plan_of
from wf.runs.start import Request, compile_request
from wf.runs.status import liveness
from wf.store.rows import RunRow

if TYPE_CHECKING:
    from wf.records.authoring_documents import GraphDocument, GraphNode

MOST_TELLING_FIRST = ("running", "paused", "failed", "cancelled", "completed", "skipped", "pending")
"""A node in a fan-out has a state for each item, and shows the first of these that any has."""


def graph_document(context: Context, target: str) -> GraphDocument:
    """`target` is a workflow or a run."""
    row = _run_meant(context, target)
    if row is None:
        plan = compile_request(context, target, Request()).require()
        defaults = {name: spec.default.value for name, spec in plan.inputs.items() if spec.default}
        return {"workflow": plan.name, "run_id": None, "status": None, "nodes": _Drawing(plan, defaults).of(plan.graph)}
    launch = Launch.load(context.store, row.id)
    plan, status = plan_of(context, row, launch), "abandoned" if liveness(row) == "abandoned" else row.status
    drawing = _Drawing(plan, launch.inputs, status)
    for execution in executions(plan.graph, fold_history(context.store, row.id)):
        drawing.ran[execution.site].append(execution)
    return {"workflow": plan.name, "run_id": row.id, "status": status, "nodes": drawing.of(plan.graph)}


def _run_meant(context: Context, target: str) -> RunRow | None:
    """A workflow with exactly this name comes first, since a word such as `add` could also begin a run's id."""
    if not re.fullmatch("last|[0-9a-fA-F-]+", target) or any(
        each.name == target for each in discover(context.places, True)
    ):
        return None
    try:
        return context.find(target)
    except RunNotFoundError as error:
        if error.code == "not_found" and target.isalpha() and target != "last":
            return None
        raise


class _Drawing:
    def __init__(self, plan: Plan, inputs: Mapping[str, object], status: str | None = None) -> None:
        self._plan, self._inputs, self._status = plan, inputs, status
        self.ran: defaultdict[str, list[Execution]] = defaultdict(list)

    def of(self, graph: Graph, prefix: str = "") -> list[GraphNode]:
        waves = enumerate(graph.layers, 1)
        return [self._node(graph.nodes[node_id], prefix + node_id, wave) for wave, ids in waves for node_id in ids]

    def _node(self, node: Node, site: str, wave: int) -> GraphNode:
        inner, worker = inner_graph(node), node
        if isinstance(node.action, Composed) and list(node.action.block.nodes) == [node.id]:
            inner, worker = None, node.action.block.nodes[node.id]  # One node that fans out is drawn once.
        return {
            "id": node.id,
            "site": site,
            "kind": written_as(worker.action),
            "wave": wave,
            "depends_on": list(node.depends_on),
            "description": node.description,
            "notes": [*self._work_notes(worker), *_flow_notes(node), *_progress_notes(self.ran[site])],
            "state": self._state(self.ran[site]),
            "nodes": self.of(inner, f"{site}.") if inner else [],
        }

    def _state(self, ran: Sequence[Execution]) -> str | None:
        if self._status is None:
            return None
        latest = max((each.iterations for each in ran), default=())
        states = (each.state for each in ran if each.iterations == latest)
        state = min(states, key=MOST_TELLING_FIRST.index, default="pending")
        return "abandoned" if (state, self._status) == ("running", "abandoned") else state

    def _work_notes(self, node: Node) -> Iterator[str]:
        action = node.action
        if isinstance(action, Agent | Loop):
            yield self._model(node, action.settings)
        if isinstance(action, Loop | LoopGroup):
            yield f"iterations up to {action.control.max_iterations}"
        if isinstance(action, Child):
            yield f"runs {action.target}"

    def _model(self, node: Node, settings: AgentSettings) -> str:
        rebound = {name for frame in node.frames for name in frame}
        known = {name: value for name, value in self._inputs.items() if name not in rebound}
        try:
            binding = resolve_model(settings.model, self._plan, capabilities, known.__getitem__)
        except (KeyError, WfError):
            return "model from an input"
        return f"{binding.provider} {binding.model or ''}".rstrip()


def _flow_notes(node: Node) -> Iterator[str]:
    if isinstance(node.action, Child | Composed) and node.action.fan_out:
        yield f"for each {node.action.fan_out.item_name or 'item'}"
    if node.trigger_rule != "all_success":
        yield node.trigger_rule
    conditions = (*(gate.when for gate in node.include_gates), node.when)
    yield from dict.fromkeys(f"when {each.written.strip()}" for each in conditions if each)
    if node.allow_failure:
        yield "may fail"


def _progress_notes(ran: Sequence[Execution]) -> Iterator[str]:
    if ran and ran[-1].entry.progress.instances is not None:
        yield f"items: {len(ran[-1].entry.progress.instances)}"
    elif ran and ran[-1].entry.progress.iteration:
        yield f"at iteration {ran[-1].entry.progress.iteration}"
