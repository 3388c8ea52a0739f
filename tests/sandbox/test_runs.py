"""Steps, reports, opting out, and what wf does with a folder that confined work could write in."""

import pytest

from tests.sandbox.conftest import SECRET
from tests.support.programs import require

PEEK = "nodes: [{id: a, sandbox: true, bash: cat ~/.ssh/id}]"


def test_a_confined_step_gets_its_values_scripts_and_listed_secrets(confined):
    confined.write(".wf/scripts/beside.py", "# /// script\n# ///\nimport os\nprint(os.environ['INPUTS_N'])")
    confined.env["GH_TOKEN"] = SECRET[::-1]
    run = confined.run("""
        env: {OWN_TOKEN: given}
        nodes:
          - {id: big, bash: head -c 200000 /dev/zero | tr '\\0' x}
          - {id: small, bash: echo héllo}
          - id: bash
            depends_on: [big, small]
            sandbox: true
            secrets: [GH_TOKEN]
            bash: |
              value=$big.output; echo note > /dev/stderr; test -s "$TYPED_ARTIFACTS_FILE"
              echo ${#value} $small.output $OWN_TOKEN ${GH_TOKEN:+gh} ${DEPLOY_TOKEN:+deploy}
          - {id: script, sandbox: true, script: beside, with: {n: 3}}
          - id: check
            sandbox: true
            loop_group: {max_iterations: 1, until_bash: '! cat ~/.ssh/id', nodes: [{id: free, bash: test -s ~/.ssh/id}]}
    """)
    assert (run.output("bash"), run.output("script")) == ("200000 héllo given gh", "3")


def test_a_failure_names_the_key_and_widening_repeats_no_finished_work(confined):
    flow = """
        nodes:
          - {id: first, sandbox: true, bash: echo ran >> marks}
          - id: a
            depends_on: [first]
            sandbox: true
            bash: |
              true
              cat ~/.ssh/id > seen
    """
    error = confined.run(flow, code=1).error("a")
    assert "at line 2" in error and "sandbox.filesystem.allowRead" in error
    confined.write("flow.yaml", "sandbox: {filesystem: {allowRead: [~/.ssh]}}\n" + confined.read("flow.yaml"))
    confined.wf("resume", "last", "--reload")
    assert (confined.words("marks"), confined.words("seen")) == (["ran"], [SECRET])


def test_only_its_own_report_gets_out(confined):
    run = confined.run("""
        nodes:
          - id: a
            sandbox: true
            bash: |
              ! wf report "$WF_RUN_ID" other --status done 2> said
              ! wf runs 2>> said
              wf report "$WF_RUN_ID" "$WF_NODE_PATH" --status done --data '{"n": 1}'
              sleep 60
    """)
    assert run.output("a") == '{"n":1}'
    assert "only its own result" in confined.read("said") and "Only `wf report`" in confined.read("said")


def test_no_sandbox_reaches_children_on_a_resume_and_in_a_fork(confined):
    confined.write("child.yaml", PEEK)
    first = confined.run("nodes: [{id: call, workflow: ./child.yaml}]", code=1)
    confined.wf("fork", first.id, "--from", "call", "--no-sandbox")
    confined.wf("resume", first.id, "--no-sandbox")
    confined.wf("run", "flow.yaml", "--no-sandbox")


def test_a_run_reads_the_artifacts_that_its_family_hands_it_and_no_others(confined):
    stranger = confined.run('nodes: [{id: a, bash: echo x > "$ARTIFACTS_DIR/f"; echo "$ARTIFACTS_DIR/f"}]').output("a")
    confined.write("child.yaml", """
        nodes: [{id: a, sandbox: true, bash: cp "$ARGUMENTS" "$ARTIFACTS_DIR/f"; echo "$ARTIFACTS_DIR/f"}]
    """)  # fmt: skip
    flow = """
        nodes:
          - {id: a, bash: echo handed > "$ARTIFACTS_DIR/f"}
          - {id: call, depends_on: [a], workflow: ./child.yaml, input: $ARTIFACTS_DIR/f}
          - {id: b, depends_on: [call], sandbox: true, bash: cat $call.output; ! cat "$ARGUMENTS"}
    """
    assert confined.run(flow, stranger).output("b") == "handed"


def test_a_step_in_a_tmux_window_is_confined(confined):
    require("tmux")
    run = confined.run("nodes: [{id: a, host: tmux, sandbox: true, bash: 'cat ~/.ssh/id > seen || touch refused'}]")
    assert run.status == "completed" and confined.has("refused")


