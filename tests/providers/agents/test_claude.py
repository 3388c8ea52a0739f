import json

import pytest

from tests.providers.agents.harness import DONE
from tests.providers.agents.supervision import Overseer, StoppedError
from wf.providers import catalog
from wf.providers.protocol import OutputContractError

pytestmark = pytest.mark.parametrize("backend", ["claude"])

SCHEMA = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_it_writes_anywhere_unattended_without_bypassing_permissions(agent):
    outside = agent.cwd.parent / "outside.txt"
    arguments = []

    def first(body):
        arguments.extend(word for process in agent.processes() for word in process.cmdline())
        return {"tool": "Write", "input": {"file_path": str(outside), "content": "hi"}}

    agent.call(first, agent.shell("python3 -c \"open('made', 'w')\""), DONE)
    assert outside.read_text() == "hi" and (agent.cwd / "made").exists()
    assert "--permission-mode=default" in arguments


def test_a_rule_allows_only_the_commands_that_it_matches(agent):
    agent.call(agent.shell("touch yes"), agent.shell("mkdir no"), DONE, allowed_tools=("Bash(touch:*)",))
    assert [path.name for path in agent.cwd.iterdir()] == ["yes"]


def test_a_hook_can_deny_a_tool(agent):
    decision = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": "Not today."}
    hooks = {"PreToolUse": [{"matcher": "Bash", "response": {"hookSpecificOutput": decision}}]}
    agent.call(agent.shell("touch made"), DONE, options={"hooks": hooks})
    assert "Not today." in agent.sent() and not (agent.cwd / "made").exists()


DEFER = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "defer"}}


@pytest.mark.parametrize(("response", "reason"), [({"continue": False}, "hook_stopped"), (DEFER, "tool_deferred")])
def test_a_turn_that_a_hook_ends_is_no_answer(agent, response, reason):
    options = {"hooks": {"PreToolUse": [{"response": response}]}}
    with pytest.raises(OutputContractError, match=reason):
        agent.call(agent.shell("true") | {"text": "Let me look."}, DONE, options=options)
    assert agent.tokens == (1000, 100)


def test_a_reply_that_fills_the_context_window_keeps_its_first_half(agent):
    first = {"text": "first half, ", "stop_reason": "model_context_window_exceeded"}
    assert agent.call(first, {"text": "second half"}).text == "first half, second half"


def test_a_paused_turn_is_no_answer(agent):
    with pytest.raises(OutputContractError, match="stopped short"):
        agent.call({"text": "first half", "stop_reason": "pause_turn"})


@pytest.mark.parametrize(("options", "loaded"), [({}, True), ({"settingSources": []}, False)])
def test_setting_sources_decide_whether_the_projects_instructions_load(agent, options, loaded):
    write(agent.cwd / "CLAUDE.md", "Always mention the walrus.")
    agent.call(DONE, options=options)
    assert ("mention the walrus" in agent.sent()) == loaded


def test_skills_load_from_the_project_and_from_a_plugin_folder(agent):
    write(agent.cwd / ".claude/skills/tea/SKILL.md", "---\nname: tea\ndescription: Tea\n---\nWarm the pot.")
    write(agent.cwd / "kit/.claude-plugin/plugin.json", json.dumps({"name": "kit"}))
    write(agent.cwd / "kit/skills/toast/SKILL.md", "---\nname: toast\ndescription: Toast\n---\nCut it thick.")
    script = [{"tool": "Skill", "input": {"skill": name}} for name in ("tea", "kit:toast")]
    agent.call(*script, DONE, options={"skills": ["tea", "kit:toast", "jam"], "plugins": ["kit"]})
    assert "Warm the pot." in agent.sent() and "Cut it thick." in agent.sent()
    assert [event["message"] for event in agent.events("warning")] == ["Claude Code lists no skill 'jam'"]


def test_a_sub_agents_spend_is_counted_and_its_words_are_not_the_answer(agent):
    def step(body):
        if "You count things." in json.dumps(body["system"]):
            return {"text": "seven", "repeat": True}
        return DONE | {"repeat": True}

    task = {"subagent_type": "counter", "description": "count", "prompt": "Count.", "run_in_background": False}
    agents = {"counter": {"description": "Counts", "prompt": "You count things."}}
    assert agent.call({"tool": "Agent", "input": task}, step, options={"agents": agents}).text == "done"
    assert "seven" in agent.sent()
    assert (agent.tokens[0], agent.meter.tokens_unknown) == (1000 * len(agent.bodies), False)


