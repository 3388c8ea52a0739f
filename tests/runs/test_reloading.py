"""What `resume --reload` makes of edited inputs and child workflows."""

CHILD = """
    - {id: paid, prompt: Think about $ARGUMENTS}
    - {id: last, bash: echo %s, depends_on: [paid]}
"""


def test_an_edited_default_reruns_its_readers_and_a_given_value_stays(flows):
    flow = """
        inputs: {who: {default: %s}, given: {default: %s}}
        nodes:
          - {id: reads, bash: echo $INPUTS.who}
          - {id: variable, bash: echo $INPUTS_WHO}
          - {id: other, bash: 'echo x >> ran; echo $INPUTS.given'}
    """
    run = flows.run(flow % ("old", "one"), inputs={"given": "mine"}).reload(flow % ("new", "two"))
    assert [run.output(node) for node in ("reads", "variable", "other")] == ["new", "new", "mine"]
    assert flows.words("ran") == ["x"]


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
