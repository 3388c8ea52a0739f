"""Agent nodes: their records, failures and sessions."""

import json

import pytest

SCHEMA = "output_format: {type: object, properties: {n: {type: integer}}, required: [n]}"


def test_an_agent_works_in_the_checkout_through_the_real_sdk(flows):
    flows.model.load(
        [{"tool": "Bash", "input": {"command": "echo $WF_NODE_PATH > made"}}, {"text": "done"}, {"text": "b"}]
    )
    flows.write("commands/mend.md", "Mend $ARGUMENTS")
    run = flows.run(
        "provider: anthropic\nnodes: [{id: a, command: mend}, {id: b, depends_on: [a], prompt: Then}]", message="it"
    )
    row = run.last("a")
    assert (flows.words("made"), row["node_output"], row["command"], row["num_turns"]) == (["a"], "done", "mend", 2)
    assert (run.tokens, run.cost, row["spend"]["costUsd"]["reason"]) == ((3000, 300), None, "unsupported")
    assert "Mend it" in json.dumps(flows.model.requests[-1]["body"]["messages"])
    said = run.events("provider_event", "a")
    assert [each["seq"] for each in said] == list(range(len(said)))
    assert [each["event"]["type"] for each in said] == ["tool_call", "tool_call_update", "agent_message_chunk"]


@pytest.mark.parametrize(
    ("step", "kind", "calls"),
    [
        ({"status": 401}, "fatal", 1),
        ({"status": 429}, "rate_limited", 10),
        ({"text": "par", "cut": True}, "transient", 6),
    ],
)
def test_the_real_sdks_failures_are_repeated_by_kind_within_one_attempt(flows, step, kind, calls):
    flows.model.load([{**step, "repeat": True}])
    run = flows.run("provider: anthropic\nnodes: [{id: a, prompt: Hi}]")
    assert (run.failure("a"), len(flows.model.requests), run.story("a")) == (kind, calls, "started failed")


@pytest.mark.parametrize(
    ("step", "keys", "kind", "calls"),
    [
        ({"fail": "transient"}, "", "transient", 3),
        ({"fail": "transient"}, "retry: {max_attempts: 1}", "transient", 2),
        ({"fail": "overloaded"}, "retry: {max_attempts: 1}", "overloaded", 6),
        ({"fail": "unknown", "text": "rate limit, timeout, 529"}, "", "unknown", 1),
        ({"fail": "unknown"}, "retry: {max_attempts: 1, on_error: all}", "unknown", 2),
        ({"fail": "auth"}, "retry: {max_attempts: 1, on_error: all}", "fatal", 1),
        (" \n", "", "transient", 3),
        ({"sleep": 30}, "idle_timeout: 20", "timeout", 3),
    ],
)
def test_what_is_retried(flows, step, keys, kind, calls):
    flows.agent.reply = lambda request: step
    run = flows.run(f"- {{id: a, prompt: Hi, {keys}}}")
    assert (run.failure("a"), len(flows.agent.prompts), run.nodes["a"]["retries"]) == (kind, calls, calls - 1)


@pytest.mark.parametrize(("keys", "retries"), [("", 0), ("retry: {max_attempts: 1, on_error: all}", 1)])
def test_an_attempt_asks_four_times_for_an_answer_that_fits_its_schema(flows, keys, retries):
    flows.agent.reply = lambda request: '{"n": "x"}'
    run = flows.run(f"- {{id: a, prompt: Hi, {SCHEMA}, {keys}}}")
    assert (run.failure("a"), len(flows.agent.prompts)) == ("output_contract", 4 * (retries + 1))


def test_a_busy_provider_is_given_time(flows):
    flows.agent.reply = lambda request: {"fail": "overloaded"}
    flows.run("- {id: a, prompt: Hi}")
    assert all(0.5 <= delay / usual <= 1.5 for delay, usual in zip(flows.delays, (45, 90, 180, 300, 300), strict=True))


