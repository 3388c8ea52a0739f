"""The server as a process: starting, stopping, and what goes on without it."""

import os
import signal
import socket
import subprocess
import sys

from tests.server.served import RUNS, Served, frames, held_until

WITHOUT_FASTAPI = (
    "import sys; sys.modules.update(fastapi=None, starlette=None, uvicorn=None); import wf.cli as c; c.main()"
)


def test_ctrl_c_ends_the_server_and_its_streams_but_not_its_runs(project):
    project.env["WF_TOKEN"] = "dummy+token/for=tests"
    with Served(project, "--allow-host", "WF.example.invalid") as server:
        assert server.token == "dummy+token/for=tests"
        assert server.get(RUNS, {"Host": "wf.example.invalid"}).status == 200
        run = server.start("held", f"nodes: [{{id: a, bash: '{held_until('go')}; echo ${{WF_TOKEN-none}}'}}]")
        stream = server.open("GET", f"{RUNS}/{run}/stream")
        os.killpg(server.process.pid, signal.SIGINT)
        assert "workflow_completed" not in [event["event_type"] for _, event in frames(stream)]
        assert server.process.wait(30) == 130
    project.write("go")
    project.wf("wait", run)
    assert project.get(run).output("a") == "none"


def test_it_wakes_a_timer_that_nobody_stayed_for(project):
    workflow = "nodes: [{id: nap, wait: {duration_ms: 2s}}, {id: a, depends_on: [nap], bash: echo up}]"
    run = project.run(workflow, "--stay", "0s", code=3)
    with Served(project) as server:
        server.reaches(run.id, "completed")
        assert server.output(run.id, "a") == "up"


def test_a_taken_port_and_an_unusable_token_are_explained(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in project.wf("serve", "--port", str(taken.getsockname()[1]), code=1).stderr
    project.env["WF_TOKEN"] = "two words"
    assert "WF_TOKEN" in project.wf("serve", "--port", "0", code=2).stderr


def test_only_the_server_needs_the_extra(project):
    def wf(*arguments):
        command = [sys.executable, "-c", WITHOUT_FASTAPI, *arguments]
        return subprocess.run(command, cwd=project.dir, env=project.env, capture_output=True, text=True)

    project.run("nodes: [{id: a, bash: echo $((6 * 7))}]")
    page, refused = wf("get", "last", "--html"), wf("serve")
    assert page.returncode == 0 and page.stdout.startswith("<!doctype html>") and "42</pre>" in page.stdout
    assert refused.returncode == 2 and "fastapi" in refused.stderr
