"""Each kind of mistake gives one diagnostic, of the right severity in each dialect."""

import pytest

from wf.errors import WorkflowError
from wf.language.compiler import check_node_keys

A = "{id: a, bash: x}"
TYPED = "{id: a, prompt: x, output_format: {type: object, properties: {kind: {type: string}}}}"
GROUP = "loop_group: {max_iterations: 2, until_bash: 'true', nodes: [%s]}"
LOOP = "prompt: x, max_iterations: 2"

ERRORS = [
    ("invalid_value", "3"),
    ("missing_key", "{bash: x}"),
    ("mode_key", "{id: a}"),
    ("mode_key", "{id: a, bash: ' '}"),
    ("mode_key", "{id: a, bash: x, prompt: y}"),
    ("misspelt_key", "{id: a, promt: x}"),
    ("duplicate_id", f"{A}, {A}"),
    ("duplicate_id", f"{A}, {{id: g, {GROUP % A}}}"),
    ("duplicate_id", f"{{id: g.a, bash: x}}, {{id: g, {GROUP % A}}}"),
    ("reserved_id", "{id: INPUTS, bash: x}"),
    ("reserved_id", "{id: a__wf_fan_out__b, bash: x}"),
    ("unknown_dependency", "{id: a, bash: x, depends_on: [b]}"),
    ("unknown_dependency", f"{A}, {{id: g, {GROUP % '{id: b, bash: x, depends_on: [a]}'}}}"),
    ("cycle", "{id: a, bash: x, depends_on: [a]}"),
    ("invalid_value", "{id: a, bash: x, timeout: soon}"),
    ("invalid_value", "{id: a, prompt: x, retry: {max_attempts: 1, delay_ms: 5}}"),
    ("invalid_value", "{id: a, bash: [ -f file ]}"),
    ("invalid_value", f"{A}, {{id: b, depends_on: [a], bash: [ $a.output = false ]}}"),
    ("invalid_value", f"{A}, {{id: b, depends_on: [a], bash: [ $a.output -gt 1 ]}}"),
    ("misplaced_key", "{id: a, bash: x, isolation: worktree}"),
    ("unknown_node", "{id: a, prompt: $b.output}"),
    ("unknown_node", f"{{id: g, {GROUP % A}}}, {{id: b, depends_on: [g], prompt: $a.output}}"),
    ("not_upstream", f"{A}, {{id: b, bash: x, with: {{v: $a.output}}}}"),
    ("not_upstream", f"{A}, {{id: b, bash: x, fan_out: {{items: $a.output}}}}"),
    ("not_upstream", f"{A}, {{id: b, wait: {{attention: $a.output}}}}"),
    ("invalid_binding", f"{A}, {{id: b, depends_on: [a], bash: x, with: {{v: {{form: $a.output}}}}}}"),
    ("invalid_binding", "{id: b, bash: x, with: {v: {from: text}}}"),
    ("input_collision", "{id: b, bash: x, with: {a-b: 1, a_b: 2}}"),
    ("unsafe_position", f"{A}, {{id: b, depends_on: [a], bash: unset $a.output}}"),
    ("missing_command", "{id: a, command: nope}"),
    ("invalid_value", "{id: a, command: ../nope}"),
    ("missing_script", "{id: a, script: nope}"),
    ("missing_key", "{id: a, script: print(1)}"),
    ("missing_workflow", "{id: a, include: nope}"),
    ("cycle", "{id: a, include: my}"),
    ("unknown_provider", "{id: a, prompt: x, provider: clod}"),
    ("unknown_alias", "{id: a, prompt: x, model: '@nope'}"),
    ("invalid_schema", "{id: a, bash: x, output_format: {type: strin}}"),
    ("missing_key", f"{{id: a, loop: {{{LOOP}}}}}"),
    ("conflicting_keys", f"{{id: a, loop: {{{LOOP}, until: X, command: c}}}}"),
    ("missing_key", f"{{id: a, loop: {{{LOOP}, until: X, interactive: true}}}}"),
    ("invalid_field", f"{{id: a, loop: {{{LOOP}, until_field: done}}}}"),
    ("misplaced_node", f"{{id: g, {GROUP % '{id: w, workflow: other}'}}}"),
    ("missing_key", "{id: a, wait: {}}"),
    ("conflicting_keys", "{id: a, wait: {duration_ms: 1, attention: x}}"),
    ("invalid_value", "{id: a, wait: {until: tomorrow}}"),
    ("missing_key", "{id: a, wait: {attention: x, form: select}}"),
    ("duplicate_id", "{id: a, wait: {attention: x, form: select, options: [{id: r}, {id: r}]}}"),
    ("conflicting_keys", "{id: a, workflow: other, input: x, with: {a: 1}}"),
    ("missing_key", "{id: a, include: other, fan_out: {items: '[]'}}"),
    ("invalid_resume", f"{A}, {{id: b, depends_on: [a], prompt: x, context: {{resume: a}}}}"),
    ("invalid_resume", f"{TYPED}, {{id: b, depends_on: [a], prompt: x, provider: codex, context: {{resume: a}}}}"),
    ("not_upstream", f"{TYPED}, {{id: b, prompt: x, context: {{resume: a}}}}"),
    ("template_syntax", "{id: a, template: jinja, prompt: '{% if %}'}"),
    ("unknown_name", "{id: a, template: jinja, prompt: '{{ input.x }}'}"),
    ("unknown_node", "{id: a, template: jinja, prompt: '{{ nodes.b.output }}'}"),
]

