"""`wf pause` and `wf steer`, and the same from Python."""

from functools import partial

import pytest

import wf
from tests.support.project import eventually
from tests.support.working_agent import AGENT, DONE, HELD, MARKS, UNAUDITED, WAITS, meanwhile, said, shell, worker
from wf.errors import RefusedError
from wf.runs.stepping_in import pause_run, steer_run

pause_now = partial(pause_run, now=True)
STEP = f"echo begun >> marks; {WAITS}; echo ended >> marks"
LOOP = "provider: anthropic\nnodes: [{id: a, loop: {prompt: Work., until: Done, max_iterations: 1}}]"
FAN_OUT = "provider: anthropic\nnodes: [{id: a, prompt: Work., fan_out: {items: '[1]', as: item}}]"
PARENT = "- {id: call, workflow: child}"
SHAPES = pytest.mark.parametrize("flow", [AGENT, LOOP, FAN_OUT, PARENT], ids=["agent", "loop", "item", "child"])
GATED = "- {id: gate, approval: {message: Sure}}\n- {id: a, prompt: Work., depends_on: [gate]}"
WORD = "Stay in Python."
steer = partial(steer_run, text=WORD)


@pytest.fixture(autouse=True)
def child(flows):
    flows.save("child.yaml", AGENT)


def pause_all(context, row):
    """A child run takes the request a moment after its parent."""
    pause_run(context, row)
    eventually(lambda: all("pause_requested" in each.document["metadata"] for each in context.unfinished_under(row)))


def refusal(flows, *arguments):
    document = flows.cli(*arguments, "--json", code=2).json
    return document["error"], document["message"]


@pytest.mark.parametrize("after", ["bash: echo next", "cancel: enough", "approval: {message: Sure}"])
def test_a_pause_lets_a_step_end_and_starts_nothing(flows, after):
    with meanwhile(flows, pause_run):
        run = flows.run(f"- {{id: a, bash: '{STEP}'}}\n- {{id: b, depends_on: [a], {after}}}")
    assert (run.status, run.states, run.pending) == ("paused", {"a": "completed"}, [])
    for command in (["get", "last"], ["status"]):
        assert f"by request, so it starts nothing. Next: wf resume {run.id[:8]}" in flows.cli(*command).out
    assert "by request" in flows.cli("wait", "last", code=3).err
    run = run.resume()
    assert run.story("b") and "pause_requested" not in run.metadata and flows.words("marks") == ["begun", "ended"]


def test_a_pause_now_ends_a_step_which_runs_again_without_using_a_retry(flows):
    with meanwhile(flows, pause_now):
        run = flows.run(f"- {{id: a, bash: '{STEP}'}}")
    assert (run.status, flows.words("marks")) == ("paused", ["begun"])
    run = run.resume()
    assert (run.status, flows.words("marks"), run.nodes["a"]["retries"]) == (
        "completed",
        ["begun", "begun", "ended"],
        0,
    )


@SHAPES
@pytest.mark.parametrize("how", [pause_all, pause_now], ids=["graceful", "now"])
def test_a_paused_agent_goes_on_from_its_conversation(flows, model, flow, how):
    model.load([worker(HELD)])
    with meanwhile(flows, how):
        run = flows.run(flow)
    assert (run.status, len(model.requests)) == ("paused", 2)
    run = run.resume()
    assert (run.status, flows.words("marks"), run.tokens) == ("completed", ["0", "1"], (4000, 400))
    assert ("did not finish" in said(model.requests[-1])) == (how is pause_now)


def test_cancelling_a_paused_agent_counts_what_it_spent(flows, model):
    model.load([worker(HELD)])
    with meanwhile(flows, pause_run):
        run = flows.run(AGENT)
    run = run.cancel()
    assert (run.status, run.tokens) == ("cancelled", (2000, 200))


@pytest.mark.parametrize(
    "flow",
    [
        f"- {{id: a, bash: '{STEP}', fan_out: {{items: '[1, 2, 3]', as: item, max_parallel: 1}}}}",
        "- {id: a, workflow: child, fan_out: {items: '[1, 2, 3]', max_parallel: 1}}",
        f"""- id: a
  loop_group: {{until_bash: 'test $(grep -c ended marks) = 3', max_iterations: 3,
    nodes: [{{id: b, bash: '{STEP}'}}]}}""",
    ],
    ids=["items", "children", "group"],
)
def test_a_pause_starts_no_further_item_or_iteration(flows, flow):
    flows.save("child.yaml", f"- {{id: b, bash: '{STEP}'}}")
    with meanwhile(flows, pause_all):
        run = flows.run(flow)
    assert (run.status, flows.words("marks")) == ("paused", ["begun", "ended"])
    assert (run.resume().status, flows.words("marks")) == ("completed", ["begun", "ended"] * 3)


