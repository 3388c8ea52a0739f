import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.records.samples import BASH, FAILED, STARTED, cache_event, event, row, spend
from wf.records.events import cost_scope
from wf.records.measurements import NO_SPEND, is_unpriced, reported, starting_spend, unavailable
from wf.records.totals import RunTotals, Tally

INSTANCE = {"node": {"kind": "compose_fan_out_instance", "id": "each"}, "accounting": "instance"}
UNKNOWN_TOKENS = {
    "total_tokens_unknown": True,
    "total_tokens_in": None,
    "total_tokens_out": None,
    "total_cache_read_tokens": None,
    "total_cache_write_tokens": None,
    "total_cache_partial": None,
}


def fold(*events):
    totals = RunTotals()
    for each in events:
        totals.apply(each)
    return totals


def total(cost, tokens_in, tokens_out):
    return {
        "total_cost_usd": pytest.approx(cost, abs=1e-9),
        "total_tokens_in": tokens_in,
        "total_tokens_out": tokens_out,
    }


def tally(*spends):
    summed = Tally()
    for each in spends:
        summed.add_spend(each)
    return summed


def test_retry_and_resume():
    assert fold(
        row("fix", FAILED, spend=spend(0.10, (100, 20))),
        row("fix", spend=spend(0.25, (200, 50))),
        row("note", FAILED, spend=spend(0, (10, 0))),
        cache_event("fix", "replayed", {"text": "done"}),
        row("note", spend=spend(0.05, (40, 10))),
    ).metadata() == total(0.40, 350, 80)


def test_restatements():
    assert fold(
        row("g.edit", spend=spend(0.20, (300, 30))),
        row("g.edit", spend=spend(0.30, (500, 70))),
        row("g", node={"id": "g", "kind": "loop_group"}, accounting="aggregate", spend=spend(0.50, (800, 100))),
        row("audit", spend=spend(0.10, (50, 5))),
        row("audit", FAILED, accounting="amendment", spend=spend(0.10, (50, 5))),
    ).metadata() == total(0.60, 850, 105)


def test_instances():
    assert fold(
        row("S__a__x", spend=spend(0.10, (100, 10))),
        row("S__a", spend=spend(0.35, (400, 40)), **INSTANCE),
        row("S__b__x", spend=spend(0.20, (150, 15))),
    ).metadata() == total(0.55, 550, 55)


def test_unknown_tokens():
    assert fold(
        row("a", spend=spend(0.20, (100, 10))),
        row("b", FAILED, spend=spend(0.05, tokens_unknown=True)),
        row("b", spend=spend(0.10, (80, 8))),
    ).metadata() == {"total_cost_usd": pytest.approx(0.35, abs=1e-9), **UNKNOWN_TOKENS}


def test_omissions():
    assert fold(
        row("a", spend=spend(None, {"input": 100, "output": 10, "cacheRead": 60})),
        row("b", spend=spend(None, (50, 5))),
        row("c", node=BASH),
    ).metadata() == {
        "total_tokens_in": 150,
        "total_tokens_out": 15,
        "total_cache_read_tokens": 60,
        "total_cache_partial": True,
    }


def test_legacy_rows():
    totals = fold(
        event("node_completed", "a", {"cost_usd": 0.15, "tokens": {"input": "x"}}),
        event("node_completed", "g", {"cost_usd": 0.15, "aggregate": True}),
        event("node_completed", "b", {"cost_usd": "free", "tokens": {"input": 20, "output": 2}}),
    )
    assert totals.metadata() == total(0.15, 20, 2) | {"total_cost_partial": True}
    assert [warning.partition(":")[0] for warning in totals.warnings] == ["a", "b"]


def test_a_bad_cache_axis_loses_only_itself():
    totals = fold(event("node_failed", "a", {"tokens": {"input": 2, "output": 1, "cacheRead": "x", "cacheWrite": 0}}))
    assert totals.metadata() == {"total_tokens_in": 2, "total_tokens_out": 1, "total_cache_write_tokens": 0}
    assert len(totals.warnings) == 1


def test_only_rows_with_spend_change_the_total():
    totals = RunTotals()
    assert not any(
        map(totals.apply, [row(node=BASH), row("a", STARTED, spend=spend(1)), event("node_failed", "a", "{")])
    )
    assert totals.metadata() == {}
    assert totals.apply(event("node_deferred_usage", "a", {"accounting": "node", "cost_usd": 0}))
    assert totals.metadata() == {"total_cost_usd": 0}


@pytest.mark.parametrize(
    ("data", "scope"),
    [
        ({}, "own"),
        ({"accounting": "node", "aggregate": True}, "own"),
        ({"accounting": "amendment"}, "total"),
        ({"accounting": ["bad"], "aggregate": True}, "total"),
        ({"aggregate": 1}, "own"),
    ],
)
def test_cost_scope(data, scope):
    assert cost_scope(data) == scope


