"""Steps with a `cleanup`, crossed with a dry resume, a reload, a rewind and a fork."""

import pytest

from wf.runs.stepping_in import pause_run

DB = "{id: db, bash: mkdir db; echo $$ > db/pid; echo up >> ~/trail, cleanup: rm -r db; echo down >> ~/trail}"
SERVICE = f"""
- {DB}
- {{id: paid, depends_on: [db], prompt: Study}}
- {{id: work, depends_on: [paid], bash: test -e db/pid -a -e ~/mended}}
"""
FAN_OUT = "include: block, fan_out: {items: [x], as: item}"
GROUP = "loop_group: {max_iterations: 1, until_bash: 'true', nodes: [{id: all, include: block}]}"
AT_A_GATE = f"- {DB}\n- {{id: ask, depends_on: [db], approval: {{message: Good}}}}"


def trail(flows):
    return (flows.home / "trail").read_text().split()


def mend(flows):
    (flows.home / "mended").touch()


def fork(flows, node, code=0):
    return flows.get(flows.cli("fork", "last", "--from", node, "--json", code=code).json["id"])


@pytest.mark.parametrize("box", [FAN_OUT, GROUP], ids=["fan-out", "group"])
def test_a_step_is_set_up_again_inside_a_node_that_waits_for_another(flows, box):
    flows.save("block.yaml", SERVICE)
    flows.commit()
    run = flows.run(f"- {{id: first, bash: echo same, always_run: true}}\n- {{id: box, depends_on: [first], {box}}}")
    mend(flows)
    assert (run.resume().status, trail(flows)) == ("completed", ["up", "down"] * 2)


def test_setting_up_again_inside_a_node_that_may_be_kept_repeats_no_paid_work(flows):
    flows.save("block.yaml", f"- {DB}")
    flows.commit()
    run = flows.run("""
    - {id: first, bash: echo same, always_run: true}
    - {id: box, depends_on: [first], include: block, fan_out: {items: [x], as: item}}
    - {id: paid, depends_on: [box], prompt: Study}
    - {id: work, depends_on: [paid], bash: test -e db -a -e ~/mended}
    """)
    mend(flows)
    assert (run.resume().status, flows.agent.prompts) == ("completed", ["Study"])


def test_setting_up_again_in_one_iteration_repeats_no_paid_work_in_the_next(flows):
    group = """
    - id: group
      loop_group:
        max_iterations: 2
        until_bash: test $count.output = xx
        nodes:
        - {id: paid, prompt: Study}
        - {id: db, bash: echo $$ > pid, cleanup: rm -f pid}
        - {id: count, depends_on: [paid, db], bash: true first; echo x$LOOP_PREV.count.output}
    """
    flows.commit()
    run = flows.run(group, max_parallel=1).reload(group.replace("first", "second"))
    assert (run.status, flows.agent.prompts) == ("completed", ["Study"] * 2)


@pytest.mark.parametrize("caller", [None, "- {id: call, workflow: child}"], ids=["top", "child"])
@pytest.mark.parametrize(("file", "builds"), [("app", 2), ("settings", 1), ("pid", 1)])
def test_setting_up_again_is_news_if_it_rewrites_a_tracked_file_that_no_cleanup_had(flows, caller, file, builds):
    workflow = f"""
    - {{id: setup, bash: echo $$ > {file}, cleanup: git checkout -q settings}}
    - {{id: build, depends_on: [setup], bash: echo built > app; echo built >> ~/trail}}
    - {{id: ship, depends_on: [build], bash: test -e ~/mended && cat app}}
    """
    flows.save("child.yaml", workflow)
    flows.write("app")
    flows.write("settings")
    flows.commit()
    run = flows.run(caller or workflow)
    mend(flows)
    assert (run.resume().result, trail(flows)) == ("built", ["built"] * builds)


def test_a_child_that_has_set_up_again_and_completed_is_left_alone(flows):
    flows.save("child.yaml", f"- {DB}\n- {{id: work, depends_on: [db], bash: test -e ~/$ARGUMENTS}}")
    run = flows.run("- {id: all, workflow: child, fan_out: {items: [mended, never], max_parallel: 1}}")
    mend(flows)
    completed = run.resume().child()
    assert (completed.status, run.resume().child().log) == ("completed", completed.log)


def test_a_dry_resume_sees_past_a_step_that_is_set_up_again(flows):
    workflow = "- {id: build, bash: echo one > app}" + SERVICE.replace("id: db,", "id: db, depends_on: [build],")
    flows.commit()
    run = flows.run(workflow)
    flows.save("flow.yaml", workflow.replace("one", "two"))
    assert run.foresee(reload=True)["paid"] == ("maybe", "after db")


def test_a_dry_resume_foresees_that_a_child_run_sets_up_again(flows):
    flows.save("child.yaml", SERVICE)
    flows.commit()
    run = flows.run("- {id: call, workflow: child}")
    assert (run.foresee()["call.db"], run.foresee()["call.paid"]) == (("run", "cleaned up"), ("keep",))
    mend(flows)
    assert (run.resume("call.work", rewind=True).status, flows.agent.prompts) == ("completed", ["Study"])


@pytest.mark.parametrize("is_forked", [False, True])
def test_a_rewind_does_not_bring_back_what_a_cleanup_took_down(flows, is_forked):
    flows.commit()
    run = flows.run(SERVICE, worktree=True)
    mend(flows)
    run = fork(flows, "work") if is_forked else run.resume("work", rewind=True)
    assert (run.status, trail(flows), flows.agent.prompts) == ("completed", ["up", "down"] * 2, ["Study"])


