"""Totals and budgets. The harness checks every ended run's total against what the provider charged."""

import time

import pytest

from wf.engine.log.readers import Observer
from wf.runs.drive import drive
from wf.runs.start import Request, compile_request, start_run

ITEMS = "fan_out: {items: '[1, 2, 3, 4, 5, 6]', as: item, max_parallel: 6}"
LOOP = "loop: {prompt: Go, until: NEVER, max_iterations: 6}"
SPENDERS = {
    "retries": "prompt: fail, retry: {max_attempts: 5}",
    "loop": LOOP,
    "group": "loop_group: {max_iterations: 6, until_bash: 'false', nodes: [{id: b, prompt: Go}]}",
    "items": f"prompt: Go, {ITEMS}",
    "looping items": f"include: looping, {ITEMS}",
    "children": f"workflow: once, {ITEMS}",
    "looping children": f"workflow: looping, {ITEMS}",
    "grandchildren": f"workflow: calling, {ITEMS}",
}


def spend(flows, spender, budget, more=""):
    flows.agent.reply = lambda request: {"fail": "transient"} if request.prompt == "fail" else "more"
    flows.save("once.yaml", "- {id: b, prompt: Go}")
    flows.save("looping.yaml", f"- {{id: b, {LOOP}}}")
    flows.save("calling.yaml", "- {id: b, workflow: once}")
    return flows.run(f"budget: {{{budget}}}\n{more}\nnodes: [{{id: a, allow_failure: true, {SPENDERS[spender]}}}]")


@pytest.mark.parametrize("spender", SPENDERS)
def test_work_units_are_exact_and_carry_across_resume(flows, spender):
    run = spend(flows, spender, "max_work_units: 4")
    assert (run.status, run.metadata["stop_reason"]["reason"], len(flows.agent.prompts)) == (
        "failed",
        "budget_refused",
        4,
    )
    assert (run.resume().status, len(flows.agent.prompts)) == ("failed", 4)


@pytest.mark.parametrize("spender", SPENDERS)
@pytest.mark.parametrize("budget", ["max_spend_usd: 0.7", "max_tokens: 330"])
def test_spend_overshoots_only_by_what_is_in_flight(flows, spender, budget):
    run = spend(flows, spender, budget, "max_parallel: 1")
    assert (run.status, run.cost) == ("failed", 0.75)


def test_commands_in_child_runs_are_units_too(flows):
    flows.save("child.yaml", "- {id: b, bash: echo ran >> log}")
    run = flows.run(f"budget: {{max_work_units: 4}}\nnodes: [{{id: a, workflow: child, {ITEMS}}}]")
    assert (run.status, len(flows.words("log"))) == ("failed", 4)


@pytest.mark.parametrize("spender", ["items", "children", "grandchildren"])
def test_reload_takes_a_raised_budget_and_pays_for_nothing_twice(flows, spender):
    run = spend(flows, spender, "max_work_units: 4")
    run = run.reload(flows.read("flow.yaml").replace("units: 4", "units: 6"))
    assert (run.status, run.cost, "archon_failed" in run.result) == ("completed", 1.5, False)


def test_a_refusal_is_never_kept_as_an_allowed_failure(flows):
    workflow = """
        budget: {max_work_units: 1}
        nodes:
        - {id: a, prompt: A}
        - {id: b, depends_on: [a], prompt: B, allow_failure: true}
        - {id: c, depends_on: [b], trigger_rule: all_done, wait: {until: '2001-01-01T00:00:00Z'}}
    """
    assert flows.run(workflow).reload(workflow.replace("units: 1", "units: 2")).output("b") == "B"


def test_a_childs_own_budget_fails_only_that_child(flows):
    flows.save("child.yaml", f"budget: {{max_work_units: 1}}\nnodes: [{{id: b, {LOOP}}}]")
    run = flows.run("""
        - {id: c, workflow: child, allow_failure: true}
        - {id: a, depends_on: [c], trigger_rule: all_done, prompt: Go}
    """)
    assert (run.status, run.child().status, run.cost) == ("completed", "failed", 0.5)


def test_max_duration_is_checked_before_each_attempt(flows):
    run = flows.run("""
        budget: {max_duration: 500}
        nodes: [{id: a, bash: sleep 0.55}, {id: b, depends_on: [a], bash: touch ran}]
    """)
    assert ("max_duration" in run.metadata["error"], run.resume().status, flows.has("ran")) == (True, "failed", False)


