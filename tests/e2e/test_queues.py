"""One run for a key, turns at a resource, and answers that come before their question."""

import pytest

import wf
from tests.support.postgres import PostgresServer, find_initdb
from tests.support.programs import require
from tests.support.project import eventually
from wf.runs.context import Context
from wf.runs.stepping_in import pause_run

TAKES_TURNS = """
    resource: staging
    nodes: [{id: a, bash: 'echo $ARGUMENTS >> trail; until test -e go; do sleep .1; done'}]
"""


@pytest.fixture(params=["sqlite", "postgres"])
def either_store(request, project, tmp_path_factory):
    if request.param == "sqlite":
        yield
        return
    require(find_initdb() or "initdb")
    with PostgresServer(tmp_path_factory.mktemp("postgres")) as server:
        project.env["WF_DATABASE_URL"] = server.new_database()
        yield


def queued(project):
    return [run["id"] for run in project.json("status")["runs"] if run["queued_for"] == ["resource staging"]]


def line_up(project, *names):
    """The first holds the resource."""
    project.write("flow.yaml", TAKES_TURNS)
    processes = [project.start("run", "flow.yaml", names[0])]
    eventually(lambda: project.has("trail"))
    for name in names[1:]:
        processes.append(project.start("run", "flow.yaml", name))
        eventually(lambda: len(queued(project)) == len(processes) - 1)
    return processes


def test_runs_go_in_order_past_those_that_died(project, either_store):
    holder, dead, *others = line_up(project, "holder", "dead", "b", "c")
    assert "queued for the resource staging" in project.wf("status").stdout
    for process in (dead, holder):
        process.kill()
        process.wait()
    eventually(lambda: "b" in project.words("trail"))
    assert len(queued(project)) == 1
    project.write("go")
    assert [each.wait(60) for each in others] == [0, 0]
    assert project.words("trail") == ["holder", "b", "c"]


def test_a_queued_run_can_be_paused_or_cancelled(project):
    holder, paused, cancelled = line_up(project, "holder", "paused", "cancelled")
    second, first = queued(project)
    context = Context()
    pause_run(context, context.find(first), now=True)
    project.wf("cancel", second)
    assert (paused.wait(60), cancelled.wait(60), queued(project)) == (3, 1, [])
    project.write("go")
    holder.wait(60)
    project.wf("resume", first)
    assert project.words("trail") == ["holder", "paused"]


def test_a_paused_run_holds_nothing_and_a_child_shares_its_parents_slot(project):
    project.write(".wf/workflows/inner.yaml", "resource: staging\nnodes: [{id: a, bash: echo in >> trail}]")
    flow = "resource: staging\nnodes: [{id: a, workflow: inner}, {id: ok, depends_on: [a], approval: {message: Go}}]"
    project.run(flow, code=3)
    project.wf("run", "inner")
    assert project.words("trail") == ["in", "in"]


def calls_after(mine, theirs, child, more=""):
    """A workflow that calls the child once the file `theirs` is there."""
    meet = f"{{id: meet, bash: 'touch ~/{mine}; until test -e ~/{theirs}; do sleep .1; done'}}"
    return f"nodes: [{meet}, {{id: c, depends_on: [meet], workflow: {child}}}{more}]"


def test_of_two_runs_that_take_resources_in_opposite_order_one_fails(project, either_store):
    for first, second in ("ab", "ba"):
        project.write(f".wf/workflows/{first}.yaml", f"resource: {first}\nnodes: [{{id: n, bash: echo}}]")
        project.write(f"{first}{second}.yaml", f"resource: {first}\n{calls_after(first, second, second)}")
    processes = [project.start("run", name) for name in ("ab.yaml", "ba.yaml")]
    assert sorted(each.wait(60) for each in processes) == [0, 1]
    [failed] = [run for run in project.json("runs")["runs"] if run["status"] == "failed"]
    assert "neither could go on" in project.get(failed["id"]).metadata["error"]
    project.wf("resume", failed["id"])


def test_a_run_fails_that_waits_for_the_checkout_of_one_that_needs_its_resource(project):
    agent = "{id: agent, when: $INPUTS.n == 1, prompt: Hi}"
    inputs = "inputs: {n: {default: 0}}\n"
    project.write(".wf/workflows/deploy.yaml", f"{inputs}resource: staging\nnodes: [{{id: n, bash: echo}}, {agent}]")
    project.write("ship.yaml", inputs + calls_after("began", "go", "deploy", f", {agent}"))
    ship = project.start("run", "ship.yaml")
    eventually((project.home / "began").exists)
    deploy = project.json("run", "deploy", "--detach")["id"]
    eventually(lambda: project.get(deploy).events("run_notice"))
    (project.home / "go").touch()
    assert ship.wait(60) == 0
    assert "holds the checkout" in project.get(deploy).metadata["error"]


