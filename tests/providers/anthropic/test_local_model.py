"""A real model behind llama.cpp's server. Opt in with WF_TEST_LLAMA_URL=http://127.0.0.1:8089."""

import os

import pytest

URL = os.environ.get("WF_TEST_LLAMA_URL")
pytestmark = [pytest.mark.local_model, pytest.mark.skipif(not URL, reason="WF_TEST_LLAMA_URL is not set")]


@pytest.fixture
def local(agent):
    agent.env["ANTHROPIC_BASE_URL"] = URL
    return agent


@pytest.mark.parametrize("allowed_tools", [(), None], ids=["no tools", "all tools"])
def test_a_local_model_answers_and_its_session_continues(local, allowed_tools):
    fields = {
        "allowed_tools": allowed_tools,
        "system_prompt": "Answer in one sentence.",
        "settings": {"max_tokens": 400},
    }
    reply = local.call(prompt="What is the capital of France?", **fields)
    first = local.meter
    assert "Paris" in reply.text
    assert first.tokens["output"] > 0 and (first.stop_reason, first.tokens_unknown) == ("end_turn", False)

    assert "Rome" in local.call(prompt="And what is the capital of Italy?", session=reply.session, **fields).text
    assert local.meter.tokens["input"] > first.tokens["input"]
