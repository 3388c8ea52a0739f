"""An event as a line for people. Progress and `wf logs` tell a run in the same words."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from wf.records import wording
from wf.records.calls import Estimate
from wf.records.events import Event, path_of
from wf.records.labels import is_item_row

Data = Mapping[str, Any]


class Line(NamedTuple):
    word: str
    subject: str
    detail: str = ""

    def rest(self) -> str:
        """What follows the word. Further lines of the detail are indented under it."""
        return "  ".join(filter(None, (self.subject, self.detail.replace("\n", "\n" + " " * 12))))

    def __str__(self) -> str:
        return f"{self.word:<10}{self.rest()}"


def narrate(event: Event, estimate: Estimate) -> Line | None:
    """None for the events that only programs care about. `estimate` is that of a terminal row."""
    if event["event_type"] == "node_window_opened":
        command = shlex.join(["wf", "attach", event["workflow_run_id"][:8], path_of(event)])
        return Line("tmux", path_of(event), f"step in with: {command}")
    if event["event_type"] == "node_completed" and not is_item_row(event):
        return Line("completed", path_of(event), _took(event["data"], estimate))
    tell = None if is_item_row(event) else _TELLERS.get(event["event_type"])
    told = tell and tell(event["data"])
    return Line(told[0], event["step_name"] or "", told[1]) if told else None


def _started(data: Data) -> tuple[str, str] | None:
    goes_on_from_a_pause = data["timing"]["startedAt"] != data["attempt"]["startedAt"]
    return None if goes_on_from_a_pause else ("started", "")


def _iteration(data: Data) -> tuple[str, str]:
    """A person may ask an interactive loop for more than its maximum."""
    number, most = data["iteration"], data["maxIterations"]
    return "iteration", f"{number} of {most}" if number <= most else str(number)


def _took(data: Data, estimate: Estimate) -> str:
    spend = wording.spend(wording.tally_of(data.get("spend")), estimate)
    return ", ".join(filter(None, (wording.duration(data.get("duration_ms", 0)), spend)))


def _retry(data: Data) -> tuple[str, str] | None:
    if data["retry_class"] == "takeover":
        return None
    count = f"retry {data['retry_attempt']} of {data['max_retries']}"
    return "retrying", f"in {wording.duration(data['delay_ms'])} ({data['retry_class']}; {count})"


def waiting_for(pause: Data) -> str:
    if "event" in pause:
        return f"for the event {pause['event']}, until {pause['resume_at']}"
    if "reason" in pause:
        return f"until {pause['resume_at']}, because {pause['reason']}"
    if "resume_at" in pause:
        return f"until {pause['resume_at']}"
    return f"for an answer: {wording.first_line(pause['message'])}"


def _waiting(data: Data) -> tuple[str, str] | None:
    if "began" not in data:
        return "waiting", waiting_for(data)
    return ("waiting", "for its command to pass") if data["round"] == 1 else None


def _answered(data: Data) -> tuple[str, str]:
    decided = data.get("decision") or ", ".join(data.get("decisions", ()))
    return "answered", f"{decided} {wording.answered_by(data)}".strip()


def _provider_warning(data: Data) -> tuple[str, str] | None:
    return ("warning", data["event"]["message"]) if data["event"]["type"] == "warning" else None


_TELLERS: Mapping[str, Callable[[Data], tuple[str, str] | None]] = {
    "node_started": _started,
    "node_failed": lambda data: ("failed", data.get("error", "")),
    "node_skipped": lambda data: ("skipped", wording.skip_cause(data.get("cause", {}))),
    "node_skipped_prior_success": lambda data: ("kept", "its earlier result stands"),
    "node_verified": lambda data: ("again", wording.some_of(data["reasons"])) if data["reasons"] else None,
    "files_kept": lambda data: ("edited", f"by hand: {wording.some_of(data['files'])}"),
    "node_retry_scheduled": _retry,
    "request_retry_scheduled": _retry,
    "agent_fell_back": lambda data: ("fallback", f"to {data['provider']} {data['model'] or ''}\n{data['error']}"),
    "steer_received": lambda data: ("steered", data["text"]),
    "pause_requested": lambda data: ("pausing", "at once" if data["now"] else "once the work in flight has ended"),
    "loop_iteration_started": _iteration,
    "approval_requested": lambda data: ("waiting", waiting_for(data)),
    "wait_started": _waiting,
    "cleanup_finished": lambda data: ("failed", data["error"]) if "error" in data else ("cleaned", ""),
    "setup_changed_work": lambda data: ("warning", f"setting up again rewrote {wording.some_of(data['files'])}"),
    "signal_kept": lambda data: ("signal", f"{data['event']} is kept until its wait opens"),
    "approval_received": _answered,
    "wait_answered": _answered,
    "wait_signaled": lambda data: ("signalled", f"{data['event']} {wording.answered_by(data)}"),
    "wait_expired": lambda data: ("warning", f"the event {data['event']} did not come in time"),
    "node_report_ignored": lambda data: ("warning", "a report came too late, and was ignored"),
    "provider_event": _provider_warning,
    "run_notice": lambda data: ("warning", data["message"]),
    "run_taken_over": lambda data: ("warning", "the run's last owner is gone; taking over"),
    "workflow_parse_warnings": lambda data: ("warning", "\n".join(data["warnings"])),
    "workflow_deprecation_notice": lambda data: ("warning", f"{data['workflowName']} is deprecated: {data['message']}"),
}


def tool_title(event: Data) -> str:
    return wording.first_line(f"{event['name']} {event.get('title', '')}")