def test_a_pause_that_the_process_stays_for_is_not_running_time(flows, monkeypatch):
    class HourLongPauses(Observer):
        def event(self, event):
            if event["event_type"] == "workflow_paused":
                skipped.append(3600)

    # Running time is read from the log's timestamps, which come from the system and not from the run's `Clock`.
    real_ns, skipped = time.time_ns, []
    monkeypatch.setattr(time, "time_ns", lambda: real_ns() + sum(skipped) * 10**9)
    monkeypatch.setattr(time, "time", lambda: time.time_ns() / 10**9)
    workflow = """
        budget: {max_duration: 30m}
        nodes: [{id: nap, wait: {duration_ms: 1h}}, {id: b, depends_on: [nap], bash: echo ran}]
    """
    flows.save("flow.yaml", workflow)
    row = start_run(flows.context, compile_request(flows.context, "flow.yaml", Request()), Request())
    drive(flows.context, row, HourLongPauses(), stay=7200)
    assert (flows.get().result, skipped) == ("ran", [3600])


@pytest.mark.parametrize("meter", [{"cost_usd": None}, {"cost_partial": True}])
def test_a_call_without_a_whole_cost_fails_a_spending_limit(flows, meter):
    flows.agent.script = [{"meter": meter}]
    run = flows.run("budget: {max_spend_usd: 9}\nnodes: [{id: a, prompt: A}, {id: b, depends_on: [a], prompt: B}]")
    assert (run.status, flows.agent.prompts) == ("failed", ["A"])


def test_a_dropped_connection_costs_a_spending_limit_one_request_and_stops_nothing(flows):
    flows.agent.script = [{"meter": {"tokens_unknown": True, "cost_partial": True, "turns": 5}}]
    nodes = "[{id: a, prompt: A}, {id: b, depends_on: [a], prompt: B}]"
    run = flows.run(f"budget: {{max_spend_usd: 9}}\nnodes: {nodes}")
    ((_, used),) = flows.context.store.runs.budgets([run.id])
    assert (run.status, run.metadata["estimated_cost_usd"], used.set_aside) == ("completed", 0.5, 0.05)


def test_calls_that_keep_losing_their_count_use_a_spending_limit_up(flows):
    flows.agent.reply = lambda _: {
        "fail": "transient",
        "meter": {"tokens_unknown": True, "tokens": None, "cost_usd": None},
    }
    flows.save("child.yaml", "- {id: b, prompt: Go, retry: {max_attempts: 5}}")
    items = "fan_out: {items: '[1, 2, 3, 4, 5, 6]', as: item, max_parallel: 1}"
    run = flows.run(f"budget: {{max_spend_usd: 10}}\nnodes: [{{id: a, workflow: child, {items}}}]")
    assert "10 is used, with 10 set aside for lost counts" in run.metadata["error"]
    assert (run.resume().status, len(flows.agent.prompts)) == ("failed", 20)


@pytest.mark.parametrize("spender", SPENDERS)
def test_one_incomplete_call_makes_every_total_around_it_unknown(flows, spender):
    flows.agent.script = [{"fail": "transient", "meter": {"tokens_unknown": True}}]
    run = spend(flows, spender, "max_work_units: 99")
    assert (run.metadata["total_tokens_unknown"], run.tokens) == (True, (None, None))
    assert run.cost == 0.25 * len(flows.agent.prompts)
    assert {"source": "unavailable", "reason": "incomplete"} in [row["spend"]["tokens"] for row in run.rows("a")]


def test_what_nobody_reported_is_absent_and_zero_is_a_value(flows):
    assert flows.run("- {id: a, bash: 'true'}").metadata.keys().isdisjoint({"total_cost_usd", "total_tokens_in"})
    flows.agent.script = [{"meter": {"cost_usd": 0.0}}]
    assert flows.run("- {id: a, prompt: Hi}").cost == 0


def test_a_workflow_node_carries_only_what_its_earlier_rows_did_not(flows):
    flows.save("child.yaml", "- {id: a, prompt: A}\n- {id: b, depends_on: [a], prompt: B}")
    flows.agent.script = ["a", {"fail": "auth"}]
    run = flows.run("- {id: c, workflow: child}").resume()
    assert [row["cost_usd"] for row in run.rows("c") if "cost_usd" in row] == [0.5, 0.25]


@pytest.mark.parametrize(
    "action",
    [
        "loop_group: {max_iterations: 1, until_bash: 'true', nodes: [{id: in, include: block}]}",
        "include: block, fan_out: {items: '[1]', as: item}",
    ],
)
def test_refused_work_inside_a_container_is_not_forgiven(flows, action):
    flows.save("block.yaml", "- {id: r, bash: echo}\n- {id: u, depends_on: [r], allow_failure: true, bash: touch ran}")
    flows.write("block.yaml", "returns: r\n" + flows.read("block.yaml"))
    workflow = f"budget: {{max_work_units: 1}}\nnodes: [{{id: box, {action}}}]"
    run = flows.run(workflow).resume()
    assert (run.status, flows.has("ran")) == ("failed", False)
    assert (run.reload(workflow.replace("units: 1", "units: 9")).status, flows.has("ran")) == ("completed", True)
