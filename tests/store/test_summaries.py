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


def test_runs_are_found_by_a_field_newest_first_over_several_pages(store):
    names = ['é\\"100%_', "other"]
    for number in range(520):
        document = {"started_at": now(), "workflow_name": names[number % 2]}
        store.runs.create(RunRow(f"r{number:03}", "project", "r", None, "completed", document, SCHEMA_VERSION), {})
    found = store.runs.begun_between("project", ["completed"], 0, 9e9, {"workflow_name": names[0]})
    assert [row[1] for row in found] == [f"r{number:03}" for number in range(518, -1, -2)]
