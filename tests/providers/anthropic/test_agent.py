import json

import pytest

from tests.providers.anthropic.harness import DONE, bash, frames, text, use
from wf.providers.catalog import ANTHROPIC
from wf.providers.protocol import Meter, OutputContractError, ProviderError


def test_a_tool_runs_and_every_request_is_metered(agent):
    cached = {"input_tokens": 10, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 90}
    reply = agent.call(use("Bash", command="echo made > made") | {"text": "Working."}, DONE | {"usage": cached})
    assert (reply.text, (agent.cwd / "made").read_text()) == ("done", "made\n")
    tokens = {"input": 2000, "output": 200, "cacheRead": 900, "cacheWrite": 90}
    assert agent.meter == Meter(True, tokens, stop_reason="end_turn", turns=2, model=ANTHROPIC.models["medium"])
    kinds = [event["type"] for event in agent.emitted if event]
    assert kinds == ["agent_message_chunk", "tool_call", "tool_call_update", "agent_message_chunk"]
    assert reply.session not in json.dumps(agent.emitted)


def test_a_plain_request_uses_no_optional_feature(agent):
    agent.call(DONE)
    assert set(agent.bodies[0]) == {"model", "messages", "max_tokens", "system", "tools", "stream"}
    assert "anthropic-beta" not in agent.server.requests[0]["headers"]


def test_the_key_and_url_are_the_calls_own(agent, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-runners")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{agent.server.url}/elsewhere")
    agent.env["ANTHROPIC_API_KEY"] = "the-calls\r\n"
    agent.call(DONE)
    (request,) = agent.server.requests
    assert request["path"] == "/v1/messages"
    assert "the-calls" in str(request["headers"]) and "the-runners" not in str(request["headers"])


def test_the_cache_mark_moves_to_the_newest_input(agent):
    agent.call(*[use("Bash", command="true")] * 5, DONE)
    last = agent.bodies[-1]
    assert "cache_control" in last["system"][0] and "cache_control" in last["messages"][-1]["content"][-1]
    assert json.dumps(last).count("cache_control") == 2


def test_options_reach_the_request(agent):
    options = {"betas": ["a-1", "b-2"], "thinking": "enabled"}
    agent.call(DONE, model="opus", effort="high", system_prompt="Be brief.", system_context="Step 2.", options=options)
    body = agent.bodies[0]
    assert body["model"] == ANTHROPIC.models["opus"]
    assert (body["output_config"], body["thinking"]) == ({"effort": "high"}, {"type": "adaptive"})
    assert body["system"][0]["text"].startswith("Be brief.") and body["system"][0]["text"].endswith("Step 2.")
    assert agent.server.requests[0]["headers"]["anthropic-beta"] == "a-1,b-2"


def budget(tokens):
    return {"type": "enabled", "budget_tokens": tokens}


ADAPTIVE, DISABLED = {"type": "adaptive"}, {"type": "disabled"}


@pytest.mark.parametrize(
    ("name", "asked", "effort", "sent", "max_tokens"),
    [
        ("sonnet", DISABLED, None, ADAPTIVE, 128_000),
        ("sonnet", budget(5000), None, ADAPTIVE, 128_000),
        ("haiku", DISABLED, "high", DISABLED, 128_000),
        ("haiku", DISABLED, "max", ADAPTIVE, 128_000),
        ("claude-sonnet-5-5", DISABLED, None, {"type": "between_tools"}, 128_000),
        ("us.anthropic.claude-opus-4-7-v1", DISABLED, None, DISABLED, 128_000),
        ("claude-sonnet-4-6", ADAPTIVE, None, ADAPTIVE, 64_000),
        ("claude-sonnet-4-6", budget(90_000), None, budget(56_000), 64_000),
        ("claude-haiku-4-5-20251001", ADAPTIVE, None, budget(16_000), 64_000),
        ("claude-opus-4-20250514", budget(5000), None, budget(5000), 32_000),
        ("local", budget(40_000), None, budget(40_000), 48_000),
    ],
)
def test_each_model_gets_the_thinking_and_the_room_that_it_takes(agent, name, asked, effort, sent, max_tokens):
    agent.call(DONE, model=name, effort=effort, options={"thinking": asked})
    assert (agent.bodies[0]["thinking"], agent.bodies[0]["max_tokens"]) == (sent, max_tokens)
    assert bool(agent.events("warning")) == (sent == ADAPTIVE != asked)


def test_the_fallback_model_gets_its_own_thinking(agent):
    agent.call({"status": 529}, DONE, options={"thinking": "adaptive", "fallbackModel": "claude-haiku-4-5"})
    assert [body["thinking"]["type"] for body in agent.bodies] == ["adaptive", "enabled"]


@pytest.mark.parametrize(
    "fields",
    [{"options": {"thinking": "hard"}}, {"options": {"betas": ["a\nb: c"]}}, {"settings": {"max_tokens": "x"}}],
)
def test_a_bad_option_fails_before_any_request(agent, fields):
    with pytest.raises(ProviderError) as caught:
        agent.call(DONE, **fields)
    assert (caught.value.failure_class, agent.meter) == ("misconfigured", Meter())


