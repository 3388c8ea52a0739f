import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from tests.records.samples import AGENT, BASH, CAUSE, FAILED, SKIPPED, SUSPENDED, cache_event, record, spend
from tests.support.record_fields import violations
from wf.records.events import GROUPS
from wf.records.measurements import reported, unavailable
from wf.records.models import Diagnostics, ExecutionRecord
from wf.records.serializer import OUTPUT_CAP, execution_row, preview

RECORDS = TypeAdapter(ExecutionRecord)
SPILLED = {"text": "whole", "persisted": {"text": "wh", "truncated": True, "originalBytes": 5, "spillPath": "/s"}}


def flat_keys(**parts):
    """Serialises a record, checking both ends against the published fields."""
    source = record(**parts)
    assert RECORDS.validate_python(source, strict=True) == source
    assert not violations("Execution record", source)
    _, data = execution_row(source)
    assert not violations("Persisted event data", data)
    assert [data[group] for group in GROUPS] == [source[group] for group in GROUPS]
    return {key: value for key, value in data.items() if key not in GROUPS}


def test_a_finished_agent():
    assert flat_keys(
        binding={"provider": "demo", "model": {"requested": "m", "resolved": reported("m-1")}, "tier": "small"},
        timing={"startedAt": "2027-01-05T09:00:01Z", "durationMs": 2500},
        spend=spend(0, (90, 12), stop_reason="end_turn"),
        output={"text": "ok"},
        sessionId="7c1e44b0-demo",
    ) == {
        "type": "agent",
        "command": None,
        "provider": "demo",
        "model": "m",
        "model_usage": {"requested": "m", "resolved": "m-1"},
        "tier": "small",
        "duration_ms": 2500,
        "tokens": {"input": 90, "output": 12},
        "cost_usd": 0,
        "stop_reason": "end_turn",
        "node_output": "ok",
        "session_id": "7c1e44b0-demo",
    }


def test_the_requested_model_never_stands_in_for_the_resolved_one():
    assert "model_usage" not in flat_keys(binding={"model": {"requested": "m", "resolved": unavailable("unknown")}})


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        (BASH, {"type": "bash"}),
        ({**BASH, "runtime": "uv"}, {"type": "script", "runtime": "uv"}),
        ({**AGENT, "source": {"kind": "command", "name": "fix"}}, {"type": "agent", "command": "fix"}),
        ({"id": "l", "kind": "loop"}, {"type": "loop", "command": None}),
        ({"id": "l", "kind": "loop", "command": "fix"}, {"type": "loop", "command": "fix"}),
        ({"id": "g", "kind": "gate"}, {"type": "gate"}),
    ],
)
def test_each_kind_of_node(node, expected):
    assert flat_keys(node=node) == expected


@pytest.mark.parametrize(
    ("lifecycle", "event_type", "expected"),
    [
        ({"status": "started"}, "node_started", {}),
        (
            {
                **FAILED,
                "retryable": False,
                "failureKind": "fatal",
                "providerFailure": {"class": "auth", "evidence": ""},
            },
            "node_failed",
            {
                "error": "boom",
                "retryable": False,
                "failure_kind": "fatal",
                "provider_failure": {"class": "auth", "evidence": ""},
            },
        ),
        (SKIPPED, "node_skipped", {"reason": "when_condition", "cause": CAUSE}),
        (SUSPENDED, "node_suspended", {"suspend_point": "approval"}),
    ],
)
def test_each_lifecycle(lifecycle, event_type, expected):
    assert execution_row(record(lifecycle=lifecycle))[0] == event_type
    assert flat_keys(node=BASH, lifecycle=lifecycle) == {"type": "bash", **expected}


def test_a_loop_group_writes_no_flat_tokens():
    keys = flat_keys(node={"id": "g", "kind": "loop_group"}, accounting="aggregate", spend=spend(0.5, (1, 1)))
    assert keys == {"type": "loop_group", "aggregate": True, "cost_usd": 0.5}


def test_a_spilled_structured_output():
    paths = [["b", "x"], ["a"], ["b", "y"]]
    assert flat_keys(node=BASH, output={**SPILLED, "structured": None, "declaredOutputPaths": paths}) == {
        "type": "bash",
        "node_output": "wh",
        "node_output_truncated": True,
        "node_output_original_bytes": 5,
        "node_output_spill_path": "/s",
        "structured_output": None,
        "declared_output_paths": paths,
        "declared_fields": ["b", "a"],
    }


def test_an_output_that_fits_has_no_truncation_keys():
    output = {"text": "", "persisted": {"text": "", "truncated": False, "originalBytes": 0}}
    assert flat_keys(node=BASH, output=output) == {"type": "bash", "node_output": ""}


def test_every_diagnostic_but_the_iteration_count_is_stored():
    texts = ("outputType", "command", "status", "sessionSourceNodeId", "childRunId", "blockedOnChildRunId")
    diagnostics = {
        **dict.fromkeys((*texts, "identity", "approvalDecision", "expr"), "x"),
        **dict.fromkeys(("iteration", "loopIterations", "maxIterations", "ordinal"), 0),
        **dict.fromkeys(("sessionForkRequested", "sessionForked", "fanOut"), False),
        "backgroundTasksIncomplete": ["t"],
        "mcpUnavailable": {"path": "m.json", "reason": "config_missing"},
    }
    assert diagnostics.keys() == Diagnostics.__annotations__.keys()
    stored = {key.replace("_", "").lower(): value for key, value in flat_keys(diagnostics=diagnostics).items()}
    del diagnostics["loopIterations"]
    assert stored == {"type": "agent", **{key.lower(): value for key, value in diagnostics.items()}}


PRIOR = {
    "prior_output": "wh",
    "prior_output_truncated": True,
    "prior_output_original_bytes": 5,
    "prior_output_spill_path": "/s",
}


@pytest.mark.parametrize(
    ("stored", "event_type", "expected"),
    [
        (
            cache_event("sum", "replayed", {"text": "1", "structured": 1}),
            "node_skipped_prior_success",
            {"reason": "prior_success", "node_output": "1", "structured_output": 1},
        ),
        (cache_event("sum", "reset", {**SPILLED, "structured": 1}), "node_always_run_reset", PRIOR),
        (
            cache_event("sum", "invalidated", {**SPILLED, "structured": None}, invalidatingDeps=["a"]),
            "node_prior_cache_invalidated",
            {**PRIOR, "reason": "stale_dependency", "invalidating_deps": ["a"], "prior_structured_output": None},
        ),
    ],
)
def test_cache_rows(stored, event_type, expected):
    assert (stored["event_type"], stored["data"]) == (event_type, {"node": AGENT, **expected})
    assert not violations("Persisted event data", stored["data"])


@given(st.integers(0, 3), st.text(min_size=1, max_size=4))
def test_a_preview_is_a_prefix_and_a_marker_within_the_cap(offset, unit):
    text = "x" * offset + unit * (OUTPUT_CAP + 1)
    whole = text.encode()
    digest = hashlib.sha256(whole).hexdigest()
    stored = preview(whole[:OUTPUT_CAP], len(whole), digest)
    prefix, _, marker = stored.rpartition("\n\n")
    assert text.startswith(prefix)
    assert OUTPUT_CAP - 4 < len(stored.encode()) <= OUTPUT_CAP
    assert str(len(whole)) in marker and digest in marker


def test_replaced_bytes_do_not_push_a_preview_over_the_cap():
    stored = preview(b"\xff" * OUTPUT_CAP, 10**6, "0" * 64)
    assert stored.startswith("\ufffd") and len(stored.encode()) <= OUTPUT_CAP
