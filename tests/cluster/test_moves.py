"""What a run finds after it has moved to another worker."""

import pytest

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
            bash: git branch --list 'wf/*' --format='%(subject)' | sort
    """)
    project.wf("wait", run_id, code=3)
    first.stop()
    cluster.start("two")
    assert project.wf("approve", run_id).stdout == "a\nb\n"
    run = project.get(run_id)
    assert run.output("here") == "a\nb"
    assert "remembered" in str(model.requests[-1]["body"]["messages"])
    assert ["middle of a git merge" in notice["message"] for notice in run.events("run_notice")] == [True]
