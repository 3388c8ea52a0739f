"""Keys, cleanups and notices on a cluster's workers."""

import pytest

from tests.support.project import eventually

pytestmark = pytest.mark.cluster


def test_a_remote_run_starts_once_cleans_up_and_tells(cluster, project):
    flow = """
        resource: staging
        notify: [{on: [waiting, completed], bash: 'echo told >> "$SIGNS/told"'}]
        nodes:
          - {id: db, bash: 'echo up >> "$SIGNS/trail"', cleanup: 'echo down >> "$SIGNS/trail"'}
          - {id: ok, depends_on: [db], approval: {message: Go}}
    """
    assert cluster.submit(flow, "--key", "k") == cluster.submit(flow, "--key", "k")
    cluster.start("one")
    project.wf("run", "flow.yaml", "--remote", "--key", "k", code=3)
    assert eventually(lambda: cluster.signs("told")) == ["told"]
    project.wf("approve", "last")
    eventually(lambda: len(cluster.signs("told")) == 2)
    project.wf("run", "flow.yaml", "--remote", "--key", "k")
    assert cluster.signs("trail") == ["up", "down"]
