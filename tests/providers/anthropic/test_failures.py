import json
import socket
import time
from email.utils import formatdate

import pytest

from tests.providers.anthropic.harness import DONE, bash, frames, text, use
from wf.providers.catalog import ANTHROPIC
from wf.providers.protocol import Meter, ProviderError

FALLBACK = {"fallbackModel": "haiku"}


def failure(agent, *script, **fields):
    with pytest.raises(ProviderError) as caught:
        agent.call(*script, **fields)
    return caught.value


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (400, "misconfigured"),
        (401, "auth"),
        (402, "quota_exhausted"),
        (403, "auth"),
        (404, "misconfigured"),
        (413, "misconfigured"),
        (429, "rate_limited"),
        (500, "transient"),
        (529, "overloaded"),
    ],
)
def test_a_refused_request_is_classed_not_retried_and_spends_nothing(agent, status, expected):
    error = failure(agent, {"status": status, "message": "rate limit overloaded, bad key", "repeat": True})
    assert error.failure_class == expected and "bad key" in error.evidence
    assert (len(agent.bodies), agent.meter) == (1, Meter(called=True))


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"retry-after": "2"}, 2000),
        ({"retry-after-ms": "150", "retry-after": "1"}, 150),
        ({"retry-after": "inf"}, None),
    ],
)
def test_retry_after_is_passed_on(agent, headers, expected):
    assert failure(agent, {"status": 429, "headers": headers}).retry_after_ms == expected


def test_retry_after_may_be_a_date(agent):
    headers = {"retry-after": formatdate(time.time() + 3600, usegmt=True)}
    assert 3_400_000 < failure(agent, {"status": 429, "headers": headers}).retry_after_ms <= 3_600_000


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (400, {"type": "billing_error"}),
        (429, {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}),
    ],
)
def test_spent_credit_is_not_something_to_wait_out(raw_agent, status, error):
    step = status, "application/json", json.dumps({"type": "error", "error": error})
    assert failure(raw_agent, step).failure_class == "quota_exhausted"


@pytest.mark.parametrize("scope", ["", "workspace "])
def test_a_spend_limit_that_the_user_set_is_a_spent_quota(agent, scope):
    message = f"You have reached your specified {scope}API usage limits. "
    message += "You will regain access on 2027-01-01 at 00:00 UTC."
    error = failure(agent, {"status": 400, "message": message})
    assert (error.failure_class, error.reset_at) == ("quota_exhausted", "2027-01-01T00:00:00.000Z")


def test_a_refusal_after_a_turn_keeps_that_turns_tokens_known(agent):
    failure(agent, use("Bash", command="true"), {"status": 429})
    assert (agent.meter.tokens["input"], agent.meter.tokens_unknown) == (1000, False)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ({"stream_error": 529}, "overloaded"),
        ({"stream_error": 429}, "rate_limited"),
        ({"stream_error": 500}, "transient"),
        ({"cut": True}, "transient"),
        ({"status": 504}, "transient"),
    ],
)
def test_a_reply_that_breaks_off_leaves_tokens_unknown(agent, step, expected):
    assert failure(agent, {"text": "par"} | step).failure_class == expected
    assert agent.meter.tokens_unknown


@pytest.mark.parametrize("kept", range(6))
def test_a_stream_that_closes_cleanly_but_early_is_no_answer(raw_agent, kept):
    assert failure(raw_agent, frames(text("done"))[:kept]).failure_class == "transient"
    assert raw_agent.meter.tokens_unknown


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ((200, "text/html", "<p>Sign in</p>"), "misconfigured"),
        ((502, "text/html", "<p>Bad gateway</p>"), "transient"),
        ((200, "text/event-stream", "event: message_start\ndata: {oops\n\n"), "transient"),
        ((200, "text/event-stream", "event: message_start\ndata: []\n\n"), "transient"),
    ],
)
def test_a_server_that_is_not_the_api_gives_a_typed_failure(raw_agent, step, expected):
    assert failure(raw_agent, step).failure_class == expected


