"""Estimates stay apart from reported costs, and what has no price is counted."""

import subprocess
import sys

import pytest

from tests.support.project import eventually
from wf.providers.prices import find_price

HOUSE = "prices: {house: {input: 3, output: 20, cache_read: 0.5, cache_write: 4}}"
CALL = 1000 * 3e-6 + 100 * 20e-6
TOOL = {"tool": "Bash", "input": {"command": "true"}}


def test_cached_tokens_have_their_own_prices(flows):
    flows.write(".wf/config.yaml", HOUSE)
    usage = {
        "input_tokens": 10,
        "output_tokens": 1,
        "cache_read_input_tokens": 1000,
        "cache_creation_input_tokens": 100,
    }
    flows.model.load([{"text": "ok", "usage": usage}])
    run = flows.run("provider: anthropic\nnodes: [{id: a, prompt: Hi, model: house}]")
    assert run.metadata["estimated_cost_usd"] == pytest.approx((30 + 20 + 500 + 400) / 1e6)


def test_people_see_what_is_estimated_and_what_is_unpriced(flows):
    flows.write(".wf/config.yaml", "prices: {house: {input: 1000, output: 0}}")
    flows.model.load([{"text": "ok", "repeat": True}])
    flows.save(
        "child.yaml", "provider: anthropic\nnodes: [{id: b, prompt: Hi, model: house}, {id: c, prompt: Hi, model: odd}]"
    )
    flows.agent.script = [{"meter": {"tokens": {"input": 1, "output": 1}}}]
    run = flows.run("- {id: a, prompt: Hi}\n- {id: kid, workflow: child}")
    keys = ("total_cost_usd", "total_cost_partial", "estimated_cost_usd", "unpriced_calls")
    assert [run.metadata[key] for key in keys] == [0.25, True, 1.25, 1]
    assert "~$1.25 + 1 call unpriced" in flows.cli("runs").out
    for command in (("get",), ("logs",), ("get", "--html")):
        assert "~$1.00 + 1 call unpriced" in flows.cli(*command, run.id).out


def test_a_call_that_reports_nothing_is_not_free(flows):
    flows.agent.script = [{"meter": {"cost_usd": None, "tokens": None}}]
    run = flows.run("- {id: a, prompt: A}\n- {id: b, depends_on: [a], prompt: B}")
    assert (run.metadata["total_cost_partial"], run.metadata["unpriced_calls"]) == (True, 1)


def test_a_new_price_moves_no_history_and_runs_nothing_again(flows):
    flows.write(".wf/config.yaml", HOUSE)
    flows.model.load([{"text": "ok"}])
    flows.save("child.yaml", "provider: anthropic\nnodes: [{id: b, prompt: Hi, model: house}]")
    run = flows.run("- {id: kid, workflow: child}\n- {id: last, depends_on: [kid], bash: 'false'}")
    flows.write(".wf/config.yaml", HOUSE.replace("20", "99"))
    assert run.foresee(reload=True)["kid"] == ("keep",)
    assert run.resume(reload=True).metadata["estimated_cost_usd"] == pytest.approx(CALL)


def test_a_reported_cost_takes_the_place_of_the_list_price(flows):
    def report(request):
        request.supervisor.check()
        request.supervisor.meter.cost_usd = 0.01

    flows.write(".wf/config.yaml", "prices: {house: {input: 1000, output: 1000}}")
    flows.agent.script = [{"meter": {"cost_usd": None, "model": "house"}, "do": report}]
    run = flows.run("- {id: a, prompt: A}")
    assert (run.metadata["estimated_cost_usd"], sum(run.row.charged[1:])) == pytest.approx((0.01, 0.01))


@pytest.mark.parametrize("during", ["request", "tool"])
def test_requests_counted_before_a_crash_stay_in_the_estimate(project, during):
    project.write(".wf/config.yaml", HOUSE)
    project.write("flow.yaml", "nodes: [{id: a, prompt: Hi, model: house}]")
    before = [TOOL, {"silent": True}] if during == "request" else [{"tool": "Bash", "input": {"command": "sleep 99"}}]
    project.model.load([*before, {"text": "ok"}])
    process = project.start("run", "flow.yaml")
    eventually(
        lambda: len(project.model.requests) == len(before) and "estimated_cost_usd" in project.get().metadata, 90
    )
    process.kill()
    process.wait()
    metadata = project.json("resume", "last")["metadata"]
    assert (metadata["estimated_cost_usd"], metadata["unpriced_calls"]) == (pytest.approx(2 * CALL), 1)


@pytest.mark.parametrize(
    "choice", ["model: odd", "fallback: [{provider: anthropic, model: odd}]", "fallbackModel: odd"]
)
def test_a_spending_limit_refuses_a_model_without_a_price_before_the_run(flows, choice):
    flows.save(
        "flow.yaml", f"provider: anthropic\nbudget: {{max_spend_usd: 1}}\nnodes: [{{id: a, prompt: Hi, {choice}}}]"
    )
    assert 'prices:\n      "odd": {input: DOLLARS, output: DOLLARS}' in flows.cli("run", "flow.yaml", code=2).err


@pytest.mark.parametrize("price", ["{input: -1, output: 1}", "{input: 1}", "{input: .nan, output: 1}", "3"])
def test_a_malformed_price_is_named(flows, price):
    flows.write(".wf/config.yaml", f"prices:\n  house: {price}")
    flows.save("flow.yaml", "- {id: a, bash: 'true'}")
    assert "config.yaml:2" in flows.cli("run", "flow.yaml", code=2).err


def test_the_list_knows_vendors_prefixes_and_long_requests():
    short, long = (find_price({}, "anthropic/claude-sonnet-4-5", request_tokens=size) for size in (0, 300_000))
    assert (short.input, long.input, find_price({}, "ollama/claude-sonnet-4-5")) == (3, 6, None)


def test_an_agents_sdk_and_prices_load_while_the_steps_before_it_run(project):
    project.write("flow.yaml", "nodes: [{id: a, bash: exit 1}, {id: b, depends_on: [a], prompt: Hi}]")
    program = "import sys, wf; wf.run('flow.yaml'); assert {'anthropic', 'genai_prices'} <= set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], cwd=project.dir, env=project.env, check=True)


def test_a_workflow_without_agents_imports_no_price_list(project):
    project.write("flow.yaml", "budget: {max_spend_usd: 1}\nnodes: [{id: a, bash: 'true'}]")
    program = (
        "import sys, wf; assert wf.run('flow.yaml').status == 'completed'; assert 'genai_prices' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], cwd=project.dir, env=project.env, check=True)
