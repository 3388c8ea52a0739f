"""What a run finds after it has moved to another worker."""

from contextlib import closing

import pytest

from tests.support.project import eventually
from wf.store.postgres import PostgresDatabase

pytestmark = pytest.mark.cluster

IDENTITY = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


def test_a_parent_has_its_childrens_branches_and_its_agents_session_wherever_it_goes_on(cluster, project, model):
    model.load([{"text": "remembered"}, {"text": "again"}])
    project.write("item.yaml", "nodes: [{id: work, bash: 'touch $ARGUMENTS; git add .; git commit -qm $ARGUMENTS'}]")
    cluster.add_remote()
    (first,) = cluster.start("one", **IDENTITY)
    run_id = cluster.submit("""
        nodes:
          - {id: all, workflow: item, isolation: worktree, fan_out: {items: '["a", "b"]'}}
          - id: here
            depends_on: [all]
            bash: |
              git branch --list 'wf/*' --format='%(subject)' | sort
              git merge -q --no-ff --no-commit $(git branch --list 'wf/*' --format='%(refname)') >&2
          - {id: tell, prompt: Remember this, depends_on: [here]}
          - {id: gate, approval: {message: Sure}, depends_on: [tell]}
          - {id: ask, prompt: What was it, depends_on: [gate]}
          - id: there
            depends_on: [ask]
            bash: |
              git commit -qm Merged; git log --format=%s HEAD^@ ^origin/main | sort
              git branch --list 'wf/*' | wc -l
    """)
    project.wf("wait", run_id, code=3)
    first.stop()
    cluster.start("two", **IDENTITY)
    assert project.wf("approve", run_id).stdout == "a\nb\n2\n"
    run = project.get(run_id)
    assert run.output("here") == "a\nb"
    assert "remembered" in str(model.requests[-1]["body"]["messages"])
    assert run.events("run_notice") == []


def test_an_answer_outlives_a_worker_that_cannot_go_on_with_the_run(cluster, project, model):
    model.load([{"text": "done"}])
    (first,) = cluster.start("one")
    run_id = cluster.submit("nodes: [{id: gate, approval: {message: Sure}}, {id: ask, prompt: hi, depends_on: [gate]}]")
    project.wf("wait", run_id, code=3)
    first.stop()
    project.wf("approve", run_id, "--detach")
    (keyless,) = cluster.start("two", ANTHROPIC_API_KEY="")
    project.wf("wait", run_id, code=1)
    with closing(PostgresDatabase(project.env["WF_DATABASE_URL"])) as database:
        again = ("--workflow-id", run_id, "--input", f'"{run_id}"', "--type", "wf-run", "--task-queue", "wf")
        cluster.temporal.cli("workflow", "start", "--namespace", cluster.namespace, *again)
        eventually(lambda: database.query("SELECT 1 FROM inbox WHERE outcome = 'ignored'"))
    keyless.stop()
    cluster.start("three")
    assert project.wf("resume", run_id).stdout == "done\n"


def test_a_time_budget_is_not_renewed_when_a_parent_is_woken(cluster, project):
    project.write("item.yaml", "mutates_checkout: false\nnodes: [{id: nap, bash: sleep 1}]")
    cluster.start("one")
    flow = """
        budget: {max_duration: 3s}
        nodes: [{id: all, workflow: item, fan_out: {items: '[1, 2, 3, 4, 5]', max_parallel: 1}}]
    """
    assert "max_duration" in project.run(flow, "--remote", code=1).metadata["error"]


def test_a_run_that_goes_away_and_comes_back_finds_its_latest_work(cluster, project):
    project.write(".gitignore", "build/\n")
    project.write("source", "old\n")
    look = "echo $(cat build/out conf) $(git log --format=%s main..)"
    project.write("look.yaml", f"mutates_checkout: false\nnodes: [{{id: look, bash: '{look}'}}]")
    work = "git commit -q --allow-empty -m child; git branch --show-current"
    project.write("work.yaml", f"nodes: [{{id: work, bash: '{work}'}}]")
    cluster.add_remote()
    (worker,) = cluster.start("one", **IDENTITY)
    run_id = cluster.submit("""
        worktree:
          enabled: true
          setup: mkdir -p build empty; cp source build/out; echo default | tee conf spare > "$ARTIFACTS_DIR/conf"
        nodes:
          - {id: early, workflow: look}
          - {id: child, workflow: work, isolation: worktree}
          - id: first
            depends_on: [early, child]
            bash: |
              git switch -q $child.output; git commit -q --allow-empty -m fix; git switch -q -
              echo tuned | tee conf > "$ARTIFACTS_DIR/conf"; rm spare
              touch build/stale; ln -s conf "$ARTIFACTS_DIR/link"
          - {id: leave, approval: {message: Sure}, depends_on: [first]}
          - id: away
            depends_on: [leave]
            bash: |
              echo $WORKER $(cat conf "$ARTIFACTS_DIR/conf") $(ls -d empty spare)
              echo new > source
          - {id: return, approval: {message: Sure}, depends_on: [away]}
          - id: back
            depends_on: [return]
            bash: |
              echo $WORKER $(cat build/out) $(ls build "$ARTIFACTS_DIR" | grep -x -e stale -e link)
              git merge -q $child.output; git log -1 --format=%s
          - {id: late, workflow: look, depends_on: [back]}
    """)
    project.wf("wait", run_id, code=3)
    for name, code in (("two", 3), ("one", 0)):
        worker.stop()
        (worker,) = cluster.start(name, **IDENTITY)
        project.wf("approve", run_id, code=code)
    run = project.get(run_id)
    assert (run.output("early"), run.output("late")) == ("old default", "new tuned fix child")
    assert run.output("away") == "two tuned tuned empty"
    assert run.output("back").splitlines() == ["one new", "fix"]
