"""A wrong, stale or second answer exits 2 and changes nothing."""

import pytest

PAUSES = """
    - {id: gate, approval: {message: Go?}}
    - {id: note, wait: {attention: Look}}
    - {id: one, wait: {attention: Which?, form: select, options: [{id: a}, {id: b}]}}
    - {id: some, wait: {attention: Which?, form: multi_select, options: [{id: a}, {id: b}]}}
    - {id: event, wait: {event: built, deadline_ms: 1h}}
    - {id: timer, wait: {duration_ms: 1h}}
"""
MISFITS = (
    "approve last",
    "approve last --node nobody",
    "approve last --occurrence nothing",
    "approve last --node one",
    "approve last --node event",
    "approve last --node timer",
    "approve ffffffff",
    "reject last --node note",
    "answer last --node gate",
    "answer last --node gate --text approve",
    "answer last --node gate --choose APPROVE",
    "answer last --node gate --choose approve --choose reject",
    "answer last --node one --choose a,b",
    "answer last --node some",
    "answer last --node some --choose a,a",
    "answer last --node some --choose a,c",
    "signal last approve",
    "signal last built --node gate",
    "signal last built --data {",
    "signal last built --data NaN",
)


def test_an_answer_that_does_not_fit_changes_nothing(flows):
    before = flows.run(PAUSES).document
    for command in MISFITS:
        assert flows.cli(*command.split(), "--json", code=2).json["ok"] is False, command
        assert flows.get().document == before, command


def test_nothing_but_an_approval_passes_a_gate(flows):
    flows.run(PAUSES)
    flows.cli("resume", "last", code=3)
    flows.cli("signal", "last", "built", code=3)
    flows.cli("report", "last", "gate", "--status", "done", code=1)
    flows.cli("wake")
    assert flows.get().waiting == ["gate", "note", "one", "some", "timer"]


def test_a_second_answer_is_refused(flows):
    flows.run(PAUSES).approve(node="gate")
    for verb in ("approve", "reject"):
        flows.cli(verb, "last", "--node", "gate", code=2)
    assert len(flows.get().events("approval_received")) == 1


def test_an_occurrence_does_not_answer_the_next_round(flows):
    run = flows.run("- {id: p, approval: {message: Go?, on_reject: {prompt: Fix}}}")
    first = run.pending[0]["occurrence"]
    run.reject()
    assert flows.cli("approve", "last", "--occurrence", first, "--json", code=2).json["error"] == "stale_answer"


@pytest.mark.parametrize("command", ["approve", "reject", "resume"])
def test_a_cancelled_run_takes_no_answer(flows, command):
    flows.run("- {id: p, approval: {message: Go?}}").cancel()
    flows.cli(command, "last", code=2)


def test_cancelling_a_child_lets_its_parent_deal_with_that(flows):
    flows.save("child.yaml", "provider: anthropic\nnodes: [{id: p, approval: {message: Go?}}]")
    run = flows.run("provider: anthropic\nnodes: [{id: c, workflow: child}]")
    run.child().cancel()
    flows.cli("wait", run.id, code=1)
    assert flows.get(run.id).failure("c") == "child_failed"


def test_wake_continues_only_the_runs_that_are_due(flows):
    flows.save("child.yaml", "provider: anthropic\nnodes: [{id: t, wait: {duration_ms: 1h}}]")
    soon, _ = (flows.run("provider: anthropic\nnodes: [{id: c, workflow: child}]") for _ in range(2))
    flows.context.store.database.query("UPDATE pauses SET due = 0 WHERE root_id = ?", (soon.id,))
    woken = flows.cli("wake", "--json").json["runs"]
    assert [(run["id"], run["status"]) for run in woken] == [(soon.id, "completed")]
