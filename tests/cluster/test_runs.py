"""Remote runs while nothing goes wrong."""

import json

import pytest

from tests.support.project import eventually, is_alive

pytestmark = pytest.mark.cluster

MIXED = """
    nodes:
      - {id: first, bash: 'cat tracked.txt loose.txt; echo made > made.txt; echo report > "$ARTIFACTS_DIR/report.md"'}
      - {id: think, prompt: 'Consider $first.output', depends_on: [first]}
      - id: again
        depends_on: [think]
        loop_group:
          max_iterations: 3
          until_bash: test "$(wc -l < count)" -eq 2
          nodes: [{id: step, bash: echo x >> count}]
      - {id: child, workflow: helper, depends_on: [again]}
      - {id: big, bash: 'seq 1 30000; echo aside >&2', depends_on: [child]}
"""


def shape(run):
    rows = (event for event in run.document["events"] if event["event_type"] != "run_snapshot")
    return [(event["event_type"], event["step_name"]) for event in rows]


def test_a_remote_run_has_the_records_of_a_local_one_and_is_read_from_any_machine(cluster, project, model):
    model.load([{"text": "considered", "repeat": True}])
    project.write("tracked.txt", "tracked\n")
    project.write("helper.yaml", "nodes: [{id: see, bash: cat made.txt}]")
    cluster.add_remote()
    project.write("loose.txt", "loose\n")
    cluster.start("one")

    remote = project.run(MIXED, "--remote")
    assert not project.has("made.txt")
    assert remote.output("first") == "tracked\nloose"
    assert remote.output("child") == "made"

    elsewhere = cluster.another_machine()
    assert elsewhere.wf("output", remote.id).stdout.split() == [str(number) for number in range(1, 30001)]
    assert elsewhere.wf("artifacts", remote.id, "report.md").stdout == "report\n"
    assert elsewhere.json("get", remote.id)["leave_behind"]["artifactFiles"] == ["report.md"]
    assert "aside" in elsewhere.wf("logs", remote.id, "--node", "big").stdout
    lines = [json.loads(line) for line in elsewhere.wf("logs", remote.id, "--format", "jsonl").stdout.splitlines()]
    assert (lines[0]["type"], lines[-1]["type"]) == ("workflow_start", "workflow_complete")
    patch = elsewhere.wf("diff", remote.id).stdout
    assert "+made" in patch
    assert "loose" not in patch

    project.wf("merge", remote.id)
    assert project.git("show", "--format=", "--name-only").split() == ["count", "made.txt"]
    project.git("reset", "-q", "--hard", "HEAD^")

    local = project.run(MIXED)
    assert shape(remote) == shape(local)
    assert remote.metadata["total_tokens_in"] == local.metadata["total_tokens_in"] > 0


def test_a_fan_out_spreads_over_the_workers_and_a_childs_branch_can_be_merged(cluster, project):
    # No item can end until two workers each have one, and each worker has a single slot.
    item = """
        inputs: {name: {required: true}}
        nodes:
          - id: work
            bash: |
              echo "$WORKER" >> "$SIGNS/workers"
              until [ "$(sort -u "$SIGNS/workers" | wc -l)" -eq 2 ]; do sleep 0.1; done
              echo $INPUTS.name > $INPUTS.name.txt
              yes $INPUTS.name | head -n 20000
    """
    project.write("item.yaml", item)
    cluster.add_remote()
    cluster.start("one", "two", slots=1)
    run = project.run(
        """
        nodes:
          - id: all
            workflow: item
            isolation: worktree
            fan_out: {items: '["a", "b", "c", "d", "e"]', as: name, max_parallel: 3}
        """,
        "--remote",
    )
    results = json.loads(project.wf("output", run.id).stdout)
    assert [result.split() for result in results] == [[name] * 20000 for name in "abcde"]
    assert len(cluster.signs("workers")) == 5

    project.commit()
    child = run.document["children"][1]
    project.wf("merge", child)
    assert (project.read("b.txt"), project.has("a.txt")) == ("b\n", False)
    assert project.json("get", child)["workspace"]["landed"] is True
    project.wf("merge", child)


