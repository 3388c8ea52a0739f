"""The event envelope at run time, and what can be read from a row without validating it."""

import json
from collections.abc import Mapping
from typing import Any, TypeAlias

SCHEMA_VERSION = 1

Event: TypeAlias = dict[str, Any]
"""One row of a run's log. `wf.records.models.EventEnvelope` describes its keys."""

EXECUTION_EVENT_TYPES = {
    "started": "node_started",
    "completed": "node_completed",
    "failed": "node_failed",
    "skipped": "node_skipped",
    "suspended": "node_suspended",
}
"""By `lifecycle.status`."""

CACHE_EVENT_TYPES = {
    "replayed": "node_skipped_prior_success",
    "reset": "node_always_run_reset",
    "invalidated": "node_prior_cache_invalidated",
}
"""By `cache.action`."""

NODE_EVENT_TYPES = frozenset((*EXECUTION_EVENT_TYPES.values(), *CACHE_EVENT_TYPES.values()))

GROUPS = ("node", "invocation", "attempt", "binding", "timing", "spend", "accounting")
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
