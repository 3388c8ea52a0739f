"""A worker confines what it runs, as the command line does."""

import pytest

pytestmark = pytest.mark.cluster

PEEK = 'echo ${WF_DATABASE_URL:+database} $(cat "$WF_HOME/private" "$WF_ARTIFACTS_URL/blobs/private")'


@pytest.mark.parametrize("has_repository", [True, False])
def test_a_worker_confines_agents_and_steps(cluster, project, model, has_repository):
    model.load([{"tool": "Bash", "input": {"command": f"{PEEK} > seen; echo work >> seen"}}, {"text": "done"}])
    if has_repository:
        cluster.add_remote()
    cluster.start("one")
    flow = f"""
        nodes:
          - {{id: plant, bash: 'echo home > "$WF_HOME/private"; echo store > "$WF_ARTIFACTS_URL/blobs/private"'}}
          - {{id: agent, depends_on: [plant], prompt: Work.}}
          - id: step
            depends_on: [agent]
            sandbox: true
            bash: cat seen; {PEEK}
          - id: free
            depends_on: [step]
            bash: {PEEK}
          - id: reporter
            sandbox: true
            bash: wf report "$WF_RUN_ID" reporter --status done; sleep 600
    """
    run = project.run(flow, "--remote")
    assert (run.output("step").split(), run.output("free")) == (["work"], "database home store")
