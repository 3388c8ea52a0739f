"""`include`, child runs and the fan-outs."""

import hashlib
import json

import pytest

ITEM = """
    returns: say
    nodes:
    - {id: note, bash: echo $INPUTS.item >> log}
    - {id: say, depends_on: [note], bash: 'test ! -e "fail-$INPUTS.item" && echo "<$INPUTS.item>"'}
"""
ONE_NODE = """bash: 'echo $INPUTS.item >> log; test ! -e "fail-$INPUTS.item" && echo "<$INPUTS.item>"'"""
each_kind = pytest.mark.parametrize("action", ["include: item", "workflow: item", ONE_NODE], ids=lambda text: text[:4])


def fan_out(flows, action, items='["a", "b", "c"]', keys=""):
    flows.save("item.yaml", ITEM)
    flows.write("items", items)
    return flows.run(f"""
        - {{id: list, bash: cat items, always_run: true}}
        - {{id: f, depends_on: [list], {action}, fan_out: {{items: $list.output, as: item, {keys}}}}}
    """)


@each_kind
def test_a_forgiven_item_is_tried_again_once_the_list_changes(flows, action):
    flows.write("fail-b")
    flows.save("item.yaml", ITEM)
    flows.write("items", '["a", "b"]')
    run = flows.run(f"""
        - {{id: list, bash: cat items, always_run: true, mutates_checkout: false}}
        - {{id: f, depends_on: [list], {action}, fan_out: {{items: $list.output, as: item, join: all_done}}}}
        - {{id: end, depends_on: [f], bash: exit 1}}
    """)
    (flows.dir / "fail-b").unlink()
    assert "archon_failed" in run.resume().output("f")
    flows.write("items", '["a", "b", "c"]')
    assert json.loads(run.resume().output("f")) == ["<a>", "<b>", "<c>"]
    assert flows.words("log").count("a") == 1


@each_kind
def test_under_all_done_failures_are_data_in_item_order(flows, action):
    flows.write("fail-b")
    items = '["a", "b", "a", 1.0, {"k": null}]'
    first, failure, *rest = json.loads(fan_out(flows, action, items, "join: all_done").result)
    assert [first, *rest] == ["<a>", "<a>", "<1>", '<{"k":null}>']
    assert failure == {"archon_failed": True, "status": "failed", "error": failure["error"]}


@each_kind
def test_a_fan_out_runs_every_item_fails_and_resumes_only_the_failed_and_the_new(flows, action):
    flows.write("fail-a")
    run = fan_out(flows, action, keys="max_parallel: 1")
    assert (run.failure("f"), flows.words("log")) == ("child_failed", ["a", "b", "c"])
    (flows.dir / "fail-a").unlink()
    flows.write("items", '["z", "c", "a"]')
    assert json.loads(run.resume().result) == ["<z>", "<c>", "<a>"]
    assert flows.words("log") == ["a", "b", "c", "z", *["a"] * (action == ONE_NODE)]


@each_kind
def test_a_resumed_fan_out_fails_if_its_list_has_become_no_list(flows, action):
    flows.write("fail-a")
    run = fan_out(flows, action, '["a"]', "join: all_success")
    (flows.dir / "fail-a").unlink()
    flows.write("items", "nothing to do")
    assert run.resume().failure("f") == "config"


@each_kind
@pytest.mark.parametrize("items", ["", "{}", "[1,", json.dumps([0] * 100_001)], ids=["blank", "map", "torn", "many"])
def test_bad_items_fail_before_any_item_starts(flows, action, items):
    run = fan_out(flows, action, items)
    assert (run.failure("f"), run.children, flows.has("log")) == ("config", [], False)


@each_kind
def test_no_items_give_an_empty_array(flows, action):
    assert fan_out(flows, action, "[]").result == "[]"


def test_instances_are_named_by_their_item_and_listed_before_they_start(flows):
    run = fan_out(flows, "include: item", '["a", "a"]')
    digest, scope = hashlib.sha256(b"a").hexdigest()[:16], "__wf_fan_out__f__root"
    assert run.events("fan_out_instances", scope)[0]["instances"] == [
        {"ordinal": ordinal, "identity": identity, "item": "a", "inputs": {"item": "a"}}
        for ordinal, identity in enumerate([digest, f"{digest}-1"])
    ]
    instance = run.last(f"{scope}__{digest}-1")
    assert (instance["type"], instance["accounting"], instance["ordinal"]) == (
        "compose_fan_out_instance",
        "instance",
        1,
    )
    assert run.output(f"{scope}__{digest}-1__say") == "<a>"


