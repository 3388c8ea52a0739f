"""Faults in what a resume keeps, foresees and rewinds, each in the smallest workflow that shows it."""

from pathlib import Path

import pytest

CHILD = """
inputs: {item: {default: one}}
nodes:
- {id: study, prompt: Study}
- {id: note, depends_on: [study], bash: 'echo note >> "PLACE/log"'}
- {id: build, depends_on: [note], bash: 'echo first >> "PLACE/log"; cat "PLACE/log"'}
"""


@pytest.mark.parametrize(("place", "isolation"), [("$ARTIFACTS_DIR", ""), (".", ", isolation: worktree")])
def test_a_rewind_inside_a_child_run_keeps_the_childs_earlier_work(flows, place, isolation):
    flows.save("child.yaml", CHILD.replace("PLACE", place))
    flows.commit()
    run = flows.run(f"- {{id: call, workflow: child{isolation}}}")
    flows.save("child.yaml", CHILD.replace("PLACE", place).replace("first", "second"))
    again = run.resume(reload=True, rewind=True)
    assert (again.result, again.children, flows.agent.prompts) == ("note\nsecond", run.children, ["Study"])
    [saved] = Path(flows.home).glob("**/overwritten/**/log")
    assert saved.read_text() == "note\nfirst\n"
    assert again.resume("call.build", rewind=True).result == "note\nsecond"


def test_a_dry_run_does_not_foresee_a_rerun_from_an_iteration_that_has_yet_to_be_redone(flows):
    group = """
    - id: group
      loop_group:
        max_iterations: 2
        until_bash: test $count.output = xx
        nodes:
        - {id: count, bash: echo x$LOOP_PREV.count.output}
        - {id: work, depends_on: [count], bash: test ! -e broken; true VERSION; echo same}
    """
    flows.commit()
    run = flows.run(group)
    flows.write("broken")
    run = run.reload(group.replace("VERSION", "2"))
    assert run.status == "failed"
    assert run.foresee()["group.count"][0] == "maybe"


def test_a_dry_run_does_not_foresee_a_rerun_from_an_input_that_a_failed_node_gives(flows):
    flows.save("block.yaml", "inputs: {word: {required: true}}\nnodes: [{id: say, bash: echo $INPUTS.word}]")
    workflow = """
    - {id: first, bash: echo same}
    - {id: block, depends_on: [first], include: block, with: {word: $first.output}}
    """
    flows.commit()
    run = flows.run(workflow).reload(workflow.replace("echo same", "exit 1"))
    flows.save("flow.yaml", workflow)
    assert run.foresee(reload=True)["block__say"] == ("maybe", "after first")
    assert run.resume(reload=True).story("block__say").count("started") == 1


def test_an_allowed_failure_that_was_kept_stays_kept_across_a_pause(flows):
    child = "- {id: ask, approval: {message: 'First?'}}"
    flows.save("child.yaml", child)
    flows.commit()
    workflow = """
    - {id: probe, bash: test -e "$HOME/mended", allow_failure: true}
    - {id: call, depends_on: [probe], trigger_rule: all_done, workflow: child}
    """
    run = flows.run(workflow).approve()
    flows.save("child.yaml", child.replace("First", "Second"))
    run = run.resume(reload=True)
    (flows.home / "mended").touch()
    run = run.approve()
    assert (run.status, run.story("probe")) == ("completed", "started failed")


def test_a_limit_edited_in_a_child_workflow_rewinds_nothing_after_it(flows):
    flows.save("child.yaml", "- {id: check, bash: echo fine, timeout: 5000}")
    flows.commit()
    run = flows.run("- {id: call, workflow: child}\n- {id: after, depends_on: [call], bash: echo more >> log}")
    flows.save("child.yaml", "- {id: check, bash: echo fine, timeout: 9000}")
    assert run.resume(reload=True, rewind=True).story("after") == "started completed replayed"


def test_a_file_rewritten_in_one_iteration_reaches_the_test_that_opens_the_next(flows):
    group = """
    - id: group
      loop_group:
        max_iterations: 2
        until_bash: test $tests.output = pass
        nodes:
        - {id: tests, bash: grep -qs good app && echo pass || echo fail}
        - {id: mend, depends_on: [tests], when: $tests.output == 'fail', bash: echo good > app}
    """
    flows.commit()
    run = flows.run(group)
    assert run.status == "completed"
    run = run.reload(group.replace("echo good", "echo bad"))
    assert run.failure("group") == "max_iterations"
    assert ["files of earlier iterations"] in [each["reasons"] for each in run.events("node_verified", "group.tests")]
