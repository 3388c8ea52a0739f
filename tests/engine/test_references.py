"""What references, bindings and conditions give at run time."""

import json

import pytest

DOCUMENT = {"n": 12, "f": 1.0, "yes": True, "nil": None, "s": "a && b", "px": "12px", "o": {"k": "v"}, "list": [1, "é"]}
SCHEMA = "{type: object, properties: {a: {properties: {b: {}}}, gone: {}, nil: {}}}"


@pytest.mark.parametrize(
    ("when", "verdict"),
    [
        ("$a.output.n == 12", "completed"),
        ("$a.n == '12'", "completed"),
        ("$a.n != 12", "when_condition"),
        ("$a.f == 1", "completed"),
        ("$a.f == 1.0", "when_condition"),
        ("$a.yes == true && $a.yes == 'true'", "completed"),
        ("$a.nil == 'null'", "completed"),
        ("$a.s == 'a && b'", "completed"),
        ("$a.output.o.k == 'v'", "completed"),
        ("$a.n > 9 && $a.n >= 12 && $a.n <= 12 && $a.n < 12.5 && $a.n > -1", "completed"),
        ("$a.n > 12", "when_condition"),
        ("$a.px > 11", "config"),
        ("$a.s > 1", "config"),
        ("$a.s > 1 || $a.n == 12", "config"),
        ("$a.n > 'many'", "config"),
        ("$a.n == 12 || $a.n == 1 && $a.n == 2", "completed"),
        ("$a.n == 1 && $a.n == 2 || $a.n == 12", "completed"),
        ("$a.n == 12 || $a.missing == 1", "completed"),
        ("$a.n == 1 && $a.missing == 1", "when_condition"),
        ("$a.missing == 1", "config"),
        ("$a.o == 'x'", "config"),
        ("$a.list != 'x'", "config"),
        ("$INPUTS.word == 'go'", "when_condition"),
        ("$INPUTS.word == 'go '", "completed"),
        ("$INPUTS.list == 'x'", "config"),
        ("$INPUTS.unknown == 'x'", "config"),
        ("$a.execution.exitCode == 0 && $a.execution.status == 'completed'", "completed"),
    ],
)
def test_when(flows, when, verdict):
    flows.write("doc.json", json.dumps(DOCUMENT))
    run = flows.run(
        f"""
        - {{id: a, bash: cat doc.json}}
        - {{id: b, bash: touch ran, depends_on: [a], when: "{when}"}}
        """,
        inputs={"word": "go ", "list": [1]},
    )
    row = run.last("b")
    assert row.get("reason", row.get("failure_kind", "completed")) == verdict
    assert flows.has("ran") == (verdict == "completed")


@pytest.mark.parametrize(
    ("scan", "when", "in_wf", "in_archon"),
    [
        ("bash: echo Found 3 leaks", "$a.output > 0", "failed", "skipped"),
        ("bash: echo 3 leaks", "$a.output > 0", "failed", "completed"),
        ("bash: 'true'", "$a.output > 0", "failed", "skipped"),
        ("bash: printf ' 3 \\r'", "$a.output > 0", "completed", "completed"),
        ("bash: echo 3, when: $n.output < 0", "$a.output > 0", "skipped", "skipped"),
        ("bash: echo 3, when: $n.output < 0", "$a.output > 0 || $n.output > 0", "completed", "skipped"),
    ],
)
def test_an_ordering_needs_a_number_unless_nothing_ran(flows, scan, when, in_wf, in_archon):
    for dialect, state in (("wf", in_wf), ("archon", in_archon)):
        run = flows.run(f"""
            dialect: {dialect}
            nodes:
            - {{id: n, bash: echo 1}}
            - {{id: a, depends_on: [n], {scan}}}
            - {{id: guard, depends_on: [a], trigger_rule: all_done, when: {when}, bash: 'true'}}
        """)
        assert run.states["guard"] == state


def test_an_ordering_skips_in_the_first_iteration(flows):
    run = flows.run("""
        - id: g
          loop_group:
            max_iterations: 2
            until_bash: test -e again
            nodes: [{id: n, bash: echo 1}, {id: again, when: $LOOP_PREV.n.output > 0, bash: touch again}]
    """)
    assert (run.status, run.story("g.again")) == ("completed", "skipped started completed")


