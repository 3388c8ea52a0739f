import time

from hypothesis import given
from hypothesis import strategies as st

from wf.records import clock


def test_a_timestamp_is_utc_with_milliseconds():
    assert clock.iso(0.007) == "1970-01-01T00:00:00.007Z"
    assert clock.iso(59.9996) == "1970-01-01T00:01:00.000Z"


def test_now_is_the_present():
    before, stamped, after = time.time(), clock.epoch_seconds(clock.now()), time.time()
    assert before - 0.002 <= stamped <= after


def test_any_offset_is_read():
    assert clock.epoch_seconds("2027-01-05T10:00:00+01:00") == clock.epoch_seconds("2027-01-05T09:00:00Z")


@given(st.integers(0, 4_000_000_000_000))
def test_reading_and_writing_a_timestamp_changes_nothing(milliseconds):
    text = clock.iso(milliseconds / 1000)
    assert clock.iso(clock.epoch_seconds(text)) == text
