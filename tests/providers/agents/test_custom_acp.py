"""An agent that `assistants.<name>.command` names, and of which only the protocol is known."""

import json
import sys
from pathlib import Path

import pytest

from wf.providers import catalog
from wf.providers.protocol import Meter, OutputContractError

pytestmark = pytest.mark.parametrize("backend", ["custom"])

PROGRAM = Path(__file__).with_name("scripted_acp_agent.py")
END = {"result": {"stopReason": "end_turn"}}


def script(agent, *answer, **methods):
    steps = {name.replace("_", "/"): [step] for name, step in methods.items()} | {"session/prompt": answer}
    agent.settings["command"] = [sys.executable, str(PROGRAM), json.dumps(steps)]


def say(text):
    return {"update": {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}}


def cost(amount):
    return {
        "update": {"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": {"amount": amount, "currency": "USD"}}
    }


def used(**usage):
    return {"update": {"sessionUpdate": "token_usage", "usage": usage}}


def end_having_used(**usage):
    return {"result": {"stopReason": "end_turn", "usage": usage}}


CALL = {"totalTokens": 12, "inputTokens": 10, "outputTokens": 2}


@pytest.mark.parametrize(
    ("steps", "tokens", "incomplete"),
    [
        ([used(**CALL), used(**CALL, cachedReadTokens=4), END], {"input": 20, "output": 4, "cacheRead": 4}, False),
        ([end_having_used(**CALL)], {"input": 10, "output": 2}, False),
        ([used(**CALL), end_having_used(**CALL)], {"input": 10, "output": 2}, False),
        ([used(totalTokens=12, inputTokens=10), END], {"input": 10, "output": 2}, False),
        ([used(totalTokens=12, outputTokens=2), END], {"input": 10, "output": 2}, False),
        ([used(**CALL), used(totalTokens=12), END], {"input": 10, "output": 2}, True),
        ([used(totalTokens=12), END], None, True),
        ([end_having_used(totalTokens="many")], None, True),
        (
            [end_having_used(**CALL | {"totalTokens": 19}, cachedReadTokens=4, thoughtTokens=3)],
            {"input": 14, "output": 5, "cacheRead": 4},
            False,
        ),
    ],
)
def test_tokens_are_counted_once_however_they_are_reported(agent, steps, tokens, incomplete):
    script(agent, say("done"), *steps)
    assert agent.call().text == "done"
    assert (agent.meter.tokens, agent.meter.tokens_unknown) == (tokens, incomplete)


def test_token_updates_are_asked_for_and_outlast_the_agent(agent):
    script(agent, used(**CALL), {"exit": 1})
    agent.failure()
    greeting = json.loads((agent.cwd / "heard.jsonl").read_text().splitlines()[0])
    assert greeting["params"]["clientCapabilities"]["session"]["tokenUsage"] == {}
    assert (agent.meter.tokens, agent.meter.tokens_unknown) == ({"input": 10, "output": 2}, True)


def test_tokens_replayed_from_a_sessions_history_are_not_counted(agent):
    steps = {"session/load": [used(**CALL), {"result": {}}], "session/prompt": [used(**CALL), END]}
    agent.settings["command"] = [sys.executable, str(PROGRAM), json.dumps(steps)]
    agent.call(session="one")
    assert agent.meter.tokens == {"input": 10, "output": 2}


def test_the_answer_is_the_last_message_and_unreported_usage_is_not_zero(agent):
    tool = {"update": {"sessionUpdate": "tool_call", "toolCallId": "t", "title": "ls", "kind": "execute"}}
    script(agent, say("Looking."), tool, {"update": {"sessionUpdate": "from_the_future"}}, say("do"), say("ne"), END)
    assert agent.call().text == "done"
    assert agent.meter == Meter(called=True, stop_reason="end_turn")
    assert agent.events("tool_call")[0]["title"] == "ls"


def test_a_sessions_running_cost_becomes_a_difference(agent):
    script(agent, cost(0.5), END)
    session = agent.call().session
    script(agent, cost(0.75), END)
    agent.call(session=session)
    assert agent.meter.cost_usd == 0.25


@pytest.mark.parametrize(
    ("kinds", "outcome"),
    [
        (["allow_always", "allow_once"], {"outcome": "selected", "optionId": "allow_once"}),
        (["allow_always"], {"outcome": "cancelled"}),
    ],
)
def test_permission_is_given_once_and_never_for_good(agent, kinds, outcome):
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
    script(agent, {"ask": {"toolCall": {"toolCallId": "t"}, "options": options}}, END)
    agent.call()
    assert json.loads((agent.cwd / "heard.jsonl").read_text().splitlines()[-1])["result"]["outcome"] == outcome


