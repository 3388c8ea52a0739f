"""Folds one run's events into spans, with no I/O. A span is given out once, by the event that ends it.

Spans carry names, ids, times, counts and kinds of failure. They carry no prompt, input, output, tool argument or error
text, since an error quotes what a process printed.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from wf.records.calls import CALL_COUNTED, CALL_ENDED, Call
from wf.records.clock import epoch_seconds, iso
from wf.records.conversations import FELL_BACK
from wf.records.events import ENDING_EVENTS, EXECUTION_EVENT_TYPES, Event, path_of
from wf.records.history import inner_prefix
from wf.records.span_ids import node_span_id, span_id

Data = Mapping[str, Any]
RUN_ENDINGS = {event_type: status for status, event_type in ENDING_EVENTS.items()}
NODE_ENDINGS = {EXECUTION_EVENT_TYPES[state]: state for state in ("completed", "failed", "skipped")}
TOKEN_NAMES = {
    "input": "gen_ai.usage.input_tokens",
    "output": "gen_ai.usage.output_tokens",
    "cacheRead": "gen_ai.usage.cache_read.input_tokens",
    "cacheWrite": "gen_ai.usage.cache_creation.input_tokens",
}


class Span(NamedTuple):
    id: str
    parent_id: str | None
    name: str
    started_at: str
    ended_at: str
    attributes: Mapping[str, str | int | float | None]
    """Those that are None are left out."""
    error: str | None = None
    """The kind of failure."""


@dataclass
class OpenNode:
    """One try at a node, pauses included."""

    id: str
    path: str
    provider: str | None = None
    model: str | None = None
    calls_ended: int = 0
    idle_since: str = ""
    """The earliest that its present call can have begun."""
    call: Call | None = None
    """What is known of the call under way, for when its process dies."""
    tools: dict[str, tuple[str, str, str]] = field(default_factory=dict)
    """By call id: span id, name and start."""

    @property
    def call_id(self) -> str:
        return span_id(self.id, "call", self.calls_ended)


class RunSpans:
    def __init__(self, run_id: str, workflow: str) -> None:
        self._run_id, self._workflow = run_id, workflow
        self.seen = 0
        """The order of the last event."""
        self.callers: dict[str, str] = {}
        """By invocation: the latest span of each `workflow` node."""
        self._endings = 0
        self._running_since: str | None = None
        self._forked_from: str | None = None
        self._open: dict[str, OpenNode] = {}
        self._containers: dict[str, str] = {}
        """The open ones, by what the paths inside them start with."""
        self._ended: set[str] = set()

    def apply(self, event: Event) -> list[Span]:
        """The spans that this event ends."""
        kind, data, self.seen = event["event_type"], event["data"], event["event_order"]
        if kind in ("workflow_started", "workflow_resumed"):
            self._begin_run(event)
        elif kind in RUN_ENDINGS:
            return [self._end_run(event)]
        elif kind == "node_started" and "invocation" in data:
            self._begin_node(event)
        elif kind in NODE_ENDINGS and "invocation" in data:
            return list(self._end_node(event))
        elif node := self._open.get(path_of(event)):
            return list(self._during(node, event))
        return []

    def _run_span_id(self, endings_before: int) -> str:
        return span_id(self._run_id, "run", endings_before)

    def _begin_run(self, event: Event) -> None:
        if forked_from := event["data"].get("forked_from"):
            # What came before is a copy of another run's log, and belongs to that run's trace.
            self._forked_from, self._endings, self._running_since = forked_from, 0, None
        self._running_since = self._running_since or event["created_at"]

    def _end_run(self, event: Event) -> Span:
        """A span cannot be reopened, so a run that is resumed after its end gets another, under its first."""
        status, at = RUN_ENDINGS[event["event_type"]], event["created_at"]
        attributes = {
            "gen_ai.operation.name": "invoke_workflow",
            "gen_ai.workflow.name": self._workflow,
            "wf.run.id": self._run_id,
            "wf.run.status": status,
            "wf.run.outcome": event["data"].get("terminal_record", {}).get("outcome"),
            "wf.run.resumes": self._endings,
            "wf.run.forked_from": self._forked_from,
        }
        own, parent = self._run_span_id(self._endings), self._run_span_id(0) if self._endings else None
        since, self._running_since = self._running_since or at, None
        self._endings += 1
        error = None if status == "completed" else status
        return Span(own, parent, f"invoke_workflow {self._workflow}", since, at, attributes, error)

    def _begin_node(self, event: Event) -> None:
        path, row = path_of(event), event["data"]
        own, kind = node_span_id(self._run_id, row), row["node"]["kind"]
        if path not in self._open or self._open[path].id != own:
            self._open[path] = OpenNode(own, path)
        node = self._open[path]
        node.provider, node.model = row["binding"].get("provider"), row["binding"].get("model", {}).get("requested")
        node.idle_since = event["created_at"]
        if kind == "workflow":
            self.callers[row["invocation"]["id"]] = own
        elif prefix := _prefix_inside(path, row):
            self._containers[prefix] = own

    def _end_node(self, event: Event) -> Iterator[Span]:
        path, row, at = path_of(event), event["data"], event["created_at"]
        state, own, since = (
            NODE_ENDINGS[event["event_type"]],
            node_span_id(self._run_id, row),
            row["timing"]["startedAt"],
        )
        error = row.get("failure_kind", "unknown") if state == "failed" else None
        node = self._open.pop(path, None)
        if node and node.id == own and node.call:
            yield from self._end_call(node, node.call._replace(unpriced=True), node.idle_since, at, "interrupted")
        self._containers.pop(_prefix_inside(path, row), None)
        parent = self._span_around(path)
        if own in self._ended:
            # A result is overturned, as when the node broke a promise. Its span has gone, so another says so.
            own, parent, since = span_id(event["id"]), own, at
        self._ended.add(own)
        attributes = {
            "wf.run.id": self._run_id,
            "wf.node.path": path,
            "wf.node.kind": row["node"]["kind"],
            "wf.node.status": state,
            "wf.invocation.id": row["invocation"]["id"],
            "wf.attempt.id": row["attempt"]["id"],
        }
        yield Span(own, parent, f"node {path}", since, at, attributes, error)

    def _span_around(self, path: str) -> str:
        prefixes = (path[:end] for end in range(len(path), 0, -1))
        inner = next((self._containers[each] for each in prefixes if each in self._containers), None)
        return inner or self._run_span_id(self._endings)

    def _during(self, node: OpenNode, event: Event) -> Iterator[Span]:
        kind, data, at = event["event_type"], event["data"], event["created_at"]
        if kind == "provider_event":
            yield from self._provider_event(node, data)
        elif kind == FELL_BACK:
            node.provider, node.model = data["provider"], data["model"]
        elif kind == CALL_COUNTED:
            node.call = Call.from_event(data)
        elif kind == CALL_ENDED:
            call = Call.from_event(data)
            since = iso(epoch_seconds(at) - (call.duration_ms or 0) / 1000)
            yield from self._end_call(node, call, max(since, node.idle_since), at)

    def _provider_event(self, node: OpenNode, data: Data) -> Iterator[Span]:
        event = data["event"]
        if event["type"] == "tool_call":
            node.call = node.call or Call()
            # Some agents number their calls from the start in every turn, so the call's own id is not enough.
            own = span_id(node.id, data["attemptId"], data["seq"])
            node.tools.setdefault(event["toolCallId"], (own, event["name"], data["observedAt"]))
        elif event["type"] == "tool_call_update" and event["toolCallId"] in node.tools:
            yield self._end_tool(node, event["toolCallId"], data["observedAt"], event["status"])

    def _end_tool(self, node: OpenNode, call_id: str, at: str, status: str) -> Span:
        own, name, since = node.tools.pop(call_id)
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call_id,
            "wf.run.id": self._run_id,
        }
        error = None if status == "completed" else status
        return Span(own, node.call_id, f"execute_tool {name}", since, at, attributes, error)

    def _end_call(self, node: OpenNode, call: Call, since: str, at: str, error: str | None = None) -> Iterator[Span]:
        for call_id in list(node.tools):
            yield self._end_tool(node, call_id, at, "cancelled")
        tokens = call.tokens or {}
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": node.path,
            "gen_ai.provider.name": node.provider,
            "gen_ai.request.model": node.model,
            "gen_ai.response.model": call.model,
            **{name: round(tokens[key]) for key, name in TOKEN_NAMES.items() if key in tokens},
            "wf.cost_usd": call.cost_usd,
            "wf.estimated_cost_usd": call.estimated_cost_usd,
            "wf.unpriced": call.unpriced or None,
            "wf.run.id": self._run_id,
        }
        yield Span(node.call_id, node.id, f"invoke_agent {node.path}", since, at, attributes, error)
        node.calls_ended, node.call, node.idle_since = node.calls_ended + 1, None, at


def _prefix_inside(path: str, row: Data) -> str:
    """What the paths of the nodes inside this one start with. Empty if it can have none."""
    kind = row["node"]["kind"]
    if kind == "gate":
        return f"{path}:"
    return inner_prefix(path, row) if kind in ("loop_group", "compose_fan_out", "compose_fan_out_instance") else ""
