"""Only people pass gates, and the log says who did. The sandbox is off, since this must hold without it."""

import getpass
import socket

import pytest

from tests.server.served import RUNS, Served
from tests.support.project import eventually

GATE = "nodes: [{id: ask, approval: {message: Deploy}}]"


def by_an_agent(project, command):
    """Returns what the command printed."""
    script = f"sleep 0.2; cd {project.dir}; said() {{ cat > ~/draft; mv ~/draft ~/said; }}; {command} 2>&1 | said"
    wait = "until test -e ~/said; do sleep 0.1; done"
    project.model.load([{"tool": "Bash", "input": {"command": f"({script}) & {wait}"}}, {"text": "Done"}])
    (project.home / "agent.yaml").write_text("{sandbox: false, nodes: [{id: a, prompt: Work.}]}")
    project.wf("run", str(project.home / "agent.yaml"))
    return (project.home / "said").read_text()


@pytest.mark.parametrize(
    ("workflow", "command"),
    [
        (GATE, "wf approve RUN"),
        (GATE, "env -i PATH=$PATH WF_HOME=$WF_HOME setsid -f wf approve RUN"),
        ("nodes: [{id: ask, wait: {attention: Look}}]", "wf resume RUN"),
        ("nodes: [{id: ask, wait: {event: checked, deadline_ms: 86400000}}]", "wf signal RUN checked"),
    ],
)
def test_an_agents_answer_is_refused(project, workflow, command):
    run = project.run(workflow, code=3)
    assert "only a person may" in by_an_agent(project, command.replace("RUN", run.id))
    assert project.get(run.id).pending == run.pending


def test_the_server_refuses_an_agent_that_has_its_token_and_records_a_person(project):
    run = project.run(GATE, code=3)
    with Served(project) as server:
        headers = f"-H 'Authorization: Bearer {server.token}' -H 'Content-Type: application/json'"
        said = by_an_agent(project, f"curl -s --noproxy '*' {headers} -d '{{}}' {server.url}{RUNS}/{run.id}/approve")
        assert "agent_refused" in said and project.get(run.id).pending == run.pending
        server.call("POST", f"{RUNS}/{run.id}/approve", {})
        [answer] = eventually(lambda: project.get(run.id).events("approval_received"))
    assert (answer["via"], answer["by"]["role"], answer["by"]["user"]) == ("http", "person", getpass.getuser())


def test_an_agent_cannot_keep_edits(project):
    project.write("flow.yaml", "nodes: [{id: a, bash: echo one > work}, {id: b, depends_on: [a], bash: grep two work}]")
    project.commit()
    run = project.json("run", "flow.yaml", code=1)["id"]
    project.write("work", "two")
    assert "only a person may keep" in by_an_agent(project, f"wf resume {run} --keep")
    assert not project.get(run).events("files_kept")


def test_an_agent_may_answer_in_a_home_of_its_own(project):
    project.write("gate.yaml", GATE)
    assert "completed" in by_an_agent(project, "(export WF_HOME=~/scratch; wf run gate.yaml; wf approve last)")


def test_a_person_and_a_step_are_recorded_as_such(project):
    first, second = (project.run(GATE, code=3).id for _ in range(2))
    project.wf("approve", first)
    project.run(f"nodes: [{{id: a, bash: wf approve {second}}}]")
    user, host = getpass.getuser(), socket.gethostname()
    [answer] = project.get(first).events("approval_received")
    assert (answer["by"], answer["via"]) == ({"role": "person", "user": user, "host": host}, "cli")
    assert f"approve by {user}@{host} via cli" in project.wf("logs", first).stdout
    assert f"by a step of {user}@{host} via cli" in project.wf("get", second, "--events").stdout


def test_an_agent_that_starts_a_run_in_its_own_checkout_is_told_so(project):
    project.write("inner.yaml", "nodes: [{id: a, prompt: Work.}]")
    assert "each would wait for the other" in by_an_agent(project, "wf run inner.yaml")


def test_a_run_that_a_step_detaches_waits_its_turn(project, model):
    model.load([{"text": "Done", "repeat": True}])
    project.write("inner.yaml", "nodes: [{id: a, prompt: Work.}]")
    project.run("nodes: [{id: a, bash: wf run inner.yaml --detach}, {id: b, depends_on: [a], prompt: Work.}]")
    eventually(lambda: project.get().status != "running")
    assert project.get().status == "completed"