def test_a_failure_before_any_call_has_no_spend(flows):
    run = flows.run("- {id: a, bash: echo prose}\n- {id: b, depends_on: [a], prompt: $a.output.field}")
    assert {each["reason"] for each in run.last("b")["spend"].values()} == {"not_applicable"}


def test_a_retry_is_told_of_the_work_that_was_kept(flows):
    flows.commit()
    flows.agent.script = [{"fail": "transient"}, {"fail": "transient", "do": lambda _: flows.write("half", "done")}]
    flows.run("- {id: a, prompt: Hi}")
    assert ["earlier attempt" in prompt for prompt in flows.agent.prompts] == [False, False, True]


@pytest.mark.parametrize(
    ("last", "thread"),
    [
        ("{id: z, depends_on: [sh], prompt: z}", "abz"),
        ("{id: z, depends_on: [sh], prompt: z, context: fresh}", "z"),
        ("{id: z, depends_on: [sh], prompt: z, provider: other}", "z"),
        ("{id: z, depends_on: [sh], prompt: z, context: {resume: a}}", "az"),
        ("{id: z, depends_on: [sh], prompt: z}\n- {id: beside, depends_on: [sh], bash: 'true'}", "z"),
        ("{id: z, depends_on: [sh], include: plain}", "z"),
        ("{id: z, depends_on: [sh], include: sharing}", "abz"),
        ("{id: z, depends_on: [sh], prompt: z, fan_out: {items: '[1]'}}", "z"),
        ("{id: z, depends_on: [sh], loop: {prompt: z, until: z, max_iterations: 1}}", "z"),
    ],
)
def test_which_session_a_node_continues_even_after_a_resume(flows, last, thread):
    flows.save("plain.yaml", "- {id: z, prompt: z}")
    flows.save("sharing.yaml", "- {id: z, prompt: z, context: shared}")
    first = "- {id: a, prompt: a}\n- {id: b, depends_on: [a], prompt: b}\n"
    run = flows.run(first + "- {id: sh, depends_on: [b], bash: test -e once || ! touch once}\n- " + last).resume()
    assert (run.status, "".join(flows.agent.threads[-1])) == ("completed", thread)


@pytest.mark.parametrize(("context", "origin"), [("", "resume-failed-cold"), ("context: {resume: a}", None)])
def test_a_lost_session_starts_cold_unless_it_was_named(flows, context, origin):
    run = flows.run(f"""
        - {{id: a, prompt: a}}
        - {{id: p, depends_on: [a], approval: {{message: Go?}}}}
        - {{id: b, depends_on: [p], prompt: b, {context}}}
    """)
    flows.agent.sessions.clear()
    run = run.approve()
    assert run.last("b")["binding"]["sessionOrigin"] == origin if origin else run.failure("b") == "fatal"


def test_a_body_node_forks_an_outer_session_once(flows):
    flows.run("""
        - {id: a, prompt: a}
        - id: g
          depends_on: [a]
          loop_group:
            max_iterations: 2
            until_bash: 'false'
            fresh_context: true
            nodes: [{id: b, prompt: b, context: {resume: a}}]
    """)
    assert flows.agent.threads[1:] == [["a", "b"], ["a", "b", "b"]]


def test_persist_session_is_scoped_to_a_named_conversation(flows):
    for message, conversation in zip("abcde", ("one", "one", "two", None, None), strict=True):
        flows.run("- {id: a, prompt: $ARGUMENTS, persist_session: true}", message=message, conversation=conversation)
    assert ["".join(thread) for thread in flows.agent.threads] == ["a", "ab", "c", "d", "e"]


def test_only_node_rows_hold_a_whole_session_id(flows):
    run = flows.run("- {id: a, prompt: Hi}")
    session = run.last("a")["session_id"]
    assert run.last("a")["binding"]["sessionPreview"] == session[:8]
    assert session not in json.dumps([run.transcript(), run.nodes, run.metadata])
