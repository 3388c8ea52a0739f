"""Times cover retries, and leave out the time in which nobody drove the run."""

import pytest

from wf.records.clock import iso
from wf.records.node_times import NodeTimes

RETRIED = (
    "workflow_started 0, node_started 1, node_failed 2, node_retry_scheduled 2, node_started 11, node_completed 12"
)
RESUMED = """workflow_started 0, node_started 0, node_failed 2, workflow_failed 2, workflow_resumed 90, node_started 90,
    node_completed 93"""
CRASHED = "workflow_started 0, node_started 0, agent_call_counted 4, run_taken_over 90, node_failed 90"
PAUSED = """workflow_started 0, node_started 0, node_suspended 1, workflow_paused 1, workflow_unpaused 60,
    node_started 60, node_completed 62"""


@pytest.mark.parametrize(
    ("story", "with_pauses", "node_seconds", "run_seconds"),
    [
        (RETRIED, False, 11, 12),
        (RESUMED, True, 5, 5),
        (CRASHED, True, 4, 4),
        (PAUSED, False, 3, 3),
        (PAUSED, True, 62, 62),
    ],
)
def test_times(story, with_pauses, node_seconds, run_seconds):
    times = NodeTimes(with_pauses)
    for kind, second in map(str.split, story.split(",")):
        data = {"retry_class": "transient"}
        times.apply({"event_type": kind, "step_name": "a", "data": data, "created_at": iso(int(second))})
    assert (times.total_ms("a"), times.elapsed_ms) == (node_seconds * 1000, run_seconds * 1000)
