"""What commands say and do about a run that is paused or cannot go on, and with streams that are closed."""

import re
import subprocess

import pytest


def test_a_paused_loop_shows_what_it_has_spent(project, model):
    model.load([{"text": "DONE", "repeat": True}])
    loop = "{prompt: hi, until: DONE, max_iterations: 3, interactive: true, gate_message: More}"
    run = project.run(f"nodes: [{{id: l, loop: {loop}}}]", code=3)
    assert run.metadata["spent_so_far"] == {"tokens": 1100, "estimated_cost_usd": run.metadata["estimated_cost_usd"]}
    assert re.search(r"at least 1.1k tokens, ~\$0.00\d+ so far", project.wf("runs").stdout)
    ended = project.json("approve", run.id)["metadata"]
    assert (ended["total_tokens_in"], "spent_so_far" in ended) == (1000, False)


def test_wait_blocks_for_a_signal_and_gives_up_on_a_timer_that_nobody_wakes(project):
    run = project.run("nodes: [{id: e, wait: {event: go, deadline_ms: 1h}}]", code=3)
    project.wf("wait", run.id, "--timeout", "0.2", code=124)
    waiter = project.start("wait", run.id)
    project.wf("signal", run.id, "go")
    assert waiter.wait(30) == 0
    run = project.run("nodes: [{id: t, wait: {duration_ms: 1000}}]", "--stay", "0", code=3)
    assert "wf wake" in project.wf("wait", run.id, code=3).stderr


def test_resuming_without_the_worktree_is_refused_and_changes_nothing(project):
    project.commit()
    run = project.run("nodes: [{id: a, bash: 'true'}]", "--worktree")
    project.wf("clean")
    assert project.json("resume", run.id, "--from", "a", code=2)["error"] == "worktree_missing"
    assert project.get().status == "completed"


@pytest.mark.parametrize(("redirection", "code"), [("2>&-", 0), (">&-", 0), ("<&- >&- 2>&-", 0), ("2>&1 | true", 141)])
def test_a_closed_stream_does_not_fail_a_run(project, redirection, code):
    project.write("flow.yaml", "nodes: [{id: a, bash: seq 100000}]")
    command = ["bash", "-o", "pipefail", "-c", f"wf run flow.yaml {redirection}"]
    assert subprocess.run(command, cwd=project.dir, env=project.env, capture_output=True).returncode == code
    assert project.get().status == "completed"
