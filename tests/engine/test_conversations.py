"""An agent's paid work outlasts refusals, faults, spent quotas and budgets. The provider is the real `anthropic`."""

import os
import signal
import time

import pytest

from tests.support.project import eventually
from tests.support.working_agent import AGENT, DONE, HELD, MARKS, UNAUDITED, WAITS, said, shell, worker
from wf.providers.protocol import ProviderError
from wf.records.clock import epoch_seconds

HOUR = 3600
LOOP = "provider: anthropic\nnodes: [{id: a, loop: {prompt: Work., until: Done, max_iterations: 3}}]"
FAN_OUT = "provider: anthropic\nnodes: [{id: a, prompt: Work., fan_out: {items: '[1]', as: item}}]"
SHAPES = pytest.mark.parametrize("flow", [AGENT, LOOP, FAN_OUT], ids=["agent", "loop", "item"])
REFUSED_KEY, OVERLOADED, SPENT = {"status": 401}, {"status": 529}, {"status": 402}
PRICED_SPENT = {"fail": "quota_exhausted", **UNAUDITED}
IN, OUT = 1000, 100


def spent_for(seconds):
    moment = time.strftime("%Y-%m-%d at %H:%M", time.gmtime(time.time() + seconds))
    message = f"You have reached your specified API usage limits. You will regain access on {moment} UTC."
    return {"status": 400, "message": message}


def with_keys(flow, keys):
    return flow.replace("{id: a,", f"{{id: a, {keys},")


def models_asked(model):
    return [request["body"]["model"] for request in model.requests]


@SHAPES
def test_a_steady_limit_repeats_requests_and_no_work(flows, model, flow):
    refusals = [{"status": 429}, {"status": 500}, OVERLOADED]
    model.load([step for command in MARKS for step in (*refusals, shell(command))] + [DONE])
    run = flows.run(flow)
    assert (run.status, flows.words("marks"), run.tokens) == ("completed", list("0123"), (5 * IN, 5 * OUT))
    assert [each["retry_attempt"] for each in run.events("request_retry_scheduled")] == [1, 2, 3] * 4
    assert run.events("node_retry_scheduled") == []


@pytest.mark.parametrize(("status", "requests"), [(429, 10), (500, 6), (401, 1)])
def test_refusals_in_a_row_are_bounded(flows, model, status, requests):
    model.load([{"status": status, "repeat": True}])
    assert (flows.run(AGENT).status, len(model.requests)) == ("failed", requests)


def test_an_empty_reply_is_repeated_like_a_failed_request(flows, model):
    model.load([{"text": " ", "repeat": True}])
    run = flows.run(AGENT)
    assert (run.status, len(model.requests), run.events("node_retry_scheduled")) == ("failed", 6, [])


def test_the_wait_that_a_server_asks_for_is_kept_and_shown(flows, model):
    model.load([{"status": 429, "headers": {"retry-after": "7"}}, DONE])
    assert (flows.run(AGENT).result, flows.delays) == ("Done", [7])
    assert "rate_limited; retry 1 of 9" in flows.cli("logs", "last").out


@SHAPES
def test_a_failed_run_goes_on_from_its_conversation(flows, model, flow):
    model.load([shell(MARKS[0]), REFUSED_KEY, worker(MARKS)])
    run = flows.run(flow)
    assert (run.status, run.tokens) == ("failed", (IN, OUT))
    run = run.resume()
    assert (run.status, flows.words("marks"), run.tokens) == ("completed", list("0123"), (5 * IN, 5 * OUT))


@SHAPES
def test_a_corrected_prompt_starts_afresh(flows, model, flow):
    flows.write(".gitignore", "flow.yaml")
    flows.commit()
    model.load([shell(MARKS[0]), REFUSED_KEY, DONE])
    run = flows.run(flow).reload(flow.replace("Work.", "Rest."))
    [message] = model.requests[-1]["body"]["messages"]
    assert (run.status, [block["text"] for block in message["content"]]) == ("completed", ["Rest."])
    assert run.tokens == (2 * IN, 2 * OUT)