WARNINGS_IN_ARCHON = [
    ("reserved_variable", "{id: a, bash: x, env: {DOCS_DIR: build}}"),
    ("reserved_variable", "{id: a, bash: 'DOCS_DIR=$(mktemp -d); rm -r $DOCS_DIR'}"),
    ("reserved_variable", "{id: a, bash: 'export DOCS_DIR=$DOCS_DIR/tmp; rm -r $DOCS_DIR'}"),
    ("unknown_tool", "{id: a, prompt: x, denied_tools: ['Bash, Write']}"),
    ("unknown_tool", "{id: a, prompt: x, denied_tools: ['Bash(rm:*), Write']}"),
    ("misspelt_key", f"{A}, {{id: b, bash: x, depend_on: [a]}}"),
    ("duplicate_key", "{id: a, bash: x, bash: y}"),
    ("misplaced_key", "{id: a, bash: x, model: large}"),
    ("misplaced_key", "{id: a, prompt: x, max_iterations: 3}"),
    ("not_upstream", f"{A}, {{id: b, prompt: $a.output}}"),
    ("not_upstream", f"{A}, {{id: g, {GROUP % '{id: b, prompt: $a.output}'}}}"),
    ("not_in_loop", f"{A}, {{id: b, prompt: $LOOP_PREV.a.output}}"),
    ("unknown_node", "{id: a, bash: echo $b.output}"),
    ("unknown_node", "{id: a, prompt: 'Write `$b.output`'}"),
    ("unknown_field", f"{TYPED}, {{id: b, depends_on: [a], prompt: $a.output.knd}}"),
    ("unknown_field", "{id: a, wait: {attention: x}}, {id: b, depends_on: [a], prompt: $a.output.status}"),
    ("condition_syntax", f"{A}, {{id: b, depends_on: [a], bash: x, when: $a.output}}"),
    ("compares_prose", "{id: a, prompt: x}, {id: b, depends_on: [a], bash: x, when: $a.output == 'y'}"),
    ("shared_in_parallel", f"{A}, {{id: b, prompt: x, context: shared}}"),
    ("unsupported_option", "{id: a, prompt: x, provider: codex, skills: [s]}"),
    ("invalid_schema", "{id: a, prompt: x, provider: codex, output_format: {type: object}}"),
    ("missing_mcp", "{id: a, prompt: x, mcp: nope.json}"),
    ("missing_workflow", "{id: a, workflow: nope}"),
    ("invalid_value", "{id: a, bash: x, fan_out: {items: 'a, b'}}"),
]

