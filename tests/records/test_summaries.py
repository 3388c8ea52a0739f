from pydantic import TypeAdapter

from tests.records.samples import AT, CAUSE, FAILED, SKIPPED, STARTED, SUSPENDED, cache_event, event, record, row
from wf.records.documents import NodeSummary
from wf.records.summaries import node_summaries

SUMMARIES = TypeAdapter(list[NodeSummary])
LATER = "2027-01-05T09:00:03.500Z"


def summary(*events):
    summaries = node_summaries(events)
    assert SUMMARIES.validate_python(summaries, strict=True) == summaries
    [only] = summaries
    return only


def test_a_completed_node():
    timing = {"startedAt": AT, "durationMs": 7}
    done = row(at=LATER, timing=timing, output={"text": "é" * 201}, sessionId="whole-id")
    assert summary(event("workflow_started"), row(lifecycle=STARTED), done) == {
        "nodeId": "sum",
        "state": "completed",
        "startedAt": AT,
        "durationMs": 7,
        "output": "é" * 201,
        "outputTruncated": False,
        "outputPreview": "é" * 200 + "...",
        "execution": record(timing=timing),
        "retries": 0,
    }


def test_paths_stand_in_the_order_first_seen():
    assert [each["nodeId"] for each in node_summaries([row("b", STARTED), row("a"), row("b")])] == ["b", "a"]


def test_a_legacy_failure_is_timed_by_its_rows():
    failed = event("node_failed", "a", {"blocked_on_child_run_id": "r2"}, at=LATER)
    assert summary(event("node_started", "a"), failed) == {
        "nodeId": "a",
        "state": "failed",
        "startedAt": AT,
        "durationMs": 2500,
        "error": "Unknown error",
        "blockedOnChildRunId": "r2",
        "retries": 0,
    }


def test_a_skipped_node_has_its_cause():
    assert summary(row(lifecycle=SKIPPED))["cause"] == CAUSE


def test_a_new_start_clears_old_details():
    again = summary(row(lifecycle=STARTED), row(lifecycle=FAILED), row(lifecycle=STARTED, at=LATER))
    assert again == {
        "nodeId": "sum",
        "state": "running",
        "startedAt": LATER,
        "execution": record(lifecycle=STARTED),
        "retries": 1,
    }


def test_a_replay_fills_only_a_pending_summary():
    done, replay = row(output={"text": "first"}), cache_event("sum", "replayed", {"text": "replayed"})
    reset = cache_event("sum", "reset", {"text": "first"})
    assert summary(done, replay) == summary(done)
    assert summary(done, reset) == {"nodeId": "sum", "state": "pending", "retries": 0}
    assert summary(done, reset, replay)["output"] == summary(replay)["output"] == "replayed"


def test_retries_count_across_resumes_but_not_pauses_or_new_invocations():
    start, failure = row(lifecycle=STARTED), row(lifecycle=FAILED)
    events = [
        start,
        failure,
        start,
        failure,
        event("workflow_resumed"),
        start,
        row(lifecycle=SUSPENDED),
        start,
        failure,
    ]
    assert summary(*events, row(lifecycle=STARTED, invocation_id="i2"))["retries"] == 2
