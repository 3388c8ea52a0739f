"""`bash` and `script` nodes: their output, their environment, timeouts and retries."""

import json
import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from tests.support.programs import require
from tests.support.project import eventually, is_alive


@pytest.mark.parametrize(
    ("command", "output"),
    [
        (r"printf 'a\n\n'", "a\n"),
        (r"printf ' a '", " a "),
        (r"printf 'a\r\n'", "a\r"),
        ("echo out; echo err >&2", "out"),
        ("false | true; echo on", "on"),
        ("set +e\nfalse\ntrue | (exit 3)\necho $? ${PIPESTATUS[*]}", "3 0 3"),
        ("cat; echo eof", "eof"),
    ],
)
def test_output_is_stdout_less_one_newline(flows, command, output):
    assert flows.run(f"- {{id: a, bash: {json.dumps(command)}}}").output("a") == output


@pytest.mark.parametrize("ending", ["exit 3", "kill -9 $$", "no-such-program"])
def test_any_other_exit_fails_with_no_output(flows, ending):
    run = flows.run(f"- {{id: a, bash: 'echo out; echo why >&2; {ending}'}}")
    assert (run.status, run.failure("a"), run.story("a")) == ("failed", "exec_failed", "started failed")
    assert "Standard output:\nout\nStandard error:\nwhy" in run.error("a")
    assert not run.last("a").get("node_output")


@pytest.mark.parametrize(
    ("bash", "error"),
    [
        ("false; touch on", "The command exited with code 1."),
        ("echo $v.output > f\n\n  test $v.output = no\ntouch on", "code 1 at line 3 (test $v.output = no)."),
        (["true", "exec 2>&-\n(exit 4)\ntouch on"], "Command 2 of 2 exited with code 4 at line 2 ((exit 4))."),
        ("#" * 40_000 + "\nfalse\ntouch on", "code 1 at line 2 (false)."),
        ("set +e\nfalse\nexit 5", "code 5."),
        ("echo false > lib\n. ./lib\ntouch on", "code 1."),
    ],
    ids=["one-line", "values", "list", "in-a-file", "opted-out", "sourced"],
)
def test_a_failing_command_stops_the_script_and_its_line_is_named(flows, bash, error):
    run = flows.run(f"- {{id: v, bash: seq 3}}\n- {{id: a, depends_on: [v], bash: {json.dumps(bash)}}}")
    assert run.error("a").endswith(error) and not flows.has("on")


def test_a_script_has_the_dialect_of_the_file_that_wrote_it(flows):
    flows.write("old.yaml", "dialect: archon\nnodes: [{id: a, bash: 'false; touch on | tee'}]")
    run = flows.run("- {id: old, include: old}")
    assert (run.status, flows.has("on")) == ("completed", True)
    assert "pipefail" not in flows.cli("validate", "flow.yaml").err


def test_a_pipe_that_hides_a_status_is_a_warning(flows):
    flows.save("flow.yaml", "- {id: a, bash: ['set -o pipefail', make | tee log]}")
    flows.cli("validate", "flow.yaml")
    assert "pipefail" in flows.cli("validate", "flow.yaml", "--strict", code=1).err


def test_a_failing_setup_stops_at_its_line_and_leaves_nothing_running(project):
    setup = f"sleep 60 & echo $! > '{project.dir}/pid'\nfalse\ntrue"
    project.write("flow.yaml", json.dumps({"worktree": {"setup": setup}, "nodes": [{"id": "a", "bash": "true"}]}))
    project.commit()
    assert "code 1 at line 2 (false)" in project.wf("run", "flow.yaml", "--worktree", code=1).stderr
    assert not is_alive(project.read("pid"))


def test_a_failed_step_leaves_nothing_running(flows):
    flows.run("- {id: a, bash: 'sleep 60 & echo $! > pid; exit 1'}")
    assert not is_alive(flows.read("pid"))


ENDS_ON_CUE = "'echo $$ > pid.new; mv pid.new pid; until test -e go; do sleep .02; done'"


@pytest.mark.parametrize(
    "node",
    [
        f"bash: {ENDS_ON_CUE}",
        f"bash: {ENDS_ON_CUE}, host: tmux",
        f"loop_group: {{until_bash: {ENDS_ON_CUE}, max_iterations: 1, nodes: [{{id: b, bash: 'true'}}]}}",
    ],
    ids=["step", "tmux", "until_bash"],
)
def test_what_ended_while_wf_was_suspended_did_not_time_out(project, node):
    require("tmux" if "tmux" in node else "bash")
    project.write("flow.yaml", f"nodes: [{{id: a, timeout: 2s, {node}}}]")
    runner = project.start("run", "flow.yaml")
    eventually(lambda: project.has("pid") and psutil.Process(runner.pid).status() == psutil.STATUS_SLEEPING)
    runner.send_signal(signal.SIGSTOP)
    project.write("go")
    eventually(lambda: not is_alive(project.read("pid")))
    time.sleep(2.2)
    runner.send_signal(signal.SIGCONT)
    assert runner.wait(30) == 0


