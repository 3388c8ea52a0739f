"""A run on a cluster, started on one machine, and read and answered on another."""

import pytest

from tests.cluster.conftest import cluster, cluster_postgres, temporal  # noqa: F401
from tests.server.served import RUNS, Served

WORKFLOW = """
    nodes:
      - {id: big, bash: 'seq 1 30000; echo aside >&2; echo findings > $ARTIFACTS_DIR/report.md; echo made > made'}
      - {id: ok, depends_on: [big], approval: {message: Go on}}
    """


@pytest.mark.cluster
def test_a_remote_run_is_read_and_answered_from_another_machine(cluster):  # noqa: F811
    cluster.add_remote()
    cluster.start("one")
    with Served(cluster.project) as here:
        run = here.start("far", WORKFLOW, until="paused", remote=True)
        assert b">+made<" in here.get(f"/runs/{run}/files").body
    with Served(cluster.another_machine()) as elsewhere:
        page = elsewhere.get(f"/runs/{run}?node=big").body.decode()
        assert 'data-edges="[[0, 1]]"' in page and "aside\n</pre>" in page and "Go on" in page
        assert b"findings" in elsewhere.get(f"/runs/{run}/files").body
        assert elsewhere.get(f"/api/artifacts/{run}/report.md").body == b"findings\n"
        assert elsewhere.output(run, "big").endswith("\n30000")
        assert elsewhere.post(f"{RUNS}/{run}/approve").status == 200
        assert b"workflow_completed" in elsewhere.get(f"{RUNS}/{run}/stream").body