@pytest.mark.parametrize("key", ["id", "name"])
@pytest.mark.parametrize("given", [(), (None,), ("",), ([1],)])
def test_a_tool_call_that_cannot_be_answered_is_not_run(raw_agent, key, given):
    call = bash("call-1", '{"command": "touch ran"}')
    del call[0][key]
    if given:
        call[0][key] = given[0]
    error = failure(raw_agent, frames(call, stop_reason="tool_use"))
    assert error.failure_class == "transient" and key in error.evidence
    assert not (raw_agent.cwd / "ran").exists()


@pytest.mark.parametrize("step", [frames([{"type": "text", "text": 5}]), frames(text("x"), stop_reason={"a": 1})])
def test_a_field_of_the_wrong_type_is_a_typed_failure(raw_agent, step):
    assert failure(raw_agent, step).failure_class == "transient"


def test_a_text_block_without_text_is_empty(raw_agent):
    assert raw_agent.call(frames([{"type": "text"}], [{"type": "text", "text": None}], text("done"))).text == "done"


@pytest.mark.parametrize(
    ("final", "tokens", "unknown"),
    [
        ({"input_tokens": 0, "output_tokens": 3}, (7, 3), False),
        ({"input_tokens": -5, "output_tokens": 3}, (7, 3), False),
        ({"input_tokens": 9, "output_tokens": 1}, (9, 1), False),
        ({"input_tokens": 2, "cache_read_input_tokens": 5, "output_tokens": 3}, (7, 3), False),
        ({"input_tokens": 0, "output_tokens": 0}, (7, 1), True),
        ({"output_tokens": None}, (7, 1), True),
        (None, (7, 1), True),
    ],
)
def test_a_total_never_falls_and_is_incomplete_without_the_final_count(raw_agent, final, tokens, unknown):
    step = frames(text("done"))
    step[-2]["usage"] = final
    assert raw_agent.call(step).text == "done"
    meter = raw_agent.meter
    assert ((meter.tokens["input"], meter.tokens["output"]), meter.tokens_unknown) == (tokens, unknown)


def test_cancelling_a_request_leaves_tokens_unknown(agent):
    agent.cancel_when(lambda: agent.server.requests, {"silent": True})
    assert agent.meter == Meter(called=True, tokens_unknown=True)


def test_a_server_that_is_down_spends_nothing(agent):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        agent.env["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        error = failure(agent)
    assert (error.failure_class, agent.meter) == ("transient", Meter())
    assert "cannot connect to 127.0.0.1" in error.evidence


@pytest.mark.parametrize(
    ("variable", "value", "expected"),
    [
        ("ANTHROPIC_API_KEY", "", "auth"),
        ("ANTHROPIC_API_KEY", "secret\nkey", "auth"),
        ("ANTHROPIC_BASE_URL", "no-scheme", "misconfigured"),
    ],
)
def test_a_bad_variable_is_named(agent, variable, value, expected):
    agent.env[variable] = value
    error = failure(agent)
    assert (error.failure_class, agent.meter) == (expected, Meter())
    assert variable in error.evidence and "secret" not in error.evidence


@pytest.mark.parametrize("step", [{"status": 529}, {"status": 404}, {"text": "par", "stream_error": 529}])
def test_the_fallback_model_takes_over_for_the_rest_of_the_call(agent, step):
    assert agent.call(step, use("Bash", command="true"), DONE, model="big", options=FALLBACK).text == "done"
    haiku = ANTHROPIC.models["haiku"]
    assert [body["model"] for body in agent.bodies] == ["big", haiku, haiku]
    assert (agent.meter.model, agent.meter.tokens_unknown) == (haiku, "stream_error" in step)
    assert agent.events("warning")[0]["code"] == "fallback_model"


@pytest.mark.parametrize(("status", "requests"), [(529, 2), (429, 1), (401, 1)])
def test_the_fallback_model_is_tried_once_and_only_when_it_could_help(agent, status, requests):
    failure(agent, {"status": status, "repeat": True}, options=FALLBACK)
    assert len(agent.bodies) == requests