PRODUCERS = {
    "text": "bash: cat out",
    "schema": f"bash: cat out, output_format: {SCHEMA}",
    "failed": "bash: cat out; exit 1",
    "skipped": "bash: cat out, when: '$INPUTS.no == 1'",
    "group": f"loop_group: {{max_iterations: 1, until_bash: 'true',"
    f" nodes: [{{id: x, bash: cat out, output_format: {SCHEMA}}}]}}",
}


@pytest.mark.parametrize(
    ("producer", "printed", "path", "expected"),
    [
        ("failed", "{}", "", None),
        ("skipped", "{}", "", ""),
        ("skipped", '{"a": 1}', ".a", None),
        ("schema", '{"a": {"b": 1.0}, "z": "é"}', "", '{"a":{"b":1},"z":"é"}'),
        ("schema", '{"a": {"b": [1, 2]}}', ".a.b", "[1,2]"),
        ("schema", '{"a": {"b": false}}', ".a.b", "false"),
        ("schema", '{"a": {"b": 0}}', ".a.b", "0"),
        ("schema", '{"a": null}', ".a.b", ""),
        ("schema", "{}", ".gone", ""),
        ("schema", '{"nil": null}', ".nil", ""),
        ("group", '{"z": {"y": 2}}', ".z.y", "2"),
        ("group", "{}", ".z", ""),
        ("text", '{"a": {"b": "x"}}', ".a.b", "x"),
        ("text", 'See:\n```json\n{"a": 1}\n```\n```json\n{"a": 2}\n```', ".a", "1"),
        ("text", '{"a": null}', ".a", "null"),
        ("text", '{"a": 1}', ".b", None),
        ("text", '{"a": 1}', ".a.b", None),
        ("text", "[1]", ".a", None),
        ("text", "prose", ".a", None),
        ("text", "$ARGUMENTS $a.output", "", "$ARGUMENTS $a.output"),
    ],
)
def test_an_output_reference_yields_its_value_or_fails_the_reader(flows, producer, printed, path, expected):
    flows.write("out", printed)
    run = flows.run(
        f"""
        - {{id: a, {PRODUCERS[producer]}}}
        - {{id: shell, bash: 'printf "<%s>" $a.output{path}', depends_on: [a], trigger_rule: all_done}}
        - {{id: agent, prompt: '<$a.output{path}>', depends_on: [a], trigger_rule: all_done}}
        """,
        inputs={"no": 0},
    )
    for reader in ("shell", "agent"):
        if expected is None:
            assert (run.failure(reader), flows.agent.requests) == ("config", [])
            assert f"$a.output{path}" in run.error(reader)
            assert run.last(reader)["spend"]["tokens"] == {"source": "unavailable", "reason": "not_applicable"}
        else:
            assert run.output(reader) == f"<{expected}>"


def test_execution_facts_are_readable_however_the_node_ended(flows):
    facts = "; ".join(
        f'echo "${node}.execution.status/${node}.execution.exitCode/${node}.execution.error"' for node in "abcd"
    )
    run = flows.run(f"""
        - {{id: a, bash: "true"}}
        - {{id: b, bash: exit 7}}
        - {{id: c, bash: "true", depends_on: [b]}}
        - {{id: d, prompt: hi}}
        - {{id: read, bash: '{facts}', depends_on: [a, b, c, d], trigger_rule: all_done}}
    """)
    assert run.output("read").splitlines() == ["completed/0/", f"failed/7/{run.error('b')}", "skipped//", "completed//"]


def test_variables_in_a_prompt(flows):
    run = flows.run(
        "- {id: a, prompt: '$WORKFLOW_ID|$ARGUMENTS|$USER_MESSAGE|$DOCS_DIR|$INPUTS.x|$CONTEXT|"
        "$1 $other ${ARGUMENTS}'}",
        message="say $INPUTS.x",
        inputs={"x": {"k": [1.0]}},
    )
    assert run.result == f'{run.id}|say $INPUTS.x|say $INPUTS.x|docs/|{{"k":[1]}}||$1 $other ${{ARGUMENTS}}'


def test_an_unresolved_base_branch_fails_only_its_reader(flows):
    workflow = "- {id: a, prompt: on $BASE_BRANCH}\n- {id: b, prompt: hi}"
    assert flows.run(workflow).states == {"a": "failed", "b": "completed"}
    assert flows.run(workflow, base="trunk").output("a") == "on trunk"


