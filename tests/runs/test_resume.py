"""`resume`, `--from` and `--reload`: what is kept, and what runs again."""

import shutil

import pytest

from wf.engine.log.readers import Observer
from wf.errors import RefusedError
from wf.runs import resume
from wf.runs.drive import drive

GATE = "- {id: end, depends_on: [c], bash: test -e go}"
CHAIN = f"""
- {{id: a, bash: echo a >> log; cat value}}
- {{id: b, depends_on: [a], bash: echo b >> log}}
- {{id: c, depends_on: [b], bash: echo c >> log; echo $a.output}}
- {{id: aside, bash: echo aside}}
{GATE}
"""
ALWAYS = CHAIN.replace("id: a,", "id: a, always_run: true,")


def failed(flows, workflow=CHAIN):
    flows.write("value", "1")
    run = flows.run(workflow)
    assert run.status == "failed"
    flows.write("log")
    return run


def test_completed_nodes_are_replayed_on_every_resume_and_a_failed_one_keeps_its_invocation(flows):
    run = failed(flows).resume()
    flows.write("go")
    run = run.resume()
    assert (run.status, run.story("c"), flows.words("log")) == ("completed", "started completed replayed replayed", [])
    starts = run.events("node_started", "end")
    assert [len({row[group]["id"] for row in starts}) for group in ("invocation", "attempt")] == [1, 3]
    assert "error" not in run.metadata and "end" in run.events("workflow_resumed")[0]["error"]


def test_of_two_racing_requests_the_first_runs_and_the_second_is_refused(flows):
    row = failed(flows).row
    compiled = resume.request_resume(flows.context, row, resume.Resumption("c"))
    with pytest.raises(RefusedError, match="already resumed"):
        resume.request_resume(flows.context, row, resume.Resumption("a"))
    drive(flows.context, row, Observer(), 0, compiled)
    with pytest.raises(RefusedError, match="already resumed"):
        resume.request_resume(flows.context, row, resume.Resumption("a"))
    assert flows.words("log") == ["c"]


def test_a_request_that_another_owner_carried_out_is_not_refused(flows):
    row = failed(flows).row
    compiled = resume.request_resume(flows.context, row, resume.Resumption("c"))
    drive(flows.context, row, Observer(), 0)
    assert drive(flows.context, row, Observer(), 0, compiled).row.epoch == row.epoch + 1
    assert flows.words("log") == ["c"]


def test_the_request_of_a_command_that_died_gives_way(flows, monkeypatch):
    run = failed(flows)
    with monkeypatch.context() as patch:
        dead = resume.this_process()._replace(birth=resume.this_process().birth + "0")
        patch.setattr(resume, "this_process", lambda: dead)
        resume.request_resume(flows.context, run.row, resume.Resumption("a"))
    run.resume("c")
    assert flows.words("log") == ["c"]


def test_an_identical_rerun_invalidates_nothing(flows):
    run = failed(flows, ALWAYS).resume()
    assert (run.story("a"), flows.words("log")) == ("started completed reset started completed", ["a"])
    assert len({row["invocation"]["id"] for row in run.rows("a")}) == 2


def test_a_changed_output_invalidates_its_dependants_and_its_readers(flows):
    run = failed(flows, ALWAYS)
    flows.write("value", "2")
    run = run.resume()
    [stale] = run.events("node_prior_cache_invalidated", "c")
    assert (flows.words("log"), run.output("c")) == (["a", "b", "c"], "2")
    assert (stale["invalidating_deps"], stale["prior_output"], stale["reason"]) == (["b", "a"], "1", "stale_dependency")


def test_a_change_past_the_preview_of_a_large_output_is_a_change(flows):
    run = failed(flows, ALWAYS.replace("cat value", "printf %050000d 0; cat value"))
    flows.write("value", "2")
    assert run.resume().whole("c").endswith("02")


def test_a_handler_runs_again_once_what_it_handled_is_mended(flows):
    run = flows.run("""
        - {id: a, bash: test -e go}
        - {id: tell, depends_on: [a], trigger_rule: all_done, bash: echo $a.execution.status}
    """)
    flows.write("go")
    assert (run.output("tell"), run.resume().output("tell")) == ("failed", "completed")