def test_each_value_with_a_leading_zero_needs_its_own_base(flows):
    run = flows.run("""
        - {id: a, bash: echo 010}
        - {id: b, bash: echo 010}
        - {id: good, depends_on: [a, b], bash: 'echo $((10#$a.output + 10#$b.output))'}
        - {id: bad, depends_on: [a, b], bash: 'echo $((10#$a.output + $b.output))'}
    """)
    assert run.output("good") == "20" and "octal" in run.error("bad")


def test_a_list_runs_in_order_and_stops_at_the_first_failure(flows):
    run = flows.run("""
        - {id: good, bash: [echo a, echo b]}
        - {id: bad, bash: [touch one, exit 4, touch three]}
        - {id: slow, bash: [sleep 0.1, sleep 30, touch never], timeout: 900}
    """)
    assert run.output("good") == "a\nb"
    assert (flows.has("one"), flows.has("three"), flows.has("never")) == (True, False, False)
    assert "2 of 3" in run.error("bad")
    assert ("2 of 3" in run.error("slow"), run.failure("slow")) == (True, "timeout")


def test_a_timeout_ends_the_process_tree_and_keeps_what_was_printed(flows):
    run = flows.run("- {id: a, bash: 'sleep 60 & echo $! > pid; echo so far; wait', timeout: 700}")
    assert run.failure("a") == "timeout"
    assert "so far" in run.error("a")
    assert not is_alive(flows.read("pid"))


def test_on_timeout_skip_is_not_retried_and_skips_dependants(flows):
    run = flows.run("""
        - {id: ok, bash: "true"}
        - {id: a, bash: sleep 60, timeout: 50, on_timeout: skip, retry: {max_attempts: 2}}
        - {id: b, bash: "true", depends_on: [a]}
    """)
    assert (run.status, run.story("a"), run.last("a")["cause"]) == ("completed", "started skipped", {"kind": "timeout"})
    assert run.last("b")["cause"] == {"kind": "upstream_skipped", "origin": "a"}


def test_a_node_ends_with_its_shell_and_leaves_its_background_work(flows):
    run = flows.run("""
        - {id: a, bash: '(until test -e go; do sleep 0.01; done; echo late; touch said) & echo early'}
        - {id: b, bash: 'touch go; until test -e said; do sleep 0.01; done; echo $a.output', depends_on: [a]}
    """)
    assert run.result == "early"


@pytest.mark.parametrize(
    ("printed", "output"),
    [
        ('{ "n" : 1.0 }\n', '{"n":1}'),
        ('{"n": "1"}', None),
        ('```json\n{"n": 1}\n```', None),
        ('{"n": 1} {"n": 2}', None),
        ('{"n": NaN}', None),
        ('{"n": 1e999}', None),
        ("", None),
    ],
)
def test_output_format_takes_one_strict_document_and_is_never_retried(flows, printed, output):
    flows.write("out", printed)
    run = flows.run("""
        - id: a
          bash: cat out
          retry: {max_attempts: 2, on_error: all}
          output_format: {type: object, required: [n], properties: {n: {type: number}}}
    """)
    if output is None:
        assert (run.failure("a"), run.story("a")) == ("output_contract", "started failed")
    else:
        row = run.last("a")
        assert (row["node_output"], row["structured_output"], row["declared_fields"]) == (output, {"n": 1}, ["n"])


def test_null_is_a_structured_value(flows):
    run = flows.run("- {id: a, bash: echo null, output_format: {type: 'null'}}")
    assert run.last("a")["structured_output"] is None


def test_bytes_that_are_not_utf8_are_replaced_with_a_warning_and_kept_in_the_log(flows):
    run = flows.run(r"- {id: a, bash: printf 'caf\351 ok'}")
    assert run.result == "caf\ufffd ok"
    assert "UTF-8" in run.notices[0]
    logs = Path(flows.context.folders(run.row).node_logs)
    assert b"caf\xe9 ok" in [file.read_bytes() for file in logs.iterdir()]


