"""Gives traces to a run that was stored without them, so that it goes on without repeating work.

A node's trace is taken from the run's frozen source and its log as they stand. A node gets none, and so runs again,
if the log shows that it had been put out of date.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from wf.engine.base.failures import NodeError
from wf.engine.context.attempt import World
from wf.engine.context.run import Run
from wf.engine.context.scope import Scope, top_scope
from wf.engine.execute.kind import attempt_at, kind_of
from wf.engine.execute.tracing import trace_of
from wf.engine.work.contracts import products_of
from wf.errors import WfError, WorkflowError
from wf.language.plan import Node
from wf.records.events import path_of
from wf.records.file_changes import CHANGED, CHECKOUT, PRODUCTS_SEEN
from wf.records.history import Entry
from wf.records.node_states import STATE_OF_ROW, LoopKey, loop_key
from wf.records.traces import AMENDED, Trace, node_named


def migrate(run: Run) -> None:
    """Call before the launch is amended. Without its frozen source, all of a run is done again."""
    if run.history.has_traces or not run.history.entries:
        return
    try:
        traced = list(_OldLog(run).traced(top_scope(run)))
    except WorkflowError:
        return
    nodes = [[scope.path(node.id), scope.loop_key, trace] for scope, node, trace in traced]
    run.journal.add(AMENDED, None, {"nodes": nodes, "migrated": True})
    # What they did to the files was not recorded. With no id, that moves no version, and only stops a rewind.
    by = [attempt_at(scope, node, World()).lineage for scope, node, _ in traced if kind_of(node).uses_checkout]
    run.journal.add(CHANGED, None, {"id": "", "place": CHECKOUT, "before": None, "after": None, "by": by})
    if patterns := {key: value for scope, node, _ in traced for key, value in products_of(scope, node).items()}:
        run.journal.add(PRODUCTS_SEEN, None, {"patterns": patterns})


class _OldLog:
    def __init__(self, run: Run) -> None:
        self._outdated_at: dict[str, int] = {}
        """By site: when a resume last said that it must run again."""
        self._changed_at: dict[tuple[str, LoopKey], int] = {}
        """By node: when it last settled in another way than the time before."""
        outcomes: dict[tuple[str, LoopKey], object] = {}
        for position, event in enumerate(run.store.log.read(run.id, provider_events=False, as_stored=True), 1):
            kind, data = event["event_type"], event["data"]
            if kind == "workflow_resumed":
                sites = (site for key in ("outdated", "restarted", "reopened") for site in data.get(key, ()))
                self._outdated_at.update(dict.fromkeys(sites, position))
            elif STATE_OF_ROW.get(kind) in ("completed", "failed", "skipped") and "invocation" in data:
                key = (path_of(event), loop_key(data["invocation"]["loopPath"]))
                outcome = (kind, data.get("node_output"), data.get("structured_output"), data.get("error"))
                if outcomes.get(key) != outcome:
                    outcomes[key], self._changed_at[key] = outcome, position

    def traced(self, scope: Scope) -> Iterator[tuple[Scope, Node, Trace]]:
        for node in (scope.graph.nodes[node_id] for layer in scope.graph.layers for node_id in layer):
            entry = scope.entry(node.id)
            if entry is not None and (entry.state == "completed" or entry.is_unfinished):
                trace = trace_of(scope, node)
                if self._is_current(scope, node, entry, trace):
                    yield scope, node, trace
                    attempt = attempt_at(scope, node, World(), entry)
                    with suppress(NodeError, WfError):
                        for inner in kind_of(attempt.node).inner_scopes(attempt):
                            yield from self.traced(inner)
            scope.settle(node, entry or Entry(scope.path(node.id)))

    def _is_current(self, scope: Scope, node: Node, entry: Entry, trace: Trace) -> bool:
        owners = ((scope.owner_of(node_id), node_id) for node_id in filter(None, map(node_named, trace)))
        changes = [self._changed_at.get((owner.path(each), owner.loop_key), 0) for owner, each in owners if owner]
        return max(self._outdated_at.get(scope.site(node.id), 0), *changes, 0) < entry.worked_at
