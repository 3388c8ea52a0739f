from textwrap import dedent

from jsonschema import validate

from wf.records.json_schemas import record_schemas

FLOW = """
    nodes:
      - {id: start, bash: "true"}
      - {id: each, depends_on: [start], bash: exit $INPUTS.item, fan_out: {items: "[0, 0]"}, description: Two at once}
      - id: mend
        depends_on: [start]
        loop_group: {until_bash: "true", max_iterations: 3, nodes: [{id: try, bash: "true"}]}
      - {id: ask, depends_on: [each, mend], approval: {message: Fine?}}
      - {id: end, depends_on: [ask], when: $start.output == 'x', prompt: Sum up, model: some-model}
"""


def test_waves(author):
    author.write("flow.yaml", FLOW)
    assert author.wf("graph", "flow.yaml").stdout == dedent("""\
        flow: 5 nodes in 4 waves

        1 ── start       bash
        2 ┬─ each        bash        after start; for each item
          │  Two at once
          └─ mend        loop_group  after start; iterations up to 3
               1 ── try  bash
        3 ── ask         approval    after each, mend
        4 ── end         prompt      after ask; anthropic some-model; when $start.output == 'x'
    """)


def test_a_run_shows_its_states_and_the_workflow_that_it_froze(author):
    run = author.run(FLOW, code=3)
    author.write("flow.yaml", "nodes: [{id: other, bash: x}]")
    document = author.json("graph", run.id[:8])
    validate(document, record_schemas()["graph"])
    assert [node["state"] for node in document["nodes"]] == ["completed"] * 3 + ["paused", "pending"]
    assert document["nodes"][2]["nodes"][0]["state"] == "completed"
    assert "for each item; items: 2" in author.wf("graph", "last").stdout
    assert "  class n4 paused\n" in author.wf("graph", "last", "--format", "mermaid").stdout


def test_mermaid_keeps_text_as_text(author):
    author.write(
        "flow.yaml", """nodes: [{id: end, bash: x, description: '"]<b>`#;'}, {id: b, depends_on: [end], cancel: y}]"""
    )
    assert author.wf("graph", "flow.yaml", "--format", "mermaid").stdout.splitlines() == [
        "flowchart TD",
        '  n1["end<br/>#34;#93;#60;b#62;#96;#35;#59;<br/>bash"]',
        '  n2("b<br/>cancel")',
        "  n1 --> n2",
    ]


def test_a_name_that_could_be_a_run_id_means_the_workflow(author):
    author.write(".wf/workflows/add.yaml", "nodes: [{id: a, bash: x}]")
    assert author.json("graph", "add")["run_id"] is None
    assert "no run '0123abcd'" in author.json("graph", "0123abcd", code=1)["message"]
