"""The agent keys that several back ends honour, each in its own way."""

import sys
from pathlib import Path

import pytest

from tests.providers.agents.backends import chosen
from tests.providers.agents.harness import DONE
from wf.providers.catalog import BUILT_IN

MCP_SERVER = Path(__file__).parents[1] / "anthropic" / "mcp_server.py"


def honouring(key, *usual):
    return pytest.mark.parametrize("backend", [name for name in chosen(*usual) if key in BUILT_IN[name].options])


@honouring("systemPrompt", "claude", "codex", "pi")
def test_the_model_effort_and_system_prompt_reach_the_request(agent):
    model, effort = {
        "codex": ("gpt-6-luna", "high"),
        "gemini": ("gemini-2.5-pro", None),
        "pi": ("anthropic/claude-opus-4-6", "high"),
        "opencode": ("anthropic/claude-opus-4-6", "high"),
    }.get(agent.name, ("claude-opus-4-6", "high"))
    agent.call(DONE, model=model, effort=effort, system_prompt="Be a pirate.", system_context="Mind the gap.")
    assert "Be a pirate." in agent.sent() and "Mind the gap." in agent.sent()
    assert model.rpartition("/")[2] in agent.bodies[0].get("model", agent.server.requests[0]["path"])
    assert effort is None or '"effort": "high"' in agent.sent()


@honouring("allowed_tools", "claude", "pi")
@pytest.mark.parametrize("limit", [{"allowed_tools": ("Read",)}, {"denied_tools": ("Bash",)}], ids=["allow", "deny"])
def test_a_tool_outside_the_lists_is_neither_offered_nor_run(agent, limit):
    agent.call(agent.shell("touch made"), DONE, **limit)
    offered = {tool["name"].lower() for tool in agent.bodies[0]["tools"]}
    assert offered & {"read", "view"} and "bash" not in offered
    assert not (agent.cwd / "made").exists()


@honouring("mcp", "claude", "codex")
def test_an_mcp_servers_tools_are_offered(agent):
    agent.call(DONE, mcp_servers={"probe": {"command": sys.executable, "args": [str(MCP_SERVER)]}})
    assert "whoami" in agent.sent(0)


@pytest.mark.parametrize("backend", ["claude", "codex"])
def test_an_mcp_server_that_cannot_start_fails_the_call(agent):
    error = agent.failure({"silent": True}, mcp_servers={"probe": {"command": "false"}})
    assert error.failure_class == "misconfigured" and "probe" in error.evidence


@pytest.mark.parametrize("backend", ["claude", "codex"])
def test_a_schema_whose_root_is_no_object_goes_in_the_prompt(agent):
    schema = {"type": "array", "items": {"type": "integer"}}
    assert agent.call({"text": "Here: [1, 2]"}, schema=schema).text == "[1, 2]"
    assert "StructuredOutput" not in [tool.get("name") for tool in agent.bodies[0]["tools"]]
    assert "json_schema" not in agent.sent()


@pytest.mark.parametrize("backend", ["claude", "codex"])
def test_a_session_can_be_forked_twice(agent):
    original = agent.call(DONE, prompt="Remember the walrus.").session
    agent.call(DONE, prompt="Remember the carpenter.", session=original)
    agent.call(DONE, session=original)
    assert "the walrus" in agent.sent() and "the carpenter" not in agent.sent()
    assert agent.tokens == (1000, 100)


@pytest.mark.parametrize("backend", [name for name in chosen("pi") if name == "pi"])
@pytest.mark.parametrize(("thinking", "sent"), [("low", "low"), ("enabled", "high"), ("disabled", None)])
def test_pi_takes_its_level_from_thinking(agent, thinking, sent):
    agent.call(DONE, model="anthropic/claude-opus-4-6", effort="high", options={"thinking": thinking})
    assert agent.bodies[0].get("output_config", {}).get("effort") == sent
    assert (agent.bodies[0].get("thinking", {}).get("type", "disabled") == "disabled") == (sent is None)