@pytest.mark.parametrize("flow", [AGENT, LOOP], ids=["agent", "loop"])
def test_a_timeout_goes_on_and_says_what_was_cut_short(flows, model, flow):
    model.load([worker(HELD)])
    run = flows.run(with_keys(flow, "timeout: 3s"))
    run = run if run.status == "completed" else run.resume()
    assert (run.status, flows.words("marks"), run.tokens) == ("completed", ["0", "1"], (4 * IN, 4 * OUT))
    assert f"did not finish, so check what it did before you repeat it: Bash {WAITS}" in said(model.requests[-1])


@pytest.mark.parametrize(("flow", "how"), [(AGENT, "KILL"), (AGENT, "INT"), (LOOP, "KILL"), (FAN_OUT, "INT")])
def test_a_stopped_runner_loses_no_conversation(project, model, flow, how):
    model.load([worker(HELD)])
    project.write("flow.yaml", flow)
    runner = project.start("run", "flow.yaml")
    eventually(lambda: project.has("in"), 60)
    runner.send_signal(signal.Signals[f"SIG{how}"])
    runner.wait(60)
    project.wf("resume", "last")
    assert (project.words("marks"), len(model.requests)) == (["0", "1"], 4)
    assert project.get().metadata["total_tokens_in"] == (4 * IN if how == "INT" else None)


def test_a_dead_agent_is_started_again_in_its_session(flows):
    def begin(request):
        flows.agent.sessions["mine"] = ["Work."]
        request.supervisor.session_began("mine")

    flows.agent.capabilities = flows.agent.capabilities._replace(continues=True)
    flows.agent.script = [{"do": begin, "fail": "transient"}, "Done"]
    run = flows.run("- {id: a, prompt: Work.}")
    again = flows.agent.requests[1]
    assert (run.result, run.story("a"), again.session, again.was_cut_short) == (
        "Done",
        "started completed",
        "mine",
        True,
    )


def test_a_limit_that_ends_the_agents_program_each_time_does_not_end_a_long_job(flows):
    def work(number):
        return {"emit": [{"type": "tool_call", "toolCallId": str(number), "name": "Bash"}], "fail": "rate_limited"}

    flows.agent.capabilities = flows.agent.capabilities._replace(continues=True)
    flows.agent.script = [*map(work, range(30)), "Done"]
    assert flows.run("- {id: a, prompt: Work.}").result == "Done"


def test_a_lost_session_starts_over_with_a_warning(flows, model):
    model.load([shell(MARKS[0]), REFUSED_KEY, DONE])
    run = flows.run(AGENT)
    for entry in os.scandir(flows.context.folders(run.row).sessions):
        os.unlink(entry)
    run = run.resume()
    assert run.result == "Done" and "starts over" in run.notices[0]
    assert "Work." in said(model.requests[-1]) and "carry on" in said(model.requests[-1])


@SHAPES
def test_a_spent_quota_is_a_timer(flows, model, flow):
    model.load([shell(MARKS[0]), spent_for(2 * HOUR), worker(MARKS)])
    run = flows.run(flow)
    [pause] = run.pending
    assert epoch_seconds(pause["resume_at"]) == pytest.approx(time.time() + 2 * HOUR, abs=300)
    for command in (["get", "last"], ["status"], ["logs", "last"]):
        assert "because the quota of anthropic is spent" in flows.cli(*command).out
    assert (run.resume().pending, len(model.requests)) == ([pause], 2)
    flows.clock.ahead = 3 * HOUR
    run = run.resume()
    assert (run.status, flows.words("marks"), run.tokens) == ("completed", list("0123"), (5 * IN, 5 * OUT))


def test_a_reload_tries_a_spent_quota_at_once(flows, model):
    model.load([spent_for(2 * HOUR), DONE])
    assert flows.run(AGENT).resume(reload=True).result == "Done"


