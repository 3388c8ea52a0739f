"""An agent's conversation moves between workers together with its files, or not at all."""

import pytest

from tests.support.project import eventually
from tests.support.working_agent import said, worker

pytestmark = pytest.mark.cluster

AGENT = "{id: a, prompt: Work.}"
SHOW = "{id: show, depends_on: [a], bash: cat marks}"


def waits(sign):
    return f"echo $WORKER > $SIGNS/{sign}; until test -e $SIGNS/go; do sleep .05; done"


def mark(number):
    return f"echo {number}$WORKER >> marks"


def test_a_paused_and_steered_agent_goes_on_at_other_workers(cluster, project, model):
    model.load([worker([mark(1), waits("first"), mark(2), waits("second"), mark(3)])])
    project.write("item.yaml", f"nodes: [{AGENT}, {SHOW}]")
    cluster.add_remote()
    (one,) = cluster.start("one")
    run_id = cluster.submit("nodes: [{id: call, workflow: item, isolation: worktree}]")
    eventually(lambda: cluster.signs("first"), 90)
    project.wf("steer", run_id, "Stay in Python.")
    project.wf("pause", run_id, "--now")
    assert "by request" in project.wf("wait", run_id, code=3).stderr
    one.stop()
    project.wf("steer", run_id, "Add a test.")
    (two,) = cluster.start("two")
    project.wf("resume", run_id, "--detach")
    eventually(lambda: cluster.signs("second"), 90)
    two.stop()
    cluster.start("three")
    assert project.wf("wait", run_id).stdout.split() == ["1one", "2two", "3three"]
    assert [said(model.requests[-1]).count(text) for text in ("Stay in Python.", "Add a test.")] == [1, 1]
    assert (len(model.requests), project.get(run_id).metadata["total_tokens_in"]) == (6, 6000)


def test_a_conversation_does_not_outlast_the_files_that_died_with_its_worker(cluster, project, model):
    model.load([worker([mark(1), waits("first"), mark(2)])])
    cluster.add_remote()
    (one,) = cluster.start("one")
    run_id = cluster.submit(f"nodes: [{AGENT}, {SHOW}]")
    eventually(lambda: cluster.signs("first"), 90)
    one.kill()
    cluster.start("one")
    eventually(lambda: len(model.requests) > 2, 90)
    cluster.sign("go")
    assert project.wf("wait", run_id).stdout.split() == ["1one", "2one"]