WARNINGS = [
    ("misread_value", "{id: a, bash: x, env: {PYTHON: 3.10}}"),
    ("misread_value", "{id: a, bash: x, with: {modes: [0755]}}"),
    ("unknown_key", "{id: a, bash: x, output_format: {ok: boolean}}"),
    ("unknown_key", "{id: a, bash: x, output_format: {properties: {p: {requried: [q]}}}}"),
    ("unreplaced", f"{A}, {{id: b, depends_on: [a], bash: echo $a.ouput}}"),
    ("unreplaced", f"{A}, {{id: b, depends_on: [a], prompt: $a.execution.exit_code}}"),
    ("unreplaced", f"{A}, {{id: b, depends_on: [a], bash: x, with: {{all: [$a.output]}}}}"),
    ("unreplaced", "{id: a, bash: x, env: {PATH: 'bin:$PATH'}}"),
    ("unknown_key", "{id: a, bash: x, colour: red}"),
    ("ignored_option", "{id: a, prompt: x, provider: codex, allowed_tools: [Read]}"),
    ("unknown_tool", "{id: a, prompt: x, denied_tools: [bash]}"),
    ("retry_ignores_exit", "{id: a, bash: x, retry: {max_attempts: 1}}"),
    ("unchecked_signal", f"{{id: a, loop: {{{LOOP}, until: X, until_bash: x}}}}"),
    ("ignored_key", f"{{id: a, loop: {{{LOOP}, until: X, signal_completes: true}}}}"),
    ("unreplaced", "{id: a, prompt: 'See ${ARTIFACTS_DIR}'}"),
    ("unreplaced", "{id: a, runtime: uv, script: 'print(\"$ARGUMENTS\")'}"),
    ("value_as_code", f"{A}, {{id: b, depends_on: [a], bash: 'python -c \"f($a.output)\"'}}"),
    ("partial_reference", f"{A}, {{id: b, depends_on: [a], prompt: $a.outputs}}"),
    ("unread_result", "{id: a, approval: {message: x, decisions: [{id: ship}, {id: hold}]}}"),
    ("missing_workflow", f"{A}, {{id: b, depends_on: [a], workflow: generated}}"),
    (
        "may_be_skipped",
        "{id: a, bash: x, when: $INPUTS.n > 1}, {id: b, depends_on: [a], trigger_rule: all_done, prompt: $a.output}",
    ),
    (
        "single_branch",
        "{id: a, bash: x, when: $INPUTS.n > 1}, "
        "{id: b, depends_on: [a], trigger_rule: none_failed_min_one_success, bash: x}",
    ),
]

CASES = [
    *((code, nodes, "error", "error") for code, nodes in ERRORS),
    *((code, nodes, "error", "warning") for code, nodes in WARNINGS_IN_ARCHON),
    *((code, nodes, "warning", "warning") for code, nodes in WARNINGS),
]


@pytest.mark.parametrize(("code", "nodes", "in_wf", "in_archon"), CASES)
def test_one_mistake_gives_one_diagnostic(folder, code, nodes, in_wf, in_archon):
    folder.write("other.yaml", f"nodes: [{A}]")
    folder.write("commands/c.md", "Go.")
    for dialect, severity in (("wf", in_wf), ("archon", in_archon)):
        compiled = folder.compile(f"dialect: {dialect}\nnodes: [{nodes}]")
        assert [(found.severity, found.code, found.line) for found in compiled.diagnostics] == [(severity, code, 2)]
        assert compiled.diagnostics[0].fix
        assert (compiled.plan is None) == (severity == "error")


@pytest.mark.parametrize(
    ("code", "top"),
    [
        ("unknown_node", "returns: b"),
        ("missing_key", "outcome_field: ok"),
        ("invalid_field", "returns: a\noutcome_field: ok"),
        ("invalid_value", "budget: {}"),
        ("unknown_key", "budget: {max_token: 3}"),
        ("invalid_value", "inputs: {n: {type: integer, default: x}}"),
        ("unknown_node", "env: {X: $a.output}"),
    ],
)
def test_mistakes_at_the_top(folder, code, top):
    assert folder.problems(f"{top}\nnodes: [{A}]") == [("error", code)]