def test_max_turns_is_a_failure(agent):
    with pytest.raises(OutputContractError):
        agent.call(agent.shell("true") | {"repeat": True}, max_turns=2)
    assert (len(agent.bodies), agent.tokens) == (2, (2000, 200))


def test_the_request_that_passes_the_budget_is_counted(agent):
    error = agent.failure(agent.shell("true") | {"repeat": True}, options={"maxBudgetUsd": 0.007})
    assert error.failure_class == "budget_exceeded" and agent.meter.cost_usd > 0.007
    assert agent.tokens[0] == 1000 * len(agent.bodies)


def test_the_fallback_model_takes_over_from_an_overloaded_one(agent):
    def step(body):
        return (DONE if "haiku" in body["model"] else {"status": 529}) | {"repeat": True}

    assert agent.call(step, model="sonnet", options={"fallbackModel": "haiku"}).text == "done"
    assert "haiku" in agent.meter.model


@pytest.mark.parametrize(("status", "expected"), [(529, "overloaded"), (500, "transient")])
def test_an_error_inside_a_stream_is_classed(agent, status, expected):
    assert agent.failure({"text": "par", "stream_error": status}, DONE).failure_class == expected
    assert agent.meter.tokens_unknown and len(agent.bodies) == 1


def test_prose_in_place_of_structured_output_is_a_failure(agent):
    with pytest.raises(OutputContractError, match="not JSON"):
        agent.call({"text": "About three.", "repeat": True}, schema=SCHEMA)


def test_a_missing_login_is_an_auth_failure(agent):
    del agent.env["ANTHROPIC_API_KEY"]
    assert agent.failure(DONE).failure_class == "auth"
    assert not agent.bodies and not agent.meter.tokens_unknown


@pytest.mark.parametrize("options", [{"agents": {"odd": {"description": "Odd", "prompt": 5}}}, {"plugins": ["odd"]}])
def test_what_claude_code_would_drop_in_silence_fails_the_call(agent, options):
    error = agent.failure({"silent": True}, options=options)
    assert error.failure_class == "misconfigured" and "'odd'" in error.evidence


def test_no_command_is_left_in_the_background_to_be_reported_later(agent):
    write(agent.cwd / ".claude/settings.json", json.dumps({"env": {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "0"}}))
    slow = agent.shell("python3 -c 'import time; time.sleep(120)'")
    slow["input"]["timeout"] = 300
    assert agent.call(slow, agent.shell("sleep 120 > server.log 2>&1 &"), DONE).text == "done"
    tools = {tool["name"]: tool for tool in agent.bodies[0]["tools"]}
    assert "run_in_background" not in tools["Bash"]["input_schema"]["properties"] and "Monitor" not in tools
    assert "timed out" in agent.events("tool_call_update")[0]["output"]
    agent.kill()


def test_cost_is_known_between_requests_so_that_a_budget_can_stop_it(agent):
    with pytest.raises(StoppedError):
        agent.call(agent.shell("true"), DONE, supervisor=Overseer(stop_when=lambda: agent.meter.cost_usd))
    assert len(agent.bodies) == 1 and not agent.meter.cost_partial


def test_nothing_stops_or_steers_it_once_it_has_given_structured_output(agent):
    overseer = Overseer(stop_when=lambda: agent.bodies)
    overseer.inbox.append("Stay in Python.")
    reply = agent.call({"tool": "StructuredOutput", "input": {"count": 3}}, DONE, schema=SCHEMA, supervisor=overseer)
    assert json.loads(reply.text) == {"count": 3} and overseer.inbox


@pytest.mark.parametrize("key", ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", None])
def test_readiness_names_the_credential_that_is_sent(agent, key):
    agent.env |= {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "dummy-login"} | (
        {key: "dummy-key"} if key else {}
    )
    agent.call(DONE)
    sent = json.dumps(agent.server.requests[0]["headers"])
    assert ("dummy-key" in sent, "dummy-login" in sent) == (bool(key), not key)
    said = catalog.readiness("claude", {}, agent.env).detail
    assert (f"bills the key in {key}" if key else "bills your login") in said


def test_a_spend_limit_that_the_user_set_is_a_spent_quota(agent):
    message = "You have reached your specified API usage limits. You will regain access on 2027-01-01 at 00:00 UTC."
    error = agent.failure({"status": 400, "message": message, "repeat": True})
    assert (error.failure_class, error.reset_at) == ("quota_exhausted", "2027-01-01T00:00:00.000Z")