def test_an_allowed_failure_is_kept_only_if_it_was_acted_on(flows):
    run = flows.run("""
        - {id: seen, allow_failure: true, bash: exit 1}
        - {id: handler, depends_on: [seen], trigger_rule: all_done, bash: 'true'}
        - {id: unseen, allow_failure: true, bash: exit 1}
        - {id: end, bash: exit 1}
    """).resume()
    assert [run.story(each).count("started") for each in ("seen", "handler", "unseen")] == [1, 1, 2]


CONTAINERS = [
    "include: block, fan_out: {items: '[1]', join: all_success, as: item}",
    "workflow: block",
    "workflow: block, fan_out: {items: '[1]', join: all_success}",
    "loop_group: {max_iterations: 1, until_bash: 'true', nodes: [{id: in, include: block}]}",
]
BLOCK = "- {id: paid, prompt: Work}\n- {id: check, depends_on: [paid], bash: test -e go}"


@pytest.mark.parametrize("action", CONTAINERS)
def test_an_allowed_failure_that_happens_again_leaves_half_finished_work_alone(flows, action):
    flows.save("block.yaml", BLOCK)
    flows.commit()
    run = flows.run(f"""
        - {{id: lint, allow_failure: true, bash: exit 1}}
        - {{id: box, depends_on: [lint], trigger_rule: all_done, when: $lint.execution.exitCode == 1, {action}}}
    """)
    flows.write("go")
    run = run.resume()
    assert (run.status, run.cost) == ("completed", 0.25)


@pytest.mark.parametrize("action", CONTAINERS)
def test_half_finished_work_outlasts_a_pass_that_fails_before_it(flows, action):
    flows.save("block.yaml", BLOCK)
    run = flows.run(f"""
        - {{id: net, always_run: true, bash: 'test ! -e down'}}
        - {{id: box, depends_on: [net], {action}}}
    """)
    flows.write("down")
    assert run.resume().resume().states["box"] == "skipped"
    (flows.dir / "down").unlink()
    flows.write("go")
    run = run.resume()
    assert (run.status, run.cost) == ("completed", 0.25)


NET = "{id: net, always_run: true, bash: test ! -e down}"


def test_a_paused_loop_outlasts_a_pass_that_fails_before_it(flows):
    loop = "{prompt: Work, until_bash: 'true', max_iterations: 5, interactive: true, gate_message: Good?}"
    run = flows.run(f"- {NET}\n- {{id: aside, bash: echo}}\n- {{id: l, depends_on: [net], loop: {loop}}}")
    run = run.approve("more")
    flows.write("down")
    assert run.resume(from_node="aside").status == "failed"
    (flows.dir / "down").unlink()
    run = run.resume().approve()
    assert (run.status, run.cost) == ("completed", 0.5)


def test_a_fan_out_in_a_group_outlasts_a_pass_that_fails_before_it(flows):
    flows.save("block.yaml", BLOCK)
    body = f"[{NET}, {{id: box, depends_on: [net], {CONTAINERS[0]}}}]"
    run = flows.run(f"- {{id: g, loop_group: {{max_iterations: 1, until_bash: 'true', nodes: {body}}}}}")
    flows.write("down")
    run = run.resume()
    (flows.dir / "down").unlink()
    flows.write("go")
    run = run.resume()
    assert (run.status, run.cost) == ("completed", 0.25)


@pytest.mark.parametrize("allowed", ["true", "false"])
def test_a_broken_when_never_leaves_cancelled_children_to_stand_as_results(flows, allowed):
    flows.save("kid.yaml", "- {id: q, approval: {message: Go?}}\n- {id: r, depends_on: [q], bash: echo done}")
    workflow = f"""
        - {{id: a, bash: 'echo ''{{"go": 1}}'''}}
        - {{id: own, approval: {{message: Go?}}}}
        - id: e
          depends_on: [a]
          when: $a.output.go == 1
          allow_failure: {allowed}
          workflow: kid
          fan_out: {{items: [x]}}
    """
    run = flows.run(workflow).reload(workflow.replace("output.go", "output.og")).reload(workflow)
    assert run.approve(node="q").approve().output("e") == '["done"]'


