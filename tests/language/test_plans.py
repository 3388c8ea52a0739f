"""What valid workflows compile to."""

import pytest

from wf.language.compiler import Overrides
from wf.language.models import resolve_model
from wf.language.plan import (
    Budget,
    Constant,
    Directive,
    FanOut,
    IncludeGate,
    InputRef,
    OutputRef,
    Retry,
    Slot,
    Template,
    VariableRef,
)
from wf.providers.catalog import capabilities

CHECKS = """
    name: checks
    model: small
    inputs: {target: {required: true}, depth: {type: integer, default: 1}}
    returns: sum
    nodes:
      - {id: lint, prompt: Lint $INPUTS.target}
      - {id: sum, depends_on: [lint], trigger_rule: all_done, command: sum}
      - {id: log, depends_on: [lint], bash: echo $lint.output}
"""


def binding(plan, node):
    return resolve_model(node.action.settings.model, plan, capabilities, {}.get)[:2]


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("my.yaml", ("wf", "ready", "anthropic", 5000)),
        (".archon/workflows/my.yaml", ("archon", "layers", "claude", None)),
    ],
)
def test_the_dialect_follows_the_folder(folder, name, facts):
    plan = folder.plan("nodes: [{id: a, prompt: Hi, timeout: 5s}]", name)
    node = plan.graph.nodes["a"]
    assert (plan.name, plan.dialect, plan.scheduling, binding(plan, node)[0], node.timeout_ms) == ("my", *facts)


def test_an_exec_node(folder):
    plan = folder.plan("""
        env: {A: 1, B: x}
        budget: {max_duration: 2h}
        nodes:
          - {id: a, bash: true}
          - id: b
            depends_on: [a, a]
            bash: ["echo $a.output # $gone.output", "echo $ARGUMENTS $STATE_DIRECTORY"]
            timeout: 90s
            retry: {max_attempts: 2, delay_ms: 2s, on_error: all}
            env: {B: $a.output}
            with: {n: 3, text: plain, whole: $a.output, safe: {from: $a.output, if_skipped: null}}
    """)
    a, b = plan.graph.nodes.values()
    output = OutputRef("a")
    assert (plan.budget, plan.graph.layers, plan.warnings) == (Budget(max_duration_ms=7_200_000), (("a",), ("b",)), ())
    assert a.action.commands[0].text == "true"
    assert [code.slots for code in b.action.commands] == [(Slot(output, written="$a.output"),), ()]
    assert (b.depends_on, b.timeout_ms, b.retry) == (("a",), 90_000, Retry(2, 2000, True))
    assert b.env == {"A": Template(("1",)), "B": Template((output,))}
    whole, safe = Template((output,)), Directive(output, Constant(None))
    assert b.frames == ({"n": Constant(3), "text": Constant("plain"), "whole": whole, "safe": safe},)


def test_an_include_is_flattened(folder):
    folder.write("checks.yaml", CHECKS)
    folder.write("commands/sum.md", "Sum $lint.output")
    plan = folder.plan("""
        model: large
        returns: qa
        nodes:
          - {id: lint, bash: x}
          - {id: qa, include: checks, depends_on: [lint], trigger_rule: one_success, with: {target: $lint.output}}
          - {id: end, depends_on: [qa], prompt: $qa.output}
    """)
    nodes = plan.graph.nodes
    assert plan.graph.layers == (("lint",), ("qa__lint",), ("qa__sum", "qa__log"), ("end",))
    assert (plan.graph.returns, nodes["end"].depends_on) == ("qa__sum", ("qa__sum", "qa__log"))
    assert nodes["end"].action.prompt == Template((OutputRef("qa__sum"),))
    assert nodes["qa__sum"].action.prompt == Template(("Sum ", OutputRef("qa__lint")))
    assert nodes["qa__log"].action.commands[0].slots == (Slot(OutputRef("qa__lint"), written="$lint.output"),)
    assert nodes["qa__sum"].frames == ({"depth": Constant(1), "target": Template((OutputRef("lint"),))},)
    assert nodes["qa__sum"].include_gates == (IncludeGate(("lint",), "one_success", None, ()),)
    assert [node.id for node in nodes.values() if node.opens_block] == ["qa__lint"]
    assert (nodes["qa__lint"].trigger_rule, nodes["qa__log"].trigger_rule) == ("one_success", "all_success")
    assert "haiku" in binding(plan, nodes["qa__lint"])[1] and "opus" in binding(plan, nodes["end"])[1]


@pytest.mark.parametrize(
    ("passed", "code"),
    [("{}", "missing_input"), ("{target: x, dept: 2}", "unknown_input"), ("{target: x, depth: x}", "invalid_value")],
)
@pytest.mark.parametrize("kind", ["include", "workflow"])
def test_inputs_must_fit_the_file_that_is_called(folder, kind, passed, code):
    folder.write("checks.yaml", CHECKS)
    folder.write("commands/sum.md", "Sum.")
    assert folder.problems(f"nodes: [{{id: qa, {kind}: checks, with: {passed}}}]") == [("error", code)]