@pytest.mark.parametrize("body", ["prompt: $INPUTS.nam", "bash: echo $INPUTS_NAM"])
def test_an_undeclared_input(folder, body):
    (found,) = folder.compile(f"inputs: {{name: {{}}}}\nnodes: [{{id: a, {body}}}]").diagnostics
    assert (found.severity, found.code) == ("error", "unknown_input") and "name`?" in found.fix.lower()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("context: same", "nodes: [{id: a, prompt: x, context: same}]"),
        ("on_exhausted", f"nodes: [{{id: a, loop: {{{LOOP}, until: X, on_exhausted: complete}}}}]"),
        ("schema_unmet", "nodes: [{id: a, prompt: x, retry: {max_attempts: 1, on_error: schema_unmet}}]"),
        ("asks", f"returns: {{node: a, asks: q}}\nnodes: [{A}]"),
        ("result_of", f"inputs: {{x: {{result_of: y}}}}\nnodes: [{A}]"),
        ("$PACK_DIR", "nodes: [{id: a, bash: ls $PACK_DIR}]"),
        ("$PACK_DIR", "nodes: [{id: a, bash: 'ls ${PACK_DIR}/x'}]"),
        ("$PACK_DIR", "nodes: [{id: a, runtime: bun, script: f(process.env.PACK_DIR)}]"),
        ("other", "nodes: [{id: a, wait: {attention: x, other: true}}]"),
        ("recommendation", "nodes: [{id: a, wait: {attention: x, recommendation: y}}]"),
        ("does", "nodes: [{id: a, wait: {attention: x, form: select, options: [{id: r, does: y}]}}]"),
        ("value", "nodes: [{id: a, wait: {attention: x, form: select, options: [{id: r, value: y}]}}]"),
    ],
)
def test_newer_spellings_are_refused_by_name(folder, name, text):
    (found,) = folder.compile(text).diagnostics
    assert (found.severity, found.code) == ("error", "unsupported") and name in found.message


def test_pack_dir_is_free_to_be_the_authors_own_variable(folder):
    assert folder.problems("nodes: [{id: a, bash: ls $PACK_DIR, env: {PACK_DIR: x}}]") == []


def test_every_mistake_is_placed_in_one_pass(folder):
    folder.write("commands/fix.md", "Fix it.\n\nUse $plam.output.")
    compiled = folder.compile("""
        nodes:
          - id: plan
            bash: |
              echo one
              echo $nope.output
          - id: b
            command: fix
            depend_on: [plan]
          - id: c
            bash: x
            depends_on: [plan, nope]
    """)
    places = [(found.file, found.line, found.column) for found in compiled.diagnostics]
    assert places == [("my.yaml", 5, 12), ("my.yaml", 8, 5), ("my.yaml", 11, 24), ("commands/fix.md", 3, 5)]
    with pytest.raises(WorkflowError) as raised:
        compiled.require()
    assert raised.value.diagnostics == compiled.diagnostics
    assert "  3 | Use $plam.output.\n    |     ^\n  fix: did you mean `plan`?" in raised.value.message


def test_each_cycle_names_only_its_members(folder):
    edges = {"after": "hen", "hen": "egg", "egg": "hen", "up": "down", "down": "up"}
    nodes = ", ".join(f"{{id: {node}, bash: x, depends_on: [{other}]}}" for node, other in edges.items())
    cycles = [found.message.partition(": ")[2] for found in folder.compile(f"nodes: [{nodes}]").diagnostics]
    assert cycles == ["hen -> egg -> hen", "up -> down -> up"]


def test_a_missing_archon_command_gives_the_line_that_adds_it(folder):
    (found,) = folder.compile("nodes: [{id: a, command: archon-plan}]").diagnostics
    assert found.fix.endswith("/coleam00/Archon --ref v0.10.0 --path .archon/commands/defaults")


