"""Pausing and steering over HTTP."""

from tests.server.served import RUNS
from tests.server.test_api import conforms
from tests.support.project import eventually
from tests.support.working_agent import AGENT, HELD, said, worker


def test_an_agent_is_paused_steered_and_resumed(server):
    project = server.project
    project.model.load([worker(HELD)])
    run_id = server.start("agent", AGENT, "running")
    run = f"{RUNS}/{run_id}"
    eventually(lambda: project.has("in"), 60)
    assert conforms(server, server.post(f"{run}/pause", {"now": True}).json, "Accepted")["run"]["status"] == "paused"
    assert server.post(f"{run}/steer").refusal == (400, "invalid_body")
    steered = server.post(f"{run}/steer", {"text": "Stay in Python."}).json
    assert conforms(server, steered, "SteerDocument") == {"ok": True, "run_id": run_id, "path": "a"}
    assert server.post(f"{run}/resume").status == 200
    server.reaches(run_id, "completed")
    assert project.words("marks") == ["0", "1"] and "Stay in Python." in said(project.model.requests[-1])
    assert server.post(f"{run}/steer", {"text": "More."}).refusal == (409, "no_agent")
    assert server.post(f"{run}/pause").refusal == (400, "not_running")
