"""Where each node stands, and the record that a run's last event carries."""

from collections.abc import Container, Iterable, Mapping
from typing import Any, Final

from wf.records.events import event_data
from wf.records.measurements import is_number

STATE_AFTER = {
    "node_started": "running",
    "node_suspended": "running",
    "node_completed": "completed",
    "node_skipped_prior_success": "completed",
    "node_always_run_reset": "pending",
    "node_prior_cache_invalidated": "pending",
    "node_failed": "failed",
    "node_skipped": "skipped",
}
"""A node's state, by the type of its last row."""

DROPPED: Final = "nodes_dropped"
"""The event that lists the `paths` which a resumed run no longer has."""

_DETAILS: Mapping[str, Mapping[str, type]] = {"failed": {"error": str}, "skipped": {"reason": str, "cause": dict}}


class NodeStates:
    """Folds events, in order, into the state of each path. A damaged row still gives its state.

    Any completed node's result can be asked for, unless `results_of` names the only paths worth that memory.
    """

    def __init__(self, results_of: Container[str] | None = None) -> None:
        self._results_of = results_of
        self._states: dict[str, str] = {}
        # Re-inserted at each row, so failed paths stand in the order of their last failure.
        self._details: dict[str, dict[str, Any]] = {}
        self._results: dict[str, tuple[str, Any]] = {}

    def __contains__(self, path: str) -> bool:
        return path in self._states

    def apply(self, event: Mapping[str, Any]) -> None:
        for dropped in dropped_paths(event):
            for known in (self._states, self._details, self._results):
                known.pop(dropped, None)
        state, path = STATE_AFTER.get(event["event_type"]), event.get("step_name")
        if state is None or not path:
            return
        self._states[path] = state
        self._details.pop(path, None)
        self._results.pop(path, None)
        if state in _DETAILS:
            data = event_data(event)
            self._details[path] = {k: data[k] for k, kind in _DETAILS[state].items() if isinstance(data.get(k), kind)}
        elif state == "completed" and (self._results_of is None or path in self._results_of):
            self._results[path] = _result(event_data(event))

    def nodes(self, seed_ids: Iterable[str] = ()) -> list[dict[str, Any]]:
        """One entry per path: the seeds, pending until a row says otherwise, then the rest as first seen."""
        states = dict.fromkeys(seed_ids, "pending") | self._states
        return [{"node_id": path, "state": state, **self._details.get(path, {})} for path, state in states.items()]

    def first_failed(self) -> str | None:
        """Of the nodes still failed, the one whose last failure came first."""
        return next((path for path in self._details if self._states[path] == "failed"), None)

    def returned(self, path: str) -> dict[str, Any]:
        """The terminal record's `returns`, for a workflow that returns this node."""
        if path not in self._results:
            return _unavailable(path, "node_not_completed")
        availability, detail = self._results[path]
        if availability == "available":
            return {"availability": availability, "node_id": path, "value": detail}
        if availability == "truncated":
            return {"availability": availability, "node_id": path, **detail}
        return _unavailable(path, "output_not_persisted")


def dropped_paths(event: Mapping[str, Any]) -> Iterable[str]:
    return event_data(event).get("paths", ()) if event["event_type"] == DROPPED else ()


def terminal_record(
    run_id: str,
    status: str,
    outcome: str | None,
    error: str | None,
    states: NodeStates,
    terminal_graph: Mapping[str, Any] | None,
    artifacts: Mapping[str, Any],
) -> dict[str, Any]:
    """How a run ended. `terminal_graph` is the run metadata's `{node_ids, returns?}`."""
    if terminal_graph is None:
        returns = _unavailable(None, "graph_unavailable")
    elif not terminal_graph.get("returns"):
        returns = _unavailable(None, "not_declared")
    else:
        returns = states.returned(terminal_graph["returns"])
    return {
        "run_id": run_id,
        "status": status,
        "outcome": outcome,
        "error": error,
        "first_failed_node": states.first_failed(),
        "nodes": states.nodes((terminal_graph or {}).get("node_ids", ())),
        "returns": returns,
        "artifacts": dict(artifacts),
    }


def _result(data: Mapping[str, Any]) -> tuple[str, Any]:
    if "structured_output" in data:
        return "available", data["structured_output"]
    if data.get("node_output_truncated") is True:
        spill_path, size = data.get("node_output_spill_path"), data.get("node_output_original_bytes")
        return "truncated", {
            "spill_path": spill_path if isinstance(spill_path, str) else None,
            "original_bytes": size if is_number(size) else None,
        }
    if isinstance(data.get("node_output"), str):
        return "available", data["node_output"]
    return "unavailable", None


def _unavailable(path: str | None, reason: str) -> dict[str, Any]:
    return {"availability": "unavailable", "node_id": path, "reason": reason}
