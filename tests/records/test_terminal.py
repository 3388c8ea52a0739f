import pytest
from pydantic import TypeAdapter

from tests.records.samples import CAUSE, FAILED, SKIPPED, STARTED, SUSPENDED, cache_event, event, row
from wf.records.node_states import NodeStates, Standing
from wf.records.parts.terminal import TerminalRecord
from wf.records.terminal import terminal_record

RECORDS = TypeAdapter(TerminalRecord)
ARTIFACTS = {"root": "/artifacts", "files": [], "limitations": []}
GRAPH = {"node_ids": ["sum"], "returns": "sum"}
SPILLED = {"text": "whole", "persisted": {"text": "wh", "truncated": True, "originalBytes": 5}}


def ended(*events, graph=GRAPH):
    states = NodeStates(Standing)
    for each in events:
        states.apply(each)
    record = terminal_record("r1", "failed", None, "boom", states, graph, ARTIFACTS)
    assert RECORDS.validate_python(record, strict=True) == record
    return record


def test_seeds_come_first_and_the_last_row_wins():
    record = ended(
        row("g.inner", SUSPENDED),
        row("retried", FAILED),
        row("retried", STARTED),
        row("off", SKIPPED),
        row("bad", FAILED),
        cache_event("kept", "replayed", {"text": ""}),
        row("stale"),
        cache_event("stale", "invalidated", {"text": ""}, invalidatingDeps=["kept"]),
        event("provider_event", "not_a_node_row", {}),
        graph={"node_ids": ["bad", "unreached", "off"]},
    )
    assert record["nodes"] == [
        {"node_id": "bad", "state": "failed", "error": "boom"},
        {"node_id": "unreached", "state": "pending"},
        {"node_id": "off", "state": "skipped", "reason": "when_condition", "cause": CAUSE},
        {"node_id": "g.inner", "state": "running"},
        {"node_id": "retried", "state": "running"},
        {"node_id": "kept", "state": "completed"},
        {"node_id": "stale", "state": "pending"},
    ]


def test_the_first_failed_node_goes_by_each_last_failure():
    failures = [row("off", SKIPPED), row("a", FAILED), row("b", FAILED), row("c", FAILED), row("a", FAILED), row("b")]
    assert ended(*failures)["first_failed_node"] == "c"
    assert ended(row("a", FAILED), row("a"))["first_failed_node"] is None


def test_a_damaged_row_still_gives_its_state():
    assert ended(event("node_failed", "sum", "{"))["nodes"] == [{"node_id": "sum", "state": "failed"}]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([row(output={"text": ""})], {"availability": "available", "value": ""}),
        ([row(output={**SPILLED, "structured": None})], {"availability": "available", "value": None}),
        ([cache_event("sum", "replayed", {"text": "hi"})], {"availability": "available", "value": "hi"}),
        ([row(output=SPILLED)], {"availability": "truncated", "spill_path": None, "original_bytes": 5}),
        ([row()], {"availability": "unavailable", "reason": "output_not_persisted"}),
        ([], {"availability": "unavailable", "reason": "node_not_completed"}),
        (
            [row(output={"text": "hi"}), row(lifecycle=FAILED, accounting="amendment")],
            {"availability": "unavailable", "reason": "node_not_completed"},
        ),
    ],
)
def test_the_result(events, expected):
    assert ended(*events)["returns"] == {"node_id": "sum", **expected}


@pytest.mark.parametrize(("graph", "reason"), [(None, "graph_unavailable"), ({"node_ids": []}, "not_declared")])
def test_no_node_gives_the_result(graph, reason):
    assert ended(row(), graph=graph)["returns"] == {"availability": "unavailable", "node_id": None, "reason": reason}