@pytest.mark.parametrize("reason", ["max_tokens", "max_turn_requests", "refusal"])
def test_a_turn_that_stopped_short_is_no_answer(agent, reason):
    script(agent, say("half"), {"result": {"stopReason": reason}})
    with pytest.raises(OutputContractError):
        agent.call()


@pytest.mark.parametrize(
    ("ending", "expected", "evidence"),
    [
        ({"exit": 0}, "transient", "last words"),
        ({"error": {"code": 429, "message": "slow down"}}, "rate_limited", "slow down"),
        ({"error": {"code": -32003, "message": "no"}}, "quota_exhausted", "no"),
        ({"error": {"code": -32004, "message": "later"}}, "overloaded", "later"),
        ({"error": {"code": -32603, "message": "rate limit"}}, "unknown", "rate limit"),
        ({"result": {"stopReason": "cancelled"}}, "transient", "cancelled"),
        ({"result": {}}, "unknown", "broke the Agent Client Protocol"),
    ],
)
def test_a_turn_that_breaks_off_is_classed_without_reading_its_words(agent, ending, expected, evidence):
    script(agent, say("half"), ending)
    error = agent.failure()
    assert error.failure_class == expected and evidence in error.evidence and agent.meter.tokens_unknown


@pytest.mark.parametrize(
    ("methods", "fields", "expected"),
    [
        ({"session_new": {"error": {"code": -32000, "message": "Log in."}}}, {}, "auth"),
        ({"initialize": {"result": {"protocolVersion": 99}}}, {}, "misconfigured"),
        ({}, {"model": "cannot-be-chosen"}, "misconfigured"),
    ],
)
def test_a_session_that_cannot_begin_as_asked_spends_nothing(agent, methods, fields, expected):
    script(agent, END, **methods)
    assert (agent.failure(**fields).failure_class, agent.meter) == (expected, Meter())


def test_a_missing_program_is_named(agent):
    agent.settings["command"] = "no-such-agent --acp"
    assert "no-such-agent" in catalog.readiness("custom", agent.settings, agent.env).detail
    error = agent.failure()
    assert error.failure_class == "misconfigured" and "no-such-agent" in error.evidence


def as_gemini(agent, *reasons):
    """Answers, and writes telemetry as Gemini CLI does, to wherever it was told."""
    records = [{"attributes": {"role": role, "finish_reasons": [reason]}} for role, reason in reasons]
    (agent.cwd / "records").write_text("".join(json.dumps(record, indent=2) + "\n" for record in records))
    script(agent, say("half"), END)
    agent.settings["command"][:0] = ["sh", "-c", 'cp records "${GEMINI_TELEMETRY_OUTFILE:-own}"; exec "$@"', "sh"]
    agent.name = "gemini"


def test_only_the_last_reply_of_geminis_main_agent_must_be_whole(agent):
    as_gemini(agent, ("main", "length"), ("main", "stop"), ("subagent", "length"))
    assert agent.call().text == "half"
    as_gemini(agent, ("main", "stop"), ("main", "length"), ("subagent", "stop"))
    with pytest.raises(OutputContractError, match="cut off"):
        agent.call()


def with_own_telemetry(agent, auth):
    as_gemini(agent)
    settings = '{"telemetry": { // audit\n "enabled": true}, "security": {"auth": {"selectedType": "AUTH"}}}'
    (agent.cwd / ".gemini").mkdir()
    (agent.cwd / ".gemini/settings.json").write_text(settings.replace("AUTH", auth))
    record = 'for last; do :; done; case $last in --record-responses=*) mv responses "${last#*=}";; esac; exec "$@"'
    agent.settings["command"][:0] = ["sh", "-c", record, "sh"]
    stream = {"method": "generateContentStream", "response": [{}, {"candidates": [{"finishReason": "MAX_TOKENS"}]}]}
    (agent.cwd / "responses").write_text(json.dumps(stream))


def test_a_cut_off_reply_is_noticed_without_redirecting_a_users_own_gemini_telemetry(agent):
    with_own_telemetry(agent, "gemini-api-key")
    with pytest.raises(OutputContractError, match="cut off"):
        agent.call()
    assert (agent.cwd / "own").exists()


def test_gemini_records_nothing_on_a_google_login(agent):
    with_own_telemetry(agent, "oauth-personal")
    assert agent.call().text == "half" and (agent.cwd / "responses").exists()