def test_a_rewind_leaves_a_file_as_the_cleanup_of_a_step_that_stands_has_restored_it(flows):
    flows.write("settings", "mine")
    flows.commit()
    run = flows.run("""
    - {id: swap, bash: cp settings saved; echo trial > settings, cleanup: mv saved settings}
    - {id: paid, depends_on: [swap], prompt: Study}
    - {id: work, depends_on: [paid], bash: echo more >> settings; cat settings}
    """)
    run = run.resume("work", rewind=True).resume("work").resume("work", rewind=True)
    assert (run.result, flows.read("settings"), flows.agent.prompts) == ("trial\nmore", "mine", ["Study"])


def test_a_rewind_to_before_a_step_undoes_its_cleanup_too(flows):
    flows.commit()
    run = flows.run("- {id: db, bash: touch db, cleanup: rm db; echo down >> report}")
    run.resume("db", rewind=True)
    assert flows.words("report") == ["down"]


@pytest.mark.parametrize(
    ("workflow", "node"),
    [(AT_A_GATE, "db"), *(("- {id: call, workflow: child}", node) for node in ("call", "call.db"))],
    ids=["step", "child", "step of a child"],
)
def test_a_step_is_cleaned_up_before_a_rewind_takes_its_files(flows, workflow, node):
    flows.save("child.yaml", AT_A_GATE)
    flows.commit()
    run = flows.run(workflow).resume(node, rewind=True).approve()
    assert (run.status, trail(flows)) == ("completed", ["up", "down"] * 2)


def test_steps_that_start_over_are_cleaned_up_the_latest_first(flows):
    run = flows.run("""
    - {id: net, bash: ls, cleanup: echo net >> ~/trail}
    - {id: db, depends_on: [net], bash: ls, cleanup: echo db >> ~/trail}
    - {id: ask, depends_on: [db], approval: {message: Good}}
    """)
    assert (run.resume("net").waiting, trail(flows)) == (["ask"], ["db", "net"])


def test_a_poll_checks_again_on_what_is_set_up_again(flows):
    poll = "- {id: ready, depends_on: [db], wait: {until_bash: echo ready >> ~/trail, deadline_ms: 1h}}"
    flows.commit()
    run = flows.run(SERVICE.replace("[db]", "[ready]") + poll)
    mend(flows)
    assert run.resume().status == "completed"
    assert (trail(flows), flows.agent.prompts) == (["up", "ready", "down"] * 2, ["Study"])


def test_a_runs_diff_leaves_out_what_a_cleanup_removed(flows):
    flows.commit()
    flows.run(SERVICE)
    assert flows.cli("diff", "last").out == ""


@pytest.mark.parametrize("node", ["call", "call.ask", "other"])
def test_a_fork_leaves_alone_what_a_child_of_the_first_run_has_set_up(flows, node):
    db = "{id: db, bash: echo $$ | tee -a ~/up, cleanup: echo $WF_STEP_OUTPUT >> ~/down}"
    flows.save("child.yaml", AT_A_GATE.replace(DB, db))
    flows.commit()
    flows.run("- {id: call, workflow: child}\n- {id: other, bash: ls}")
    assert fork(flows, node, code=3).approve().status == "completed"
    up, down = ((flows.home / name).read_text().split() for name in ("up", "down"))
    assert (len(up), down) == (2, up[1:])


@pytest.mark.parametrize("box", ["include: block", "workflow: block"])
def test_a_fork_of_a_paused_run_sets_up_on_files_without_the_first_set_up(flows, box):
    flows.write("settings", "mine")
    flows.save(
        "block.yaml",
        f"""
        - {DB}
        - {{id: cache, bash: mkdir cache $ARTIFACTS_DIR/c; touch cache/x $ARTIFACTS_DIR/c/x, cleanup: rm -r cache}}
        - id: swap
          depends_on: [db, cache]
          bash: cp settings saved; echo trial > settings; touch notes
          cleanup: mv saved settings
        - {{id: paid, depends_on: [swap], bash: echo paid | tee notes >> ~/trail}}
        - {{id: ask, depends_on: [paid], approval: {{message: Good}}}}
        """,
    )
    flows.commit()
    flows.run(f"- {{id: box, {box}}}")
    run = fork(flows, "box__ask" if "include" in box else "box.ask", code=3).approve()
    assert (run.status, trail(flows)) == ("completed", ["up", "paid", "up", "down"])
    worktree = run.row.document["working_path"]
    assert [flows.read(f"{worktree}/{name}").strip() for name in ("settings", "notes")] == ["mine", "paid"]
    assert flows.read("db/pid")


def test_a_fork_of_a_held_run_is_not_held(flows):
    flows.save("child.yaml", "- {id: ask, approval: {message: Good}}\n- {id: b, depends_on: [ask], bash: ls}")
    flows.commit()
    run = flows.run("- {id: call, workflow: child}\n- {id: other, bash: ls}")
    pause_run(flows.context, run.row)
    assert run.approve().status == "paused"
    assert fork(flows, "other", code=None).status == "completed"


@pytest.mark.parametrize("box", ["include: block", FAN_OUT, "workflow: block"])
def test_a_reload_takes_a_mended_cleanup(flows, box):
    block = "- {id: db, bash: echo up >> ~/trail, cleanup: %s}"
    flows.save("block.yaml", block % "exit 1")
    run = flows.run(f"- {{id: box, {box}}}")
    flows.save("block.yaml", block % "echo down >> ~/trail")
    assert (run.resume(reload=True).status, trail(flows)) == ("completed", ["up", "down"])
