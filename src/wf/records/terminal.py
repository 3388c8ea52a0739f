"""The record that a run's last event carries: how the run ended, each node's state, and what it returns."""

from collections.abc import Mapping
from typing import Any

from wf.records.measurements import is_number
from wf.records.node_states import NodeStates


def terminal_record(
    run_id: str,
    status: str,
    outcome: str | None,
    error: str | None,
    states: NodeStates[Any],
    terminal_graph: Mapping[str, Any] | None,
    artifacts: Mapping[str, Any],
) -> dict[str, Any]:
    """How a run ended. `terminal_graph` is the run metadata's `{node_ids, returns?}`."""
    if terminal_graph is None:
        returns = _unavailable(None, "graph_unavailable")
    elif not terminal_graph.get("returns"):
        returns = _unavailable(None, "not_declared")
    else:
        returns = returned(states, terminal_graph["returns"])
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


def returned(states: NodeStates[Any], path: str) -> dict[str, Any]:
    """The terminal record's `returns`, for a workflow that returns this node."""
    row = states.last_rows.get(path)
    if row is None or row.state != "completed":
        return _unavailable(path, "node_not_completed")
    data = row.data
    if "structured_output" in data:
        return {"availability": "available", "node_id": path, "value": data["structured_output"]}
    if data.get("node_output_truncated") is True:
        spill_path, size = data.get("node_output_spill_path"), data.get("node_output_original_bytes")
        return {
            "availability": "truncated",
            "node_id": path,
            "spill_path": spill_path if isinstance(spill_path, str) else None,
            "original_bytes": size if is_number(size) else None,
        }
    if isinstance(data.get("node_output"), str):
        return {"availability": "available", "node_id": path, "value": data["node_output"]}
    return _unavailable(path, "output_not_persisted")


def _unavailable(path: str | None, reason: str) -> dict[str, Any]:
    return {"availability": "unavailable", "node_id": path, "reason": reason}