def test_a_second_start_exits_as_the_first_did_and_a_fork_has_no_key(project):
    project.commit()
    first = project.run("nodes: [{id: a, bash: echo a >> ~/trail; exit 1}]", "--key", "é 12", code=1)
    assert first.metadata["key"] == "é 12"
    for flags in ((), ("--detach",)):
        assert project.json("run", "flow.yaml", "--key", "é 12", *flags, code=1)["id"] == first.id
    assert (project.home / "trail").read_text() == "a\n"
    assert "key" not in project.json("fork", first.id, "--from", "a", code=1)["metadata"]
    assert "key is empty" in project.wf("run", "flow.yaml", "--key", "", code=2).stderr


def test_python_takes_a_key_and_approves_in_advance(project):
    flow = project.write("flow.yaml", "nodes: [{id: ok, approval: {message: Go}}, {id: a, bash: echo a >> trail}]")
    first, second = (wf.run(flow, key="k", approve=["ok"], cwd=project.dir) for _ in range(2))
    assert (first.id, first.status, project.words("trail")) == (second.id, "completed", ["a"])
    assert project.get().events("approval_received")[0]["via"] == "--approve"
    with pytest.raises(wf.WfError, match="a list of names"):
        wf.run(flow, approve="ok", cwd=project.dir)


def test_approving_reaches_a_childs_gate_and_refuses_what_it_cannot_answer(project):
    project.write(".wf/workflows/inner.yaml", "nodes: [{id: ok, approval: {message: Go}}]")
    project.run("nodes: [{id: child, workflow: inner}]", "--approve", "child.ok")
    project.write("pick.yaml", "nodes: [{id: pick, wait: {attention: Which, form: select, options: [{id: a}]}}]")
    assert "no gate 'pick'" in project.wf("run", "pick.yaml", "--approve", "pick", code=2).stderr


def test_a_polling_wait_holds_no_seat_and_fails_at_its_deadline(project):
    run = project.run(
        """
        max_parallel: 1
        nodes:
          - {id: ci, wait: {until_bash: test -e green, every: 200, deadline_ms: 1m}}
          - {id: build, bash: sleep .5; touch green}
          - {id: late, wait: {until_bash: test -e mended, every: 200, deadline_ms: 1s}}
        """,
        code=1,
    )
    assert run.states == {"ci": "completed", "build": "completed", "late": "failed"}
    project.write("mended")
    project.wf("resume", "last")


def test_a_polling_wait_needs_no_process_between_checks(project):
    project.run(
        "nodes: [{id: ci, wait: {until_bash: test -e green, every: 2s, deadline_ms: 5m}}]", "--stay", "0", code=3
    )
    project.write("green")
    eventually(lambda: project.json("wake")["total"])
    assert project.get().status == "completed"


def test_an_early_signal_reaches_a_child_with_its_data(project):
    project.write(".wf/workflows/inner.yaml", "nodes: [{id: ci, wait: {event: green, deadline_ms: 3d}}]")
    project.run("nodes: [{id: ok, approval: {message: Go}}, {id: a, depends_on: [ok], workflow: inner}]", code=3)
    project.wf("signal", "last", "gren", code=2)
    project.wf("signal", "last", "green", "--data", "212", code=3)
    assert '"payload":212' in project.wf("approve", "last").stdout


def test_an_approved_run_does_not_ship_what_the_run_before_it_in_the_queue_has_written(project):
    project.write("other.yaml", TAKES_TURNS.replace("done'", "done; echo theirs > app'"))
    project.commit()
    run = project.run(
        """
        resource: staging
        nodes:
          - {id: build, bash: echo approved > app}
          - {id: ask, depends_on: [build], approval: {message: Good}}
          - {id: ship, depends_on: [ask], bash: cp app shipped}
        """,
        code=3,
    )
    project.start("run", "other.yaml")
    eventually(lambda: project.has("trail"))
    approval = project.start("approve", run.id)
    eventually(lambda: queued(project))
    project.write("go")
    assert (approval.wait(60), project.has("shipped")) == (3, False)
    assert "changed from outside: app" in project.wf("resume", run.id, code=2).stderr
    project.wf("resume", run.id, "--keep")
    assert project.words("shipped") == ["theirs"]
