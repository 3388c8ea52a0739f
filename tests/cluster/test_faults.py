"""Remote runs while workers and services die."""

import signal

import psycopg
import pytest

from tests.support.project import eventually, is_alive
from tests.support.temporal import free_port

pytestmark = pytest.mark.cluster

HELD = """
    worktree: {setup: echo ready > ignored.txt}
    nodes:
      - id: early
        bash: |
          echo "$WORKER" >> "$SIGNS/early"
          echo committed > a.txt && git add a.txt && git -c user.name=T -c user.email=t@example.invalid commit -qm A
          echo staged > b.txt && git add b.txt
          echo loose > c.txt && rm tracked.txt
          echo artifact > "$ARTIFACTS_DIR/d.txt"
          seq 1 30000
      - id: held
        depends_on: [early]
        bash: |
          echo "$WORKER" >> "$SIGNS/held"; echo $$ >> "$SIGNS/pids"
          echo "$WORKER" >> trace.txt
          until [ -e "$SIGNS/go" ]; do sleep 0.1; done
      - id: late
        depends_on: [held]
        bash: |
          echo "$WORKER" >> "$SIGNS/late"
          cat a.txt b.txt c.txt ignored.txt trace.txt "$ARTIFACTS_DIR/d.txt"
          git log -1 --format=%s; git status --porcelain; wc -l <<< $early.output
"""
SEEN_BY_THE_SECOND_WORKER = [
    *("committed", "staged", "loose", "ready", "two", "artifact", "A"),
    *("A  b.txt", " D tracked.txt", "?? c.txt", "?? trace.txt", "30000"),
]


@pytest.fixture
def held(cluster, project):
    """A run that worker `one` is in the middle of."""
    project.write("tracked.txt", "tracked\n")
    project.write(".gitignore", "ignored.txt\n")
    project.write("flow.yaml", HELD)
    cluster.add_remote()
    cluster.start("one")
    run_id = cluster.submit(HELD, "--worktree")
    eventually(lambda: cluster.signs("pids"), 60)
    return run_id


def finish_on_the_second_worker(cluster, run_id):
    eventually(lambda: cluster.signs("held") == ["one", "two"], 90)
    cluster.sign("go")
    assert cluster.project.wf("wait", run_id).stdout.splitlines() == SEEN_BY_THE_SECOND_WORKER
    assert (cluster.signs("early"), cluster.signs("late")) == (["one"], ["two"])
    return cluster.project.get(run_id)


def test_a_killed_workers_run_is_finished_by_another_with_the_earlier_files(cluster, held):
    cluster.workers["one"].kill()
    cluster.start("two")
    run = finish_on_the_second_worker(cluster, held)
    assert not is_alive(cluster.signs("pids")[0])
    assert run.events("run_taken_over")[0]["previous_owner"]["pid"] == cluster.workers["one"].process.pid


def test_a_worker_that_shuts_down_hands_its_run_over_and_cancels_nothing(cluster, held):
    assert cluster.workers["one"].stop() == 0
    assert not is_alive(cluster.signs("pids")[0])
    assert cluster.project.get(held).status == "running"
    cluster.start("two")
    run = finish_on_the_second_worker(cluster, held)
    assert run.events("run_taken_over") == []
    assert ["shut down" in row["error"] for row in run.events("node_failed")] == [True]
    patch = cluster.project.wf("diff", held, "held").stdout
    assert ("+two" in patch, "one" in patch) == (True, False)


def test_a_frozen_worker_wakes_and_writes_nothing(cluster, project, held):
    frozen = cluster.workers["one"]
    frozen.process.send_signal(signal.SIGSTOP)
    cluster.start("two")
    before = finish_on_the_second_worker(cluster, held)
    refs = project.git("ls-remote", "origin")
    frozen.process.send_signal(signal.SIGCONT)
    eventually(lambda: "took over" in frozen.log.read_text())
    assert project.get(held).document == before.document
    assert project.git("ls-remote", "origin") == refs
    assert cluster.signs("late") == ["two"]


