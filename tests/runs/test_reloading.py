"""What `resume --reload` makes of edited inputs and child workflows."""

CHILD = """
    - {id: paid, prompt: Think about $ARGUMENTS}
    - {id: last, bash: echo %s, depends_on: [paid]}
"""


def test_an_edited_default_reaches_every_process_and_a_given_value_stays(flows):
    flow = """
        inputs: {who: {default: %s}, given: {default: %s}}
        nodes:
          - {id: reads, bash: echo $INPUTS.who}
          - {id: variable, bash: echo $INPUTS_WHO}
          - {id: other, bash: 'echo x >> ran; echo $INPUTS.given'}
    """
    run = flows.run(flow % ("old", "one"), inputs={"given": "mine"}).reload(flow % ("new", "two"))
    assert [run.output(node) for node in ("reads", "variable", "other")] == ["new", "new", "mine"]
    run.reload(flow % ("new", "three"))
    assert flows.words("ran") == ["x", "x"]


def test_an_input_that_nobody_gave_can_be_renamed(flows):
    flow = "inputs: {%s: {default: x}}\nnodes: [{id: a, bash: echo $INPUTS.%s}]"
    assert flows.run(flow % ("old", "old")).reload(flow % ("new", "new")).result == "x"


def test_editing_a_childs_last_node_pays_for_no_earlier_one(flows):
    flows.agent.script = ["thought"] * 4
    flows.save("child.yaml", CHILD % "before")
    first = flows.run("""
        - {id: one, workflow: child}
        - {id: many, workflow: child, fan_out: {items: '[1, 2]'}}
        - {id: both, bash: echo $one.output $many.output, depends_on: [one, many]}
    """)
    flows.save("child.yaml", CHILD % "after")
    run = first.resume(reload=True)
    assert run.output("both") == 'after ["after","after"]'
    assert run.document["children"] == first.document["children"]
    assert run.metadata["total_cost_usd"] == first.metadata["total_cost_usd"]
    assert len(run.resume(from_node="one").document["children"]) == 4


def test_a_jinja_question_is_asked_again_only_if_it_may_read_the_edited_default(flows):
    flow = """
        template: jinja
        inputs: {who: {default: %s}, other: {default: x}}
        nodes:
          - {id: reads, approval: {message: "{{ inputs.who }}"}}
          - {id: any, approval: {message: "{{ inputs.get('who') }}"}}
          - {id: other, approval: {message: "{{ inputs.other }} {{ args }}"}}
    """
    run = flows.run(flow % "old")
    for node in ("reads", "any", "other"):
        run = run.answer("approve", node=node)
    assert [pause["message"] for pause in run.reload(flow % "new").pending] == ["new", "new"]


LISTED = """
    - {id: list, bash: '%s'}
    - id: each
      depends_on: [list]
      bash: '[ $INPUTS.item != 2 ] || [ -e go ] && echo $INPUTS.item'
      fan_out: {items: $list.output, join: all_success}
"""


def test_a_reload_that_is_cut_short_still_makes_its_fan_out_start_over(flows):
    run = flows.run(LISTED % "echo [1,2]").reload(LISTED % "test -e go && echo [3,4]")
    assert run.states["list"] == "failed"
    flows.write("go")
    assert run.resume().result == '["3","4"]'


def test_a_plain_resume_takes_the_present_items(flows):
    flows.write("items", "[1,2]")
    run = flows.run((LISTED % "cat items").replace("id: list,", "id: list, always_run: true,"))
    flows.write("items", "[3]")
    flows.write("go")
    run = run.resume()
    assert run.result == '["3"]'


GATED = "interactive: true, gate_message: Good?, max_iterations: 1"


def test_an_edited_check_is_made_again_before_a_waiting_loop_can_end(flows):
    flow = f"- {{id: g, loop_group: {{{GATED}, until_bash: '%s', nodes: [{{id: a, prompt: Work}}]}}}}"
    first = flows.run(flow % "true")
    run = first.reload(flow % "false")
    assert "did not meet" in run.pending[0]["message"]
    assert [pause["occurrence"] != first.pending[0]["occurrence"] for pause in run.pending] == [True]
    assert (run.approve().failure("g"), flows.agent.prompts) == ("max_iterations", ["Work"])


def test_a_waiting_loop_asks_again_about_the_work_of_its_edited_body(flows):
    flow = f"- {{id: g, loop_group: {{{GATED}, until_bash: 'true', nodes: [{{id: a, bash: echo %s}}]}}}}"
    run = flows.run(flow % "old").reload(flow % "new")
    assert ("new" in run.pending[0]["message"], run.approve().result) == (True, "new")


def test_a_loop_does_not_end_on_the_answer_to_a_prompt_that_has_been_edited(flows):
    flow = f"- {{id: l, loop: {{{GATED}, prompt: %s, until_bash: 'true'}}}}"
    run = flows.run(flow % "Old").reload(flow % "New").approve()
    assert (run.result, flows.agent.prompts) == ("New", ["Old", "New"])


def test_mending_a_loops_check_pays_for_no_turn_again(flows):
    flow = "- {id: l, loop: {prompt: Work, max_iterations: 5, until_bash: '%s'}}"
    run = flows.run(flow % "no-such-command").reload(flow % "true")
    assert (run.result, len(flows.agent.prompts)) == ("Work", 2)


def test_an_edit_that_is_undone_reaches_no_child_that_had_yet_to_take_it_up(flows):
    flows.save("kid.yaml", "- {id: a, bash: echo v1}")
    workflow = """
        budget: {max_work_units: %d}
        nodes: [{id: kids, workflow: kid, fan_out: {items: [1, 2, 3], max_parallel: 1}}]
    """
    run = flows.run(workflow % 3)
    flows.save("kid.yaml", "- {id: a, bash: echo v2}")
    assert run.resume(reload=True).status == "failed"
    flows.save("kid.yaml", "- {id: a, bash: echo v1}")
    assert run.reload(workflow % 9).result == '["v1","v1","v1"]'


def test_an_allowed_failure_that_fails_otherwise_makes_its_reader_stale(flows):
    flow = """
        - {id: t, allow_failure: true, bash: exit %d}
        - {id: ok, depends_on: [t], trigger_rule: all_done, bash: test $t.execution.exitCode -le 1}
    """
    assert flows.run(flow % 1).reload(flow % 2).states["ok"] == "failed"


def test_a_paused_child_starts_over_though_the_reload_failed_at_first(flows):
    flows.save(
        "kid.yaml",
        """
        - {id: k, bash: cat spec}
        - {id: q, depends_on: [k], approval: {message: Go?}}
        - {id: built, depends_on: [q], bash: echo $k.output}
        """,
    )
    flow = "- {id: l, bash: test ! -e down && echo %s | tee spec}\n- {id: e, depends_on: [l], workflow: kid}"
    run = flows.run(flow % "old")
    flows.write("down")
    run = run.reload(flow % "new")
    (flows.dir / "down").unlink()
    assert run.resume().approve().result == "new"
