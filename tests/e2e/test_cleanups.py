"""A step's cleanup runs however its run ends, and setting up again costs no result."""

import signal

import pytest

from tests.support.project import eventually

SERVICE = """
    nodes:
      - {id: db, bash: echo up >> trail; echo $RANDOM$$ | tee pid, cleanup: echo down-$WF_RUN_STATUS >> trail; rm pid}
      - {id: paid, depends_on: [db], bash: echo paid >> trail; echo $db.output}
      - {id: work, depends_on: [paid], %s}
"""
WORKS_UNTIL_MENDED = "bash: test -e mended || (touch working; sleep 60)"


def working(project, workflow):
    project.write("flow.yaml", workflow)
    process = project.start("run", "flow.yaml")
    eventually(lambda: project.has("working"))
    return process


def test_a_new_output_and_pid_file_make_nothing_stale(project):
    project.commit()
    project.run(SERVICE % "bash: test -e pid -a -e ~/mended", code=1)
    project.wf("resume", "last", code=1)
    (project.home / "mended").touch()
    project.wf("resume", "last")
    assert project.words("trail") == ["up", "paid", "down-failed", "up", "down-failed", "up", "down-completed"]


def test_a_promised_file_that_the_cleanup_removes_makes_nothing_stale(project):
    project.commit()
    project.run(SERVICE.replace("id: db,", "id: db, produces: [pid],") % "bash: test -e ~/mended", code=1)
    (project.home / "mended").touch()
    project.wf("resume", "last")
    assert project.words("trail") == ["up", "paid", "down-failed", "up", "down-completed"]


@pytest.mark.parametrize("is_edited", [False, True])
def test_what_a_completed_fan_out_set_up_is_set_up_again_for_a_later_node(project, is_edited):
    project.write(
        ".wf/workflows/item.yaml", "nodes: [{id: db, bash: echo up >> ~/trail; echo $$ | tee pid, cleanup: rm pid}]"
    )
    project.commit()
    flow = """
        nodes:
          - {id: all, include: item, fan_out: {items: '["a"]', as: n}}
          - {id: paid, depends_on: [all], bash: echo paid >> ~/trail; echo $all.output}
          - {id: work, depends_on: [paid], bash: test -e pid -a -e ~/mended}
    """
    project.run(flow, code=1)
    (project.home / "mended").touch()
    if is_edited:
        project.write(".wf/workflows/item.yaml", project.read(".wf/workflows/item.yaml").replace("$$", "new $$"))
    project.wf("resume", "last", "--reload")
    assert (project.home / "trail").read_text().split() == ["up", "paid", "up"] + ["paid"] * is_edited


def test_cancelling_a_live_run_cleans_up(project):
    working(project, SERVICE % WORKS_UNTIL_MENDED)
    project.wf("cancel", "last")
    assert project.words("trail") == ["up", "paid", "down-cancelled"]


def test_sigterm_cleans_up(project):
    process = working(project, SERVICE % WORKS_UNTIL_MENDED)
    process.terminate()
    assert process.wait(60) == 128 + signal.SIGTERM
    assert project.words("trail") == ["up", "paid", "down-failed"]


@pytest.mark.parametrize(("command", "status"), [("resume", "completed"), ("cancel", "cancelled")])
def test_the_next_command_cleans_up_after_a_kill(project, command, status):
    process = working(project, SERVICE % WORKS_UNTIL_MENDED)
    process.kill()
    process.wait()
    project.write("mended")
    project.wf(command, "last")
    assert project.words("trail") == ["up", "paid", f"down-{status}"]


def test_a_spent_budget_cleans_up(project):
    run = project.run(
        """
        budget: {max_duration: 2s}
        nodes:
          - {id: db, bash: sleep 3, cleanup: echo down-$WF_RUN_STATUS >> trail}
          - {id: work, depends_on: [db], bash: ls}
        """,
        code=1,
    )
    assert run.metadata["stop_reason"]["reason"] == "budget_refused"
    assert project.words("trail")[-1] == "down-failed"


def test_a_failed_cleanup_fails_the_run_stops_no_other_and_is_tried_again(project):
    run = project.run(
        """
        nodes:
          - {id: a, bash: echo a >> trail, cleanup: echo undo-a >> trail}
          - {id: b, depends_on: [a], bash: echo b >> trail, cleanup: echo undo-b >> trail; test -e mended}
          - {id: never, depends_on: [b], when: $b.output == 'x', bash: ls, cleanup: echo undo-never >> trail}
        """,
        code=1,
    )
    assert "The cleanup of 'b' exited with code 1" in run.metadata["error"]
    project.write("mended")
    project.wf("resume", "last")
    assert project.words("trail") == ["a", "b", "undo-b", "undo-a", "undo-b"]


@pytest.mark.parametrize("kind", ["workflow", "include"])
def test_each_item_of_a_fan_out_cleans_up_and_only_the_failed_sets_up_again(project, kind):
    project.write(
        ".wf/workflows/item.yaml",
        """
        inputs: {n: {required: true}}
        mutates_checkout: false
        nodes:
          - {id: db, bash: echo up >> ~/$INPUTS.n, cleanup: echo down >> ~/$INPUTS.n}
          - {id: work, depends_on: [db], bash: test $INPUTS.n = a -o -e ~/mended}
        """,
    )
    project.run(f"""nodes: [{{id: all, {kind}: item, fan_out: {{items: '["a", "b"]', as: n}}}}]""", code=1)
    (project.home / "mended").touch()
    project.wf("resume", "last")
    assert [(project.home / name).read_text().split() for name in "ab"] == [["up", "down"], ["up", "down"] * 2]


def test_a_paused_child_cleans_up_when_its_parent_is_terminated(project):
    project.write(".wf/workflows/inner.yaml", SERVICE % "approval: {message: Good}")
    project.write(".gitignore", "mended")
    project.commit()
    process = working(project, f"nodes: [{{id: child, workflow: inner}}, {{id: other, {WORKS_UNTIL_MENDED}}}]")
    eventually(lambda: "paused" in [run["status"] for run in project.json("status")["runs"]])
    process.terminate()
    process.wait(60)
    assert project.words("trail") == ["up", "paid", "down-failed"]
    project.write("mended")
    project.wf("resume", "last", code=3)
    project.wf("approve", "last")
    assert project.words("trail") == ["up", "paid", "down-failed", "up", "down-completed"]


def test_finally_points_to_cleanup(project):
    project.write("flow.yaml", "nodes: [{id: a, bash: ls}]\nfinally: [{id: b, bash: ls}]")
    assert "cleanup: BASH" in project.wf("validate", "flow.yaml", code=1).stderr


def test_cleaning_up_does_not_hide_an_edit_by_hand(project):
    project.commit()
    project.write(
        "flow.yaml",
        """
        nodes:
          - {id: build, bash: echo good > app, cleanup: echo down}
          - {id: test, depends_on: [build], bash: grep good app}
          - {id: soak, depends_on: [test], wait: {duration_ms: 5m}}
        """,
    )
    process = project.start("run", "flow.yaml")
    eventually(lambda: project.has("app") and project.get().status == "paused")
    project.write("app", "bad")
    process.terminate()
    process.wait(60)
    assert "changed from outside: app" in project.wf("resume", "last", "--stay", "0", code=2).stderr
