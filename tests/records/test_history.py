"""The fold that a run is driven from, fed with plain events."""

import pytest

from wf.records.history import History, fan_out_scope, inner_prefix
from wf.records.measurements import NO_SPEND, reported

SPEND = {**NO_SPEND, "tokens": reported({"input": 10, "output": 1}), "costUsd": reported(0.5)}


class Log:
    def __init__(self):
        self.history = History()

    def add(self, event_type, path=None, second=0, **data):
        moment = f"2030-01-01T00:00:{second:02}.000+00:00"
        self.history.apply({"event_type": event_type, "step_name": path, "data": data, "created_at": moment})
        return self.history.position

    def row(self, state, path="a", invocation="one", iterations=(), spend=NO_SPEND, **data):
        steps = [{"groupId": "g", "iteration": each} for each in iterations]
        groups = {"node": {"id": path, "kind": "exec"}, "invocation": {"id": invocation, "loopPath": steps}}
        return self.add(f"node_{state}", path, **groups, spend=spend, **{"accounting": "node", **data})

    def about(self, event_type, **data):
        return self.add(event_type, "a", loopPath=[], **data)

    @property
    def entry(self):
        return self.history.find("a", ())


@pytest.fixture
def log():
    return Log()


def test_each_iteration_has_its_own_entry_and_a_floor_hides_older_ones(log):
    first = log.row("completed", iterations=[1], node_output="x")
    log.row("started", invocation="two", iterations=[2])
    assert [log.history.find("a", key).state for key in ((1,), (2,))] == ["completed", "started"]
    assert log.history.find("a", (1,), floor=first) is log.entry is None


def test_a_failure_with_a_retry_due_is_not_settled(log):
    log.row("failed")
    assert log.entry.is_settled
    log.about("node_retry_scheduled", retry_class="transient")
    assert not log.entry.is_settled and log.entry.is_unfinished


@pytest.mark.parametrize(
    ("retry_class", "failure_kind", "used"),
    [("transient", "transient", 2), ("takeover", "transient", 1), (None, "cancelled", 1), (None, "transient", 0)],
)
def test_only_a_node_that_ran_out_of_retries_gets_new_ones_on_resume(log, retry_class, failure_kind, used):
    log.row("failed")
    log.about("node_retry_scheduled", retry_class="transient")
    log.row("failed", failure_kind=failure_kind)
    if retry_class:
        log.about("node_retry_scheduled", retry_class=retry_class)
    log.add("workflow_resumed")
    assert log.entry.retries == used


def test_a_takeover_continues_the_pass_and_a_resume_begins_one(log):
    log.add("workflow_resumed", takeover=True)
    assert (log.history.passes, log.history.pass_start) == (0, 0)
    position = log.add("workflow_resumed")
    assert (log.history.passes, log.history.pass_start) == (1, position)


@pytest.mark.parametrize(("cause", "survives"), [("upstream_failed", True), ("condition", False)])
def test_a_result_outlasts_only_a_pass_that_fails_before_it(log, cause, survives):
    log.row("completed", node_output="x")
    log.row("skipped", invocation="two", cause={"kind": cause})
    assert (log.entry.result is not None) == survives


@pytest.mark.parametrize(("failure_kind", "iteration"), [("fatal", 3), ("max_iterations", 0)])
def test_only_max_iterations_forgets_a_loops_progress(log, failure_kind, iteration):
    log.row("started")
    log.about("loop_iteration_started", iteration=3)
    log.row("failed", failure_kind=failure_kind)
    log.row("started")
    assert log.entry.progress.iteration == iteration


def test_the_first_answer_to_a_round_stands(log):
    log.row("started")
    log.about("approval_requested", round=1)
    for decision in ("reject", "approve"):
        log.about("approval_received", round=1, decision=decision)
    assert (log.entry.progress.pause, log.entry.progress.answers[1][0]["decision"]) == (None, "reject")


def test_a_container_is_handed_each_inner_call_once(log):
    log.row("completed", "g.a", spend=SPEND)
    log.row("failed", "g.a", spend=SPEND, accounting="amendment")
    log.row("failed", "g.inc__b", spend=SPEND)
    log.row("completed", "good.a", spend=SPEND)
    assert [log.history.take_spent_under("g.").cost for _ in range(2)] == [1.0, None]


def test_time_spent_paused_is_not_time_driven(log):
    log.add("workflow_started", second=1)
    log.row("suspended", second=4)
    log.add("workflow_unpaused", second=50)
    assert log.history.running_time.seconds() == 3


def test_time_spent_dead_or_queued_is_not_time_driven(log):
    log.add("workflow_started", second=1)
    log.row("started", second=2)
    log.add("run_taken_over", second=20, previous_owner=None)
    log.row("failed", second=20)
    log.add("workflow_resumed", second=20, takeover=True)
    log.add("run_queued", second=50, seconds=28)
    log.row("completed", second=54)
    assert log.history.running_time.seconds() == 1 + 2 + 4


def test_a_fan_out_has_a_scope_for_each_iteration():
    scopes = {fan_out_scope("g.f", "f", [{"groupId": "g", "iteration": number}]) for number in (1, 2)}
    assert len(scopes) == 2 and all(each.startswith("g.__wf_fan_out__f__") for each in scopes)
    row = {"node": {"id": "f", "kind": "compose_fan_out"}, "invocation": {"loopPath": []}}
    assert inner_prefix("f", row) == "__wf_fan_out__f__root__"


def test_unknown_events_change_nothing(log):
    log.row("completed", node_output="x")
    log.about("invented_later", anything=1)
    log.add("invented_later")
    assert (log.entry.state, log.history.passes) == ("completed", 0)
