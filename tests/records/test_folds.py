"""The folds over node rows, against what the last row of each path says."""

from hypothesis import given
from hypothesis import strategies as st

from tests.records.samples import COMPLETED, FAILED, SKIPPED, STARTED, SUSPENDED, cache_event, event, row
from wf.records.node_states import NodeStates, Standing
from wf.records.summaries import node_summaries
from wf.records.terminal import returned

OUTPUT = {"text": "hi"}
PATHS = ["a", "b", "g.a"]
STEPS = [
    step
    for path in PATHS
    for step in [
        ("running", row(path, STARTED)),
        ("running", row(path, SUSPENDED)),
        ("completed", row(path, COMPLETED, output=OUTPUT)),
        ("failed", row(path, FAILED)),
        ("failed", event("node_failed", path, "{")),
        ("skipped", row(path, SKIPPED)),
        ("completed", cache_event(path, "replayed", OUTPUT)),
        ("pending", cache_event(path, "reset", OUTPUT)),
        ("pending", cache_event(path, "invalidated", OUTPUT, invalidatingDeps=["x"])),
        (None, event("a_later_event_type", path, {})),
    ]
]
logs = st.lists(st.sampled_from(STEPS), max_size=15)


def last_states(log):
    return {each["step_name"]: state for state, each in log if state}


@given(logs)
def test_node_states_follow_the_last_row_of_each_path(log):
    states = NodeStates(Standing)
    for _, each in log:
        states.apply(each)
    expected = last_states(log)
    assert [(node["node_id"], node["state"]) for node in states.nodes()] == list(expected.items())
    last_failure = {each["step_name"]: order for order, (state, each) in enumerate(log) if state == "failed"}
    still_failed = [path for path, state in expected.items() if state == "failed"]
    assert states.first_failed() == min(still_failed, key=last_failure.get, default=None)
    for path in PATHS:
        assert returned(states, path).get("value") == ("hi" if expected.get(path) == "completed" else None)


@given(logs)
def test_summaries_follow_the_last_row(log):
    expected = {each["step_name"]: state for state, each in log if state}
    summaries = node_summaries(each for _, each in log)
    assert [(summary["nodeId"], summary["state"]) for summary in summaries] == list(expected.items())
    assert all(("error" in summary) == (summary["state"] == "failed") for summary in summaries)
