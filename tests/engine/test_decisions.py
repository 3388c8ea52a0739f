"""The engine's pure decisions, asked directly: retries, quota waits, conditions, signals and traces."""

import hashlib

import pytest

from wf.engine.base.failures import NodeError
from wf.engine.base.outputs import NO_VALUE, Output
from wf.engine.decide.conditions import compare, condition_skip
from wf.engine.decide.retries import Wait, end_of_quota_wait, next_repeat, next_retry
from wf.engine.decide.signals import gives_signal, without_signals
from wf.language.config_types import QuotaPolicy
from wf.language.plan import Comparison, Condition, InputRef, Retry, Template
from wf.records import traces

TWICE = Retry(2, delay_ms=100)
NOW, HOUR = 1_000_000, 3600


def retries(policy, kind, is_agent=False):
    waits = (next_retry(policy, NodeError(kind, "failed"), used, is_agent) for used in range(12))
    return [wait for wait in waits if wait]


def repeats(policy, failure_class, has_fallback=False):
    waits = (next_repeat(policy, failure_class, None, in_a_row, has_fallback) for in_a_row in range(12))
    return [wait for wait in waits if wait]


def are_jittered(waits, delays):
    return all(delay / 2 <= wait.delay_ms <= delay * 1.5 for wait, delay in zip(waits, delays, strict=True))


@pytest.mark.parametrize("kind", ["transient", "timeout"])
def test_a_passing_failure_is_retried_after_doubling_delays(kind):
    assert retries(TWICE, kind) == [Wait(kind, 1, 2, 100), Wait(kind, 2, 2, 200)]
    assert retries(None, kind) == []


@pytest.mark.parametrize(
    ("kind", "is_agent", "count"),
    [
        ("unknown", False, 2),
        ("exec_failed", False, 2),
        ("output_contract", True, 2),
        ("output_contract", False, 0),
        ("fatal", True, 0),
        ("config", True, 0),
        ("cancelled", True, 0),
    ],
)
def test_other_failures_are_retried_only_on_request_and_some_never(kind, is_agent, count):
    assert retries(TWICE, kind, is_agent) == []
    assert len(retries(TWICE._replace(on_any_error=True), kind, is_agent)) == count


def test_a_busy_provider_gets_more_retries_and_longer_waits():
    assert are_jittered(retries(TWICE, "rate_limited"), [45_000] * 5)
    assert are_jittered(retries(TWICE, "overloaded"), [45_000, 90_000, 180_000, 300_000, 300_000])


@pytest.mark.parametrize("asked", [0, 1234])
def test_the_providers_own_delay_wins(asked):
    assert next_retry(TWICE, NodeError("rate_limited", "", {"retryAfterMs": asked}), 0, True).delay_ms == asked
    assert next_repeat(None, "rate_limited", asked, 0, False).delay_ms == asked


def test_a_request_that_was_repeated_already_is_not_retried_as_well():
    error = NodeError("transient", "failed")
    error.is_final = True
    assert next_retry(TWICE, error, 0, True) is None


@pytest.mark.parametrize(
    ("policy", "failure_class", "has_fallback", "count"),
    [
        (None, "transient", False, 5),
        (None, "rate_limited", True, 9),
        (None, "overloaded", False, 9),
        (None, "overloaded", True, 2),
        (None, "auth", False, 0),
        (TWICE, "transient", False, 2),
        (TWICE, "rate_limited", False, 5),
        (Retry(7), "overloaded", False, 7),
    ],
)
def test_how_often_a_request_is_repeated(policy, failure_class, has_fallback, count):
    waits = repeats(policy, failure_class, has_fallback)
    assert [(wait.retry_attempt, wait.max_retries) for wait in waits] == [(n + 1, count) for n in range(count)]


def test_repeats_wait_a_minute_at_most_unless_the_node_asks_for_longer():
    assert are_jittered(repeats(None, "overloaded"), [1000 * each for each in (1, 2, 4, 8, 16, 32, 60, 60, 60)])
    assert are_jittered(repeats(Retry(2, delay_ms=600_000), "transient"), [600_000] * 2)


@pytest.mark.parametrize(
    ("policy", "dialect", "reset_at", "earlier", "end"),
    [
        ({}, "wf", NOW + HOUR, [], NOW + HOUR),
        ({}, "wf", NOW - HOUR, [], NOW + 1),
        ({}, "wf", None, [], None),
        ({"fallback_delay_ms": 5000}, "wf", None, [], NOW + 5),
        ({"fallback_delay_ms": 5000}, "wf", NOW + HOUR, [], NOW + HOUR),
        ({"auto_resume": False}, "wf", NOW + HOUR, [], None),
        ({}, "archon", NOW + HOUR, [], None),
        ({"auto_resume": True}, "archon", NOW + HOUR, [], NOW + HOUR),
        ({"auto_resume": True}, "archon", NOW + HOUR, [NOW], None),
        ({}, "wf", NOW + HOUR, [NOW] * 4, NOW + HOUR),
        ({}, "wf", NOW + HOUR, [NOW] * 5, None),
        ({"max_attempts": 2}, "wf", NOW + HOUR, [NOW] * 2, None),
        ({}, "wf", NOW + 24 * HOUR, [], NOW + 24 * HOUR),
        ({}, "wf", NOW + HOUR, [NOW - 24 * HOUR, NOW], None),
    ],
)
def test_when_a_wait_for_quota_ends(policy, dialect, reset_at, earlier, end):
    assert end_of_quota_wait(QuotaPolicy(**policy), dialect, reset_at, NOW, earlier) == end