def test_checking_one_node_for_the_python_api():
    check_node_keys({"id": "a", "prompt": "Read $b.output", "depends_on": ("b",), "x-note": 1})
    for bad, named in (({"colour": 1}, "colour"), ({"depend_on": []}, "depends_on"), ({"env": object()}, "YAML")):
        with pytest.raises(WorkflowError, match=named):
            check_node_keys({"id": "a", "bash": "x", **bad})


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("prompt: Fix bug #12 and add a test", "misread_value"),
        ("bash:\n      echo one\n      exit 1", "misread_value"),
        ("prompt: Greet $INPUTS.who.name", "partial_reference"),
        ("prompt: Fix it  # a comment", None),
        ("bash: make #quietly", None),
        ("bash: >\n      echo one\n      two", None),
        ("bash: |\n      # (DOCS_DIR=x)\n      cat <<E\n      DOCS_DIR=x\n      E\n      echo $DOCS_DIR", None),
        ("bash: |\n      make \\\n        DOCS_DIR=x\n      DOCS_DIR=y printenv >$DOCS_DIR/seen", None),
        ("bash: cat $a.txt $a.out", None),
        ("bash: export DOCS_DIR=$DOCS_DIR; echo $DOCS_DIR", None),
        ("bash: x\n    env: {N: 3.5, V: '3.10'}", None),
        (
            "bash: x\n    output_format: {type: array, items: {type: number, minimum: 0.50, default: 1, x-note: n}}",
            None,
        ),
    ],
)
def test_what_yaml_or_wf_reads_otherwise_than_it_looks(folder, body, code):
    problems = folder.problems(
        f"inputs: {{who: {{type: object}}, n: {{default: 0.50, type: number}}}}\nnodes:\n  - id: a\n    {body}\n"
    )
    assert problems == ([("warning", code)] if code else [])


def branching_on(schema, comparison):
    return f"{{id: a, bash: x, output_format: {schema}}}, {{id: b, depends_on: [a], bash: x, when: {comparison}}}"


NESTED = "{required: [o], properties: {o: {required: [sure], properties: {sure: {}, maybe: {}}}}}"


@pytest.mark.parametrize(
    ("nodes", "in_wf", "in_archon"),
    [
        ("{id: a, wait: {event: e, deadline_ms: 1}}", None, "unread_result"),
        ("{id: a, wait: {attention: x, form: approval}}", None, "unread_result"),
        ("{id: a, bash: x, fan_out: {items: [1]}}, {id: b, depends_on: [a], bash: x}", None, "unread_result"),
        ("{id: a, bash: x, timeout: 300}", "bare_timeout", None),
        ("{id: a, prompt: x, idle_timeout: '60'}", "bare_timeout", None),
        ("{id: a, bash: x, timeout: 300ms}, {id: b, bash: x, timeout: 1000}", None, None),
        (branching_on("{properties: {k: {}}}", "$a.output.k == 1"), "optional_field", None),
        (branching_on("{type: object}", "$a.output.k == 1"), "optional_field", None),
        (branching_on(NESTED, "$a.output.o.maybe == 1"), "optional_field", None),
        (branching_on(NESTED, "$a.output.o.sure == 1"), None, None),
        (branching_on(NESTED, "$a.output.o.maybe != ''"), None, None),
        (branching_on("{anyOf: [{required: [k]}, {required: [j]}]}", "$a.output.k == 1"), "optional_field", None),
        (branching_on("{allOf: [{required: [k]}, {required: [j]}]}", "$a.output.k == 1"), None, None),
    ],
)
def test_warnings_of_one_dialect(folder, nodes, in_wf, in_archon):
    for dialect, code in (("wf", in_wf), ("archon", in_archon)):
        assert folder.problems(f"dialect: {dialect}\nnodes: [{nodes}]") == ([("warning", code)] if code else [])


@pytest.mark.parametrize("key", ["prompt", "bash", "cancel"])
@pytest.mark.parametrize(
    "text", ["$inputs.n", "${inputs.n}", "${{ inputs.n }}", "{{inputs.n}}", "{{ inputs.n | e }}", '{{ inputs["n"] }}']
)
def test_another_tools_spelling_of_a_declared_input_is_an_error(folder, key, text):
    nodes = f"nodes: [{{id: a, {key}: 'echo \"{text}\"'}}]"
    (error,) = folder.compile(f"inputs: {{n: {{}}}}\n{nodes}").diagnostics
    assert (error.severity, error.fix) == ("error", "write `$INPUTS.n`")
    assert folder.compile(nodes).plan and folder.compile(f"dialect: archon\ninputs: {{n: {{}}}}\n{nodes}").plan


def test_under_jinja_only_the_dollar_spelling_of_an_input_is_wrong(folder):
    flow = "template: jinja\ninputs: {n: {}}\nnodes: [{id: a, prompt: '${{ inputs.n }} or $inputs.n'}]"
    assert [found.fix for found in folder.compile(flow).diagnostics] == ['write {{ inputs["n"] }}']