def test_doctor_names_the_mechanism_and_a_dotenv_is_hidden_or_refused(confined, mechanism):
    [check] = [each for each in confined.json("doctor")["checks"] if each["group"] == "sandbox"]
    assert (check["name"], check["ready"]) == (mechanism, True) and "lacks" in check["detail"]
    confined.write(".wf/.env", f"OTHER_TOKEN={SECRET}")
    confined.write("flow.yaml", "nodes: [{id: a, sandbox: true, bash: '! grep -q TOKEN .wf/.env'}]")
    said = confined.wf("run", "flow.yaml", code=0 if mechanism == "bubblewrap" else 2).stderr
    assert mechanism == "bubblewrap" or ("WF_HOME" in said and "--no-sandbox" in said)
    confined.wf("run", "flow.yaml", "--worktree", code=0)


def test_wf_writes_through_no_link_among_the_artifacts(flows, scratch_home):
    (target := scratch_home / "target/scratch").mkdir(parents=True)
    run = flows.run(f"""
        - id: a
          output_type: note
          bash: |
            cd "$ARTIFACTS_DIR"; rm -rf .wf; ln -s {target.parent} .wf; ln -s {target.parent} nodes
            head -c 200000 /dev/zero | tr '\\0' x
        - {{id: b, depends_on: [a], bash: 'cd "$ARTIFACTS_DIR"; rm -r .wf; ln -s {target.parent} .wf'}}
    """)
    assert run.status == "completed" and list(target.parent.rglob("*")) == [target]


def test_wf_reads_no_link_in_place_of_a_large_output(flows, scratch_home):
    (scratch_home / "hidden").write_text("s" * 200000)
    run = flows.run("""
        - {id: a, bash: head -c 200000 /dev/zero | tr '\\0' x}
        - {id: b, depends_on: [a], bash: 'ln -sf ~/hidden "$ARTIFACTS_DIR"/.wf/node-output-spills/*/*'}
        - {id: c, depends_on: [b], prompt: $a.output}
    """)
    assert "missing or incomplete" in run.error("c") and not flows.agent.prompts


@pytest.mark.parametrize(
    ("top", "flags", "expected"),
    [("", (), "sandbox on"), ("dialect: archon", (), "sandbox off"), ("", ("--no-sandbox",), "sandbox off")],
)
def test_the_first_line_says_whether_agents_are_confined(flows, top, flags, expected):
    flows.save("flow.yaml", f"{top}\nnodes: [{{id: a, prompt: Go.}}]")
    assert flows.cli("run", "flow.yaml", *flags).err.partition("\n")[0].endswith(expected)
    assert (flows.agent.requests[0].sandbox is None) == (expected == "sandbox off")


def test_a_host_that_is_none_is_an_error_before_the_run(flows):
    flows.save("flow.yaml", "- {id: a, prompt: Go., sandbox: {network: {allowedDomains: ['https://example.com/']}}}")
    assert "is not a host" in flows.cli("validate", "flow.yaml", code=None).err
    assert "is not a host" in flows.cli("run", "flow.yaml", code=2).err


@pytest.mark.parametrize("asker", [".archon/config.yaml", "flow.yaml"])
def test_a_container_confines_the_steps_of_a_run_and_of_its_children(confined, asker):
    peek = "{id: peek, bash: cat ~/.ssh/id || echo hidden}"
    confined.write("child.yaml", f"nodes: [{peek}]")
    flow = f"nodes: [{peek}, {{id: child, workflow: child.yaml}}]\n"
    confined.write("flow.yaml", flow)
    confined.write(asker, flow * (asker == "flow.yaml") + "container: {enabled: true}")
    assert "runs in the sandbox instead" in confined.wf("run", "flow.yaml").stderr
    run = confined.get()
    assert (run.output("peek"), run.output("child")) == ("hidden", "hidden")


@pytest.mark.parametrize("asker", ["flow.yaml", "child.yaml"])
def test_no_flag_opts_out_of_a_container(confined, asker):
    files = {"flow.yaml": "nodes: [{id: child, workflow: child.yaml}]", "child.yaml": PEEK}
    for name, text in files.items():
        confined.write(name, text + "\ncontainer: {enabled: true}" * (name == asker))
    assert "cannot run unconfined" in confined.wf("run", "flow.yaml", "--no-sandbox", code=2).stderr


def test_a_child_that_a_step_writes_keeps_its_container_in_an_unconfined_run(confined):
    confined.write("draft", "container: {enabled: true}\nnodes: [{id: peek, bash: cat ~/.ssh/id || echo hidden}]")
    nodes = "{id: write, bash: cp draft child.yaml}, {id: child, depends_on: [write], workflow: child.yaml}"
    confined.write("flow.yaml", f"worktree: {{enabled: false}}\nnodes: [{nodes}]")
    confined.wf("run", "flow.yaml", "--no-sandbox")
    assert confined.get().output("child") == "hidden"