def test_an_instance_without_a_result_fails_under_either_join(flows):
    flows.save("maybe.yaml", "- {id: a, when: $INPUTS.item == 'yes', bash: echo a}")
    assert fan_out(flows, "include: maybe", '["yes", "no"]').failure("f") == "child_failed"


@pytest.mark.parametrize("action", ["include", "workflow"])
def test_items_pause_independently_and_hold_their_place_in_the_width(flows, action):
    flows.save("ask.yaml", "- {id: q, wait: {attention: $INPUTS.item}}")
    run = fan_out(flows, f"{action}: ask", keys="max_parallel: 2")
    for open_now, answered in (("ab", "b"), ("ac", "c"), ("a", "a")):
        asked = {pause["message"]: pause["occurrence"] for pause in run.pending}
        assert (run.status, sorted(asked)) == ("paused", list(open_now))
        run = run.answer(text=answered * 2, occurrence=asked[answered])
    assert json.loads(run.result) == [{"text": "aa"}, {"text": "bb"}, {"text": "cc"}]


def test_an_include_gates_its_whole_block_and_stands_for_its_sinks(flows):
    flows.save(
        "block.yaml",
        "- {id: a, bash: echo $INPUTS.x}\n- {id: b, depends_on: [a], trigger_rule: all_done, bash: echo b$a.output}",
    )
    run = flows.run("""
        - {id: first, bash: echo 1}
        - {id: yes, include: block, depends_on: [first], with: {x: $first.output}}
        - {id: no, include: block, depends_on: [first], with: {x: 2}, when: $first.output == '2'}
        - {id: last, depends_on: [yes], bash: echo $yes.output}
    """)
    assert (run.output("last"), run.states["no__a"], run.states["no__b"]) == ("b1", "skipped", "skipped")
    assert "yes" not in run.nodes


def test_a_child_is_a_run_of_its_own_with_a_typed_result(flows):
    flows.save(
        "child.yaml",
        """
        returns: a
        outcome_field: ok
        nodes:
        - id: a
          bash: |
            printf '{"ok": false, "said": "%s"}' "$ARGUMENTS"
          output_format: {type: object, required: [ok], properties: {ok: {type: boolean}, said: {type: string}}}
        """,
    )
    parent = "- {id: c, workflow: child, input: hi}\n- {id: b, depends_on: [c], bash: echo $c.output.said%s}"
    assert "`ok` is false" in flows.run(parent % "").error("c")
    run = flows.run(parent % ", when: $c.output.ok == false")
    child = run.child()
    assert (run.result, run.document["outcome"], child.document["outcome"]) == ("hi", None, "failed")
    assert (child.document["parent_run_id"], run.last("c")["child_run_id"]) == (run.id, child.id)


VERDICT = "output_format: {type: object, required: [ok], properties: {ok: {type: boolean}}}"
SAYS_NO = f"""returns: a\noutcome_field: ok\nnodes:\n- id: a\n  bash: printf '{{"ok":false}}'\n  {VERDICT}"""


@pytest.mark.parametrize("target", ["child", "wrapper"])
def test_returning_a_failed_outcome_is_not_reading_it(flows, target):
    flows.save("child.yaml", SAYS_NO)
    flows.save("wrapper.yaml", "returns: w\nnodes: [{id: w, workflow: child}]")
    assert "`ok` is false" in flows.run(f"returns: c\nnodes: [{{id: c, workflow: {target}}}]").error("c")


def test_an_included_outcome_that_nothing_reads_warns(flows):
    flows.save("child.yaml", SAYS_NO)
    [warned] = flows.run("- {id: c, include: child}").events("workflow_parse_warnings")
    assert "whatever its outcome, `ok`, is" in warned["warnings"][0]


def test_an_empty_value_fails_an_ordering_unless_its_node_was_skipped(flows):
    flows.save("guard.yaml", "inputs: {n: {}}\nnodes: [{id: g, when: $INPUTS.n > 0, bash: echo}]")
    run = flows.run("""
        - {id: silent, bash: 'true'}
        - {id: blank, bash: 'echo ''{"n": ""}'' '}
        - {id: skipped, depends_on: [silent], when: $silent.output == 'x', bash: echo 1}
        - {id: a, depends_on: [silent], include: guard, with: {n: $silent.output}}
        - {id: b, depends_on: [skipped], trigger_rule: all_done, include: guard, with: {n: $skipped.output}}
        - {id: c, depends_on: [blank], when: $blank.output.n > 0, bash: echo}
        - {id: d, depends_on: [skipped], trigger_rule: all_done, when: $skipped.execution.exitCode > 0, bash: echo}
    """)
    assert [run.states[each] for each in ("a__g", "b__g", "c", "d")] == ["failed", "skipped", "failed", "skipped"]


