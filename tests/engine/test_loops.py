"""`loop`: one agent, turn after turn."""

import pytest

DONE = "<promise>DONE</promise>"


def loop(keys="", node="", bound=3):
    keys = keys if "until" in keys else f"until: DONE, {keys}"
    prompt = "'after [$LOOP_PREV_OUTPUT] told [$LOOP_USER_INPUT]'"
    return f"- {{id: l, loop: {{prompt: {prompt}, max_iterations: {bound}, {keys}}}, {node}}}"


@pytest.mark.parametrize(
    ("reply", "output"),
    [
        (f"fixed {DONE} it", "fixed  it"),
        ("fixed\n<PROMISE> done\n</Promise>", "fixed"),
        ("fixed\nDONE\n", "fixed\nDONE"),
        ("DONE\nnot yet", None),
        ("it is DONE", None),
        ("done", None),
        ("<promise>NOT DONE</promise>", None),
        (f"I am not writing `{DONE}` yet", None),
        (f"Nor ``a ` {DONE}``", None),
        (f"Later:\n```xml\n{DONE}\n```", None),
        (f"- Later:\n\n    ~~~\n\n    {DONE}\n    ~~~", None),
        (f"`a` {DONE} `b`", "`a`  `b`"),
        (f"A stray `\n\n{DONE} and `", "A stray `\n\n and `"),
        (f"```\ncode\n```\nNow `{DONE}`:\n\n    {DONE}", f"```\ncode\n```\nNow `{DONE}`:"),
    ],
)
def test_until_fires_on_a_promise_or_a_last_line(flows, reply, output):
    flows.agent.script = [reply]
    run = flows.run(loop(bound=1))
    assert run.failure("l") == "max_iterations" if output is None else run.result == output


def test_turns_share_one_attempt_one_session_and_one_bill(flows):
    flows.agent.script = [" one ", "two <promise>later</promise>", f"three {DONE}"]
    run = flows.run(loop())
    assert flows.agent.threads[-1] == [f"after [{each}] told []" for each in ("", "one", "two")]
    assert (run.result, run.story("l"), run.last("l")["cost_usd"]) == ("three", "started completed", 0.75)
    assert run.last("l")["invocation"]["loopPath"] == []
    assert [each["completionDetected"] for each in run.events("loop_iteration_completed")] == [False, False, True]
    assert [each["iteration"] for each in run.events("loop_iteration_started")] == [1, 2, 3]


def test_fresh_context_starts_each_turn_anew(flows):
    flows.agent.script = ["one", DONE]
    flows.run(loop("fresh_context: true"))
    assert [len(thread) for thread in flows.agent.threads] == [1, 1]


def test_until_field_needs_exactly_true(flows):
    flows.agent.script = ['{"ok": false}', '{"ok": true}']
    schema = "output_format: {type: object, properties: {ok: {type: boolean}}, required: [ok]}"
    run = flows.run(loop("until_field: ok", schema))
    assert (run.last("l")["structured_output"], flows.agent.prompts[1]) == (
        {"ok": True},
        'after [{"ok":false}] told []',
    )


def test_until_bash_runs_only_if_nothing_else_fired(flows):
    flows.agent.script = ["one", DONE]
    run = flows.run(loop("until: DONE, until_bash: 'echo checked >> log; exit 9'"))
    assert (run.status, flows.words("log")) == ("completed", ["checked"])


def test_a_check_stops_at_its_first_failure(flows):
    assert flows.run(loop("until_bash: 'false; true'", bound=1)).failure("l") == "max_iterations"


def test_a_check_whose_status_a_pipe_hides_is_refused(flows):
    flows.save("flow.yaml", loop("until_bash: make test | tee log"))
    assert "pipefail" in flows.cli("validate", "flow.yaml", code=1).err


def test_a_run_that_began_with_such_a_check_still_resumes(flows, monkeypatch):
    flows.agent.script = [{"fail": "auth"}, "one"]
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr("wf.language.lowering.loops.check_pipes", lambda *_, **__: None)
        run = flows.run(loop("until_bash: echo | tee log"))
    assert (run.status, run.resume().status) == ("failed", "completed")


def test_a_check_that_cannot_run_warns_once_and_then_fails(flows):
    run = flows.run(loop("until_bash: no-such-program", bound=5))
    assert (run.failure("l"), len(flows.agent.prompts), len(run.notices)) == ("config", 2, 1)


def test_a_check_that_times_out_fails_the_node(flows):
    run = flows.run("dialect: archon\nnodes:\n" + loop("until_bash: sleep 30", "timeout: 50"))
    assert (run.failure("l"), len(flows.agent.prompts)) == ("timeout", 1)


