"""Webhooks, sent to the installed `wf serve --triggers`."""

import hmac
import json
from urllib.parse import urlencode

import pytest

from tests.cluster.conftest import cluster, cluster_postgres, temporal  # noqa: F401
from tests.server.served import RUNS, Served, held_until
from tests.support.model_server import ModelServer
from tests.support.project import Project, eventually
from wf.language.values import schema_errors
from wf.records.json_schemas import record_schemas

SECRET = "dummy-hook-secret"
FIX = """
    on:
      webhook: {secret: HOOK_SECRET, match: {issue.labels.name: agent}, inputs: {title: issue.title}}
    inputs: {title: {required: true, type: string}}
    nodes: [{id: a, bash: echo $INPUTS.title}]
"""


def event(title, label="agent"):
    return {"issue": {"title": title, "labels": [{"name": "bug"}, {"name": label}]}}


def send(server, payload, delivery, name="fix", secret=SECRET, headers=()):
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    signature = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    own = {"Authorization": None, "X-Hub-Signature-256": signature, "X-GitHub-Delivery": delivery}
    return server.post(f"/hooks/{name}", body, {**own, **dict(headers)})


@pytest.fixture(scope="module")
def hooks(tmp_path_factory):
    base = tmp_path_factory.mktemp("hooks")
    (base / "home").mkdir()
    with ModelServer() as model:
        project = Project(base / "my prøject", base / "home", model)
        project.env["HOOK_SECRET"] = SECRET
        project.write(".wf/workflows/fix.yaml", FIX)
        project.write(".wf/workflows/unset.yaml", FIX.replace("HOOK_SECRET", "UNSET_SECRET"))
        project.commit()
        with Served(project, "--triggers") as served:
            yield served


def test_only_a_signature_opens_a_hook_and_it_opens_nothing_else(hooks):
    before, token = hooks.get(RUNS).json["total"], f"Bearer {hooks.token}"
    replies = [
        send(hooks, event("a"), "1", secret="wrong"),
        send(hooks, b"not JSON", "1", secret="wrong"),
        send(hooks, event("a"), "1", headers={"X-Hub-Signature-256": None, "Authorization": token}),
        send(hooks, event("a"), "1", headers={"X-Hub-Signature-256": "é"}),
        send(hooks, event("a"), "1", name="unset", secret=""),
        send(hooks, event("a"), "1", name="unknown"),
        hooks.get("/api/triggers", {"Authorization": None}),
    ]
    assert {reply.refusal for reply in replies} == {(401, "unauthorized")}
    assert hooks.get(RUNS).json["total"] == before


def test_an_event_starts_one_run_however_it_comes_again(hooks):
    first = send(hooks, event("$(id) `id`"), "2", headers={"Host": "hooks.example.invalid"})
    run_id = first.json["run_id"]
    again = [send(hooks, event("$(id) `id`"), "2"), send(hooks, event("$(id) `id`"), "3"), send(hooks, event("b"), "2")]
    assert first.status == 202 and {(each.json["result"], each.json["run_id"]) for each in again} == {
        ("duplicate", run_id)
    }
    assert hooks.reaches(run_id, "completed") and hooks.output(run_id, "a").strip() == "$(id) `id`"


def test_a_form_from_gitea_is_read(hooks):
    headers = {"Content-Type": "application/x-www-form-urlencoded", "X-Gitea-Delivery": "4"}
    run_id = send(hooks, urlencode({"payload": json.dumps(event(12))}).encode(), None, headers=headers).json["run_id"]
    assert hooks.reaches(run_id, "completed") and hooks.output(run_id, "a").strip() == "12"


def test_a_ping_and_another_label_are_ignored(hooks):
    replies = [send(hooks, event("c"), "5", headers={"X-GitHub-Event": "ping"}), send(hooks, event("c", "later"), "6")]
    assert [(each.status, each.json["result"]) for each in replies] == [(200, "ignored")] * 2


def test_a_bad_delivery_is_refused_and_listed(hooks):
    assert send(hooks, b"\xff", "7").refusal == send(hooks, [], "7").refusal == (400, "invalid_body")
    assert send(hooks, event(None), "7").refusal == (400, "invalid_inputs")
    document = hooks.get("/api/triggers").json
    assert document["served"] and schema_errors(record_schemas()["triggers"], document) == []
    shown = hooks.project.wf("triggers").stdout
    assert "POST /hooks/fix" in shown and "nothing at `issue.title`" in shown and "UNSET_SECRET is not set" in shown


def test_a_body_past_the_limit_is_refused_before_it_has_come(hooks):
    promised = send(hooks, b"{", "8", headers={"Content-Length": str(6 << 20)})
    chunked = hooks.post("/hooks/fix", iter([b" " * (1 << 20)] * 6))
    assert promised.refusal == chunked.refusal == (413, "body_too_large")


def test_waiting_runs_hold_no_process_and_outlast_their_server(project):
    project.env["HOOK_SECRET"] = SECRET
    step = f"echo $INPUTS.title >> trail; {held_until('go')}; echo out >> trail"
    project.write(".wf/workflows/fix.yaml", FIX.replace("echo $INPUTS.title", step) + "    resource: one\n")
    with Served(project, "--triggers") as first, Served(project, "--triggers") as second:
        ids = [{send(each, event(n), n).json["run_id"] for each in (first, second)} for n in "abc"]
        eventually(lambda: project.words("trail"))
        waiting = [run for run in project.json("status")["runs"] if run["status"] == "pending"]
        assert [run["owner"]["pid"] for run in waiting] == [first.process.pid] * 2
        first.process.kill()
        project.write("go")
        for [run_id] in ids:
            second.reaches(run_id, "completed")
    assert project.words("trail") == ["a", "out", "b", "out", "c", "out"]


@pytest.mark.cluster
@pytest.mark.parametrize("options", [["--remote"], []])
def test_a_delivery_starts_one_run_with_a_shared_database(cluster, options):  # noqa: F811
    project = cluster.project
    project.env["HOOK_SECRET"] = SECRET
    project.write(".wf/workflows/fix.yaml", FIX)
    cluster.add_remote()
    cluster.start("one")
    with Served(project, "--triggers", *options) as server:
        [run_id] = {send(server, event("far"), "1").json["run_id"] for _ in range(2)}
        is_here = server.reaches(run_id, "completed")["working_path"].startswith(project.env["WF_HOME"] + "/")
        assert is_here == ("--remote" not in options)
        assert server.output(run_id, "a").strip() == "far"
