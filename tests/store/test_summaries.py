"""A summary is kept for an ended run, and only while its log has not grown."""

from tests.store.samples import OWNER, write
from wf.records.clock import now
from wf.records.events import SCHEMA_VERSION
from wf.records.shares import Share
from wf.store.rows import RunRow
from wf.store.summaries import summaries


def test_a_summary_follows_its_run(store):
    document = {"started_at": now(), "workflow_name": "tidy", "outcome": None, "metadata": {}}
    row = RunRow("r1", "project", "r1", None, "pending", document, SCHEMA_VERSION)
    store.runs.create(row, {"source": "abc"})
    row = row._replace(epoch=store.log.claim(row, OWNER))
    for status, kept, ending in (("running", 0, (0, 0)), ("failed", 1, (0, 1)), ("completed", 1, (1, 0))):
        write(store, row, "run_notice", status=status)
        for parts in (None, "nodes"):
            [[summary]] = summaries(store, "project", 0, parts, [])
            share = Share._make(summary.share)
            assert (share.completed, share.failed) == ending
        assert len(store.database.query("SELECT 1 FROM summaries")) == kept
    assert [found[1] for found in store.runs.begun_since("project", ["completed"], 0)] == ["r1"]
