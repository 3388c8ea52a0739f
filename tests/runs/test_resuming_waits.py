"""Polls, early signals and a loop's question, crossed with a reload, a fork and edits by hand."""

from pathlib import Path

import pytest

from wf.errors import RefusedError

RELEASE = """
- {id: build, bash: echo one > app}
- {id: other, bash: echo one}
- {id: ask, depends_on: [build], approval: {message: Good}}
- {id: ci, depends_on: [ask], wait: {event: passed, deadline_ms: 1h}}
"""


def test_what_a_poll_writes_is_no_edit_by_hand(flows):
    flows.commit()
    poll = "{until_bash: echo try >> tries; test -e ~/up, every: 1m, deadline_ms: 1h}"
    run = flows.run(f"- {{id: a, bash: ls}}\n- {{id: poll, depends_on: [a], wait: {poll}}}", worktree=True)
    (flows.home / "up").touch()
    flows.clock.ahead = 90
    assert run.resume().status == "completed"


def test_a_file_that_a_poll_fetches_again_reaches_the_tests_after_it(flows):
    workflow = """
    - {id: poll, wait: {until_bash: echo good > app, deadline_ms: 1h}}
    - {id: between, depends_on: [poll], bash: 'true'}
    - {id: test, depends_on: [between], bash: grep good app}
    """
    flows.commit()
    assert flows.run(workflow).reload(workflow.replace("echo good", "echo bad")).states["test"] == "failed"


@pytest.mark.parametrize(("edit", "waiting"), [("one > app", ["ci"]), ("one}", [])])
def test_an_early_signal_holds_only_while_the_work_before_its_wait_does(flows, edit, waiting):
    flows.commit()
    run = flows.run(RELEASE).signal("passed")
    assert run.reload(RELEASE.replace(edit, f"another {edit}")).approve().waiting == waiting


def test_a_fork_does_not_take_a_signal_about_the_first_runs_work(flows):
    flows.commit()
    flows.run(RELEASE).signal("passed")
    fork = flows.get(flows.cli("fork", "last", "--from", "build", "--json", code=3).json["id"])
    assert fork.approve().waiting == ["ci"]


def test_an_edit_by_hand_after_a_loops_test_has_passed_needs_a_choice(flows):
    flows.write("app", "good")
    flows.commit()
    loop = "{prompt: Go, max_iterations: 2, until_bash: grep good app, interactive: true, gate_message: Good}"
    run = flows.run(f"- {{id: mend, loop: {loop}}}")
    flows.write("app", "bad")
    with pytest.raises(RefusedError, match=r"(?s)app.*mend"):
        run.approve()


@pytest.mark.parametrize("how", [{"from_node": "build"}, {"reload": True}])
def test_a_signal_is_kept_while_the_work_before_a_wait_that_was_open_is_done_again(flows, how):
    flows.commit()
    run = flows.run(RELEASE).approve()
    flows.save("flow.yaml", RELEASE.replace("one > app", "two > app"))
    assert run.resume(**how).signal("passed").approve().status == "completed"


@pytest.mark.parametrize("choice", [{"from_node": "call.test"}, {"keep": True}], ids=["from", "keep"])
def test_an_edit_by_hand_in_a_childs_worktree_needs_a_choice(flows, choice):
    flows.save(
        "child.yaml",
        """
        - {id: build, bash: echo good > app}
        - {id: test, depends_on: [build], bash: cat app}
        - {id: ask, depends_on: [test], approval: {message: Good}}
        """,
    )
    flows.commit()
    run = flows.run("- {id: call, workflow: child, isolation: worktree}")
    Path(run.child().document["working_path"], "app").write_text("edited")
    with pytest.raises(RefusedError, match=r"(?s)app.*call\.build, call\.test"):
        run.approve()
    run = run.resume(**choice).approve()
    assert (run.status, run.child().output("test")) == ("completed", "good" if "keep" in choice else "edited")