def test_an_answer_to_a_paused_run_is_kept_and_starts_nothing(flows):
    run = flows.run(GATED)
    assert flows.cli("pause", "last", "--json").json["metadata"]["pause_requested"] is True
    assert flows.cli("status", "--json").json["runs"][0]["pause_requested"] is True
    assert "by request" in flows.cli("approve", "last", code=3).err
    assert (flows.get().states, flows.agent.requests) == ({"gate": "completed"}, [])
    assert run.resume().result == "Work."


def test_a_resume_only_lifts_the_pause_of_a_run_that_asks_for_attention(flows):
    run = flows.run("- {id: look, wait: {attention: Look}}")
    flows.cli("pause", "last")
    assert run.resume().pending == run.pending
    assert run.resume().status == "completed"


def test_a_pause_outlasts_a_timer(flows):
    run = flows.run("- {id: nap, wait: {duration_ms: 3600000}}\n- {id: a, prompt: Work., depends_on: [nap]}")
    flows.cli("pause", "last")
    flows.cli("wait", "last", "--timeout", "20", code=3)
    flows.clock.ahead = 7200
    assert (run.follow().status, flows.agent.requests) == ("paused", [])
    assert run.resume().result == "Work."


def test_a_pause_ends_the_stay_for_a_timer(flows):
    def once_it_waits(context, row):
        eventually(lambda: context.store.inbox.next_due(row.id))
        pause_run(context, row)

    with meanwhile(flows, once_it_waits):
        run = flows.run("- {id: a, bash: touch in}\n- {id: nap, wait: {duration_ms: 3600000}}", stay=7200)
    assert (run.status, run.waiting) == ("paused", ["nap"])


def test_a_runner_that_is_killed_while_it_pauses_can_be_resumed(flows, model):
    model.load([worker(HELD)])
    flows.save("flow.yaml", AGENT)
    runner = flows.start("run", "flow.yaml")
    eventually(lambda: flows.has("in"), 60)
    assert "once the work in flight has ended" in flows.cli("pause", "last").err
    assert "asked to pause" in flows.cli("status").out
    runner.kill()
    runner.wait()
    assert (flows.get().resume().result, flows.words("marks")) == ("Done", ["0", "1"])


def test_only_an_unfinished_top_level_run_can_be_paused(flows):
    flows.save("child.yaml", GATED)
    run = flows.run(PARENT)
    assert refusal(flows, "pause", run.children[0])[0] == "child_run"
    run.approve()
    assert [refusal(flows, "pause", name)[0] for name in ("last", "0123")] == ["not_running", "not_found"]


@SHAPES
def test_a_running_agent_gets_a_message_in_its_next_request(flows, model, flow):
    model.load([worker(HELD)])
    with meanwhile(flows, steer):
        run = flows.run(flow)
    assert (run.status, [said(each).count(WORD) for each in model.requests]) == ("completed", [0, 0, 1, 1])
    assert WORD in flows.cli("logs", (run.children or [run.id])[0]).out


@pytest.mark.parametrize("flow", [AGENT, LOOP], ids=["agent", "loop"])
def test_a_message_during_the_last_request_earns_another(flows, model, flow):
    def slowly(body):
        flows.write("in")
        eventually(lambda: flows.has("go"))
        return DONE

    model.load([slowly, {"text": "In Python\nDone"}])
    with meanwhile(flows, steer):
        run = flows.run(flow)
    assert run.result.startswith("In Python") and run.tokens == (2000, 200)
    assert said(model.requests[1]).count(WORD) == 1 and "Done" in said(model.requests[1])


@pytest.mark.parametrize("resumes", [True, False])
def test_an_agent_that_cannot_be_steered_gets_a_further_turn(flows, resumes):
    flows.agent.capabilities = flows.agent.capabilities._replace(resumes=resumes)
    flows.agent.script = [{"do": lambda request: flows.write("in"), "sleep": 2, "text": "In Rust"}, "In Python"]
    with meanwhile(flows, steer):
        run = flows.run("- {id: a, prompt: Work.}")
    conversation = " ".join(flows.agent.threads[1])
    assert (run.result, conversation.count("Work."), conversation.count(WORD)) == ("In Python", 1, 1)


