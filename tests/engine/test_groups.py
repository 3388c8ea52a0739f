"""`loop_group`: a graph that repeats."""

import pytest

GROWING = """
    - id: g
      loop_group:
        max_iterations: 3
        until_bash: test $grow.output = xxx
        nodes:
        - {id: grow, bash: echo x$LOOP_PREV.grow.output | tee -a log}
        - {id: check, depends_on: [grow], bash: 'test ! -e "fail-$grow.output" && echo saw $grow.output'}
"""


def test_each_iteration_is_a_new_invocation_on_the_same_path(flows):
    run = flows.run(GROWING)
    rows = run.events("node_completed", "g.grow")
    assert [row["invocation"]["loopPath"] for row in rows] == [[{"groupId": "g", "iteration": n}] for n in (1, 2, 3)]
    assert (len({row["invocation"]["id"] for row in rows}), run.result) == (3, "saw xxx")


def test_a_failed_group_continues_at_its_iteration(flows):
    flows.write("fail-xx")
    run = flows.run(GROWING)
    assert run.failure("g") == "child_failed" and run.document["terminal_record"]["first_failed_node"] == "g.check"
    (flows.dir / "fail-xx").unlink()
    assert (run.resume().result, flows.words("log")) == ("saw xxx", ["x", "xx", "xxx"])


def test_an_exhausted_group_starts_over_with_no_previous_iteration(flows):
    run = flows.run(GROWING.replace("max_iterations: 3", "max_iterations: 2"))
    assert run.failure("g") == run.resume().failure("g") == "max_iterations"
    assert flows.words("log") == ["x", "xx", "x", "xx"]


def test_the_output_is_the_first_sink_with_text_less_its_tags(flows):
    run = flows.run("""
        - id: g
          loop_group:
            max_iterations: 1
            until: DONE
            nodes:
            - {id: blank, bash: echo ' '}
            - {id: said, bash: echo 'good <promise>DONE</promise>'}
            - {id: other, bash: echo later}
    """)
    assert run.result == "good"


def test_a_group_passes_on_a_structured_value_with_no_declared_paths_and_restates_its_spend(flows):
    flows.agent.reply = lambda request: '{"n": 1}' if request.schema else request.prompt
    run = flows.run("""
        - id: g
          loop_group:
            max_iterations: 2
            until_bash: test -e once || ! touch once
            nodes: [{id: a, prompt: Go, output_format: {type: object, properties: {n: {type: number}}}}]
        - {id: b, depends_on: [g], prompt: '[$g.output.n] [$g.output.absent]'}
    """)
    row = run.last("g")
    assert (run.result, row["accounting"], row["cost_usd"], "tokens" in row) == ("[1] []", "aggregate", 0.5, False)
    assert "declared_output_paths" not in row


def test_nested_groups_each_keep_their_own_previous_iteration(flows):
    run = flows.run("""
        - {id: top, bash: echo T}
        - id: outer
          depends_on: [top]
          loop_group:
            max_iterations: 2
            until_bash: test $o.output = oo
            nodes:
            - {id: o, bash: echo o$LOOP_PREV.o.output}
            - id: inner
              depends_on: [o]
              loop_group:
                max_iterations: 2
                until_bash: test $i.output = ii
                nodes:
                - {id: i, bash: echo i$LOOP_PREV.i.output}
                - {id: note, depends_on: [i], bash: echo $top.output/$LOOP_PREV.o.output/$i.output >> log}
    """)
    assert flows.words("log") == ["T//i", "T//ii", "T/o/i", "T/o/ii"]
    steps = run.last("outer.inner.note")["invocation"]["loopPath"]
    assert steps == [{"groupId": "outer", "iteration": 2}, {"groupId": "inner", "iteration": 2}]


ASKING = """
    - id: g
      loop_group:
        max_iterations: 1
        until_bash: test $ask.output.decision = approve
        nodes:
        - {id: write, prompt: 'notes [$LOOP_PREV.ask.output.text]'}
        - {id: ask, depends_on: [write], trigger_rule: all_done, wait: {attention: Ship?, form: approval}}
"""


def test_each_answer_earns_an_iteration_and_the_output_looks_through_the_question(flows):
    run = flows.run(ASKING).reject("shorter").reject("longer").approve()
    assert (run.result, flows.agent.threads[-1]) == (
        "notes [longer]",
        ["notes []", "notes [shorter]", "notes [longer]"],
    )


def test_nobody_is_asked_about_an_iteration_that_failed(flows):
    flows.agent.script = [{"fail": "auth"}]
    run = flows.run(ASKING)
    assert (run.status, run.states["g.ask"], run.pending) == ("failed", "skipped", [])
    assert run.resume().approve().status == "completed"


def test_until_bash_cannot_read_a_skipped_node(flows):
    run = flows.run("""
        - id: g
          loop_group:
            max_iterations: 2
            until_bash: test -z $b.output
            nodes:
            - {id: a, bash: echo no}
            - {id: b, depends_on: [a], when: $a.output == 'yes', bash: echo b}
    """)
    assert run.failure("g") == "config"


def test_an_interactive_group_hands_feedback_to_its_body(flows):
    run = flows.run("""
        - id: g
          loop_group:
            max_iterations: 3
            until_bash: 'true'
            interactive: true
            gate_message: Saw $a.output
            nodes: [{id: a, bash: 'echo "[$LOOP_USER_INPUT]"'}]
    """).approve("it's $(odd)")
    assert run.pending[0]["message"].endswith("Saw [it's $(odd)]")
    assert run.approve().result == "[it's $(odd)]"


@pytest.mark.parametrize(("setting", "length"), [("false", 2), ("true", 1)])
def test_sessions_carry_across_iterations_unless_fresh_context(flows, setting, length):
    flows.run(f"""
        - {{id: before, prompt: before}}
        - id: g
          depends_on: [before]
          loop_group:
            {{max_iterations: 2, until_bash: 'false', fresh_context: {setting}, nodes: [{{id: a, prompt: inside}}]}}
    """)
    assert flows.agent.threads[-1] == ["inside"] * length


def test_how_a_node_ended_in_the_last_iteration_can_be_read(flows):
    flows.run("""
        - id: g
          loop_group:
            max_iterations: 2
            until_bash: test -e second
            nodes:
              - {id: see, bash: 'echo "[$LOOP_PREV.t.execution.status:$LOOP_PREV.t.execution.exitCode]" >> seen'}
              - {id: t, bash: 'test -e first && touch second || { touch first; exit 7; }', allow_failure: true}
    """)
    assert flows.words("seen") == ["[:]", "[failed:7]"]
