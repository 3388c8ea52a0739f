"""What a node or a run promises: files, an untouched checkout, typed artifacts and a result."""

import json
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("command", "state"),
    [
        ("mkdir -p out/deep; echo x > out/deep/a.md", "completed"),
        ("mkdir out; touch out/a.md", "failed"),
        ("mkdir -p out/a.md", "failed"),
        ("'true'", "failed"),
    ],
)
def test_produces_needs_a_file_with_something_in_it(flows, command, state):
    run = flows.run(f"- {{id: a, bash: {command}, produces: ['out/**/*.md']}}")
    assert run.states["a"] == state and (state == "completed" or run.failure("a") == "output_contract")


@pytest.mark.parametrize("worktree", [False, True])
@pytest.mark.parametrize(
    ("command", "state"),
    [
        ("cat out/a.md", "failed"),
        ("printf old > out/a.md", "completed"),
        ("cp -p kept/a.md out", "completed"),
        ("mv kept/a.md out", "completed"),
        ("rm -r out; mv kept out", "completed"),
    ],
)
def test_produces_is_not_met_by_a_file_from_before_the_run(flows, command, state, worktree):
    flows.write("out/a.md", "old")
    flows.write("kept/a.md", "old")
    flows.commit()
    run = flows.run(f"- {{id: a, bash: {command}, produces: ['out/*.md']}}", worktree=worktree)
    assert run.states["a"] == state and (state == "completed" or "during this run" in run.error("a"))


def test_produces_is_met_by_what_an_earlier_pass_wrote(flows):
    run = flows.run("- {id: a, bash: 'test -e out || { sleep 0.05; echo x > out; exit 1; }', produces: [out]}")
    assert (run.status, run.resume().status) == ("failed", "completed")


def test_a_loop_that_broke_its_promise_is_prompted_again_on_resume(flows):
    flows.agent.script = ["DONE", {"text": "DONE", "do": lambda _: flows.write("report", "here")}]
    run = flows.run("- {id: a, produces: [report], loop: {prompt: Go, until: DONE, max_iterations: 3}}")
    assert (run.failure("a"), run.resume().status) == ("output_contract", "completed")


def test_a_read_only_node_that_edits_is_overturned_and_charged_once(flows):
    flows.write("dirty", "one")
    flows.commit()
    flows.write("dirty", "two")
    flows.agent.script = [{"do": lambda _: flows.write("dirty", "three")}]
    run = flows.run("- {id: a, prompt: Look, mutates_checkout: false}\n- {id: b, depends_on: [a], bash: touch ran}")
    assert (run.story("a"), run.last("a")["accounting"], run.cost) == ("started completed failed", "amendment", 0.25)
    assert "dirty" in run.error("a") and not flows.has("ran")


def test_a_read_only_node_never_overlaps_a_writer(flows):
    flows.commit()
    run = flows.run("""
        - {id: write, bash: sleep 0.05; echo x > file}
        - {id: look, mutates_checkout: false, bash: sleep 0.1}
        - {id: again, bash: sleep 0.05; echo y > file}
    """)
    assert run.status == "completed"


def test_typed_artifacts_are_written_and_listed_for_later_nodes(flows):
    run = flows.run("""
        - {id: a, bash: echo the plan, output_type: plan}
        - id: g
          depends_on: [a]
          loop_group: {max_iterations: 1, until_bash: 'true', nodes: [{id: b, bash: echo more, output_type: plan}]}
        - {id: c, depends_on: [g], bash: cat "$TYPED_ARTIFACTS_FILE"}
    """)
    first, second = json.loads(run.result)["artifactsByType"]["plan"]
    root = Path(run.document["terminal_record"]["artifacts"]["root"])
    assert (first["path"], (root / first["path"]).read_text(), first["runId"]) == ("nodes/a.md", "the plan", run.id)
    assert second["loopGroupPath"] and (root / second["path"]).read_text() == "more"


