"""Gates, `cancel` and the waits."""

import pytest

from tests.support.project import is_alive
from wf.errors import RefusedError

THEN = "\n- {id: after, depends_on: [p], bash: echo ran >> log}"


@pytest.mark.parametrize(("capture", "output"), [("false", ""), ("true", "fine")])
def test_a_plain_gate(flows, capture, output):
    run = flows.run(f"- {{id: p, approval: {{message: Go?, capture_response: {capture}}}}}{THEN}")
    assert (run.status, run.story("p"), run.last("p")["suspend_point"]) == ("paused", "started suspended", "approval")
    assert (run.resume().status, run.follow().status, flows.has("log")) == ("paused", "paused", False)
    run = run.approve("fine")
    assert (run.output("p"), flows.words("log"), len(run.events("approval_requested"))) == (output, ["ran"], 1)
    assert len({row["invocation"]["id"] for row in run.rows("p")}) == 1


def test_rejecting_cancels_for_good(flows):
    run = flows.run(f"- {{id: p, approval: {{message: Go?}}, allow_failure: true}}{THEN}").reject("no")
    assert (run.status, run.events("workflow_cancelled")[0]["reason"], flows.has("log")) == ("cancelled", "no", False)
    with pytest.raises(RefusedError, match="cancelled"):
        run.resume()


REWORK = "- {id: p, approval: {message: Go?, on_reject: {prompt: 'Fix: $REJECTION_REASON', max_attempts: 3}}}"


def test_on_reject_reworks_until_the_last_rejection_cancels(flows):
    run = flows.run(REWORK).reject("one").reject("two")
    assert (run.status, run.story("p:on_reject")) == ("paused", "started completed started completed")
    assert (run.reject("three").status, flows.agent.prompts) == ("cancelled", ["Fix: one", "Fix: two"])


def test_a_failed_rework_is_resumed_and_then_asked_about(flows):
    flows.agent.script = [{"fail": "auth"}]
    run = flows.run(REWORK).reject("one")
    assert run.status == "failed"
    run = run.resume()
    assert (run.waiting, flows.agent.prompts, run.approve().status) == (["p"], ["Fix: one"] * 2, "completed")


def test_decisions_complete_with_the_choice_and_never_cancel(flows):
    gate = "{id: p, approval: {message: Which?, decisions: [{id: ship, label: Ship it}, {id: reject}]}}"
    run = flows.run(f"returns: p\nnodes: [{gate}]")
    assert run.pending[0]["options"] == [{"id": "ship", "label": "Ship it"}, {"id": "reject"}]
    assert run.reject("why").result == '{"decision":"reject","text":"why"}'


def test_cancel_stops_its_siblings_and_leaves_only_a_start_row(flows):
    run = flows.run("""
        - {id: slow, bash: echo $$ > pid; sleep 30}
        - {id: gate, approval: {message: Go?}}
        - {id: why, bash: 'until [ -s pid ]; do sleep 0.01; done; echo spent'}
        - {id: stop, depends_on: [why], cancel: All $why.output}
        - {id: after, depends_on: [stop], trigger_rule: all_done, bash: touch ran}
    """)
    assert (run.status, run.story("stop"), run.failure("slow"), run.pending) == (
        "cancelled",
        "started",
        "cancelled",
        [],
    )
    assert run.events("workflow_cancelled")[0]["reason"] == "All spent"
    assert not is_alive(flows.read("pid")) and not flows.has("ran")


OPTIONS = "options: [{id: a}, {id: b}]"


@pytest.mark.parametrize(
    ("form", "choices", "output"),
    [
        ("message", [], '{"text":"t"}'),
        ("approval", ["reject"], '{"decision":"reject","text":"t"}'),
        (f"select, {OPTIONS}", ["b"], '{"decision":"b","text":"t"}'),
        (f"multi_select, {OPTIONS}", ["b", "a"], '{"decisions":["b","a"],"text":"t"}'),
    ],
)
def test_the_forms_of_a_question(flows, form, choices, output):
    run = flows.run(f"returns: p\nnodes: [{{id: p, wait: {{attention: Well?, form: {form}}}}}]")
    assert run.answer(*choices, text="t").result == output


def test_a_bare_resume_answers_only_a_message(flows):
    assert flows.run("- {id: p, wait: {attention: Look}}").resume().result == '{"text":""}'
    assert flows.run("- {id: p, wait: {attention: Look, form: approval}}").resume().status == "paused"


