"""The event envelope at run time, and what can be read from a row without validating it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Final, Literal, NewType, TypeAlias, TypedDict

if TYPE_CHECKING:
    from wf.records.models import PersistedEventData

    RowData: TypeAlias = PersistedEventData
else:
    RowData = dict  # The models load pydantic, which a run has no time for.

SCHEMA_VERSION = 1

NodePath = NewType("NodePath", str)
Site = NewType("Site", str)
Position = NewType("Position", int)
"""`docs/architecture.md` defines these three."""

RunStatus: TypeAlias = Literal["pending", "running", "paused", "completed", "failed", "cancelled"]
RowState: TypeAlias = Literal["started", "suspended", "completed", "failed", "skipped"]
EventType: TypeAlias = Literal[
    "workflow_started", "workflow_resumed", "workflow_paused", "workflow_unpaused", "workflow_completed",
    "workflow_failed", "workflow_cancelled", "workflow_parse_warnings", "workflow_deprecation_notice",
    "run_notice", "run_taken_over", "run_budget_refused", "run_queued", "run_snapshot", "pause_requested",
    "pause_lifted",
    "workspace_created", "workspace_ready", "cleanup_due", "cleanup_finished", "signal_kept", "signal_used",
    "work_committed", "merge_started", "merge_completed", "merge_undone",
    "node_started", "node_suspended", "node_completed", "node_failed", "node_skipped", "node_skipped_prior_success",
    "node_always_run_reset", "node_prior_cache_invalidated", "node_deferred_usage", "nodes_dropped",
    "node_exited", "node_interrupted", "node_retry_scheduled", "node_report_received", "node_report_ignored",
    "node_session_resumed", "node_window_opened",
    "node_traced", "node_verified", "traces_amended", "files_changed", "files_kept", "sources_written",
    "products_seen", "setup_changed_work", "rewind_started", "rewind_finished",
    "loop_iteration_started", "loop_iteration_completed", "loop_iteration_failed", "loop_turn_answered",
    "fan_out_instances", "fan_out_children", "children_revisited",
    "approval_requested", "approval_received", "wait_started", "wait_answered", "wait_signaled", "wait_completed",
    "wait_expired",
    "provider_event", "agent_session_began", "agent_fell_back", "request_retry_scheduled", "steer_received",
    "steer_delivered",
    "agent_call_counted", "agent_call_ended", "node_priced",
]  # fmt: skip


class Event(TypedDict):
    """One row of a run's log. `wf.records.models.EventEnvelope` describes its keys."""

    id: str
    workflow_run_id: str
    event_type: EventType
    step_index: None
    step_name: NodePath | None
    data: dict[str, Any]
    created_at: str
    event_order: int
    schema_version: int


def path_of(event: Event) -> NodePath:
    """Empty for an event of the whole run."""
    return event["step_name"] or NodePath("")


EXECUTION_EVENT_TYPES: Mapping[RowState, EventType] = {
    "started": "node_started",
    "completed": "node_completed",
    "failed": "node_failed",
    "skipped": "node_skipped",
    "suspended": "node_suspended",
}
"""By `lifecycle.status`."""

ENDING_EVENTS: Mapping[RunStatus, EventType] = {
    "completed": "workflow_completed",
    "failed": "workflow_failed",
    "cancelled": "workflow_cancelled",
}

CACHE_EVENT_TYPES: Mapping[str, EventType] = {
    "replayed": "node_skipped_prior_success",
    "reset": "node_always_run_reset",
    "invalidated": "node_prior_cache_invalidated",
}
"""By `cache.action`."""

NODE_EVENT_TYPES = frozenset((*EXECUTION_EVENT_TYPES.values(), *CACHE_EVENT_TYPES.values()))

GROUPS: Final = ("node", "invocation", "attempt", "binding", "timing", "spend", "accounting")
"""The parts of an execution record that its row stores unchanged."""

LIFECYCLE_KEYS: Mapping[str, Mapping[str, str]] = {
    "started": {},
    "completed": {},
    "failed": {
        "error": "error",
        "retryable": "retryable",
        "failureKind": "failure_kind",
        "providerFailure": "provider_failure",
    },
    "skipped": {"reason": "reason", "cause": "cause"},
    "suspended": {"point": "suspend_point"},
}
"""For each status, the lifecycle's keys and the flat keys that store them."""

_STATUSES = {event_type: status for status, event_type in EXECUTION_EVENT_TYPES.items()}


def cost_scope(data: Mapping[str, Any]) -> str:
    """`own` if a row's spend is its own, `total` if it restates what other rows already hold."""
    accounting = data.get("accounting")
    if accounting == "node":
        return "own"
    if accounting in ("aggregate", "instance", "amendment") or data.get("aggregate") is True:
        return "total"
    return "own"


def event_data(event: Mapping[str, Any]) -> dict[str, Any]:
    """An event's `data`, or nothing if it is unreadable: one damaged row must not hide the rest of a run."""
    data = event.get("data")
    if isinstance(data, str):
        try:
            data = json.loads(data)
        except ValueError:
            return {}
    return data if isinstance(data, dict) else {}


def execution_metadata(event: Mapping[str, Any], data: Mapping[str, Any]) -> dict[str, Any] | None:
    """The execution metadata of a row, unvalidated. None for cache rows and for rows that lack a group."""
    status = _STATUSES.get(event["event_type"])
    if status is None:
        return None
    metadata = {"runId": event.get("workflow_run_id"), "path": event["step_name"]}
    for group in GROUPS:
        if group not in data:
            return None
        metadata[group] = data[group]
    details = {key: data[flat] for key, flat in LIFECYCLE_KEYS[status].items() if flat in data}
    metadata["lifecycle"] = {"status": status, **details}
    return metadata