@pytest.mark.parametrize(
    ("dialect", "keys", "hours", "status"),
    [
        ("wf", "", 25, "failed"),
        ("wf", "", None, "failed"),
        ("wf", "quotaFallbackDelayMs: 3600000", None, "paused"),
        ("wf", "autoResumeOnQuotaReset: false", 2, "failed"),
        ("wf", "quotaDeadlineMs: 3600000", 2, "failed"),
        ("wf", "quotaDeadlineMs: 100000000", 25, "paused"),
        ("archon", "", 2, "failed"),
        ("archon", "autoResumeOnQuotaReset: true", 2, "paused"),
        ("archon", "autoResumeOnQuotaReset: true, quotaFallbackDelayMs: 3600000", None, "paused"),
    ],
)
def test_the_config_says_whether_a_quota_is_waited_for(flows, model, dialect, keys, hours, status):
    flows.write(".wf/config.yaml", f"workflows: {{{keys}}}")
    model.load([spent_for(hours * HOUR) if hours else SPENT])
    assert flows.run(f"name: flow\ndescription: d\ndialect: {dialect}\n{AGENT}").status == status


def test_quota_waits_are_counted(flows, model):
    flows.write(".wf/config.yaml", "workflows: {quotaFallbackDelayMs: 3600000, quotaMaxAttempts: 2}")
    model.load([SPENT | {"repeat": True}])
    run, statuses = flows.run(AGENT), []
    for _ in range(2):
        flows.clock.ahead += 2 * HOUR
        statuses.append((run := run.resume()).status)
    assert (statuses, len(model.requests)) == (["paused", "failed"], 3)


@pytest.mark.parametrize("flow", [AGENT, LOOP], ids=["agent", "loop"])
@pytest.mark.parametrize("refusals", [[SPENT], [spent_for(HOUR)], [OVERLOADED] * 3], ids=["spent", "timed", "busy"])
def test_a_fallback_on_the_same_provider_continues_the_conversation(flows, model, flow, refusals):
    model.load([shell(MARKS[0]), *refusals, worker(MARKS)])
    run = flows.run(with_keys(flow, "model: first, fallback: [{provider: anthropic, model: second}]"))
    assert (run.status, flows.words("marks"), run.tokens) == ("completed", list("0123"), (5 * IN, 5 * OUT))
    assert models_asked(model) == ["first"] * (1 + len(refusals)) + ["second"] * 4
    assert run.last("a")["binding"]["model"]["resolved"]["value"] == "second"


def test_fallbacks_are_tried_in_order_across_providers(flows, model):
    flows.agent.script = [PRICED_SPENT, PRICED_SPENT]
    model.load([DONE])
    run = flows.run("fallback: [{provider: other}, {provider: anthropic}]\nnodes: [{id: a, prompt: Work.}]")
    assert [each["provider"] for each in run.events("agent_fell_back")] == ["other", "anthropic"]
    assert (run.result, run.last("a")["provider"]) == ("Done", "anthropic") and "Work." in said(model.requests[0])


@pytest.mark.parametrize("context", ["shared", "{resume: a}"])
def test_a_fallback_continues_what_it_said_in_the_node_before(flows, model, context):
    flows.agent.script = [PRICED_SPENT] * 2
    model.load([{"text": "The plan"}, DONE])
    nodes = f"[{{id: a, prompt: Plan.}}, {{id: b, depends_on: [a], prompt: Do it., context: {context}}}]"
    run = flows.run(f"fallback: [{{provider: anthropic}}]\nnodes: {nodes}")
    assert (run.result, run.last("b")["binding"]["sessionOrigin"], run.notices) == ("Done", "resumed", [])
    assert "The plan" in said(model.requests[-1])


def test_a_fallback_continues_what_it_said_in_the_run_before(flows, model):
    flows.agent.script = [PRICED_SPENT] * 2
    model.load([{"text": "The plan"}, DONE])
    for _ in range(2):
        flows.run("- {id: a, prompt: Hi, persist_session: true, fallback: [{provider: anthropic}]}", conversation="c")
    assert "The plan" in said(model.requests[-1])


