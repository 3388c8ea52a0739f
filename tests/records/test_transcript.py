import pytest

from tests.records import samples
from tests.records.samples import AGENT, AT, BASH, CAUSE, FAILED, STARTED, cache_event, event, record, row, spend
from wf.records.transcript import exec_output_line, transcript_line

TOKENS = {"input": 90, "output": 12}
PROVIDER_EVENT = {"attemptId": "a1", "seq": 0, "observedAt": AT, "event": {"type": "agent_message_chunk", "text": "hi"}}


def test_a_completion_holds_no_output_diagnostics_or_session_id():
    public = {"timing": {"startedAt": AT, "durationMs": 2500}, "spend": spend(0.02, TOKENS)}
    private = {"output": {"text": "answer"}, "diagnostics": {"iteration": 1}, "sessionId": "7c1e44b0-demo"}
    assert transcript_line(row("g.sum", **public, **private)) == {
        "type": "node_complete",
        "step": "sum",
        "content": "<inline>",
        "duration_ms": 2500,
        "cost_usd": 0.02,
        "tokens": TOKENS,
        "execution": record("g.sum", **public),
        "workflow_id": "r1",
        "ts": AT,
    }


@pytest.mark.parametrize(
    ("node", "content"),
    [
        (BASH, "<bash>"),
        ({**BASH, "runtime": "bun"}, "<script>"),
        ({**AGENT, "source": {"kind": "command", "name": "fix"}}, "fix"),
        ({"id": "g", "kind": "gate"}, "<gate>"),
    ],
)
def test_a_start_names_what_runs(node, content):
    line = transcript_line(row(lifecycle=STARTED, node=node))
    assert (line["type"], line["content"]) == ("node_start", content)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (row(lifecycle=FAILED, spend=spend(0)), {"type": "node_error", "error": "boom", "cost_usd": 0}),
        (
            row(lifecycle=FAILED, spend=spend(1, TOKENS), accounting="amendment"),
            {"type": "node_error", "error": "boom"},
        ),
        (row(lifecycle=samples.SKIPPED), {"type": "node_skipped", "content": "when_condition", "cause": CAUSE}),
        (row(lifecycle=samples.SUSPENDED), {"type": "node_suspended", "content": "approval"}),
    ],
)
def test_other_execution_rows(stored, expected):
    line = transcript_line(stored)
    assert line.pop("execution")["path"] == "sum"
    assert line == {**expected, "step": "sum", "workflow_id": "r1", "ts": AT}


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (
            cache_event("g.sum", "replayed", {"text": "answer"}),
            {"type": "node_skipped", "step": "sum", "content": "prior_success"},
        ),
        (
            event("workflow_started", None, {"workflowName": "tidy", "userMessage": "", "provider": "demo"}),
            {"type": "workflow_start", "workflow_name": "tidy", "content": ""},
        ),
        (
            event("workflow_resumed", None, {"workflowName": "tidy"}),
            {"type": "workflow_resume", "workflow_name": "tidy"},
        ),
        (
            event("workflow_completed", None, {"tokens": TOKENS, "terminal_record": {}}),
            {"type": "workflow_complete", "tokens": TOKENS},
        ),
        (
            event("workflow_failed", None, {"error": "boom", "cost_usd": 1}),
            {"type": "workflow_error", "error": "boom", "cost_usd": 1},
        ),
        (event("workflow_cancelled", None, {"reason": "enough"}), {"type": "workflow_error", "error": "enough"}),
        (event("workflow_cancelled", None, {}), {"type": "workflow_error", "error": "cancelled"}),
        (
            event("approval_received", "ask", {"decision": "rejected", "reason": "no", "via": "cli"}),
            {"type": "gate_decision", "step": "ask", "decision": "rejected", "content": "no"},
        ),
        (
            event("provider_event", "g.sum", PROVIDER_EVENT),
            {"type": "provider_event", "step": "g.sum", **PROVIDER_EVENT},
        ),
    ],
)
def test_lines_without_an_execution(stored, expected):
    assert transcript_line(stored) == {**expected, "workflow_id": "r1", "ts": AT}


def test_other_events_have_no_line():
    assert transcript_line(cache_event("sum", "reset", {"text": ""})) is None
    assert transcript_line(event("loop_iteration_completed", "l", {"session_id": "whole-id"})) is None


def test_exec_output_leaves_out_an_empty_tail():
    line = exec_output_line("r1", "build", "<bash>", 2, "", "oops")
    assert line.pop("ts").endswith("Z")
    assert line == {
        "type": "exec_output",
        "step": "build",
        "content": "<bash>",
        "exit_code": 2,
        "stderr_tail": "oops",
        "workflow_id": "r1",
    }