def compared(value, operator, right, is_lenient=False):
    return compare(Comparison(InputRef("x"), operator, right), lambda _: value, is_lenient)


@pytest.mark.parametrize(
    ("value", "operator", "right", "holds"),
    [
        (Output("10"), ">", "9", True),
        (Output(" 1e1\n"), "<=", "10", True),
        (-0.5, ">=", "0", False),
        (Output("1.0"), "==", "1", False),
        (True, "==", "true", True),
        ("a", "!=", "A", True),
        ("4", "<", Template((InputRef("x"), "0")), True),
        (NO_VALUE, "<", "1", None),
    ],
)
def test_equality_is_of_text_and_order_is_of_numbers(value, operator, right, holds):
    assert compared(value, operator, right) is holds


@pytest.mark.parametrize(("text", "lenient"), [("3 errors", True), ("many", None), ("", None), ("nan", None)])
def test_ordering_what_is_no_number_fails_the_node_except_in_archon(text, lenient):
    assert compared(Output(text), ">", "2", is_lenient=True) is lenient
    with pytest.raises(NodeError, match="is not one"):
        compared(Output(text), ">", "2")


def test_an_array_cannot_be_compared():
    with pytest.raises(NodeError, match="single values"):
        compared([1], "==", "[1]")


@pytest.mark.parametrize(
    ("clauses", "dialect", "cause"),
    [
        ("yes yes", "wf", None),
        ("yes no", "wf", "condition"),
        ("no | yes", "wf", None),
        ("no unreadable", "wf", "condition"),
        ("yes | unreadable", "wf", None),
        ("absent | no", "wf", "condition_parse_error"),
        ("absent | yes", "wf", None),
        ("absent | yes", "archon", "condition_parse_error"),
        ("", "archon", "condition_parse_error"),
    ],
)
def test_a_condition_holds_if_one_clause_does_and_reads_no_more_than_it_must(clauses, dialect, cause):
    values = {"yes": 1, "no": 0, "absent": NO_VALUE}
    names = [clause.split() for clause in clauses.split("|") if clause]
    parsed = tuple(tuple(Comparison(InputRef(name), ">", "0") for name in clause) for clause in names)
    skip = condition_skip(Condition(clauses, parsed, dialect), lambda ref: values[ref.name])
    assert (skip and skip.cause) == (cause and {"kind": cause, "expr": clauses})


@pytest.mark.parametrize(
    ("text", "is_given"),
    [
        ("Fixed.\r\n DONE \r\n", True),
        ("So <PROMISE> done </PROMISE>, then.", True),
        ("`code` <promise>DONE</promise>", True),
        ("I am not DONE", False),
        ("DONE\nor so I thought", False),
        ("<promise>NOT DONE</promise>", False),
        ("I will say `<promise>DONE</promise>` later.", False),
        ("~~~\n<promise>DONE</promise>\n~~~", False),
    ],
)
def test_a_signal_is_the_last_line_or_a_promise_outside_code(text, is_given):
    assert gives_signal(text, "DONE") is is_given


def test_signals_are_taken_out_of_text_but_not_out_of_code_or_structured_output():
    text = "Say `<promise>DONE</promise>`. <promise>DONE</promise> <end>DONE</end>"
    assert without_signals(Output(text), "DONE").text == "Say `<promise>DONE</promise>`."
    assert without_signals(Output(text, {"a": 1}), "DONE") == Output(text, {"a": 1})


def test_a_digest_is_of_canonical_json_since_stored_runs_hold_it():
    expected = hashlib.sha256(b'{"a":[1,null],"b":"\\u00e9"}').hexdigest()[:20]
    assert traces.digest({"b": "é", "a": (1, None)}) == expected


def test_traces_differ_by_what_was_added_removed_or_changed():
    recorded = {"same": "1", "changed": "1", "removed": "1"}
    assert traces.differences(recorded, {"same": "1", "changed": "2", "added": "1"}) == ["changed", "added", "removed"]
    assert traces.differences(recorded, dict(recorded)) == []
    assert traces.differences(None, {}) == [traces.UNTRACED]


@pytest.mark.parametrize(
    ("name", "node", "is_dependency", "is_check"),
    [
        ("result of build", "build", True, False),
        ("files of build", "build", True, False),
        ("$build.output.ok", "build", False, False),
        ("check $build.output", "build", False, True),
        ("check", None, False, True),
        ("checkout", None, False, False),
        ("$INPUTS.topic", None, False, False),
        ("$LOOP_PREV.build.output", None, False, False),
        ("$BASE_BRANCH", None, False, False),
    ],
)
def test_what_a_name_in_a_trace_stands_for(name, node, is_dependency, is_check):
    assert (traces.node_named(name), traces.is_dependency(name), traces.is_check(name)) == (
        node,
        is_dependency,
        is_check,
    )