@pytest.mark.parametrize("size", [32768, 32769, 3_000_001])
def test_large_output_spills_and_is_handed_on_whole(flows, size):
    text = "x" * (size % 2) + "é" * (size // 2)
    flows.write("out", text)
    run = flows.run("""
        - {id: a, bash: cat out}
        - {id: b, bash: 'printf %s $a.output | cmp - out', depends_on: [a]}
    """)
    row = run.last("a")
    assert (run.status, run.whole("a"), run.notices) == ("completed", text, [])
    assert len(row["node_output"].encode()) <= 32768
    assert row.get("node_output_original_bytes") == (size if size > 32768 else None)


def test_a_spill_is_never_overwritten(flows):
    run = flows.run("- {id: a, bash: 'echo $RANDOM$RANDOM; seq 20000'}")
    first, text = run.last("a")["node_output_spill_path"], run.whole("a")
    assert run.resume("a").last("a")["node_output_spill_path"] != first
    assert Path(first).read_text() == text


def environment(flows, name="env.txt"):
    return dict(pair.split("=", 1) for pair in flows.read(name).split("\0") if pair)


def test_the_environment_of_a_node(flows):
    run = flows.run("- {id: a, bash: 'env -0 > env.txt; test -d $STATE_DIR -a -d $ARTIFACTS_DIR'}", message="hi there")
    env, row = environment(flows), run.last("a")
    assert run.status == "completed"
    assert (env["WORKFLOW_ID"], env["WF_RUN_ID"], env["WF_NODE_PATH"]) == (run.id, run.id, "a")
    assert (env["ARGUMENTS"], env["USER_MESSAGE"], env["PWD"]) == ("hi there", "hi there", str(flows.dir))
    for name in ("LOOP_USER_INPUT", "LOOP_PREV_OUTPUT", "REJECTION_REASON", "CONTEXT", "ISSUE_CONTEXT", "BASE_BRANCH"):
        assert env[name] == ""
    assert env["WF_INVOCATION_ID"] == row["invocation"]["id"]
    execution = {"runId": run.id, "path": "a", "invocation": row["invocation"], "attempt": row["attempt"]}
    assert json.loads(env["ARCHON_NODE_EXECUTION"]) == execution
    assert not env["ARTIFACTS_DIR"].startswith(str(flows.dir))


def test_later_sources_of_variables_win(flows, monkeypatch):
    for name in ("A", "B", "C", "D", "E", "ARGUMENTS"):
        monkeypatch.setenv(name, "process")
    flows.write(".env", "A=repository")
    flows.write(".wf/.env", "B=dotenv")
    flows.write(".wf/config.yaml", "env: {C: config, D: config, INPUTS_ONE: config}")
    flows.run(
        """
        env: {D: workflow $INPUTS.one, E: workflow}
        nodes:
        - {id: a, bash: env -0 > env.txt, env: {E: node}, with: {two-words: [bound]}}
        """,
        inputs={"one": "input", "two-words": "input"},
    )
    env = environment(flows)
    assert [env[name] for name in "ABCDE"] == ["process", "dotenv", "config", "workflow input", "node"]
    assert (env["INPUTS_ONE"], env["INPUTS_TWO_WORDS"], env["ARGUMENTS"]) == ("input", '["bound"]', "")


@pytest.mark.parametrize("text", ["x" * 65536, "x" * 65537, "é" * 32769], ids=["fits", "over", "over-in-bytes"])
def test_an_input_over_64_kib_arrives_as_a_file(flows, text):
    flows.run(
        """- {id: a, bash: 'env -0 > env.txt; cat "${INPUTS_X_FILE:-/dev/null}" > file; printf %s $INPUTS.x > ref'}""",
        inputs={"x": text},
    )
    as_file = len(text.encode()) > 65536
    assert (environment(flows).get("INPUTS_X"), flows.read("file")) == ((None, text) if as_file else (text, ""))
    assert flows.read("ref") == text


def test_a_long_message_is_never_read_as_empty(flows):
    run = flows.run("""- {id: a, bash: 'printf %s "$ARGUMENTS" | wc -c'}""", message="x" * 70_000)
    assert run.result.strip() == "70000"


def test_a_long_previous_output_is_never_read_as_empty(flows):
    run = flows.run("""
        - id: g
          loop_group:
            max_iterations: 2
            until_bash: test -e twice || ! touch twice
            nodes: [{id: a, bash: 'printf %s "$LOOP_PREV_OUTPUT" | wc -c > size; printf %0200000d 1'}]
    """)
    assert (run.status, flows.words("size")) == ("completed", ["200000"])


def test_a_script_that_expects_a_large_input_in_its_variable_fails_and_says_why(flows):
    run = flows.run(
        """- {id: a, runtime: uv, script: 'import os; os.getenv("INPUTS_X")'}""", inputs={"x": "x" * 70_000}
    )
    assert run.failure("a") == "config" and "INPUTS_X_FILE" in run.error("a")


def test_many_inputs_just_under_the_limit_do_not_pass_for_a_success(flows):
    inputs = {f"x{number}": "x" * 60_000 for number in range(os.sysconf("SC_ARG_MAX") // 60_000 + 2)}
    run = flows.run("""- {id: a, bash: 'echo ${#INPUTS_X0}'}""", inputs=inputs)
    assert run.status == "failed" or run.result == "60000"


def test_python_scripts_inline_and_named(flows):
    require("uv")
    flows.write("scripts/named.py", "import os\nprint(os.environ['INPUTS_WHO'], os.environ['PYTHONDONTWRITEBYTECODE'])")
    flows.write("out", """{"n": 2, "s": "it's \\"\\\\ {x}\\n"}""")
    run = flows.run("""
        - {id: a, bash: cat out, output_format: {type: object, properties: {n: {}, s: {}}}}
        - {id: inline, runtime: uv, depends_on: [a], script: "print($a.output.n + 1, '<$a.output.s>')"}
        - {id: named, runtime: bun, script: named, with: {who: me}}
        - {id: bad, runtime: uv, script: "raise ValueError('no good')"}
    """)
    assert (run.output("inline"), run.output("named")) == ("3 <it's \"\\ {x}\n>", "me 1")
    assert (run.last("inline")["type"], run.last("inline")["runtime"]) == ("script", "uv")
    assert "no good" in run.error("bad")


def test_bun_scripts_inline_and_named(flows):
    require("bun")
    flows.write(".env", "LEAK=yes")
    flows.write("scripts/named.ts", "console.log(process.env.LEAK ?? 'clean')")
    flows.write("out", """{"n": 2, "s": "`${1}` \\\\n"}""")
    run = flows.run("""
        - {id: a, bash: cat out, output_format: {type: object, properties: {n: {}, s: {}}}}
        - {id: inline, runtime: bun, depends_on: [a], script: "console.log(`${$a.output.n + 1} <$a.output.s>`)"}
        - {id: named, runtime: bun, script: named}
    """)
    assert (run.output("inline"), run.output("named")) == ("3 <`${1}` \\n>", "clean")


def test_retries_double_their_delay_and_keep_the_invocation(flows):
    run = flows.run("""
        - id: a
          bash: echo $WF_INVOCATION_ID >> keys; test $(wc -l < keys) -eq 3
          retry: {max_attempts: 5, delay_ms: 2s, on_error: all}
    """)
    assert run.story("a") == "started failed started failed started completed"
    assert (flows.delays, run.nodes["a"]["retries"], len(set(flows.words("keys")))) == ([2, 4], 2, 1)
    assert len({row["attempt"]["id"] for row in run.rows("a")}) == 3
    scheduled = run.events("node_retry_scheduled")
    assert [(each["retry_attempt"], each["max_retries"], each["delay_ms"]) for each in scheduled] == [
        (1, 5, 2000),
        (2, 5, 4000),
    ]


@pytest.mark.parametrize(
    ("node", "starts"),
    [
        ("bash: exit 1", 1),
        ("bash: exit 1, retry: {max_attempts: 2}", 1),
        ("bash: exit 1, retry: {max_attempts: 2, on_error: all}", 3),
        ("bash: sleep 60, timeout: 20", 1),
        ("bash: sleep 60, timeout: 20, retry: {max_attempts: 1}", 2),
        ("bash: echo $INPUTS.none, retry: {max_attempts: 2, on_error: all}", 1),
    ],
)
def test_what_is_retried(flows, node, starts):
    run = flows.run(f"- {{id: a, {node}}}")
    assert (run.status, len(run.events("node_started"))) == ("failed", starts)


@pytest.mark.parametrize(
    "reader",
    [
        "bash: echo $a.output, output_format: {type: object}",
        "bash: 'true', fan_out: {items: $a.output}",
        "wait: {until: $a.output}",
        "bash: echo $(( $a.output ))",
        "bash: echo $a.output.field",
    ],
)
def test_an_error_that_quotes_the_start_of_a_value_shows_no_part_of_a_secret(flows, monkeypatch, reader):
    monkeypatch.setenv("LONG_TOKEN", "dummy-" + "s3cr3t" * 30)
    run = flows.run(f"- {{id: a, bash: echo token=$LONG_TOKEN}}\n- {{id: b, depends_on: [a], {reader}}}")
    assert "token=[REDACTED]" in run.metadata["error"] and "s3cr3t" not in run.metadata["error"]


def test_a_script_finds_the_folders_and_globs_beside_it(flows):
    flows.write("scripts/rules/deep/one.txt", "1")
    flows.write("scripts/check_two.cfg", "2")
    flows.write(
        "scripts/count.py",
        """
        from pathlib import Path
        here = Path(__file__).parent
        print(len(list((here / "rules").rglob("one*"))), len(list(here.glob("check_*.cfg"))))
        """,
    )
    assert flows.run("- {id: a, script: count}").result == "1 1"
