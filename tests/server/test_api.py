"""Starting, reading and steering runs over HTTP."""

import json

import jsonschema
import pytest

from tests.server.served import RUNS, frames, held_until
from tests.support.project import eventually, is_alive
from wf.server.documents import public_event

QUESTIONS = """
    nodes:
      - {id: gate, approval: {message: Go on, capture_response: true}}
      - {id: pick, wait: {attention: Which, form: multi_select, options: [{id: a}, {id: b}, {id: c}]}}
      - {id: ci, wait: {event: green, deadline_ms: 1m}}
    """


def conforms(server, document, name):
    components = server.get("/api/openapi.json").json["components"]
    jsonschema.validate(document, {"$ref": f"#/components/schemas/{name}", "components": components})
    return document


def test_a_run_starts_with_its_message_and_typed_inputs(server):
    workflow = """
        inputs: {n: {type: integer, required: true}}
        nodes: [{id: a, bash: 'echo "$ARGUMENTS" $(( $INPUTS.n + 1 )) ${WF_TOKEN-none}'}]
        """
    server.define("typed", workflow)
    assert server.post("/api/workflows/typed/run", {"inputs": {"n": "x"}}).refusal == (400, "invalid_inputs")
    as_windows_saves_it = "\ufeff" + json.dumps({"message": "héllo $(x)", "inputs": {"n": "41"}}, indent=1)
    reply = server.post("/api/workflows/typed/run", as_windows_saves_it.replace("\n", "\r\n").encode())
    run = server.reaches(conforms(server, reply.json, "Accepted")["run"]["id"], "completed")
    assert server.output(run["id"], "a") == "héllo $(x) 42 none"
    listed = conforms(server, server.get(f"{RUNS}?status=completed&limit=1").json, "RunsDocument")
    assert [each["id"] for each in listed["runs"]] == [run["id"]]


def test_workflows_are_listed_and_a_broken_one_is_refused(server):
    server.define("broken", "nodes: [{id: a, bash: x, depends_on: [b]}]")
    listed = conforms(server, server.get("/api/workflows").json, "ListDocument")
    assert listed["workflows"] == server.project.json("list")["workflows"]
    reply = server.post("/api/workflows/broken/run")
    assert reply.refusal == (400, "invalid_workflow") and "broken.yaml:1:" in reply.json["message"]


def test_no_reply_holds_a_session_id(server):
    server.project.model.load([{"text": "one"}, {"text": "said dummy-secret-1234 DONE\nDONE"}])
    workflow = (
        "nodes: [{id: a, prompt: Hi}, {id: b, depends_on: [a], loop: {prompt: Go, until: DONE, max_iterations: 2}}]"
    )
    run = server.start("agents", workflow, until="completed")
    stored = server.project.get(run).document["events"]
    sessions = {event["data"]["session_id"] for event in stored if "session_id" in event["data"]}
    paths = (f"{RUNS}/{run}", f"{RUNS}/{run}/stream", f"/runs/{run}?node=a", f"/runs/{run}/export")
    assert sessions and not any(each.encode() in server.get(path).body for each in sessions for path in paths)
    read = conforms(server, server.get(f"{RUNS}/{run}").json, "RunWithEvents")
    assert [each["id"] for each in read["events"]] == [e["id"] for e in stored if e["event_type"] != "provider_event"]
    streamed = [event["data"] for _, event in frames(server.open("GET", f"{RUNS}/{run}/stream"))]
    assert "said [REDACTED] DONE" in "".join(data["event"].get("text", "") for data in streamed if "event" in data)


@pytest.mark.parametrize(
    ("path", "data", "scope"),
    [
        ("a", {"cost_usd": 0, "accounting": "node"}, "own"),
        ("a", {"cost_usd": 0.5, "accounting": "aggregate"}, "total"),
        (None, {"cost_usd": 0.5}, "total"),
        ("a", {"accounting": "node"}, None),
    ],
)
def test_an_event_with_a_cost_says_whose_it_is(path, data, scope):
    assert public_event({"step_name": path, "data": data}).get("cost_scope") == scope