@SHAPES
@pytest.mark.parametrize("status", ["paused", "failed"])
def test_a_message_waits_for_the_next_attempt(flows, model, flow, status):
    model.load([shell(WAITS), *[{"status": 401}] * (status == "failed"), DONE])
    with meanwhile(flows, pause_all if status == "paused" else lambda *_: None):
        run = flows.run(flow)
    assert run.status == status
    assert flows.cli("steer", "last", WORD, "--json").json["run_id"] == (run.children or [run.id])[0]
    assert (run.resume().status, said(model.requests[-1]).count(WORD)) == ("completed", 1)


def test_a_fallback_that_starts_over_is_given_the_earlier_messages(flows, model):
    model.load([shell(WAITS), shell(MARKS[0]), {"status": 402}])
    flows.agent.script = [UNAUDITED]
    with meanwhile(flows, steer):
        run = flows.run(f"fallback: [{{provider: priced}}]\n{AGENT}")
    assert run.result.startswith("Work.") and run.result.count(WORD) == 1


def test_an_agent_that_has_yet_to_begin_has_to_be_named(flows):
    run = flows.run(GATED)
    code, message = refusal(flows, "steer", "last", WORD)
    assert code == "no_agent" and message.endswith("one of these: a.")
    assert refusal(flows, "steer", "last", WORD, "--node", "gate")[0] == "no_agent"
    for text in (" ", "a\0b", "\udcff"):
        assert refusal(flows, "steer", "last", text, "--node", "a")[0] == "bad_usage"
    flows.cli("steer", "last", WORD, "--node", "a")
    assert run.approve().result == f"Work.\n\n{WORD}"
    assert refusal(flows, "steer", "last", WORD, "--node", "a")[0] == "no_agent"


def test_a_message_for_an_agent_that_never_runs_is_not_lost_in_silence(flows):
    run = flows.run(GATED.replace("prompt:", "when: \"$gate.output == 'never'\", prompt:"))
    flows.cli("steer", "last", WORD, "--node", "a")
    assert WORD in run.approve().notices[0]


def test_one_of_several_agents_has_to_be_named(flows):
    flows.agent.script = [{"fail": "auth"}] * 2
    run = flows.run("- {id: a, prompt: Work., fan_out: {items: '[1, 2]', as: item}}")
    code, message = refusal(flows, "steer", "last", WORD)
    assert code == "ambiguous_node" and "a[0]" in message and "a[1]" in message
    flows.cli("steer", "last", WORD, "--node", "a[1]")
    run.resume()
    assert sorted(WORD in prompt for prompt in flows.agent.prompts[2:]) == [False, True]


def test_a_message_that_the_agent_finishes_before_is_refused(flows, model, monkeypatch):
    def too_slowly(context, row):
        post = context.store.inbox.post

        def late(*arguments, **options):
            flows.write("go")
            eventually(lambda: flows.has("next"))
            return post(*arguments, **options)

        monkeypatch.setattr(context.store.inbox, "post", late)
        try:
            with pytest.raises(RefusedError, match="has finished"):
                steer(context, row)
        finally:
            flows.write("end")

    model.load([shell(WAITS), DONE])
    after = "{id: b, depends_on: [a], bash: 'touch next; until test -e end; do sleep .02; done'}"
    with meanwhile(flows, too_slowly):
        run = flows.run(f"provider: anthropic\nnodes: [{{id: a, prompt: Work.}}, {after}]")
    assert (run.status, run.events("steer_received")) == ("completed", [])


def test_python_pauses_and_steers(flows, model):
    def step_in(context, row):
        run = wf.get(row.id)
        assert (wf.pause(run, now=True).status, wf.steer(run, WORD)) == ("paused", "a")

    model.load([worker(HELD)])
    with meanwhile(flows, step_in):
        run = wf.run(flows.save("flow.yaml", AGENT))
    assert wf.resume(run).output() == "Done" and WORD in said(model.requests[-1])
    for call in (lambda: wf.pause("last"), lambda: wf.pause(run, now=1), lambda: wf.steer(run, None)):
        with pytest.raises(wf.WfError, match="must be"):
            call()


def test_a_message_for_a_child_run_that_starts_over_is_not_lost_in_silence(flows):
    flows.save("child.yaml", "- {id: a, prompt: Work.}")
    flows.agent.script = [{"fail": "auth"}]
    run = flows.run("- {id: gate, approval: {message: Sure}}\n" + PARENT)
    steer(flows.context, run.row)
    assert WORD in flows.cli("resume", run.id, "--from", "call", code=3).err