def test_a_conversation_that_a_fallback_cannot_see_is_not_lost_in_silence(flows, model):
    flows.agent.script = [{"text": "The plan", **UNAUDITED}, PRICED_SPENT]
    model.load([DONE])
    run = flows.run(
        "- {id: a, prompt: Plan.}\n- {id: b, depends_on: [a], prompt: Go, fallback: [{provider: anthropic}]}"
    )
    assert run.last("b")["binding"]["sessionOrigin"] == "fresh"
    assert run.notices == ["anthropic answered without the conversation so far, which is on priced."]


@pytest.mark.parametrize(("seconds", "delays", "last"), [(30, [30], "first"), (2 * HOUR, [], "second")])
def test_a_fallback_comes_before_a_long_wait(flows, model, seconds, delays, last):
    model.load([{"status": 429, "headers": {"retry-after": str(seconds)}}, DONE])
    flows.run(with_keys(AGENT, "model: first, fallback: [{provider: anthropic, model: second}]"))
    assert (flows.delays, models_asked(model)) == (delays, ["first", last])


def test_a_later_turn_falls_back_on_the_model_that_was_only_busy(flows, model):
    model.load([*[OVERLOADED] * 3, {"text": "more"}, SPENT, DONE])
    run = flows.run(with_keys(LOOP, "model: first, fallback: [{provider: anthropic, model: second}]"))
    assert (run.status, models_asked(model)[3:]) == ("completed", ["second", "second", "first"])


def test_a_refused_key_does_not_fall_back(flows, model):
    model.load([REFUSED_KEY])
    assert (flows.run(with_keys(AGENT, "fallback: [{provider: priced}]")).status, flows.agent.requests) == (
        "failed",
        [],
    )


def test_a_fallback_that_was_cut_short_finishes_its_own_conversation(flows, model):
    flows.agent.script = [PRICED_SPENT]
    model.load([shell(MARKS[0]), REFUSED_KEY, worker(MARKS)])
    run = flows.run("- {id: a, prompt: Work., fallback: [{provider: anthropic}]}").resume()
    assert (run.result, flows.words("marks"), len(flows.agent.requests)) == ("Done", list("0123"), 1)


def test_a_fallback_that_is_spent_too_leaves_the_first_conversation(flows, model):
    def refuse(request):
        request.supervisor.session_began("empty")
        raise ProviderError("quota_exhausted", "spent")

    flows.agent.script = [{"do": refuse, **UNAUDITED}]
    model.load([shell(MARKS[0]), spent_for(HOUR), worker(MARKS)])
    run = flows.run(with_keys(AGENT, "fallback: [{provider: priced}]"))
    assert run.pending[0]["reason"] == "the quota of anthropic is spent"
    flows.clock.ahead = 2 * HOUR
    assert (run.resume().result, flows.words("marks")) == ("Done", list("0123"))


def test_each_turn_of_a_loop_says_who_answered(flows, model):
    flows.agent.script = [PRICED_SPENT, "Done"]
    model.load([{"text": "more"}])
    loop = "{prompt: Work., until: Done, max_iterations: 3, interactive: true, gate_message: Well}"
    run = flows.run(f"- {{id: a, fallback: [{{provider: anthropic}}], loop: {loop}}}").approve("Again").approve()
    assert [each["provider"] for each in run.events("loop_turn_answered")] == ["anthropic", "priced"]
    assert (run.status, run.last("a")["provider"]) == ("completed", "priced")


@SHAPES
def test_a_budget_stops_an_agent_and_a_larger_one_continues_it(flows, model, flow):
    model.load([worker(MARKS)])
    run = flows.run(f"budget: {{max_tokens: 2000}}\n{flow}")
    assert (run.status, len(model.requests)) == ("failed", 2) and "budget_refused" in run.metadata["error"]
    assert (run.resume().status, len(model.requests)) == ("failed", 2)
    run = run.reload(f"budget: {{max_tokens: 5600}}\n{flow}")
    assert (run.status, flows.words("marks"), run.tokens) == ("completed", list("0123"), (5 * IN, 5 * OUT))
