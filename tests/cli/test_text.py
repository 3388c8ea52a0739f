"""What people read: results on stdout, progress on stderr, and what to type next."""

import json
import shlex

import pytest


def run(flows, workflow, *arguments, code=0):
    flows.save("flow.yaml", workflow)
    return flows.cli("run", "flow.yaml", *arguments, code=code)


def test_stdout_is_the_result_and_progress_opens_with_the_setting(flows):
    said = run(flows, "- {id: a, description: Says hello, bash: echo hello; echo aside >&2}")
    header, *progress = said.err.splitlines()
    assert said.out == "hello\n" and all(word in header for word in ("dialect wf", str(flows.dir), "provider priced"))
    assert "Says hello" in progress[0] and "aside" in said.err and "completed" in progress[-1]


def test_a_failed_run_ends_with_the_nodes_last_words_and_a_command_that_works(flows):
    said = run(flows, "- {id: a, bash: test -e go || ! echo it broke}", code=1)
    *_, words, advice = said.err.splitlines()
    assert (said.out, words) == ("", "it broke")
    flows.write("go")
    flows.cli(*advice.split()[2:4])


def test_a_paused_run_prints_the_commands_that_continue_it(flows):
    workflow = """
        - {id: a, approval: {message: One?}}
        - {id: b, workflow: child, fan_out: {items: '[1, 2]'}}
        - {id: c, wait: {event: it's built, deadline_ms: 1h}}
    """
    flows.save("child.yaml", "- {id: q, approval: {message: Two?}}")
    lines = run(flows, workflow, code=3).err.splitlines()
    commands = [line.partition("[")[0] for line in lines if line.startswith(("  wf approve", "  wf signal"))]
    for command, code in zip(commands, (3, 3, 3, 0), strict=True):
        flows.cli(*shlex.split(command)[1:], code=code)


@pytest.mark.parametrize(("verdict", "code"), [("true", 0), ("false", 4)])
def test_an_authored_outcome_sets_the_exit_code(flows, verdict, code):
    flows.agent.script = [f'{{"ok": {verdict}}}']
    schema = "{type: object, required: [ok], properties: {ok: {type: boolean}}}"
    run(flows, f"returns: a\noutcome_field: ok\nnodes: [{{id: a, prompt: Hi, output_format: {schema}}}]", code=code)
    flows.cli("wait", "last", code=code)
    assert "completed" in flows.cli("get", "last").out


def test_get_shows_each_node_with_all_that_it_spent(flows):
    flows.agent.script = [{"fail": "transient"}, "the answer"]
    run(flows, "- {id: ask, prompt: Hi}\n- {id: hold, depends_on: [ask], approval: {message: Go?}}", code=3)
    rows = {line.split()[0]: line for line in flows.cli("get", "last").out.splitlines() if "  " in line}
    assert "$0.50" in rows["ask"] and "the answer" in rows["ask"] and "waiting" in rows["hold"]
    assert "Go?" in flows.cli("status").out


def test_output_never_passes_off_nothing_as_a_result(flows):
    run(flows, "- {id: big, bash: printf %050000d 1}\n- {id: bad, bash: exit 1}", code=1)
    assert len(flows.cli("output", "last", "big").out) == 50_001
    for node in ([], ["bad"], ["absent"]):
        assert flows.cli("output", "last", *node, code=1).out == ""


def test_runs_are_listed_newest_first_without_their_children(flows):
    flows.save("child.yaml", "- {id: a, bash: test $ARGUMENTS != two}")
    for message in ("one", "two", "three"):
        run(flows, "- {id: c, workflow: child, input: $ARGUMENTS}", message, code=int(message == "two"))

    def listed(*options):
        document = flows.cli("runs", "--json", *options).json
        return [each["user_message"] for each in document["runs"]], document["total"]

    assert (listed("--limit", "2"), listed("--status", "failed")) == ((["three", "two"], 3), (["two"], 1))
    assert flows.cli("get", flows.get().id[:8].upper(), "--json").json["user_message"] == "three"


def test_logs_hold_both_streams_and_what_agents_said(flows):
    flows.agent.script = [{"emit": [{"type": "agent_message_chunk", "text": "thinking aloud"}]}]
    run(flows, "- {id: a, bash: echo out; echo err >&2}\n- {id: b, depends_on: [a], prompt: Hi}")
    assert {"a | out", "a | err", "b | thinking aloud"} <= set(flows.cli("logs", "last").out.splitlines())
    assert "a | out" not in flows.cli("logs", "last", "--node", "b").out
    assert [json.loads(line)["type"] for line in flows.cli("logs", "last", "--format", "jsonl").out.splitlines()] == [
        "workflow_start", "node_start", "exec_output", "node_complete",
        "node_start", "provider_event", "node_complete", "workflow_complete",
    ]  # fmt: skip


def test_secrets_are_masked_wherever_people_or_transcripts_see_them(flows, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "dummy-one-1234")
    flows.write(".wf/config.yaml", "env: {OTHER_KEY: dummy-two-1234}")
    halves = [{"type": "agent_message_chunk", "text": text} for text in ("dummy-o", "ne-1234 ")]
    flows.agent.script = [{"emit": halves, "fail": "auth", "text": "dummy-one-1234 is wrong"}]
    workflow = """
        - {id: a, bash: echo $DEPLOY_TOKEN $OTHER_KEY $OWN_SECRET; exit 1, env: {OWN_SECRET: dummy-own-1234}}
        - {id: b, bash: echo $DEPLOY_TOKEN; echo $OTHER_KEY >&2}
        - {id: c, prompt: Hi}
        - {id: d, depends_on: [b], approval: {message: Use $b.output?}}
    """
    shown = {"run": run(flows, workflow, code=3).err}
    for command in ("logs last", "logs last --format jsonl", "get last --verbose", "status"):
        shown[command] = flows.cli(*command.split()).out
    shown["errors"] = flows.get().error("a") + flows.get().error("c")
    assert {where: text for where, text in shown.items() if "-1234" in text} == {}
    assert flows.cli("output", "last", "b").out == "[REDACTED]\n"


def test_a_nodes_text_cannot_steer_the_terminal(flows):
    said = run(flows, r"""- {id: a, bash: 'printf "\033]0;title\007\033[2Jboo\r" >&2; exit 1'}""", code=1)
    shown = said.err + flows.cli("logs", "last").out + flows.cli("get", "last", "--verbose").out
    assert "boo" in shown and not set(shown) & set("\x1b\x07\r")


def test_inputs_are_converted_checked_and_read_from_files(flows):
    workflow = "inputs: {n: {type: integer}, text: {}}\nnodes: [{id: a, prompt: '$INPUTS.n $INPUTS.text'}]"
    flows.write("my notes.txt", "\ufeffa=é".encode())
    assert run(flows, workflow, "--input", "n=7", "--input-file", "text=my notes.txt").out == "7 a=é\n"
    assert "integer" in run(flows, workflow, "--input", "n=seven", code=2).err


def test_reading_runs_does_not_load_the_compiler(project):
    project.run("nodes: [{id: a, approval: {message: Sure}}]", code=3)
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    for command in (["runs"], ["status"], ["get", "last"]):
        imported = project.wf(*command).stderr
        assert "wf.cli.views" in imported and "wf.language.compiler" not in imported