def test_a_restart_of_temporal_repeats_nothing(cluster, project, temporal):
    cluster.start("one")
    run_id = cluster.submit("""
        nodes:
          - {id: held, bash: 'echo once >> "$SIGNS/held"; until [ -e "$SIGNS/go" ]; do sleep 0.1; done'}
          - {id: gate, approval: {message: Sure}, depends_on: [held]}
          - {id: nap, wait: {duration_ms: 500}, depends_on: [gate]}
          - {id: last, bash: echo done, depends_on: [nap]}
    """)
    eventually(lambda: cluster.signs("held"), 60)
    temporal.stop()
    try:
        cluster.sign("go")
        project.wf("wait", run_id, code=3)
        project.wf("approve", run_id, "--detach")
    finally:
        temporal.start()
    assert project.wf("wait", run_id, timeout=150).stdout == "done\n"
    assert cluster.signs("held") == ["once"]
    assert project.get(run_id).events("run_taken_over") == []


def test_a_run_that_kills_its_workers_stops_after_three_takeovers(cluster, project):
    run_id = cluster.submit("""nodes: [{id: fatal, bash: 'echo "$WORKER" >> "$SIGNS/tries"; sleep 300'}]""")
    for number in range(4):
        (worker,) = cluster.start(f"worker{number}")
        eventually(lambda: worker.name in cluster.signs("tries"), 60)  # noqa: B023
        worker.kill()
    cluster.start("survivor")
    assert "4 workers died" in project.json("wait", run_id, code=1)["metadata"]["error"]
    assert "survivor" not in cluster.signs("tries")


def test_a_run_whose_log_is_damaged_fails_instead_of_being_tried_for_ever(cluster, project):
    cluster.start("one")
    run_id = cluster.submit("nodes: [{id: g, approval: {message: Go}}, {id: a, depends_on: [g], bash: touch $SIGNS/a}]")
    project.wf("wait", run_id, code=3)
    with psycopg.connect(project.env["WF_DATABASE_URL"]) as database:
        database.execute("DELETE FROM events WHERE event_order = 1")
    assert "lacks 1 of its events" in project.wf("approve", run_id, code=1).stderr
    assert "lacks 1 of its events" in project.wf("resume", run_id, code=1).stderr
    assert not (cluster.shared / "a").exists()


def test_an_unusable_service_is_named_and_leaves_no_run(cluster, project):
    project.write("flow.yaml", "nodes: [{id: a, bash: 'true'}]")
    good, closed = project.env, f"127.0.0.1:{free_port()}"
    for setting, value, code in [
        ("WF_TEMPORAL_ADDRESS", closed, "temporal_unreachable"),
        ("WF_TEMPORAL_ADDRESS", "", "missing_setting"),
        ("WF_TEMPORAL_NAMESPACE", "no-such-namespace", "temporal_unreachable"),
        ("WF_TEMPORAL_TLS", "true", "temporal_unreachable"),
        ("WF_TEMPORAL_TLS_CA", "/no/such/file", "bad_setting"),
        ("WF_DATABASE_URL", f"postgresql://wf@{closed}/wf", "store_unavailable"),
        ("WF_DATABASE_URL", "", "missing_setting"),
        ("WF_ARTIFACTS_URL", str(project.dir / "flow.yaml"), "artifacts_unavailable"),
        ("WF_ARTIFACTS_URL", "nosuch://place", "bad_artifacts_url"),
    ]:
        project.env = good | {setting: value}
        assert project.json("run", "flow.yaml", "--remote", code=2)["error"] == code, setting
    project.env = good
    project.commit()
    assert project.json("run", "flow.yaml", "--remote", code=2)["error"] == "no_remote"
    project.git("remote", "add", "origin", str(cluster.folder / "missing.git"))
    assert project.json("run", "flow.yaml", "--remote", code=2)["error"] == "remote_unreachable"
    assert project.json("runs", "--all")["total"] == 0
