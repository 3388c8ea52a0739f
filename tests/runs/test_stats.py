"""Statistics count each call once, however it is grouped."""

import csv
import io
import random

import pytest

import wf
from tests.support.model_server import USAGE
from wf.records.rates import compare, rate_of

GROUPINGS = ("workflow", "model", "node", "version", "day")
PRICES = "prices: {house: {input: 3, output: 20}, shed: {input: 1, output: 2}}"
RATES = {"house": (3, 20), "shed": (1, 2)}
PIECES = (
    "prompt: Hi, model: shed",
    "loop: {prompt: Hi, until: DONE, max_iterations: 2}",
    "workflow: child",
    "workflow: child, fan_out: {items: [x, y]}",
    "include: child, fan_out: {items: [x, y], as: item}",
)


def rows(flows, *args):
    return flows.cli("stats", *args, "--json").json["rows"]


@pytest.mark.parametrize("seed", range(4))
def test_every_grouping_sums_to_what_the_model_served(flows, seed):
    chance, served = random.Random(seed), []

    def answer(body):
        if chance.random() < 0.2:
            return {"status": 529}
        usage = USAGE | {"input_tokens": chance.randrange(1, 9000), "output_tokens": chance.randrange(1, 900)}
        served.append((body["model"], usage["input_tokens"], usage["output_tokens"]))
        return {"text": chance.choices(["DONE", "Not yet", " "], [7, 1, 2])[0], "usage": usage}  # Blank is retried.

    flows.model.load([answer] * 500)
    flows.write(".wf/config.yaml", f"assistants: {{anthropic: {{model: house}}}}\n{PRICES}")
    head = "provider: anthropic\nmutates_checkout: false\n"
    flows.save("child.yaml", f"{head}inputs: {{item: {{default: x}}}}\nnodes: [{{id: q, prompt: Hi}}]")
    nodes = "".join(f"- {{id: n{index}, {piece}}}\n" for index, piece in enumerate(chance.sample(PIECES, 3)))
    last = "- {id: last, depends_on: [n0, n1, n2], bash: test -e ~/mended}\n"
    flows.commit()
    run = flows.run(f"{head}nodes:\n{nodes}{last}")
    assert rows(flows)[0]["failed"] == 1  # Its summary is now stored, and the resumes outdate it.
    (flows.home / "mended").touch()
    run = run.resume().resume(from_node=chance.choice(["n0", "n1"]))
    flows.cli("fork", run.id, "--from", "n2", code=None)

    dollars = sum(sent * RATES[model][0] + got * RATES[model][1] for model, sent, got in served) / 1e6
    expected = [sum(each[1] for each in served), sum(each[2] for each in served), dollars, 0]
    for by in GROUPINGS:
        found = rows(flows, "--by", by)
        keys = ("tokens_in", "tokens_out", "estimated_cost_usd", "unpriced_calls")
        assert [sum(row[key] or 0 for row in found) for key in keys] == pytest.approx(expected), by
    runs = flows.cli("runs", "--json").json["runs"]
    assert (len(runs), rows(flows)[0]["runs"]) == (2, 2)
    assert sum(each["metadata"].get("estimated_cost_usd", 0) for each in runs) == pytest.approx(dollars)


def test_flaky_means_failed_and_then_passed_with_the_same_trace(flows):
    workflow = """
        - {id: shaky, bash: 'test -e once || ! touch once', retry: {max_attempts: 1, on_error: all}}
        - {id: mended, depends_on: [shaky], bash: 'false'}
    """
    assert flows.run(workflow).reload(workflow.replace("'false'", "'true'")).status == "completed"
    assert {row["node"]: (row["completed"], row["flaky"]) for row in rows(flows, "--by", "node")} == {
        "shaky": (1, 1),
        "mended": (1, 0),
    }


def test_versions_are_compared_with_the_one_before(flows):
    for command, times in (("false", 4), ("true", 4), ("echo", 1)):
        for _ in range(times):
            flows.run(f"- {{id: a, bash: '{command}'}}")
    found = rows(flows, "flow", "--by", "version")
    assert [(row["success"]["rate"], row["verdict"]) for row in found] == [
        (0, None),
        (1, "better"),
        (1, "too few runs to tell"),
    ]
    assert "100% (51%-100%)" in flows.cli("stats", "--by", "version").out


def test_rates_have_wilsons_interval():
    assert rate_of(81, 263) == pytest.approx((0.308, 0.2553, 0.3662), abs=1e-4)
    assert compare(rate_of(900, 1000), rate_of(905, 1000)) == "no clear difference"


def test_a_run_without_call_events_counts_with_its_tokens(flows):
    flows.agent.script = [{"meter": {"cost_usd": None}}]
    run = flows.run("nodes: [{id: a, prompt: A}, {id: b, depends_on: [a], prompt: B}]")
    for sql in ("DELETE FROM summaries", "DELETE FROM events WHERE event_type IN ('agent_call_ended', 'node_priced')"):
        flows.context.store.database.transact(lambda transaction, sql=sql: transaction.run(sql))
    [row] = wf.stats(cwd=flows.dir)["rows"]
    assert (row["tokens_in"], row["tokens_out"]) == run.tokens
    assert (row["cost_usd"], row["cost_partial"], row["unpriced_calls"]) == (0.25, True, 1)
    assert "~$0.25 + 1 call unpriced" in flows.cli("stats").out


def test_a_damaged_run_is_named_and_hides_no_other(flows):
    damaged, _ = (flows.run("- {id: a, bash: 'true'}") for _ in range(2))
    for sql in ("DELETE FROM summaries", f"UPDATE events SET data = '{{' WHERE run_id = '{damaged.id}'"):
        flows.context.store.database.transact(lambda transaction, sql=sql: transaction.run(sql))
    document = flows.cli("stats", "--json").json
    assert (document["rows"][0]["runs"], document["unreadable"]) == (1, [damaged.id])


def test_text_in_the_csv_stays_text(flows):
    flows.agent.script = [{"meter": {"model": "=1+1"}}]
    flows.run("- {id: a, prompt: A}")
    [row] = csv.DictReader(io.StringIO(flows.cli("stats", "--by", "model", "--csv").out))
    assert (row["model"], row["cost_usd"]) == ("'=1+1", "0.25")


@pytest.mark.parametrize("command", ["stats", "runs"])
@pytest.mark.parametrize("period", ["7", "a week", "-1d", ""])
def test_a_malformed_period_is_named(flows, command, period):
    assert f"{period!r} is not a period" in flows.cli(command, f"--since={period}", code=2).err


def test_runs_are_found_by_workflow_age_and_words(flows):
    workflow = "inputs: {city: {default: Oslo}}\nnodes: [{id: a, bash: 'true'}]"
    first, second = flows.run(workflow, message="Fix 100% of it"), flows.run(workflow, inputs={"city": "Århus"})

    def found(*args):
        return [run["id"] for run in flows.cli("runs", *args, "--json").json["runs"]]

    assert (found("--search", "åRH"), found("--search", "%"), found("--search", "city")) == (
        [second.id],
        [first.id],
        [],
    )
    assert found("--workflow", "flow", "--since", "1h") == [second.id, first.id]
    assert found("--workflow", "other") == found("--since", "2999-01-01") == rows(flows, "--since", "2999-01-01") == []


def test_a_run_is_summarised_as_it_ends_and_deleted_with_its_summary(flows):
    store, run = flows.context.store, flows.run("- {id: a, bash: 'true'}")
    assert store.database.query("SELECT run_id FROM summaries") == [(run.id,)]
    store.runs.delete([run.id])
    assert store.database.query("SELECT run_id FROM summaries") == []