def test_max_turns_allows_that_many_and_runs_no_tool_whose_result_nobody_reads(agent):
    script = use("Bash", command="touch one"), use("Bash", command="touch two"), DONE
    with pytest.raises(OutputContractError, match="max_turns"):
        agent.call(*script, max_turns=2)
    assert [path.name for path in agent.cwd.iterdir()] == ["one"] and agent.meter.turns == 2
    assert agent.call(*script, max_turns=3).text == "done"


@pytest.mark.parametrize(
    ("reason", "failure"),
    [
        ("max_tokens", OutputContractError),
        ("refusal", OutputContractError),
        ("model_context_window_exceeded", OutputContractError),
        ("schema_enforcement_failed", OutputContractError),
        ("server_timeout", ProviderError),
        ("something_new", ProviderError),
        (None, ProviderError),
    ],
)
def test_a_turn_that_ends_badly_is_no_answer_and_runs_no_tool(agent, reason, failure):
    with pytest.raises(failure):
        agent.call(use("Bash", command="touch ran") | {"text": "All done", "stop_reason": reason}, DONE)
    assert not (agent.cwd / "ran").exists()
    assert (agent.meter.tokens["output"], agent.meter.tokens_unknown) == (100, False)
    assert agent.meter.stop_reason == (None if reason == "server_timeout" else reason)


def test_a_paused_turn_is_sent_back_but_not_forever(agent):
    paused = {"text": "wait", "stop_reason": "pause_turn"}
    assert agent.call(paused, DONE).text == "done"
    assert agent.bodies[1]["messages"][-1] == {"role": "assistant", "content": [{"type": "text", "text": "wait"}]}
    with pytest.raises(OutputContractError, match="paused"):
        agent.call(paused | {"repeat": True})


def test_an_empty_reply_is_not_replaced_by_earlier_text(agent):
    assert agent.call(use("Bash", command="true") | {"text": "Let me see."}, {}).text == ""


def test_stopping_for_a_tool_without_naming_one_is_no_answer(agent):
    with pytest.raises(ProviderError, match="named none"):
        agent.call({"text": "I will run it.", "stop_reason": "tool_use"})


def test_several_tools_run_in_order_and_half_written_input_does_not(raw_agent):
    calls = [
        bash("a", '{"command": "echo 1 > n"}'),
        bash("b", '{"command": "rm n", "ti'),
        bash("c", '{"command":"cat n"}'),
    ]
    raw_agent.call(frames(*calls, stop_reason="tool_use"), frames(text("done")))
    results = raw_agent.results()
    assert [(result["tool_use_id"], result["is_error"]) for result in results] == [
        ("a", False),
        ("b", True),
        ("c", False),
    ]
    assert results[2]["content"][0]["text"] == "1\n"


def test_a_block_marked_incomplete_is_left_out(raw_agent):
    events = frames(text("done"), bash("a", '{"command": "touch ran"}'))
    events[-3]["incomplete"] = True
    assert raw_agent.call(events).text == "done" and not (raw_agent.cwd / "ran").exists()


def test_thinking_is_shown_and_sent_back_within_the_call_only(raw_agent):
    thinking = [
        {"type": "thinking", "thinking": ""},
        {"type": "thinking_delta", "thinking": "Hm."},
        {"type": "signature_delta", "signature": "signed"},
    ]
    first = frames(thinking, text("\n"), bash("a", '{"command": "true"}'), stop_reason="tool_use")
    reply = raw_agent.call(first, frames(text("done")))
    assert raw_agent.events("agent_thought_chunk") == [{"type": "agent_thought_chunk", "text": "Hm."}]
    sent = raw_agent.bodies[1]["messages"][1]["content"]
    assert sent[0] == {"type": "thinking", "thinking": "Hm.", "signature": "signed"} and sent[1]["type"] == "tool_use"
    raw_agent.call(frames(text("more")), session=reply.session)
    assert "signed" not in json.dumps(raw_agent.bodies)


@pytest.mark.parametrize(("place", "counts"), [(0, False), (1, False), (2, True), (3, False), (4, False)])
def test_a_ping_is_progress_only_while_the_model_thinks(raw_agent, place, counts):
    events = frames([{"type": "thinking", "thinking": ""}], text("done"))
    raw_agent.call(events[:place] + [{"type": "ping"}] * 50 + events[place:])
    assert (raw_agent.emitted.count(None) > 50) == counts


def test_counts_that_a_server_leaves_out_are_not_zero(raw_agent):
    events = frames(text("done"))
    raw_agent.call(events)
    assert raw_agent.meter.tokens == {"input": 7, "output": 3}
    del events[0]["message"]["usage"], events[-2]["usage"]
    raw_agent.call(events)
    assert raw_agent.meter.tokens is None


def test_half_a_character_is_replaced_wherever_it_comes_from(agent):
    reply = agent.call(use("Bash", command="echo \ud83d"), {"text": "a\ud83d"}, prompt="caf\udce9")
    assert reply.text == "a\ufffd" and agent.results()[0]["content"][0]["text"] == "\ufffd\n"