def test_a_timeout_bounds_the_whole_loop_and_its_check(flows):
    flows.agent.reply = lambda request: {"sleep": 0.1}
    run = flows.run(loop(node="timeout: 250", bound=50))
    assert run.failure("l") == "timeout" and len(flows.agent.prompts) <= 3


def test_each_turn_has_retries_of_its_own_and_they_use_no_iteration(flows):
    fault = {"fail": "transient"}
    flows.agent.script = [fault, fault, "one", fault, fault, DONE]
    run = flows.run(loop(bound=2))
    assert (run.status, run.story("l"), flows.delays) == ("completed", "started completed", [3, 6, 3, 6])
    assert [each["iteration"] for each in run.events("node_retry_scheduled")] == [1, 1, 2, 2]


def test_a_failed_loop_resumes_at_its_turn_with_its_session(flows):
    flows.agent.script = ["one", {"fail": "auth"}, f"two {DONE}"]
    run = flows.run(loop()).resume()
    assert (run.result, flows.agent.threads[-1]) == ("two", ["after [] told []", "after [one] told []"])
    assert [row.get("cost_usd") for row in run.rows("l")] == [None, 0.5, None, 0.25]


def test_only_max_iterations_restarts_a_loop(flows):
    flows.agent.script = ["one", "two", DONE]
    run = flows.run(loop(bound=2)).resume()
    assert (run.status, flows.agent.threads[-1]) == ("completed", ["after [] told []"])


def test_a_lost_session_starts_cold(flows):
    flows.agent.script = ["one", {"fail": "auth"}, DONE]
    run = flows.run(loop())
    flows.agent.sessions.clear()
    run = run.resume()
    assert (run.last("l")["binding"]["sessionOrigin"], run.status) == ("resume-failed-cold", "completed")


INTERACTIVE = "interactive: true, gate_message: Look"


@pytest.mark.parametrize(
    ("reply", "bound", "text", "status", "turns"),
    [
        (DONE, 3, "", "completed", 1),
        (DONE, 1, "more", "paused", 2),
        ("no", 3, "", "paused", 2),
        ("no", 1, "", "failed", 1),
        ("no", 1, "more", "paused", 2),
    ],
)
def test_approving_an_interactive_loop(flows, reply, bound, text, status, turns):
    flows.agent.script = [reply]
    run = flows.run(loop(INTERACTIVE, bound=bound)).approve(text)
    assert (run.status, len(flows.agent.prompts)) == (status, turns)


def test_rejecting_an_interactive_loop_cancels_and_still_counts_its_spend(flows):
    run = flows.run(loop(INTERACTIVE)).reject("enough")
    assert (run.status, run.cost) == ("cancelled", 0.25)


def test_feedback_reaches_the_next_turn_only_and_acceptance_keeps_the_attempt(flows):
    flows.agent.script = ["x" * 600, "two", f"three {DONE}"]
    run = flows.run(loop(INTERACTIVE))
    assert "x" * 500 + "...\n" in run.pending[0]["message"] and "x" * 501 not in run.pending[0]["message"]
    run = run.approve("shorter").approve().approve()
    assert [prompt.partition("told ")[2] for prompt in flows.agent.prompts] == ["[]", "[shorter]", "[]"]
    rows = run.rows("l")
    assert run.story("l") == "started suspended started suspended started suspended completed"
    assert rows[-1]["attempt"] == rows[-2]["attempt"] != rows[0]["attempt"]
    assert len({(row["invocation"]["id"], row["timing"]["startedAt"]) for row in rows}) == 1
    assert (run.result, rows[-1]["cost_usd"]) == ("three", 0.75)


def test_signal_completes_skips_the_last_pause(flows):
    flows.agent.script = [f"good {DONE}"]
    assert flows.run(loop(f"{INTERACTIVE}, signal_completes: true")).result == "good"


@pytest.mark.parametrize(
    ("dialect", "reply", "status"),
    [
        ("archon", "All clean. <result>CLEAN</result>", "completed"),
        ("archon", "<result>CLEAN</other>", "failed"),
        ("archon", "I will say `<result>CLEAN</result>` later.", "failed"),
        ("wf", "<result>CLEAN</result>", "failed"),
    ],
)
def test_any_pair_of_tags_holds_a_signal_in_the_archon_dialect(flows, dialect, reply, status):
    flows.agent.script = [reply]
    loop = "{id: a, loop: {prompt: Go., until: CLEAN, max_iterations: 1}}"
    assert flows.run(f"dialect: {dialect}\nnodes: [{loop}]").status == status