def test_an_allowed_failure_is_tried_again_for_a_fan_out_that_needs_its_output(flows):
    run = flows.run("""
        - {id: l, allow_failure: true, bash: cat v}
        - {id: e, depends_on: [l], trigger_rule: all_done, fan_out: {items: $l.output}, bash: echo $INPUTS.item}
    """)
    flows.write("v", "[1]")
    assert run.resume().result == '["1"]'


def test_an_includes_allowed_failure_is_kept_once_its_dependant_has_completed(flows):
    flows.save("block.yaml", "- {id: x, bash: test -e go}\n- {id: y, depends_on: [x], bash: echo}")
    run = flows.run("""
        - {id: inc, include: block, allow_failure: true}
        - {id: s, depends_on: [inc], trigger_rule: all_done, prompt: Work}
        - {id: end, depends_on: [s], bash: test -e go}
    """)
    flows.write("go")
    run = run.resume()
    assert (run.status, run.story("inc__x"), run.cost) == ("completed", "started failed", 0.25)


@pytest.mark.parametrize("asker", ["approval: {message: Go?}", "workflow: kid"])
def test_from_withdraws_a_question_before_its_turn_comes_again(flows, asker):
    flows.save("kid.yaml", "- {id: q, approval: {message: Go?}}")
    run = flows.run(f"- {{id: a, prompt: Work}}\n- {{id: h, depends_on: [a], {asker}}}")
    meanwhile = []
    flows.agent.script = [{"do": lambda _: meanwhile.append(flows.context.store.inbox.pending())}]
    assert (len(run.resume(from_node="a").pending), meanwhile) == (1, [[]])


def test_a_child_starts_over_when_a_value_that_it_was_given_changes(flows):
    flows.save("block.yaml", BLOCK.replace("Work", "Work on $ARGUMENTS"))
    flows.write("value", "one")
    run = flows.run("""
        - {id: a, always_run: true, bash: cat value}
        - {id: box, depends_on: [a], workflow: block, input: $a.output}
    """)
    flows.write("value", "two")
    run.resume()
    assert flows.agent.prompts == ["Work on one", "Work on two"]


def test_a_replay_ignores_when_but_not_an_includes_gate(flows):
    flows.save(
        "block.yaml", "- {id: x, bash: 'true'}\n- {id: y, depends_on: [x], trigger_rule: all_done, bash: 'true'}"
    )
    run = failed(flows, ALWAYS + "- {id: inc, include: block, depends_on: [a], when: $a.output == '1'}")
    flows.write("value", "2")
    assert run.resume().story("inc__y") == "started completed skipped"


def test_resume_runs_the_frozen_source_and_refuses_a_damaged_one(flows):
    run = failed(flows)
    flows.write("flow.yaml", "broken: [")
    assert run.resume().story("c").endswith("replayed")
    [frozen] = (flows.home / ".wf/sources").rglob("*flow.yaml")
    frozen.chmod(0o600)
    frozen.write_text(frozen.read_text().replace("test -e go", "exit 0"))
    with pytest.raises(RefusedError):
        run.resume()
    assert (run.reload(CHAIN).status, run.resume().status, flows.words("log")) == ("failed", "failed", [])


def test_reload_recovers_from_a_lost_source_without_repeating_work(flows):
    run = failed(flows)
    shutil.rmtree(flows.home / ".wf/sources")
    assert (run.reload(CHAIN.replace("test -e go", "exit 0")).status, flows.words("log")) == ("completed", [])


def test_from_runs_a_node_and_its_descendants_even_in_a_completed_run(flows):
    run = failed(flows)
    flows.write("go")
    run = run.resume()
    with pytest.raises(RefusedError, match="--from"):
        run.resume()
    with pytest.raises(RefusedError, match="aside"):
        run.resume(from_node="asid")
    run = run.resume(from_node="b")
    assert (run.status, flows.words("log"), run.story("aside").count("started")) == ("completed", ["b", "c"], 1)


