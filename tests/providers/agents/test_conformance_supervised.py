"""What a provider must do for its supervisor. Each check runs on every back end that declares the ability."""

import asyncio
import time
from datetime import datetime

import pytest

from tests.providers.agents.backends import chosen
from tests.providers.agents.harness import DONE, until
from tests.providers.agents.supervision import Overseer, StoppedError, worker
from wf.providers import catalog
from wf.providers.declarations import ACP_PRESETS
from wf.providers.protocol import ProviderError

MARKS = [f"echo {n} >> marks" for n in range(3)]
HOLD = "touch in; until test -e go; do sleep .05; done"


def able_to(flag, to_the_request=False):
    """ACP shows wf no single request, so test_acp_supervision.py has what holds there in place of those checks."""
    names = chosen("anthropic", "claude", "codex", "pi")
    names = [name for name in names if not (to_the_request and name in ACP_PRESETS)]
    return pytest.mark.parametrize("backend", [name for name in names if getattr(catalog.BUILT_IN[name], flag)])


def marks(agent):
    return (agent.cwd / "marks").read_text().split()


def finish(agent, overseer, *script):
    """Calls again after a failure that the supervisor was not asked about, as the engine does."""
    try:
        return agent.call(*script, supervisor=overseer)
    except ProviderError as error:
        assert not overseer.refusals
        overseer.refusals.append(error.failure_class)
        before = agent.server.requests
        reply = agent.call(*agent.server.script, supervisor=overseer, **overseer.going_on())
        agent.server.requests[:0] = before
        return reply


def killed_when(agent, condition, *script, **fields):
    """Every process gets SIGKILL, and the call has no chance to tidy up after them."""

    async def kill(task):
        await until(condition, task)
        agent.kill()
        task.cancel()

    with pytest.raises((asyncio.CancelledError, ProviderError)):
        agent.call(*script, meanwhile=kill, **fields)


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"status": 429}, "rate_limited"),
        ({"status": 500}, "transient"),
        ({"text": "half an answer, and then", "cut": True}, "transient"),
        ({"text": "half an answer, and then", "stream_error": 529}, "overloaded"),
    ],
    ids=["429", "500", "cut", "error in the stream"],
)
@able_to("continues")
def test_a_failed_request_is_repeated_and_no_work_is(agent, fault, expected):
    overseer = Overseer()
    reply = finish(agent, overseer, agent.shell(MARKS[0]), fault, worker(agent, MARKS[:2]))
    assert (reply.text, marks(agent), len(agent.bodies)) == ("done", ["0", "1"], 4)
    if agent.name == "pi" and "stream_error" in fault:
        expected = "transient"  # Pi keeps only the text of an error inside a stream.
    assert overseer.refusals == [expected] or agent.retries_itself
    if "status" in fault:
        assert not agent.meter.tokens_unknown


@pytest.mark.parametrize(("status", "requests"), [(401, 1), (500, 2)])
@able_to("stops_between_requests", to_the_request=True)
def test_the_supervisor_says_when_a_request_has_been_repeated_enough(agent, status, requests):
    overseer = Overseer(repeats=1)
    agent.failure(agent.shell(MARKS[0]), {"status": status, "repeat": True}, supervisor=overseer)
    assert (len(agent.bodies), agent.tokens, agent.meter.tokens_unknown) == (1 + requests, (1000, 100), False)
    assert agent.call(worker(agent, MARKS[:1]), **overseer.going_on()).text == "done"
    assert (marks(agent), agent.tokens) == (["0"], (1000, 100))


@able_to("continues", to_the_request=True)
def test_it_goes_on_after_each_kill_and_counts_nothing_twice(agent):
    overseer, work = Overseer(), worker(agent, [MARKS[0], MARKS[1], HOLD, MARKS[2]])

    def waiting_for_the_model(count):
        return lambda: len(agent.bodies) == count and not agent.server.script

    killed_when(agent, waiting_for_the_model(1), {"silent": True}, prompt="Feed the walrus.", supervisor=overseer)
    script = agent.shell(MARKS[0]), {"silent": True}
    killed_when(agent, waiting_for_the_model(2), *script, supervisor=overseer, **overseer.going_on())
    killed_when(agent, (agent.cwd / "in").exists, work, supervisor=overseer, **overseer.going_on())
    assert len(agent.bodies) == 2
    (agent.cwd / "go").touch()
    assert agent.call(work, **overseer.going_on()).text == "done"
    assert marks(agent) == ["0", "1", "2"] and "Feed the walrus." in agent.sent()
    # The call that was cut short is either closed as interrupted, or asked for again.
    assert len(agent.bodies) in (2, 3)
    assert (agent.tokens[0], agent.meter.tokens_unknown) == (1000 * len(agent.bodies), False)
    assert bool(agent.meter.cost_usd) == agent.capabilities.reports_cost


@able_to("continues")
def test_a_fork_that_is_cut_short_leaves_its_original_alone(agent):
    if not agent.capabilities.forks:
        pytest.skip("it does not fork")
    overseer, original = Overseer(), agent.call(DONE, prompt="Feed the walrus.").session
    fork = {"session": original, "prompt": "Feed the seal.", "supervisor": overseer}
    agent.cancel_when(lambda: len(agent.bodies) == 2, agent.shell("true"), {"silent": True}, **fork)
    agent.call(DONE, **overseer.going_on())
    assert "the walrus" in agent.sent() and "the seal" in agent.sent() and agent.tokens == (1000, 100)
    agent.call(DONE, session=original)
    assert "the walrus" in agent.sent() and "the seal" not in agent.sent()


