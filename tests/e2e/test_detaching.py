def test_a_detached_resume_of_a_paused_run_acts_on_from(project):
    flow = "nodes: [{id: a, bash: echo x >> ran}, {id: gate, depends_on: [a], approval: {message: Sure}}]"
    run = project.run(flow, code=3)
    project.wf("resume", run.id, "--from", "a", "--detach")
    project.wf("wait", run.id, code=3)
    assert project.words("ran") == ["x", "x"]


def test_waiting_after_a_detached_resume_sees_the_new_result(project):
    run = project.run("nodes: [{id: a, bash: test -e mended}]", code=1)
    project.write("mended")
    project.wf("resume", run.id, "--detach")
    assert project.json("wait", run.id)["status"] == "completed"


def test_text_reaches_commands_as_utf8_in_an_ascii_locale_even_when_detached(project):
    project.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    project.write("flow.yaml", "inputs: {x: {}}\nnodes: [{id: a, bash: 'echo \"é $INPUTS_X\"'}]")
    project.write("x.txt", "tést")
    assert project.wf("run", "flow.yaml", "--input-file", "x=x.txt").stdout == "é tést\n"
    project.wf("run", "flow.yaml", "--input-file", "x=x.txt", "--detach")
    assert project.wf("wait", "last").stdout == "é tést\n"
