NESTED = """
    nodes:
      - {id: each, include: block, fan_out: {items: '["a", "b"]', as: letter}}
"""
BLOCK = """
    inputs: {letter: {required: true}}
    nodes:
      - {id: lint, bash: 'echo $INPUTS.letter$INPUTS.item', fan_out: {items: '[1, 2]'}}
      - {id: gate, approval: {message: Sure}, depends_on: [lint]}
"""


def test_items_are_shown_and_named_by_their_place(project):
    project.write("block.yaml", BLOCK)
    project.write("flow.yaml", NESTED)
    progress = project.wf("run", "flow.yaml", code=3).stderr.partition("\nRun ")[0]
    table = project.wf("get", "last").stdout.partition("\n\neach[")[0]
    for shown in (progress, table, project.wf("logs", "last").stdout):
        assert "each[1].lint[0]" in shown
        assert "__wf_fan_out__" not in shown
    for command in (["status"], ["get", "last"]):
        shown = project.wf(*command).stdout
        assert "each[1].gate" in shown and "__wf_fan_out__" not in shown
    assert progress.count("completed each[1].lint[0] ") == 1
    assert project.wf("output", "last", "each[1].lint[0]").stdout == "b1\n"
    lines = project.wf("logs", "last", "--node", "each[0]").stdout.splitlines()
    assert sorted(line for line in lines if " | " in line) == ["each[0].lint[0] | a1", "each[0].lint[1] | a2"]
    assert "started" not in project.wf("approve", "last", "--node", "each[1].gate", code=3).stderr
    project.wf("approve", "last", "--node", "each[1].gate", code=2)


def test_a_secret_in_the_workflows_own_env_is_masked_in_logs(project):
    project.run("nodes: [{id: a, bash: echo $OWN_SECRET, env: {OWN_SECRET: dummy-own-1234}}]")
    assert "a | [REDACTED]" in project.wf("logs", "last").stdout