def test_bindings_keep_types_and_take_if_skipped(flows):
    run = flows.run("""
        - {id: a, bash: 'echo {\\"n\\": 2}', output_format: {type: object, properties: {n: {type: integer}}}}
        - {id: off, bash: "true", depends_on: [a], when: $a.n == 0}
        - id: b
          depends_on: [a, off]
          trigger_rule: all_done
          template: jinja
          prompt: >-
            {{ inputs.typed + 1 }} {{ inputs.whole.n }} {{ inputs.text }} {{ inputs.literal[1] }} {{ inputs.other }}
          with:
            typed: $a.output.n
            whole: $a.output
            text: n=$a.output.n
            literal: [1, x]
            other: {from: $off.output, if_skipped: null}
        - {id: c, bash: "true", depends_on: [off], trigger_rule: all_done, with: {x: {from: $off.output}}}
        - {id: d, bash: "true", depends_on: [c], trigger_rule: all_done, with: {x: {from: $c.output, if_skipped: 1}}}
    """)
    assert run.output("b") in ("3 2 n=2 x None", "3 2 n=2 x null")
    assert (run.failure("c"), run.failure("d")) == ("config", "config")


def test_a_binding_can_read_the_checkout_as_a_node_found_it(flows):
    commit = flows.commit()
    run = flows.run("""
        - {id: a, bash: git commit -q --allow-empty -m more}
        - {id: b, bash: 'echo "$INPUTS_START"', depends_on: [a], with: {start: $a.execution.checkoutStart}}
    """)
    assert json.loads(run.result)["commit"] == commit != run.last("b")["attempt"]["checkoutStart"]["commit"]


def test_jinja_names_and_an_undefined_one(flows):
    run = flows.run(
        """
        template: jinja
        nodes:
        - {id: a, bash: "echo '[1, 2] {{ args }}' | cut -c1-6", output_format: {type: array}}
        - {id: b, depends_on: [a], prompt: "{{ nodes['a'].output[1] }} {{ args }} {{ run_id }} $ARGUMENTS"}
        - {id: c, prompt: "{{ inputs.nothing }}"}
        - {id: d, loop: {prompt: "turn {{ iteration }}", until: turn 2, max_iterations: 3}}
        """,
        message="{{ 6 * 7 }}",
    )
    assert run.output("b") == f"2 {{{{ 6 * 7 }}}} {run.id} $ARGUMENTS"
    assert (run.failure("c"), run.output("d")) == ("config", "turn 2")


HOSTILE = 'it\'s "$(touch hacked)" `touch hacked` * \\n é\n\n  $HOME\n'


@pytest.mark.parametrize("repeats", [1, 5000])
def test_a_value_reaches_bash_byte_for_byte_at_any_size(flows, repeats):
    flows.write("value", (HOSTILE * repeats + "\n").encode())
    run = flows.run("""
        - {id: a, bash: cat value}
        - id: b
          depends_on: [a]
          bash: |
            printf %s $a.output > bare
            printf %s "$a.output" > double
            printf %s '$a.output' > single
            cat > heredoc <<'END'
            $a.output
            END
    """)
    assert run.status == "completed"
    assert {flows.read(name) for name in ("bare", "double", "single")} == {HOSTILE * repeats}
    assert (flows.read("heredoc"), flows.has("hacked")) == (HOSTILE * repeats + "\n", False)


@pytest.mark.parametrize(("value", "state"), [("41", "completed"), ("x[$(touch hacked)]", "failed"), ("", "failed")])
def test_arithmetic_takes_only_numbers(flows, value, state):
    run = flows.run("- {id: a, bash: 'echo $(( $INPUTS.n + 1 ))'}", inputs={"n": value})
    assert (run.status, flows.has("hacked")) == (state, False)


@pytest.mark.parametrize("use", ["bash: echo $a.output", "bash: 'true', with: {x: $a.output}"])
def test_a_nul_byte_fails_the_consumer_and_says_so(flows, use):
    run = flows.run(f"""
        - {{id: a, bash: printf 'x\\0y'}}
        - {{id: b, {use}, depends_on: [a]}}
    """)
    assert run.output("a") == "x\0y"
    assert "NUL" in run.error("b")


def test_a_number_that_bash_would_take_for_octal_fails_unless_the_base_is_given(flows):
    run = flows.run("""
        - {id: month, bash: echo 08}
        - {id: misread, bash: '[[ $month.output -gt 5 ]] || echo few', depends_on: [month]}
        - {id: read, bash: 'echo $((10#$month.output + 1)) $month.output', depends_on: [month]}
    """)
    assert "octal" in run.error("misread")
    assert run.output("read") == "9 08"