def test_gates_in_child_runs_are_answered_from_a_third_machine(cluster, project):
    project.write(
        "ask.yaml",
        """
        mutates_checkout: false
        nodes:
          - {id: gate, approval: {message: 'Go on with $ARGUMENTS?'}}
          - {id: after, bash: 'cat note; echo $ARGUMENTS', depends_on: [gate]}
        """,
    )
    cluster.start("one")
    run_id = cluster.submit("""
        nodes:
          - {id: write, bash: echo -n "saw " > note}
          - {id: both, workflow: ask, fan_out: {items: '["a", "b"]'}, depends_on: [write]}
          - {id: nap, wait: {duration_ms: 1500}, depends_on: [both]}
          - {id: last, bash: echo $both.output, depends_on: [nap]}
    """)
    elsewhere = cluster.another_machine()
    eventually(lambda: elsewhere.get(run_id).status == "paused", 60)
    first, second = elsewhere.json("wait", run_id, code=3)["pending"]
    elsewhere.wf("approve", run_id, "--occurrence", first["occurrence"], code=3)
    done = elsewhere.wf("approve", run_id, "--occurrence", second["occurrence"])
    assert json.loads(done.stdout) == ["saw a", "saw b"]


def test_a_failed_run_is_resumed_with_an_edit_and_keeps_its_files(cluster, project):
    flow = """
        nodes:
          - {id: paid, bash: 'echo paid >> "$SIGNS/paid"; echo kept > file; chmod +x file'}
          - {id: broken, bash: %s, depends_on: [paid]}
    """
    (first,) = cluster.start("one")
    run = project.run(flow % "exit 7", "--remote", code=1)
    assert first.stop() == 0
    cluster.start("two")
    cluster.another_machine().wf("resume", run.id, code=1)
    project.write("flow.yaml", flow % "test -x file && cat file")
    assert project.wf("resume", run.id, "--reload").stdout == "kept\n"
    assert cluster.signs("paid") == ["paid"]


def test_cancel_stops_children_on_other_machines_and_so_does_cancelling_in_temporal(cluster, project):
    sleeper = """nodes: [{id: sleep, bash: 'echo $$ >> "$SIGNS/pids"; exec sleep 300'}]"""
    project.write("sleeper.yaml", f"mutates_checkout: false\n{sleeper}")
    cluster.start("one")
    run_id = cluster.submit("nodes: [{id: all, workflow: sleeper, fan_out: {items: '[1, 2]'}}]")
    eventually(lambda: len(cluster.signs("pids")) == 2, 60)
    elsewhere = cluster.another_machine()
    eventually(lambda: sum(len(run["active"]) for run in elsewhere.json("status", run_id)["runs"]) == 2)
    assert {run["liveness"] for run in elsewhere.json("status", run_id)["runs"]} == {"live"}
    document = elsewhere.json("cancel", run_id)
    assert not any(map(is_alive, cluster.signs("pids")))
    assert [elsewhere.get(child).status for child in document["children"]] == ["cancelled"] * 2

    run_id = cluster.submit(sleeper)
    eventually(lambda: len(cluster.signs("pids")) == 3, 60)
    cluster.temporal.cli("workflow", "cancel", "--namespace", cluster.namespace, "--workflow-id", run_id)
    assert elsewhere.json("wait", run_id, code=1)["status"] == "cancelled"
    assert not is_alive(cluster.signs("pids")[2])


def test_what_a_worker_lacks_fails_the_run_before_any_node(cluster, project):
    cluster.start("one", ANTHROPIC_API_KEY="")
    run = project.run("nodes: [{id: a, bash: 'true'}, {id: b, prompt: hi, depends_on: [a]}]", "--remote", code=1)
    assert "ANTHROPIC_API_KEY" in run.metadata["error"]
    assert run.events("node_started") == []


def test_a_secret_moves_to_a_worker_that_lacks_it_and_reaches_no_reader(cluster, project):
    secret = "made-up-0123456789"
    [first] = cluster.start("one", DEPLOY_TOKEN=secret)
    workflow = """
        nodes:
          - {id: small, bash: echo $DEPLOY_TOKEN}
          - {id: large, bash: seq 9000; echo $DEPLOY_TOKEN}
          - {id: ask, depends_on: [small, large], approval: {message: $small.output}}
          - {id: use, depends_on: [ask], bash: echo $large.output $small.output | tail -1 | tee "$SIGNS/got"}
    """
    run = project.run(workflow, "--remote", code=3)
    first.kill()
    cluster.start("two")
    said = project.wf("approve", run.id).stdout
    assert cluster.signs("got") == [secret, secret]
    elsewhere = cluster.another_machine()
    for command in ("get RUN --json --verbose --events", "get RUN --html", "logs RUN", "output RUN large"):
        said += elsewhere.wf(*command.replace("RUN", run.id).split()).stdout
    assert "small | [REDACTED]" in said and secret not in said