@pytest.mark.parametrize(
    ("listed", "status"),
    [
        ('[{"id": "a", "label": "A"}]', "paused"),
        ("[]", "failed"),
        ('["a"]', "failed"),
        ('[{"id": "a"}, {"id": "a"}]', "failed"),
        ('[{"id": "Not Kebab"}]', "failed"),
    ],
)
def test_options_from_an_output_are_checked_when_asked(flows, listed, status):
    flows.write("menu", f'{{"menu": {listed}}}')
    run = flows.run("""
        - {id: a, bash: cat menu}
        - {id: p, depends_on: [a], wait: {attention: Which?, form: select, options: $a.output.menu}}
    """)
    assert run.status == status


@pytest.mark.parametrize("wait", ["attention: $a.output", "event: $a.output, deadline_ms: 1h", "until: $a.output"])
def test_a_wait_that_renders_blank_fails(flows, wait):
    assert (
        flows.run(f"- {{id: a, bash: echo}}\n- {{id: p, depends_on: [a], wait: {{{wait}}}}}").failure("p") == "config"
    )


def test_a_deadline_is_fixed_on_first_arrival(flows):
    run = flows.run("- {id: p, wait: {duration_ms: 2h}}")
    again = run.resume()
    assert (again.status, again.pending, again.story("p")) == ("paused", run.pending, "started suspended")


@pytest.mark.parametrize("wait", ["duration_ms: 365000d", "until: '9999-12-31T23:59:59Z'"])
def test_a_far_deadline_pauses(flows, wait):
    assert flows.run(f"- {{id: p, wait: {{{wait}}}}}").waiting == ["p"]


def test_a_near_deadline_is_waited_for_and_a_past_one_is_not(flows):
    waited = flows.run("- {id: p, wait: {duration_ms: 150}}", stay=60).last("p")["structured_output"]
    assert waited["status"] == "satisfied" and waited["waited_ms"] >= 150
    assert flows.run("- {id: p, wait: {until: '2001-01-01T00:00:00Z'}}").status == "completed"


def test_a_signal_reaches_every_wait_for_its_event(flows):
    run = flows.run("""
        - {id: a, wait: {event: built, deadline_ms: 1h}}
        - {id: b, wait: {event: built, deadline_ms: 1h}}
        - {id: c, wait: {event: other, deadline_ms: 1h}}
    """).signal("built", payload={"n": 1})
    assert run.waiting == ["c"]
    assert {**run.last("b")["structured_output"], "waited_ms": 0} == {
        "status": "satisfied", "waited_ms": 0, "event": "built", "payload": {"n": 1},
    }  # fmt: skip
    with pytest.raises(RefusedError):
        run.signal("built")


def test_a_late_signal_is_refused_and_an_expiry_that_is_read_completes_the_node(flows):
    run = flows.run("returns: p\nnodes: [{id: p, wait: {event: built, deadline_ms: 1h}}]")
    flows.clock.ahead = 3601
    with pytest.raises(RefusedError):
        run.signal("built")
    run = run.resume()
    assert (run.status, run.last("p")["structured_output"]["status"]) == ("completed", "expired")


def test_continuing_from_a_pause_resets_and_repeats_nothing(flows):
    run = flows.run("""
        - {id: always, always_run: true, bash: echo always >> log}
        - {id: broken, bash: echo broken >> log; exit 1}
        - {id: p, depends_on: [always], approval: {message: Go?}}
    """)
    run = run.resume().approve()
    assert (run.status, sorted(flows.words("log")), run.story("always")) == (
        "failed", ["always", "broken"], "started completed",
    )  # fmt: skip
    assert (run.resume().story("p").split()[-1], len(flows.words("log"))) == ("replayed", 4)


def test_an_answer_reaches_a_run_that_is_still_at_work(flows):
    run = flows.run("""
        - {id: p, approval: {message: Go?}}
        - {id: after, depends_on: [p], bash: touch passed}
        - id: busy
          timeout: 60s
          bash: wf approve $WF_RUN_ID --detach; until [ -e passed ]; do sleep 0.02; done
    """)
    assert run.status == "completed"


def test_an_expiry_that_nothing_reads_fails_and_a_resume_waits_again(flows):
    run = flows.run(f"- {{id: p, wait: {{event: built, deadline_ms: 1h}}}}{THEN}")
    flows.clock.ahead = 3601
    run = run.follow()
    assert (run.status, run.failure("p"), flows.has("log")) == ("failed", "timeout", False)
    flows.clock.ahead = 0
    run = run.resume()
    assert (run.status, run.signal("built").status, flows.words("log")) == ("paused", "completed", ["ran"])


ASK = "{id: p, wait: {attention: Go?, form: approval}}"
CHOICES = "[{id: approve}, {id: reject}]"


