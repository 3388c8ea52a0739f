"""An ACP agent goes on from a turn that was killed, refused or stopped."""

import json

import pytest

from tests.providers.agents.backends import chosen
from tests.providers.agents.harness import DONE
from tests.providers.agents.test_custom_acp import CALL, END, say, script, used
from tests.providers.anthropic.harness import Overseer, StopError

real = pytest.mark.parametrize("backend", chosen("opencode", "pi"))
scripted = pytest.mark.parametrize("backend", ["custom"])


def worker(agent, *commands):
    """Knows how far it has got only from its conversation."""

    def step(body):
        done = json.dumps(body).count('"type": "tool_result"')
        return (agent.shell(commands[done]) if done < len(commands) else DONE) | {"repeat": True}

    return step


def marks(agent):
    return (agent.cwd / "marks").read_text().split()


def tool(name, status, kind="tool_call_update"):
    return {"update": {"sessionUpdate": kind, "toolCallId": name, "title": name, "status": status}}


def begun(name):
    return tool(name, "in_progress", "tool_call")


@real
def test_a_killed_turn_goes_on_and_repeats_no_finished_call(agent):
    work, overseer = worker(agent, "echo 0 >> marks", "touch in; sleep 60", "echo 1 >> marks"), Overseer()
    agent.cancel_when((agent.cwd / "in").exists, work, prompt="The task.", supervisor=overseer)
    assert agent.call(work, **overseer.going_on).text == "done"
    assert marks(agent) == ["0", "1"] and "The task." in agent.sent(0)
    assert (len(agent.bodies), agent.tokens) == (2, (2000, 200))


@real
def test_a_failed_turn_goes_on(agent):
    work, overseer = worker(agent, "echo 0 >> marks", "echo 1 >> marks"), Overseer()
    error = agent.failure(agent.shell("echo 0 >> marks"), {"status": 402, "repeat": True}, supervisor=overseer)
    assert (error.failure_class, agent.tokens, agent.meter.tokens_unknown) == ("quota_exhausted", (1000, 100), False)
    assert agent.call(work, **overseer.going_on).text == "done"
    assert marks(agent) == ["0", "1"] and agent.tokens == (2000, 200)


@real
def test_a_budget_stops_the_turn_and_the_results_so_far_are_kept(agent):
    def check():
        if agent.tokens and agent.tokens[0] >= 1000 and len(overseer.sessions) == 1 and agent.events("tool_call"):
            raise StopError

    overseer = Overseer(on_check=check)
    work = worker(agent, *(f"echo {number} >> marks; echo result-$((1000 + {number}))" for number in range(4)))
    with pytest.raises(StopError):
        agent.call(lambda body: work(body) | {"delay": 1}, supervisor=overseer)
    finished = marks(agent)
    assert agent.call(work, **overseer.going_on).text == "done"
    assert len(finished) <= 2 and all(f"result-100{number}" in agent.sent(0) for number in finished)
    assert marks(agent) == ["0", "1", "2", "3"]


@scripted
def test_the_supervisor_is_asked_only_with_no_tool_at_work_and_never_after_the_answer(agent):
    seen = []
    calls = used(**CALL), begun("a"), begun("b"), tool("a", "completed"), tool("b", "failed")
    script(agent, *calls, say("done"), used(**CALL), END)
    agent.call(supervisor=Overseer(on_check=lambda: seen.append((len(agent.events("tool_call_update")), agent.tokens))))
    assert seen == [(0, None), (2, (10, 2))]


@scripted
def test_an_agent_that_may_have_forgotten_a_killed_turn_is_given_its_task_again(agent):
    overseer = Overseer()
    script(agent, begun("a"), {"exit": 1})
    agent.failure(prompt="The task.", supervisor=overseer)
    agent.failure(**overseer.going_on)
    script(agent, say("done"), END)
    agent.call(**overseer.going_on)
    last = (agent.cwd / "heard.jsonl").read_text().splitlines()[-1]
    assert last.count("Carry on.") == last.count("The task.") == 1


@scripted
def test_no_session_is_reported_that_cannot_go_on(agent):
    overseer = Overseer()
    script(agent, {"error": {"code": 429, "message": "slow down"}})
    agent.failure(supervisor=overseer)
    script(agent, begun("a"), {"exit": 1}, initialize={"result": {"protocolVersion": 1}})
    agent.failure(supervisor=overseer)
    assert overseer.sessions == []


@scripted
def test_a_refusal_between_counted_requests_leaves_the_tokens_known(agent):
    script(agent, used(**CALL), begun("a"), tool("a", "completed"), {"error": {"code": -32004, "message": "later"}})
    assert (agent.failure().failure_class, agent.meter.tokens_unknown) == ("overloaded", False)


@scripted
def test_an_update_that_only_repeats_itself_is_no_progress(agent):
    script(agent, begun("a"), *[tool("a", "in_progress")] * 50, END)
    agent.call()
    assert agent.emitted.count(None) < 10
