"""What every provider must do, checked with its real SDK or program against the scripted model.

WF_TEST_AGENTS=opencode,gemini,copilot names the back ends to check in place of the usual ones.
"""

import asyncio
import json
import os

import pytest

from tests.providers.agents.backends import chosen
from tests.providers.agents.harness import DONE, until
from tests.support.processes import process_in, running
from wf.providers.protocol import OutputContractError, SessionLostError

every_backend = pytest.mark.parametrize("backend", chosen("anthropic", "claude", "codex", "pi"))
# OpenCode takes seconds to start, so it gets only the checks that cover the most.
opencode_too = pytest.mark.parametrize("backend", chosen("anthropic", "claude", "codex", "pi", "opencode"))

SCHEMA = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
KEEP_HEADERS_TO_THEMSELVES = ("codex", "gemini", "copilot")
LONG_COMMAND = "echo $$ > tool.pid; exec sleep 120"


def usage(tokens_in, tokens_out):
    return {"usage": {"input_tokens": tokens_in, "output_tokens": tokens_out}}


def answer(agent, value):
    if agent.name == "claude":
        return {"tool": "StructuredOutput", "input": value}
    return {"text": json.dumps(value)}


@opencode_too
def test_a_tool_edits_a_file_and_a_continued_session_counts_only_its_own_usage(agent):
    notes, private = agent.cwd / "notes.txt", agent.cwd.parent / "private.txt"
    notes.write_text("old\n")
    private.write_text("not for the model")
    agent.env["WORD"] = "new"
    edit = agent.shell("echo $WORD >> notes.txt") | {"text": "Editing."}
    reply = agent.call(edit, {"text": "héllo ✓"}, prompt=f"/help the walrus, says @{private} \udc80")
    assert (reply.text, notes.read_text()) == ("héllo ✓", "old\nnew\n")
    assert f"/help the walrus, says @{private}" in agent.sent(0) and "not for the model" not in agent.sent()
    ((call,), (result,)) = agent.events("tool_call"), agent.events("tool_call_update")
    assert (result["toolCallId"], result["status"]) == (call["toolCallId"], "completed")
    assert (agent.tokens, agent.meter.tokens_unknown) == ((2000, 200), False)
    first_cost = agent.meter.cost_usd
    assert bool(first_cost) == agent.capabilities.reports_cost

    again = agent.call({"text": "again"} | usage(500, 50), session=reply.session, system_context="Mind the gap.")
    assert again.text == "again" and (again.session != reply.session) == agent.capabilities.forks
    assert "the walrus" in agent.sent() and "Mind the gap." in agent.sent()
    assert (agent.tokens, agent.meter.tokens_unknown) == ((500, 50), False)
    assert agent.meter.cost_usd == (first_cost and pytest.approx(first_cost / 4))
    assert [event["text"] for event in agent.events("agent_message_chunk")] == ["again"]


@every_backend
def test_a_session_that_is_gone_is_reported_before_anything_is_spent(agent):
    with pytest.raises(SessionLostError):
        agent.call(DONE, session="0198c0de-0000-7000-8000-000000000000")
    assert not agent.bodies and not agent.meter.called


@every_backend
def test_a_schema_miss_is_corrected(agent):
    script = answer(agent, {"count": "many"}), answer(agent, {"count": 3}), DONE
    assert json.loads(agent.call(*script, schema=SCHEMA).text) == {"count": 3}
    assert "count" in agent.sent(0)
    assert agent.tokens == (1000 * len(agent.bodies), 100 * len(agent.bodies))


@pytest.mark.parametrize(("status", "expected"), [(401, "auth"), (429, "rate_limited"), (529, "overloaded")])
@every_backend
def test_a_refused_request_is_classed_and_not_repeated(agent, status, expected):
    error = agent.failure({"status": status, "headers": {"retry-after": "2"}, "repeat": True})
    assert error.failure_class == expected
    assert len(agent.bodies) == 1 or agent.retries_itself
    if status == 429 and agent.name not in KEEP_HEADERS_TO_THEMSELVES:
        assert 2000 <= error.retry_after_ms <= 2500  # Claude Code adds jitter.
    assert not any(agent.tokens or ()) and not agent.meter.tokens_unknown


@opencode_too
def test_a_stream_cut_midway_is_no_part_of_an_answer_and_leaves_tokens_unknown(agent):
    script = agent.shell("true"), {"text": "half an answer, and then", "cut": True}, DONE
    if agent.retries_itself:
        assert agent.call(*script).text == "done"
    else:
        assert (agent.failure(*script).failure_class, len(agent.bodies)) == ("transient", 2)
    assert agent.meter.tokens_unknown
    assert agent.name == "gemini" or agent.tokens[0] >= 1000


@every_backend
def test_a_reply_that_reaches_the_token_limit_is_whole_or_fails(agent):
    script = {"text": "first half, ", "stop_reason": "max_tokens"}, {"text": "second half"}
    if agent.name == "claude":
        assert agent.call(*script).text == "first half, second half"
    elif agent.name == "codex":
        assert "max_output_tokens" in agent.failure(*script).evidence
    else:
        with pytest.raises(OutputContractError, match="cut off"):
            agent.call(*script)


@every_backend
def test_an_empty_reply_is_never_filled_with_earlier_words(agent):
    assert agent.call(agent.shell("true") | {"text": "Let me look."}, {"repeat": True}).text == ""


@pytest.mark.parametrize("nothing", ["silent", "pings"])
@every_backend
def test_neither_silence_nor_keep_alives_put_off_the_idle_timeout(agent, nothing):
    async def time_out(task):
        await until(lambda: agent.bodies, task)
        signs = None
        async with asyncio.timeout(20):
            while signs != (signs := len(agent.emitted)):
                await asyncio.sleep(0.7)
        task.cancel()

    with pytest.raises(asyncio.CancelledError):
        agent.call({nothing: True}, meanwhile=time_out)
    assert agent.meter.called and agent.meter.tokens_unknown and not agent.processes()


@every_backend
def test_an_agent_that_is_killed_is_a_transient_failure(agent):
    async def kill(task):
        await until(lambda: len(agent.bodies) == 2, task)
        for process in agent.processes():
            if process.ppid() == os.getpid():
                process.kill()

    if agent.name == "anthropic":
        # It has no process of its own. The death of its tool is the model's to deal with.
        assert agent.call(agent.shell("kill -KILL $$"), DONE).text == "done"
        assert agent.events("tool_call_update")[0]["status"] == "failed"
        return
    error = agent.failure(agent.shell("true"), {"silent": True}, meanwhile=kill)
    assert error.failure_class == "transient" and agent.meter.tokens_unknown and not agent.processes()


@every_backend
def test_cancelling_in_the_middle_of_a_tool_leaves_no_process(agent):
    tools = []

    def tool_started():
        if (agent.cwd / "tool.pid").exists():
            tools.append(process_in(agent.cwd / "tool.pid"))
        return tools

    agent.cancel_when(tool_started, agent.shell(LONG_COMMAND), DONE)
    assert not running(tools[0]) and not agent.processes()
    assert len(agent.bodies) == 1
    assert agent.tokens == (1000, 100) or agent.meter.tokens_unknown