@pytest.mark.parametrize(
    "pause",
    [
        "wait: {attention: Go?, form: approval}",
        f"wait: {{attention: Go?, form: multi_select, options: {CHOICES}}}",
        f"approval: {{message: Go?, decisions: {CHOICES}}}",
        "workflow: asks",
    ],
)
def test_a_rejection_that_nothing_reads_fails_and_each_resume_asks_again(flows, pause):
    flows.save("asks.yaml", f"returns: p\nnodes: [{ASK}]")
    run = flows.run(f"- {{id: p, {pause}}}{THEN}")
    for reason in ("too soon", "still not"):
        run = run.reject(reason)
        assert (run.status, reason in run.error("p"), flows.has("log")) == ("failed", True, False)
        run = run.resume().resume()
        assert (run.status, len(run.pending)) == ("paused", 1)
    assert (run.approve().status, flows.words("log")) == ("completed", ["ran"])


def then(keys):
    return f"{{id: b, depends_on: [p], {keys}}}"


def jinja(expression):
    return then(f"template: jinja, prompt: 'It was {{{{ {expression} }}}}'")


def group(nodes, check="'true'"):
    return f"{{id: g, loop_group: {{max_iterations: 1, until_bash: {check}, nodes: [{nodes}]}}}}"


@pytest.mark.parametrize(
    ("nodes", "is_read"),
    [
        ([ASK, then("bash: echo $p.output")], True),
        ([ASK, then("bash: echo $p.output.text $p.execution.status")], False),
        ([ASK, then("bash: echo, when: $p.output.decision == 'approve'")], True),
        ([ASK, then("include: plain, when: $p.output.decision == 'approve'")], True),
        ([ASK, then("include: asks, fan_out: {items: [], as: i}, with: {x: $p.output.decision}")], True),
        ([ASK, jinja("nodes.p.output.decision")], True),
        ([ASK, jinja('nodes["p"].output.get("decision")')], True),
        ([ASK, jinja("nodes.p.output.text ~ nodes.p.status")], False),
        ([group(ASK, "test $p.output.decision")], True),
        ([group(ASK + ", {id: w, bash: echo $LOOP_PREV.p.output.decision}")], True),
        ([group(ASK + ", {id: w, bash: echo $LOOP_PREV.p.output.text}")], False),
        ([ASK, "{id: g, depends_on: [p], include: same-id, fan_out: {items: [1], as: i}}"], False),
        ([group(ASK), "{id: b, depends_on: [g], bash: echo $g.output}"], True),
        ([group(ASK + ", {id: w, bash: echo}"), "{id: b, depends_on: [g], bash: echo $g.output}"], False),
        (["{id: p, include: asks}", then("bash: echo $p.output.decision")], True),
        (["{id: p, include: asks}", then("bash: echo")], False),
        (["{id: p, workflow: asks}", then("bash: echo $p.output.decision")], True),
        (["{id: p, include: asks, fan_out: {items: [1], as: i}}", then("bash: echo $p.output")], True),
        (["{id: p, include: asks, fan_out: {items: [1], as: i}}", then("bash: echo")], False),
    ],
)
def test_a_rejection_completes_only_if_its_decision_is_read(flows, nodes, is_read):
    flows.save("asks.yaml", f"returns: p\nnodes: [{ASK}]")
    flows.save("same-id.yaml", f"nodes: [{{id: p, bash: echo}}, {then('bash: echo $p.output')}]")
    flows.save("plain.yaml", "- {id: a, bash: echo}")
    run = flows.run(f"nodes: [{', '.join(nodes)}]").reject()
    error = run.document["metadata"].get("error", "")
    assert (run.status, "rejected" in error) == (("completed", False) if is_read else ("failed", True))


def test_in_the_archon_dialect_a_rejection_completes_a_question(flows):
    assert flows.run(f"dialect: archon\nnodes: [{ASK}]").reject().status == "completed"


@pytest.mark.parametrize(("dialect", "text"), [("archon", "Rejected"), ("wf", "")])
def test_the_text_of_a_rejection_with_no_reason(flows, dialect, text):
    flows.run(f"dialect: {dialect}\nnodes:\n{REWORK}").reject()
    assert [prompt.strip() for prompt in flows.agent.prompts] == [f"Fix: {text}".strip()]
    gate = "{id: p, approval: {message: Go?, decisions: [{id: approve}, {id: reject}]}}"
    run = flows.run(f"dialect: {dialect}\nreturns: p\nnodes: [{gate}]").reject()
    assert run.result == f'{{"decision":"reject","text":"{text}"}}'
