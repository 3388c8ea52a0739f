"""One summary per node, for `get --verbose`. A damaged row gives a thinner summary, not an error."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from wf.records.clock import epoch_seconds
from wf.records.events import NODE_EVENT_TYPES, execution_metadata
from wf.records.measurements import is_number
from wf.records.node_states import REPLAYED, NodeStates, Standing

_PREVIEW_CHARACTERS = 200


def node_summaries(events: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """An entry for each path that has node rows, in the order first seen."""
    states, retries = NodeStates(Standing), _Retries()
    summaries: dict[str, dict[str, Any]] = {}
    by_standing: dict[Standing, dict[str, Any]] = {}
    for event in events:
        standing, event_type, path = states.apply(event), event["event_type"], event.get("step_name")
        if event_type not in NODE_EVENT_TYPES or not path:
            continue
        (state, data, _), earlier = states.last_rows[path], summaries.get(path, {})
        repeated = by_standing.get(standing, earlier) if standing else earlier
        if event_type == REPLAYED and repeated.get("state") == "completed":
            summaries[path] = repeated  # A replay says less than the completion that it repeats.
            continue
        retries.apply(event_type, path, data)
        summaries[path] = _summary(event, state, data, earlier.get("startedAt"))
        if standing:
            by_standing[standing] = summaries[path]
    for path, summary in summaries.items():
        if path not in states:
            summary["dropped"] = True
        summary["retries"] = retries.by_path[path]
    return list(summaries.values())


class _Retries:
    """Counts the starts that follow a failure of the same invocation."""

    def __init__(self) -> None:
        self.by_path: Counter[str] = Counter()
        self._failed: set[tuple[str, str]] = set()

    def apply(self, event_type: str, path: str, data: Mapping[str, Any]) -> None:
        invocation = (path, str(_group(data, "invocation").get("id")))
        if event_type == "node_failed":
            self._failed.add(invocation)
        elif event_type == "node_started" and invocation in self._failed:
            self._failed.remove(invocation)
            self.by_path[path] += 1


def _summary(event: Mapping[str, Any], state: str, data: Mapping[str, Any], started_at: str | None) -> dict[str, Any]:
    summary: dict[str, Any] = {"nodeId": event["step_name"], "state": state}
    if state == "pending":
        return summary
    if event["event_type"] == "node_started":
        started_at = event["created_at"]
    if started_at is not None:
        summary["startedAt"] = started_at
    if is_number(duration := _group(data, "timing").get("durationMs")):
        summary["durationMs"] = duration
    elif started_at is not None and state in ("completed", "failed"):
        summary["durationMs"] = round((epoch_seconds(event["created_at"]) - epoch_seconds(started_at)) * 1000)
    summary.update(_output(data), **_ending(state, data))
    if execution := execution_metadata(event, data):
        summary["execution"] = execution
    return summary


def _output(data: Mapping[str, Any]) -> dict[str, Any]:
    text = data.get("node_output")
    if not isinstance(text, str):
        return {}
    return {
        "output": text,
        "outputTruncated": data.get("node_output_truncated") is True,
        "outputPreview": text if len(text) <= _PREVIEW_CHARACTERS else f"{text[:_PREVIEW_CHARACTERS]}...",
    }


def _ending(state: str, data: Mapping[str, Any]) -> dict[str, Any]:
    details: dict[str, Any] = {}
    if state == "failed":
        details["error"] = data["error"] if isinstance(data.get("error"), str) else "Unknown error"
        if isinstance(data.get("blocked_on_child_run_id"), str):
            details["blockedOnChildRunId"] = data["blocked_on_child_run_id"]
    elif state == "skipped" and isinstance(data.get("cause"), dict):
        details["cause"] = data["cause"]
    return details


def _group(data: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    group = data.get(name)
    return group if isinstance(group, dict) else {}