def test_each_pause_takes_its_own_answer(server):
    run = server.start("questions", QUESTIONS, until="paused")
    gate = next(pause["occurrence"] for pause in server.run(run)["pending"] if pause["path"] == "gate")
    assert server.post(f"{RUNS}/{run}/approve").refusal == (400, "ambiguous_answer")
    assert server.post(f"{RUNS}/{run}/answer", {"node": "pick", "choose": "z"}).refusal == (400, "invalid_answer")
    assert server.post(f"{RUNS}/{run}/signal", {"event": "red"}).refusal == (409, "nothing_pending")
    assert server.post(f"{RUNS}/{run}/approve", {"occurrence": gate, "comment": "gö"}).status == 200
    assert server.post(f"{RUNS}/{run}/reject", {"occurrence": gate}).refusal == (409, "stale_answer")
    assert server.post(f"{RUNS}/{run}/answer", {"choose": ["a", "c"], "text": "both"}).status == 200
    assert server.post(f"{RUNS}/{run}/signal", {"event": "green", "payload": {"sha": 1}}).status == 200
    server.reaches(run, "completed")
    assert server.output(run, "gate") == "gö"
    assert json.loads(server.output(run, "pick")) == {"decisions": ["a", "c"], "text": "both"}
    assert json.loads(server.output(run, "ci"))["payload"] == {"sha": 1}


def test_resuming_from_a_node_and_then_rejecting(server):
    workflow = "nodes: [{id: a, bash: echo x >> rounds}, {id: ok, depends_on: [a], approval: {message: Go}}]"
    run = server.start("rounds", workflow, until="paused")
    assert server.post(f"{RUNS}/{run}/resume", {"from": "b"}).refusal == (400, "unknown_node")
    assert server.post(f"{RUNS}/{run}/resume", {"from": "a"}).status == 200
    eventually(lambda: server.project.words("rounds") == ["x", "x"])
    server.reaches(run, "paused")
    assert server.post(f"{RUNS}/{run}/reject", {"reason": "Too risky"}).status == 200
    assert server.reaches(run, "cancelled")["terminal_record"]["error"] == "Too risky"
    assert server.post(f"{RUNS}/{run}/resume").refusal == (400, "not_resumable")


def test_a_run_that_another_process_owns_is_only_asked(server):
    project = server.project
    project.write("owned.yaml", f"nodes: [{{id: a, bash: 'echo $$ > pid; {held_until('never')}'}}]")
    owner = project.start("run", "owned.yaml")
    (pid,) = eventually(lambda: project.words("pid"))
    assert server.run("last")["nodes"] == [{"node_id": "a", "state": "running"}]
    assert server.post(f"{RUNS}/last/resume").refusal == (409, "run_is_live")
    assert server.post(f"{RUNS}/last/cancel").json["run"]["status"] == "cancelled"
    assert not is_alive(pid) and owner.wait(30) == 1
    assert project.get().events("run_taken_over") == []


def test_a_stream_continues_where_it_was_left(server):
    run = server.start(
        "held", f"nodes: [{{id: a, bash: '{held_until('go')}'}}, {{id: b, depends_on: [a], bash: echo}}]"
    )
    with server.open("GET", f"{RUNS}/{run}/stream") as first:
        last = next(number for number, event in frames(first) if event["event_type"] == "node_started")
    second = server.open("GET", f"{RUNS}/{run}/stream?after=0", headers={"Last-Event-ID": str(last)})
    server.project.write("go")
    rest = list(frames(second))
    assert [event for _, event in rest] == server.get(f"{RUNS}/{run}").json["events"][last:]
    assert [number for number, _ in rest] == list(range(last + 1, last + 1 + len(rest)))
    assert rest[-1][1]["event_type"] == "workflow_completed"
    assert server.get(f"{RUNS}/{run}/stream", {"Last-Event-ID": str(rest[-1][0])}).status == 204
