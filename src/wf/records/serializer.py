"""From records to the rows that store them. A row shares the record's nested values, so change neither afterwards."""

import codecs
from collections.abc import Mapping
from typing import Any

from wf.records.events import CACHE_EVENT_TYPES, EXECUTION_EVENT_TYPES, GROUPS, LIFECYCLE_KEYS, EventType

OUTPUT_CAP = 32768
"""The most UTF-8 bytes of a capped output that a row holds, marker included."""

_BINDING_KEYS = {"provider": "provider", "tier": "tier", "effort": "effort"}
_SPEND_KEYS = {"tokens": "tokens", "costUsd": "cost_usd", "stopReason": "stop_reason", "numTurns": "num_turns"}
_DIAGNOSTIC_KEYS = {
    "iteration": "iteration",
    "outputType": "output_type",
    "command": "command",
    "status": "status",
    "maxIterations": "maxIterations",
    "sessionSourceNodeId": "session_source_node_id",
    "sessionForkRequested": "session_fork_requested",
    "sessionForked": "session_forked",
    "backgroundTasksIncomplete": "background_tasks_incomplete",
    "childRunId": "child_run_id",
    "blockedOnChildRunId": "blocked_on_child_run_id",
    "fanOut": "fan_out",
    "identity": "identity",
    "ordinal": "ordinal",
    "approvalDecision": "approval_decision",
    "expr": "expr",
    "mcpUnavailable": "mcp_unavailable",
}


def execution_row(record: Mapping[str, Any]) -> tuple[EventType, dict[str, Any]]:
    """The event type and data that store an `ExecutionRecord`."""
    data = {group: record[group] for group in GROUPS}
    _add_node(data, record["node"])
    _add_binding(data, record["binding"])
    if "durationMs" in record["timing"]:
        data["duration_ms"] = record["timing"]["durationMs"]
    _add_spend(data, record["spend"])
    if record["accounting"] != "node":
        data["aggregate"] = True
    status = record["lifecycle"]["status"]
    _add_renamed(data, record["lifecycle"], LIFECYCLE_KEYS[status])
    if output := record.get("output"):
        _add_output(data, output)
    if diagnostics := record.get("diagnostics"):
        _add_renamed(data, diagnostics, _DIAGNOSTIC_KEYS)
    if session_id := record.get("sessionId"):
        data["session_id"] = session_id
    return EXECUTION_EVENT_TYPES[status], data


def cache_row(record: Mapping[str, Any]) -> tuple[EventType, dict[str, Any]]:
    """The event type and data that store a `CacheRecord`."""
    cache = record["cache"]
    data = {"node": record["node"]}
    if cache["action"] == "replayed":
        data["reason"] = "prior_success"
        _add_output(data, cache["output"])
    else:
        _add_text(data, "prior_output", cache["prior"])
    if cache["action"] == "invalidated":
        data["reason"] = "stale_dependency"
        data["invalidating_deps"] = list(cache["invalidatingDeps"])
        if "structured" in cache["prior"]:
            data["prior_structured_output"] = cache["prior"]["structured"]
    return CACHE_EVENT_TYPES[cache["action"]], data


def preview(head: bytes, original_bytes: int, sha256: str) -> str:
    """What a row holds of an output over the cap, from the output's first `OUTPUT_CAP` bytes or more.

    The marker names the digest, so two previews are equal only if the whole outputs are.
    """
    marker = f"\n\n[output truncated: {original_bytes} bytes in all, sha256 {sha256}]"
    room = OUTPUT_CAP - len(marker)
    # The incremental decoder holds back a character that the cut split.
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(head[:room])
    # A replacement character is longer than the byte that it replaces, so measure again.
    return text.encode()[:room].decode(errors="ignore") + marker


def _add_renamed(data: dict[str, Any], source: Mapping[str, Any], flat_keys: Mapping[str, str]) -> None:
    for key, value in source.items():
        if key in flat_keys and value is not None:
            data[flat_keys[key]] = value


def _add_node(data: dict[str, Any], node: Mapping[str, Any]) -> None:
    kind = data["type"] = node["kind"]
    if kind == "agent":
        data["command"] = node["source"].get("name")
    elif kind == "loop":
        data["command"] = node.get("command")
    elif kind == "exec" and node["runtime"] == "sh":
        data["type"] = "bash"
    elif kind == "exec":
        data["type"] = "script"
        data["runtime"] = node["runtime"]


def _add_binding(data: dict[str, Any], binding: Mapping[str, Any]) -> None:
    _add_renamed(data, binding, _BINDING_KEYS)
    model = binding.get("model")
    if model is None:
        return
    usage = {}
    if model.get("requested") is not None:
        data["model"] = usage["requested"] = model["requested"]
    if model["resolved"]["source"] == "provider":
        data["model_usage"] = {**usage, "resolved": model["resolved"]["value"]}


def _add_spend(data: dict[str, Any], spend: Mapping[str, Any]) -> None:
    for key, flat in _SPEND_KEYS.items():
        if spend[key]["source"] == "provider":
            data[flat] = spend[key]["value"]
    if data["type"] == "loop_group":
        data.pop("tokens", None)


def _add_output(data: dict[str, Any], output: Mapping[str, Any]) -> None:
    _add_text(data, "node_output", output)
    if "structured" in output:
        data["structured_output"] = output["structured"]
    paths = output.get("declaredOutputPaths")
    if paths is not None:
        data["declared_output_paths"] = [list(path) for path in paths]
        data["declared_fields"] = list(dict.fromkeys(path[0] for path in paths if path))


def _add_text(data: dict[str, Any], key: str, output: Mapping[str, Any]) -> None:
    stored = output.get("persisted") or output
    data[key] = stored["text"]
    if stored.get("truncated"):
        data[f"{key}_truncated"] = True
        _add_renamed(data, stored, {"originalBytes": f"{key}_original_bytes", "spillPath": f"{key}_spill_path"})
