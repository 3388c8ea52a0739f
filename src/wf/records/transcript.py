"""Lines of a run's JSONL transcript, derived from its durable events.

Keys are copied by name, so node output, diagnostics and full session ids never reach a line.
"""

from collections.abc import Mapping
from typing import Any

from wf.records import clock
from wf.records.events import cost_scope, event_data, execution_metadata

_SPEND = {"tokens": "tokens", "cost_usd": "cost_usd"}

# By event type: the line's type, and the keys of `data` that it copies with their names in the line.
_LINES: Mapping[str, tuple[str, Mapping[str, str]]] = {
    "workflow_started": ("workflow_start", {"workflowName": "workflow_name", "userMessage": "content"}),
    "workflow_resumed": ("workflow_resume", {"workflowName": "workflow_name"}),
    "workflow_completed": ("workflow_complete", _SPEND),
    "workflow_failed": ("workflow_error", {"error": "error", **_SPEND}),
    "workflow_cancelled": ("workflow_error", {"reason": "error", **_SPEND}),
    "node_started": ("node_start", {}),
    "node_completed": ("node_complete", {"duration_ms": "duration_ms"}),
    "node_failed": ("node_error", {"error": "error"}),
    "node_skipped": ("node_skipped", {"reason": "content", "cause": "cause"}),
    "node_skipped_prior_success": ("node_skipped", {"reason": "content"}),
    "node_suspended": ("node_suspended", {"suspend_point": "content"}),
    "approval_received": ("gate_decision", {"decision": "decision", "reason": "content", "comment": "content"}),
    "provider_event": ("provider_event", {key: key for key in ("attemptId", "seq", "observedAt", "event")}),
}


def transcript_line(event: Mapping[str, Any]) -> dict[str, Any] | None:
    """The line for an event, or None if the transcript leaves that type out."""
    event_type = event["event_type"]
    if event_type not in _LINES:
        return None
    line_type, copied = _LINES[event_type]
    data = event_data(event)
    line: dict[str, Any] = {"type": line_type}
    if event.get("step_name"):
        line["step"] = data["node"]["id"] if "node" in data else event["step_name"]
    _copy(line, data, copied)
    if event_type in ("node_started", "node_completed"):
        line["content"] = _what_runs(data)
    if event_type in ("node_completed", "node_failed") and cost_scope(data) == "own":
        _copy(line, data, _SPEND)
    if event_type == "workflow_cancelled":
        line.setdefault("error", "cancelled")
    if execution := execution_metadata(event, data):
        line["execution"] = execution
    line["workflow_id"] = event["workflow_run_id"]
    line["ts"] = event["created_at"]
    return line


def exec_output_line(
    run_id: str, step: str, content: str, exit_code: int | None, stdout_tail: str | None, stderr_tail: str | None
) -> dict[str, Any]:
    """The line for a finished process. The caller caps the tails: a cut made before masking can split a secret."""
    line: dict[str, Any] = {"type": "exec_output", "step": step, "content": content, "exit_code": exit_code}
    if stdout_tail:
        line["stdout_tail"] = stdout_tail
    if stderr_tail:
        line["stderr_tail"] = stderr_tail
    line["workflow_id"] = run_id
    line["ts"] = clock.now()
    return line


def _copy(line: dict[str, Any], data: Mapping[str, Any], names: Mapping[str, str]) -> None:
    for key, name in names.items():
        if data.get(key) is not None:
            line[name] = data[key]


def _what_runs(data: Mapping[str, Any]) -> str:
    kind = data.get("type", "node")
    return data.get("command") or ("<inline>" if kind == "agent" else f"<{kind}>")
