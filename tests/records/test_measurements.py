import pytest

from wf.records.measurements import NO_SPEND, finished_spend, reported, starting_spend, unavailable

START = starting_spend(True, False, None, True)


def test_the_start_says_why_each_value_is_missing():
    reasons = {key: measurement["reason"] for key, measurement in START.items()}
    assert reasons == {
        "tokens": "not_reported",
        "costUsd": "unsupported",
        "stopReason": "unknown",
        "numTurns": "not_reported",
    }
    assert dict.fromkeys(START, unavailable("not_applicable")) == NO_SPEND


def test_what_was_not_observed_keeps_its_reason():
    assert finished_spend(START, stop_reason="end_turn") == {**START, "stopReason": reported("end_turn")}
    assert START["stopReason"] == unavailable("unknown")


def test_zero_is_a_value_whatever_the_flag_said():
    done = finished_spend(START, tokens={"input": 0, "output": 0}, cost_usd=0, turns=0)
    assert [done[key]["value"] for key in ("tokens", "costUsd", "numTurns")] == [{"input": 0, "output": 0}, 0, 0]


@pytest.mark.parametrize("bad", [float("nan"), float("inf"), True, "3"])
def test_a_bad_number_spoils_only_its_own_field(bad):
    done = finished_spend(START, cost_usd=bad, cost_partial=True, turns=2)
    assert (done["costUsd"], done["numTurns"]) == (unavailable("invalid"), reported(2))
    assert finished_spend(START, turns=bad)["numTurns"] == unavailable("invalid")
    tokens = {"input": 1, "output": 1, "cacheRead": bad}
    assert finished_spend(START, tokens=tokens)["tokens"] == unavailable("invalid")


@pytest.mark.parametrize("tokens", [{}, {"input": 1}, {"input": 1, "output": 1, "cachePartial": 1}, [1, 2]])
def test_tokens_of_the_wrong_shape_are_invalid(tokens):
    assert finished_spend(START, tokens=tokens)["tokens"] == unavailable("invalid")


def test_tokens_keep_only_the_known_keys():
    tokens = {"input": 1, "output": 2, "cacheRead": None, "reasoning": 3, "cachePartial": True}
    assert finished_spend(START, tokens=tokens)["tokens"] == reported({"input": 1, "output": 2, "cachePartial": True})


def test_unknown_tokens_override_a_count():
    done = finished_spend(START, tokens={"input": 1, "output": 2}, tokens_unknown=True)
    assert done["tokens"] == unavailable("incomplete")


def test_a_partial_cost_is_marked():
    assert finished_spend(START, cost_usd=0.5, cost_partial=True)["costUsd"] == {**reported(0.5), "partial": True}