counts = st.integers(0, 10**6)
token_counts = st.fixed_dictionaries(
    {"input": counts, "output": counts},
    optional={"cacheRead": counts, "cacheWrite": counts, "cachePartial": st.just(True), "total": counts},
)
spends = st.builds(
    spend,
    st.none() | st.floats(0, 100),
    st.none() | token_counts,
    tokens_unknown=st.sampled_from([False] * 7 + [True]),
    cost_partial=st.booleans(),
)
paths = st.sampled_from(["S__a", "S__a__x", "S__a-1", "S__a-1__x", "S__a__T__b", "S__a__T__b__y", "S__a_", "S__a___x"])
roles = st.sampled_from([{}, {}, INSTANCE, {"accounting": "aggregate"}, {"lifecycle": FAILED}, {"lifecycle": STARTED}])
logs = st.lists(st.builds(lambda path, role, used: row(path, spend=used, **role), paths, roles, spends), max_size=12)


def naive_total(events):
    """Keeps every contribution, and sums them once at the end."""
    kept = []
    for each in events:
        path, data = each["step_name"], each["data"]
        if data["accounting"] == "instance":
            kept = [(inner, rest) for inner, rest in kept if not inner.startswith(f"{path}__")]
        if each["event_type"] != "node_started" and data["accounting"] != "aggregate":
            kept.append((path, data))
    rows = [data for _, data in kept]
    costs = [data["cost_usd"] for data in rows if "cost_usd" in data]
    expected = {"total_cost_usd": math.fsum(costs)} if costs else {}
    if costs and any(is_unpriced(data["spend"]) for data in rows):
        expected["total_cost_partial"] = True
    if any(data["spend"]["tokens"] == unavailable("incomplete") for data in rows):
        return expected | UNKNOWN_TOKENS
    tokens = [data["tokens"] for data in rows if "tokens" in data]
    names = {
        "input": "tokens_in",
        "output": "tokens_out",
        "cacheRead": "cache_read_tokens",
        "cacheWrite": "cache_write_tokens",
    }
    for axis, name in names.items():
        if any(axis in each for each in tokens):
            expected[f"total_{name}"] = sum(each.get(axis, 0) for each in tokens)
            if axis.startswith("cache") and any(axis not in each or "cachePartial" in each for each in tokens):
                expected["total_cache_partial"] = True
    return expected


@given(logs)
def test_the_running_total_always_equals_a_naive_fold(events):
    totals = RunTotals()
    for seen, each in enumerate(events, 1):
        before = totals.metadata()
        changed = totals.apply(each)
        assert totals.metadata() == naive_total(events[:seen])
        assert changed or totals.metadata() == before


@given(st.lists(spends, max_size=4), st.lists(spends, max_size=4))
def test_tallies_add_up_to_the_run_total(first, second):
    summed = tally(*first)
    summed.add(tally(*second))
    expected = naive_total([row(spend=each) for each in first + second])
    assert summed.to_metadata() == pytest.approx(expected)
    assert Tally.from_metadata(summed.to_metadata()).to_metadata() == summed.to_metadata()


def test_a_tally_becomes_a_spend_group():
    cached = {"input": 5, "output": 1, "cacheRead": 4, "total": 6}
    summed = tally(spend(1, cached, turns=2, stop_reason="max_tokens", cost_partial=True), spend(2, (5, 1), turns=3))
    assert summed.to_spend() == {
        "tokens": reported({"input": 10, "output": 2, "cacheRead": 4, "cachePartial": True}),
        "costUsd": {**reported(3), "partial": True},
        "stopReason": reported("max_tokens"),
        "numTurns": reported(5),
    }


def test_an_empty_tally_reports_nothing():
    start = starting_spend(True, False, None, True)
    assert (tally(NO_SPEND).to_spend(start), Tally().to_spend(), Tally().to_metadata()) == (start, NO_SPEND, {})


def test_a_child_total_less_what_was_recorded():
    child = Tally.from_metadata({"total_cost_usd": 1, "total_tokens_in": 100, "total_tokens_out": 10})
    rest = child.minus(tally(spend(0.25, (40, 20))))
    assert rest.to_metadata() == total(0.75, 60, 0)
    assert child.minus(Tally()).to_metadata() == child.to_metadata() == total(1, 100, 10)
    assert Tally().minus(child).to_metadata() == {}


def test_unknown_tokens_survive_subtraction():
    known, unknown = tally(spend(1, (5, 5))), Tally.from_metadata({"total_cost_usd": 3, **UNKNOWN_TOKENS})
    assert unknown.minus(known).to_spend() == {**NO_SPEND, "tokens": unavailable("incomplete"), "costUsd": reported(2)}
    assert known.minus(unknown).to_metadata() == {"total_cost_usd": 0, **UNKNOWN_TOKENS}