def test_an_included_file_sees_nothing_of_its_caller(folder):
    folder.write("inner.yaml", "nodes: [{id: x, prompt: $a.output $INPUTS.n}]")
    compiled = folder.compile("nodes: [{id: a, bash: x}, {id: i, include: inner}, {id: j, include: ./inner.yaml}]")
    found = [(each.file, each.code) for each in compiled.diagnostics]
    assert found == [("inner.yaml", "unknown_node"), ("inner.yaml", "unknown_input")]


def test_includes_nest_three_deep(folder):
    folder.write("f0.yaml", "nodes: [{id: a, bash: x}]")
    for depth in (1, 2, 3, 4):
        folder.write(f"f{depth}.yaml", f"nodes: [{{id: i, include: f{depth - 1}, allow_failure: {depth == 2}}}]")
    (node,) = folder.target("f3.yaml").require().graph.nodes.values()
    assert (node.id, len(node.frames), node.allow_failure) == ("i__i__i__a", 3, True)
    assert [found.code for found in folder.target("f4.yaml").diagnostics] == ["limit"]


def test_a_group_in_an_include_keeps_its_ids(folder):
    folder.write(
        "inner.yaml",
        """
        nodes:
          - {id: seed, bash: x}
          - id: g
            depends_on: [seed]
            provider: codex
            loop_group:
              max_iterations: 3
              until_bash: test $grow.output = $seed.output
              nodes: [{id: grow, prompt: $LOOP_PREV.grow.output$seed.output}]
        """,
    )
    plan = folder.plan("nodes: [{id: i, include: inner}]")
    group = plan.graph.nodes["i__g"].action
    grow = group.body.nodes["grow"]
    assert grow.action.prompt.parts == (OutputRef("grow", (), True), OutputRef("i__seed"))
    assert [slot.ref.node for slot in group.control.until_bash.slots] == ["grow", "i__seed"]
    assert (grow.frames, binding(plan, grow)[0]) == ((), "codex")


def test_one_node_fans_out_as_a_block(folder):
    node = folder.nodes("""
        inputs: {n: {}}
        nodes:
          - id: each
            prompt: $INPUTS.file
            with: {file: src/$INPUTS.item}
            when: $INPUTS.n > 1
            fan_out: {items: [a, 1]}
    """)["each"]
    (inner,) = node.action.block.nodes.values()
    assert node.action.fan_out == FanOut(Template(('["a",1]',)), "item")
    assert inner.frames == ({"file": Template(("src/", InputRef("item")))},)
    assert node.when is not None and inner.when is None


def test_a_gate_reworks_on_the_workflows_model(folder):
    plan = folder.plan("""
        provider: codex
        nodes: [{id: ok, approval: {message: See $ARTIFACTS_DIR, on_reject: {prompt: $REJECTION_REASON}}}]
    """)
    gate = plan.graph.nodes["ok"].action
    assert gate.message == Template(("See ", VariableRef("ARTIFACTS_DIR")))
    assert (gate.rework.id, binding(plan, gate.rework)[0], gate.max_rejections) == ("ok:on_reject", "codex", 3)


def test_archon_files_keep_text_after_a_scalar_field(folder):
    nodes = folder.nodes("""
        dialect: archon
        nodes:
          - {id: a, prompt: x, output_format: {properties: {name: {type: string}}}}
          - {id: b, depends_on: [a], prompt: $a.output.name.yaml}
    """)
    assert nodes["b"].action.prompt == Template((OutputRef("a", ("name",)), ".yaml"))


def test_combined_schemas_declare_paths(folder):
    schema = "{anyOf: [{properties: {a: {properties: {b: {}}}}}, {properties: {c: {}}}]}"
    node = folder.nodes(f"nodes: [{{id: n, bash: x, output_format: {schema}}}]")["n"]
    assert node.schema.paths == (("a",), ("a", "b"), ("c",))


def test_jinja_maps_the_nodes_that_it_reads(folder):
    folder.write(
        "inner.yaml",
        """
        template: jinja
        nodes:
          - {id: a, bash: "echo {{"}
          - {id: b, depends_on: [a], prompt: "{{ nodes.a.output }}"}
          - {id: c, depends_on: [b], prompt: "{% for id in nodes %}{{ nodes[id].output }}{% endfor %}"}
        """,
    )
    nodes = folder.nodes("nodes: [{id: i, include: inner}]")
    assert {name: ref.node for name, ref in nodes["i__b"].action.prompt.nodes.items()} == {"a": "i__a"}
    assert {name: ref.node for name, ref in nodes["i__c"].action.prompt.nodes.items()} == {"a": "i__a", "b": "i__b"}


def test_overrides_replace_defaults_but_not_a_nodes_choice(folder):
    folder.write("my.yaml", "provider: gone\nnodes: [{id: a, prompt: x}, {id: b, prompt: x, provider: claude}]")
    plan = folder.target("my.yaml", Overrides("codex", "m")).require()
    assert [binding(plan, node) for node in plan.graph.nodes.values()] == [("codex", "m"), ("claude", None)]


def test_a_definition_does_not_depend_on_its_line(folder):
    text = "nodes:\n- {id: a, bash: x}\n- {id: b, depends_on: [a], prompt: $a.output, with: {z: 1, y: [2]}}"
    assert repr(folder.nodes(text)) == repr(folder.nodes("# moved\n\n" + text))
    assert " at 0x" not in repr(folder.nodes(text))