@able_to("stops_between_requests", to_the_request=True)
def test_a_budget_stops_it_before_the_next_request_and_never_after_the_answer(agent):
    overseer = Overseer(stop_when=lambda: agent.tokens and agent.tokens[0] >= 2000)
    with pytest.raises(StoppedError):
        agent.call(worker(agent, MARKS), supervisor=overseer)
    assert (marks(agent), len(agent.bodies)) == (["0", "1"], 2)
    assert (agent.tokens, agent.meter.tokens_unknown) == ((2000, 200), False)
    cost = agent.meter.cost_usd
    assert agent.call(worker(agent, MARKS), supervisor=overseer, **overseer.going_on()).text == "done"
    assert (marks(agent), agent.tokens) == (["0", "1", "2"], (2000, 200))
    assert agent.meter.cost_usd == (cost and pytest.approx(cost))


@able_to("stops_between_requests")
def test_a_pause_lets_the_tool_at_work_end_and_keeps_its_result(agent, backend):
    overseer = Overseer(stop_when=(agent.cwd / "in").exists)
    with pytest.raises(StoppedError):
        agent.call(agent.shell("touch in; sleep .3; echo $((6 * 7))nd"), DONE | {"delay": 2}, supervisor=overseer)
    # An ACP agent does not wait for wf after a tool, so its next request may be on its way.
    assert len(agent.bodies) <= (2 if backend in ACP_PRESETS else 1) and not agent.processes()
    agent.call(DONE, **overseer.going_on())
    assert "42nd" in agent.sent()


@able_to("steers")
def test_messages_during_a_tool_are_in_the_next_request_once(agent):
    overseer, told = Overseer(), ["/help: stay in Python.", "Mind @/etc/hostname, and the café."]

    async def steer(task):
        await until((agent.cwd / "in").exists, task)
        overseer.inbox += told
        await asyncio.sleep(0.3)
        (agent.cwd / "go").touch()

    work = worker(agent, [f"{HOLD}; echo $((6 * 7))nd", "true"])
    assert agent.call(work, supervisor=overseer, meanwhile=steer).text == "done"
    assert [agent.sent(index).count(text) for index in (1, 2) for text in told] == [1] * 4
    assert "42nd" in agent.sent(1) and not overseer.inbox and len(agent.bodies) == 3


@pytest.mark.parametrize("delay", [0, 0.3])
@able_to("steers")
def test_a_message_during_the_last_answer_is_answered_or_left_with_the_supervisor(agent, delay):
    overseer = Overseer()

    def answer(body):
        overseer.inbox.append("Stay in Python.")
        return {"text": "before", "delay": delay}

    reply = agent.call(answer, {"text": "after"}, supervisor=overseer)
    if overseer.inbox:
        assert (reply.text, len(agent.bodies)) == ("before", 1)
    else:
        assert reply.text == "after" and "Stay in Python." in agent.sent()
    assert (agent.tokens[0], agent.meter.tokens_unknown) == (1000 * len(agent.bodies), False)


@able_to("steers")
def test_a_message_during_a_refused_request_is_given_once(agent):
    overseer = Overseer()

    def refuse(body):
        overseer.inbox.append("Stay in Python.")
        return {"status": 429, "delay": 0.2}

    agent.call(refuse, worker(agent, ["true"]), supervisor=overseer)
    assert agent.sent().count("Stay in Python.") == 1 and not overseer.inbox


@pytest.mark.parametrize("backend", ["claude", "codex"])
def test_a_spent_subscription_says_when_it_resets_and_goes_on_afterwards(agent):
    overseer, resets = Overseer(), int(time.time()) + 7200
    if agent.name == "claude":
        agent.env["CLAUDE_CODE_OAUTH_TOKEN"] = agent.env.pop("ANTHROPIC_API_KEY")
        prefix = "anthropic-ratelimit-unified"
        limit = {"status": "rejected", "reset": resets, "representative-claim": "five_hour"}
    else:
        prefix, limit = "x-codex-primary", {"used-percent": 100, "window-minutes": 300, "reset-at": resets}
    headers = {f"{prefix}-{name}": str(value) for name, value in limit.items()}
    spent = {"status": 429, "headers": headers, "error": {"type": "usage_limit_reached"}}
    error = agent.failure(agent.shell(MARKS[0]), spent, supervisor=overseer)
    assert error.failure_class == "quota_exhausted" and datetime.fromisoformat(error.reset_at).timestamp() == resets
    assert (agent.tokens, agent.meter.tokens_unknown) == ((1000, 100), False)
    agent.failure(spent, supervisor=overseer, **overseer.going_on())
    assert not any(agent.tokens or ()) and not agent.meter.tokens_unknown
    agent.call(worker(agent, MARKS[:2]), **overseer.going_on())
    assert (marks(agent), agent.tokens) == (["0", "1"], (2000, 200))