@pytest.mark.parametrize(
    "action",
    [
        "include: block",
        "workflow: block",
        "include: block, fan_out: {items: '[1]', join: all_success, as: item}",
        "workflow: block, fan_out: {items: '[1]', join: all_success}",
        "loop_group: {max_iterations: 1, until_bash: 'true', nodes: [{id: in, include: block}]}",
    ],
)
def test_inside_any_container_reload_keeps_what_was_not_edited_and_from_does_not(flows, action):
    block = "- {id: paid, prompt: Work}\n- {id: check, depends_on: [paid], bash: exit 1}"
    flows.save("block.yaml", block)
    run = flows.run(f"- {{id: box, {action}}}")
    flows.save("block.yaml", block.replace("exit 1", "echo mended"))
    run = run.resume(reload=True)
    assert ("mended" in run.result, run.cost) == (True, 0.25)
    flows.save("block.yaml", block.replace("exit 1", "echo edited"))
    run = run.resume(reload=True)
    assert ("edited" in run.result, run.cost) == (True, 0.25)
    paid = len(flows.agent.prompts)
    assert (run.resume(from_node="box").status, len(flows.agent.prompts)) == ("completed", paid + 1)


@pytest.mark.parametrize(
    ("old", "new", "again"),
    [
        ("test -e go", "exit 1", []),
        ("- {id: b,", "# a comment\n\n- {id: b,", []),
        ("echo b >> log", "echo B >> log", ["B", "c"]),
        ("cat value", "echo 2", ["a", "b", "c"]),
        (
            "- {id: b, depends_on: [a]",
            "- {id: new, bash: echo new >> log}\n- {id: b, depends_on: [a, new]",
            ["new", "b", "c"],
        ),
    ],
)
def test_reload_runs_what_was_edited_and_what_that_makes_stale(flows, old, new, again):
    failed(flows).reload(CHAIN.replace(old, new))
    assert flows.words("log") == again


def test_reload_notices_an_edited_command_file_and_workflow_defaults(flows):
    flows.write("commands/job.md", "One")
    run = flows.run("- {id: a, command: job}\n- {id: b, bash: echo $X}")
    flows.write("commands/job.md", "Two")
    run = run.reload("env: {X: set}\nnodes:\n- {id: a, command: job}\n- {id: b, bash: echo $X}")
    assert (run.output("a"), run.output("b")) == ("Two", "set")


@pytest.mark.parametrize("change", ["message", "subject"])
def test_an_answer_never_carries_over_to_a_changed_question(flows, change):
    workflow = "- {id: a, bash: echo one}\n- {id: p, depends_on: [a], approval: {message: Go?}}"
    first = flows.run(workflow)
    run = first.reload(workflow.replace("Go?", "Really?") if change == "message" else workflow.replace("one", "two"))
    with pytest.raises(RefusedError):
        run.approve(occurrence=first.pending[0]["occurrence"])
    assert (run.waiting, run.approve().status) == (["p"], "completed")


def test_an_approval_is_asked_again_if_what_it_approved_has_changed(flows):
    run = flows.run("- {id: a, bash: echo one}\n- {id: p, depends_on: [a], approval: {message: Go?}}").approve()
    assert run.reload(flows.read("flow.yaml").replace("one", "two")).waiting == ["p"]


def test_reload_can_change_a_nodes_kind(flows):
    run = flows.run("- {id: a, loop_group: {max_iterations: 1, until_bash: 'true', nodes: [{id: b, bash: exit 1}]}}")
    assert run.reload("- {id: a, prompt: Hi}").result == "Hi"


def test_a_refused_reload_changes_nothing(flows):
    run = failed(flows)
    with pytest.raises(RefusedError):
        run.reload("- {id: a, depends_on: [nothing], bash: 'true'}")
    assert flows.get().document == run.document