def test_each_item_of_a_fan_out_keeps_its_own_typed_artifact(flows):
    flows.save("block.yaml", "- {id: r, bash: echo $INPUTS.item, output_type: note}")
    run = flows.run("""
        - {id: each, include: block, fan_out: {items: '["a", "b", "a"]', as: item}}
        - {id: c, depends_on: [each], bash: cat "$TYPED_ARTIFACTS_FILE"}
    """)
    root = Path(run.document["terminal_record"]["artifacts"]["root"])
    notes = json.loads(run.result)["artifactsByType"]["note"]
    assert sorted((root / note["path"]).read_text() for note in notes) == ["a", "a", "b"]


@pytest.mark.parametrize(
    ("run_id", "path", "state"),
    [
        ("$WF_RUN_ID", "made", "completed"),
        ("$WF_RUN_ID", "absent", "failed"),
        ("$WF_RUN_ID", "../$WF_RUN_ID/made", "failed"),
        ("another", "made", "failed"),
    ],
)
def test_an_artifact_pointer_must_lead_to_a_file_of_this_run(flows, run_id, path, state):
    run = flows.run(f"""
        - id: a
          output_format: {{type: array}}
          bash: |
            echo x > $ARTIFACTS_DIR/made
            printf '[{{"type": "archon_artifact", "run_id": "%s", "path": "%s"}}]' {run_id} {path}
    """)
    assert run.states["a"] == state


@pytest.mark.parametrize(("file", "status"), [("evidence.json", "completed"), ("other.json", "failed")])
def test_evidence_policy(flows, file, status):
    workflow = f"evidence_policy: {{required: true}}\nnodes:\n- id: a\n  bash: echo 1 > $ARTIFACTS_DIR/{file}"
    assert flows.run(workflow).status == status


@pytest.mark.parametrize(("returns", "result"), [("", "second"), ("returns: a", "first"), ("returns: skipped", "")])
def test_the_result(flows, returns, result):
    run = flows.run(f"""
        {returns}
        nodes:
        - {{id: a, bash: echo first}}
        - {{id: skipped, depends_on: [a], when: $a.output == 'no', bash: echo never}}
        - {{id: blank, bash: echo}}
        - {{id: b, depends_on: [a], bash: echo second}}
    """)
    assert run.result == result


def test_an_allowed_failure_is_seen_by_rules_and_does_not_fail_the_run(flows):
    run = flows.run("- {id: a, bash: exit 1, allow_failure: true}\n- {id: b, depends_on: [a], bash: 'true'}")
    assert (run.status, run.states) == ("completed", {"a": "failed", "b": "skipped"})


def test_state_outlives_a_run_and_scratch_does_not(flows):
    workflow = """
        - id: a
          bash: mkdir -p $ARTIFACTS_DIR/.wf/scratch; echo x >> $STATE_DIR/count; cat $STATE_DIR/count
    """
    flows.run(workflow)
    run = flows.run(workflow)
    assert (
        run.result == "x\nx" and not Path(run.document["terminal_record"]["artifacts"]["root"], ".wf/scratch").exists()
    )


def test_a_failed_attempt_that_changed_a_read_only_checkout_is_not_retried(flows):
    flows.commit()
    run = flows.run("""
        - id: a
          bash: test -e tried || { echo x > tried; exit 1; }
          mutates_checkout: false
          retry: {max_attempts: 1, on_error: all}
    """)
    assert run.status == "failed"
    assert "but changed tried" in run.error("a")


def test_a_loop_whose_promised_file_has_appeared_takes_no_further_turn(flows):
    flows.agent.script = ["DONE"]
    run = flows.run("- {id: l, produces: [out.txt], loop: {prompt: Write, until: DONE, max_iterations: 1}}")
    flows.write("out.txt", "by hand")
    assert (run.status, run.resume().status, len(flows.agent.prompts)) == ("failed", "completed", 1)


@pytest.mark.parametrize(
    ("dialect", "content", "state"), [("archon", "", "failed"), ("archon", "x", "completed"), ("wf", "", "completed")]
)
def test_a_pointer_to_an_empty_artifact_fails_in_the_archon_dialect(flows, dialect, content, state):
    run = flows.run(f"""
        dialect: {dialect}
        nodes:
          - id: a
            output_format: {{type: object}}
            bash: |
              printf '{content}' > $ARTIFACTS_DIR/made
              printf '{{"type": "archon_artifact", "run_id": "%s", "path": "made"}}' $WORKFLOW_ID
    """)
    assert run.states["a"] == state