def test_a_large_result_of_a_child_arrives_whole(flows):
    flows.save("child.yaml", "- {id: a, bash: printf %0100000d 1}")
    assert flows.run("- {id: c, workflow: child}").result == "1".rjust(100_000, "0")


def test_a_cancelled_child_stays_cancelled_and_cannot_be_resumed_itself(flows):
    flows.save("child.yaml", "- {id: a, bash: echo a >> log}\n- {id: stop, depends_on: [a], cancel: No}")
    run = flows.run("- {id: c, workflow: child}").resume()
    assert (run.failure("c"), run.child().status, flows.words("log")) == ("child_failed", "cancelled", ["a"])
    assert flows.cli("resume", run.children[0], "--json", code=2).json["error"] == "child_run"


def nest(flows, innermost):
    flows.save("inner.yaml", innermost)
    flows.save("middle.yaml", "- {id: m, workflow: inner}")
    return flows.run("- {id: c, workflow: middle}")


def test_a_pause_rises_through_the_parents_and_its_answer_continues_them(flows):
    run = nest(flows, "- {id: q, wait: {attention: Well?}}")
    inner = run.child().child()
    assert (run.status, run.pending[0]["run_id"]) == ("paused", inner.id)
    assert (run.last("c")["suspend_point"], run.last("c")["blocked_on_child_run_id"]) == (
        "child_workflow",
        *run.children,
    )
    inner.answer(text="yes")
    assert flows.get(run.id).result == '{"text":"yes"}'


def test_cancel_cascades(flows):
    run = nest(flows, "- {id: a, prompt: Hi}\n- {id: q, depends_on: [a], wait: {attention: Well?}}").cancel()
    assert [each.status for each in (run, run.child(), run.child().child())] == ["cancelled"] * 3
    assert (run.cost, flows.context.store.inbox.pending()) == (0.25, [])


def test_a_run_can_write_a_workflow_and_then_call_it(flows):
    run = flows.run("""
        - id: write
          bash: |
            mkdir -p .wf/workflows
            echo 'nodes: [{id: a, bash: echo made}]' > .wf/workflows/made.yaml
        - {id: c, depends_on: [write], workflow: made}
    """)
    assert run.result == "made"


@pytest.mark.parametrize(("depth", "status"), [(5, "completed"), (6, "failed")])
def test_children_nest_five_deep(flows, depth, status):
    for level in range(1, depth + 1):
        flows.save(f"w{level}.yaml", f"- {{id: c, {'bash: echo' if level == depth else f'workflow: w{level + 1}'}}}")
    assert flows.run("- {id: c, workflow: w1}").status == status


def test_a_workflow_cannot_call_itself(flows):
    flows.save("child.yaml", "- {id: back, workflow: flow}")
    assert "calling itself" in flows.run("- {id: c, workflow: child}").error("c")


def test_an_item_that_fits_no_child_is_data_unless_none_fits(flows):
    flows.save("typed.yaml", "inputs: {item: {type: integer}}\nnodes: [{id: a, bash: echo $INPUTS.item}]")
    good, bad = json.loads(fan_out(flows, "workflow: typed", '[1, "x"]', "join: all_done").result)
    assert (good, bad["archon_failed"]) == ("1", True)
    assert fan_out(flows, "workflow: typed", '["x"]').failure("f") == "config"


@pytest.mark.parametrize(("last", "facts"), [("exit 3", "failed 3"), ("'true'", "completed 0")])
def test_an_include_has_failed_if_any_node_of_its_block_has(flows, last, facts):
    flows.save(
        "block.yaml",
        f"""
        returns: result
        nodes:
          - {{id: optional, bash: exit 9, allow_failure: true}}
          - {{id: result, bash: echo fine}}
          - {{id: last, depends_on: [result], bash: {last}}}
        """,
    )
    run = flows.run("""
        - {id: inc, include: block, allow_failure: true}
        - {id: sh, depends_on: [inc], trigger_rule: all_done, bash: echo $inc.execution.status $inc.execution.exitCode}
        - {id: jinja, depends_on: [sh], template: jinja, prompt: "{{ nodes.inc.status }}"}
    """)
    assert (run.output("sh"), run.output("jinja")) == (facts, facts.split()[0])
