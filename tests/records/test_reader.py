import json

import pytest

from tests.records import samples
from tests.records.samples import FAILED, SKIPPED, SUSPENDED, cache_event, event, record, row, spend
from tests.support.record_fields import violations
from wf.records.reader import RecordError, UnparseableRowError, read_row


def edited(stored, *dropped, **changed):
    return {**stored, "data": {key: value for key, value in stored["data"].items() if key not in dropped} | changed}


@pytest.mark.parametrize("lifecycle", [samples.STARTED, samples.COMPLETED, FAILED, SKIPPED, SUSPENDED])
def test_a_row_reads_back_as_its_metadata(lifecycle):
    stored = row("g.sum", lifecycle, spend=spend(0.5, (90, 12)), output={"text": "\ud800"}, sessionId="whole-id")
    read = read_row(stored)
    assert (read.event_type, read.path, read.data) == (stored["event_type"], "g.sum", stored["data"])
    assert json.dumps(read.metadata) == json.dumps(record("g.sum", lifecycle, spend=spend(0.5, (90, 12))))
    assert not violations("Execution metadata", read.metadata)


def test_other_events_are_not_node_rows():
    assert read_row(event("node_completed", None, {})) is None
    assert read_row(event("node_teleported", "a", "not json")) is None


def test_data_may_be_json_text_or_null():
    assert read_row(event("node_completed", "a", '{"node_output": "hi"}')).data == {"node_output": "hi"}
    assert (
        read_row(event("node_completed", "a", None)).data == read_row(event("node_completed", "a", "null")).data == {}
    )


def test_text_that_is_not_json_has_an_error_of_its_own():
    with pytest.raises(UnparseableRowError, match=r"r1.*'a'"):
        read_row(event("node_completed", "a", "{oops"))


def test_unknown_keys_and_bad_flat_values_are_dropped():
    bad = {"duration_ms": True, "num_turns": float("nan"), "retryable": 0, "tier": "huge", "node_output": 7}
    assert read_row(edited(row(), novelty=1, **bad)).data == row()["data"]


def test_bad_spend_is_kept_for_the_total_to_warn_about():
    data = {"tokens": {"input": "x"}, "cost_usd": "free"}
    assert read_row(event("node_completed", "a", data)).data == data


def test_declared_fields_stand_in_for_missing_paths():
    assert read_row(edited(row(), declared_fields=["a", "b"])).data["declared_output_paths"] == [["a"], ["b"]]
    both = edited(row(), declared_fields=["a"], declared_output_paths=[["a", "x"]])
    assert read_row(both).data["declared_output_paths"] == [["a", "x"]]


def test_a_legacy_row_is_usable_and_nothing_is_guessed():
    assert read_row(event("node_failed", "a", {"cost_usd": 0.1})) == ("node_failed", "a", {"cost_usd": 0.1}, None)


def test_a_cache_row_needs_no_valid_group():
    stored = cache_event("a", "replayed", {"text": "hi"})
    assert read_row(stored)[2:] == (stored["data"], None)
    assert read_row(edited(stored, node=5)).data == {"reason": "prior_success", "node_output": "hi"}


@pytest.mark.parametrize(
    ("stored", "named"),
    [
        (event("node_completed", "sum", [1]), "not an object"),
        (event("node_completed", "sum", "3"), "not an object"),
        (event("node_completed", "sum", {"declared_output_paths": ["a"]}), "declared_output_paths"),
        (edited(row(), "spend", "timing"), "lacks timing, spend"),
        (edited(row(), attempt={"id": "a1"}), "attempt.startedAt"),
        (edited(row(), accounting=None), "accounting"),
        (edited(row(lifecycle=FAILED), error=5), "error"),
        (edited(row(lifecycle=SKIPPED), "cause"), "cause"),
        (edited(row(lifecycle=SKIPPED), reason="stale_dependency"), "reason"),
        (edited(row(lifecycle=SUSPENDED), suspend_point="lunch"), "point"),
    ],
)
def test_an_untrustworthy_row_is_an_error_that_names_the_run_and_path(stored, named):
    with pytest.raises(RecordError, match=f"r1.*'sum'.*{named}") as caught:
        read_row(stored)
    assert not isinstance(caught.value, UnparseableRowError)
