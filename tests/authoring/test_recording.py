import pytest

from tests.support.yaml_files import load_yaml_file


def recorded(author):
    """The fixture of the last run, once it has passed its own test."""
    (result,) = author.json("test", "--record", "last")["fixtures"]
    return load_yaml_file(author.dir / result["file"])


def test_a_paid_run_becomes_a_free_test_that_notices_a_change(author):
    flow = """
        inputs: {n: {type: integer}}
        nodes:
          - {id: ask, prompt: Say $INPUTS.n}
          - {id: odd, depends_on: [ask], when: $INPUTS.n == 3, bash: 'printf "%s\\n\\n" $ANTHROPIC_API_KEY'}
          - {id: even, depends_on: [ask], when: $INPUTS.n == 2, bash: echo even}
    """
    author.model.load([{"text": "three"}])
    author.run(flow, "hi", "--input", "n=3")
    expectations = {"workflow": "flow.yaml", "message": "hi", "inputs": {"n": 3}, "expect": "completed"}
    assert recorded(author) == {
        "fixture": {**expectations, "reached": ["ask", "odd"], "not-reached": ["even"]},
        "ask": "three",
        "odd": "[REDACTED]\n\n",
    }
    assert len(author.model.requests) == 1
    assert author.json("test", "--record", "last", code=1)["error"] == "file_exists"
    author.write("flow.yaml", flow.replace("== 3", "== 4"))
    assert "'odd' should be reached" in author.wf("test", "flow.yaml", code=1).stdout


def test_loops_fan_outs_and_failures(author):
    author.write("child.yaml", "nodes: [{id: r, bash: '[ $ARGUMENTS = 1 ] && echo one'}]")
    flow = """
        nodes:
          - id: twice
            loop_group:
              max_iterations: 3
              until_bash: '[ $count.output = 2 ]'
              nodes:
                - {id: count, bash: "echo x >> n; grep -c x n"}
                - {id: each, depends_on: [count], bash: echo $INPUTS.item$count.output, fan_out: {items: '["a", "b"]'}}
          - {id: kids, workflow: child, fan_out: {items: "[1, 2]", join: all_done}}
          - {id: slow, bash: sleep 30, timeout: 50, on_timeout: skip}
          - {id: fixture, bash: 'echo ''{"$fails": "no"}''', output_format: {type: object}}
          - {id: bad, bash: exit 7}
    """
    author.run(flow, code=1)
    fixture = recorded(author)
    assert fixture["each"] == {"$items": [{"$calls": ["a1", "a2"]}, {"$calls": ["b1", "b2"]}]}
    assert (fixture["twice:until_bash"], fixture["slow"]) == ({"$calls": [False, True]}, {"$timeout": True})
    assert (fixture["fixture"]["fail-node"], fixture["bad"]["$exit-code"]) == (["bad"], 7)
    assert (fixture["kids"]["$items"][0], fixture[".fixture"]) == ("one", '{"$fails":"no"}')


def test_answers_rework_and_an_open_pause(author):
    flow = """
        nodes:
          - {id: mend, loop: {prompt: go, until: DONE, max_iterations: 3}}
          - {id: g, depends_on: [mend], approval: {message: Fine?, on_reject: {prompt: again}}}
          - {id: built, depends_on: [g], wait: {event: built, deadline_ms: 1d}}
          - {id: why, depends_on: [built], wait: {attention: $built.output.status}}
    """
    author.model.load([{"text": "not yet"}, {"text": "DONE"}, {"text": "reworked"}])
    author.run(flow, code=3)
    author.wf("reject", "last", "more tests", code=3)
    author.wf("approve", "last", code=3)
    author.wf("signal", "last", "built", "--data", "[1]", code=3)
    fixture = recorded(author)
    assert fixture.pop("fixture")["expect"] == "paused"
    assert fixture == {
        "mend": {"$calls": ["not yet", "DONE"]},
        "g": {"$calls": [{"decision": "reject", "text": "more tests"}, "approve"]},
        "g:on_reject": "reworked",
        "built": {"status": "satisfied", "payload": [1]},
        "why": {"$pause": True},
    }


@pytest.mark.parametrize(
    "node",
    [
        "cancel: enough",
        "loop_group: {until_bash: 'false', max_iterations: 2, nodes: [{id: b, bash: echo}]}",
        "loop_group: {until_bash: no-such-program, max_iterations: 3, nodes: [{id: b, bash: echo}]}",
        "bash: sleep 30}, {id: b, cancel: enough",
    ],
)
def test_a_run_that_did_not_complete_replays_the_same(author, node):
    run = author.run(f"nodes: [{{id: a, {node}}}]", code=1)
    assert recorded(author)["fixture"]["expect"] == run.status


def test_a_run_that_was_stopped_from_outside_is_refused(author):
    author.run("nodes: [{id: a, approval: {message: Fine?}}]", code=3)
    author.wf("cancel", "last")
    assert author.json("test", "--record", "last", code=1)["error"] == "not_replayable"
    assert not author.has("fixtures")


def test_a_run_that_failed_for_want_of_evidence_is_refused(author):
    author.run("evidence_policy: {required: true}\nnodes: [{id: a, bash: echo}]", code=1)
    assert author.json("test", "--record", "last", code=1)["error"] == "not_replayable"


def test_a_timeout_is_replayed_without_an_exit_code(author):
    author.run("""
        nodes:
          - {id: slow, bash: sleep 30, timeout: 50, allow_failure: true}
          - {id: b, depends_on: [slow], trigger_rule: all_done, when: $slow.execution.exitCode == '', bash: echo}
    """)
    assert recorded(author)["slow"] == {"$timeout": True}


def test_a_run_that_waits_inside_a_child_is_refused(author):
    author.write("child.yaml", "nodes: [{id: a, approval: {message: Fine?}}]")
    author.run("nodes: [{id: c, workflow: child}]", code=3)
    assert "inside a child run" in author.json("test", "--record", "last", code=1)["message"]


def test_the_fixture_of_a_workflow_from_elsewhere_goes_to_the_project(author):
    author.write(author.home / ".wf/workflows/mine.yaml", "nodes: [{id: a, bash: echo hi}]")
    author.wf("run", "mine")
    assert recorded(author)["fixture"]["workflow"] == "mine"
    assert author.json("test", "mine")["fixtures"][0]["file"].startswith(".wf/workflows/fixtures/run-")


def test_a_rejection_that_was_asked_again_is_not_replayed(author):
    author.run("nodes: [{id: ask, wait: {attention: Go?, form: approval}}]", code=3)
    author.wf("reject", "last", code=1)
    author.wf("resume", "last", code=3)
    author.wf("approve", "last")
    assert recorded(author)["ask"] == "approve"
