"""Nodes and items that a resumed run no longer has leave it, and their spend stays."""

import pytest


def test_reload_drops_a_removed_nodes_failure_and_question(flows):
    run = flows.run("- {id: a, bash: echo a}\n- {id: broken, bash: exit 1}\n- {id: p, approval: {message: Go?}}")
    run = run.reload("- {id: a, bash: echo a}")
    assert (run.result, flows.context.store.inbox.pending()) == ("a", [])
    record = run.document["terminal_record"]
    assert (record["first_failed_node"], record["nodes"]) == (None, [{"node_id": "a", "state": "completed"}])
    assert dropped(run) == {"broken", "p"}
    assert [line.split()[1] for line in flows.cli("get", "last").out.splitlines()[4:]] == [
        "completed",
        *["dropped"] * 2,
    ]


def dropped(run):
    return {node["nodeId"] for node in run.document["nodes"] if node.get("dropped")}


def test_a_removed_childs_question_closes_while_the_run_goes_on(flows):
    flows.save("kid.yaml", "- {id: q, approval: {message: Child?}}")
    own = "- {id: own, approval: {message: Go?}}"
    run = flows.run(f"{own}\n- {{id: kid, workflow: kid}}").reload(own)
    assert (run.waiting, run.child().status) == (["own"], "cancelled")


def test_a_renamed_node_is_not_the_first_failure_and_its_spend_still_counts(flows):
    workflow = "- {id: old, prompt: Work, produces: [absent]}\n- {id: last, depends_on: [old], bash: exit 1}"
    run = flows.run(workflow).reload(workflow.replace("old", "new").replace(", produces: [absent]", ""))
    assert (run.document["terminal_record"]["first_failed_node"], run.cost) == ("last", 0.5)
    assert len(run.resume().events("nodes_dropped")) == 1
    assert dropped(run.reload(workflow)) == {"new"}


@pytest.mark.parametrize(
    "action",
    [
        "include: block",
        "include: block, fan_out: {items: '[1, 1]', join: all_success, as: item}",
        "loop_group: {max_iterations: 1, until_bash: 'true', nodes: [{id: in, include: block}]}",
    ],
)
def test_a_node_removed_inside_a_container_is_dropped_alone(flows, action):
    flows.save("block.yaml", "- {id: fine, bash: echo fine}\n- {id: broken, bash: exit 1}")
    run = flows.run(f"- {{id: box, {action}}}")
    flows.save("block.yaml", "- {id: fine, bash: echo fine}")
    run = run.resume(reload=True)
    assert (run.status, run.document["terminal_record"]["first_failed_node"]) == ("completed", None)
    assert dropped(run) == {path for path in run.states if path.endswith("broken")} != set()


@pytest.mark.parametrize("join", ["all_done", "all_success"])
def test_the_items_that_a_fan_out_no_longer_has_are_dropped(flows, join):
    flows.write("items", '["true", "false"]')
    run = flows.run(f"""
        - {{id: items, bash: cat items}}
        - {{id: each, depends_on: [items], bash: $INPUTS.item, fan_out: {{items: $items.output, join: {join}}}}}
    """)
    failed_paths = {path for path, state in run.states.items() if state == "failed"} - {"each"}
    flows.write("items", '["true"]')
    run = run.resume(from_node="items")
    assert (run.status, run.document["terminal_record"]["first_failed_node"]) == ("completed", None)
    assert dropped(run) == failed_paths != set()
