import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator

from tests.records.samples import AT, FAILED, STARTED, record, row, spend
from tests.support.record_fields import violations
from wf.records.json_schemas import record_schemas
from wf.records.summaries import node_summaries

SCHEMAS = record_schemas()


def fits(stem, value):
    return Draft202012Validator(SCHEMAS[stem]).is_valid(value)


def test_every_schema_is_well_formed():
    for schema in SCHEMAS.values():
        Draft202012Validator.check_schema(schema)
    assert {"event", "run", "runs", "status", "validate", "error"} < SCHEMAS.keys()


@pytest.mark.parametrize(
    ("change", "valid"),
    [
        ({"spend": spend(0.5, (1, 2)), "lifecycle": FAILED}, True),
        ({"sessionId": None}, False),
        ({"lifecycle": {"status": "failed"}}, False),
        ({"node": {"id": "a", "kind": "exec"}}, False),
        ({"timing": {"startedAt": AT, "durationMs": True}}, False),
        ({"spend": {key: value for key, value in spend().items() if key != "tokens"}}, False),
    ],
)
def test_the_schema_and_the_published_fields_agree(change, valid):
    value = record(**change)
    assert fits("execution-record", value) == (not violations("Execution record", value)) == valid


def test_a_run_document_may_gain_keys_and_may_not_lose_them():
    events = [row(lifecycle=STARTED), row(output={"text": "ok"})]
    nulls = ("outcome", "completed_at", "parent_run_id", "adopted_from_run_id", "terminal_record", "workspace")
    document = {
        **dict.fromkeys(nulls),
        **dict.fromkeys(("id", "workflow_name", "user_message", "working_path", "output_root", "transcript_path"), "x"),
        **dict.fromkeys(("started_at", "last_activity_at"), AT),
        "status": "running",
        "metadata": {"total_tokens_in": None, "novelty": 1},
        "checkout_baseline": {"kind": "not_git", "sampledAt": AT},
        "children": [],
        "pending": [],
        "nodes": node_summaries(events),
        "events": events,
        "novelty": 1,
    }
    assert fits("run", document) and fits("runs", {"runs": [document], "total": 1})
    del document["children"]
    assert not fits("run", document)


def test_writing_and_folding_records_needs_no_pydantic():
    modules = "clock, measurements, reader, serializer, summaries, terminal, totals, transcript"
    program = f"import sys; from wf.records import {modules}; print('pydantic' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
