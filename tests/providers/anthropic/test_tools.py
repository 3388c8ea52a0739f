import os
import signal
import sys

import pytest

from tests.providers.anthropic.harness import DONE, use
from tests.support.project import eventually, is_alive

LEAVES_ITS_GROUP = (
    f"'{sys.executable}' -c 'import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(60)' > pid; true"
)


def test_bash_gets_the_calls_environment_and_no_input(agent, monkeypatch):
    monkeypatch.setenv("RUNNERS_OWN", "leaked")
    agent.env["MARK"] = "mine"
    assert agent.tool(use("Bash", command='cat; echo "$MARK$RUNNERS_OWN ${PWD##*/}"')) == ("mine my prøject\n", False)


def test_a_failing_command_reports_both_streams_and_its_status(agent):
    assert agent.tool(use("Bash", command=r"echo out; printf '\xff' >&2; exit 3")) == ("out\n�\n[exit code 3]", True)
    (update,) = agent.events("tool_call_update")
    assert (update["status"], update["exitCode"]) == ("failed", 3)


def test_long_output_keeps_both_ends(agent):
    output, _ = agent.tool(use("Bash", command="seq 500000"))
    assert output.startswith("1\n2\n") and output.endswith("500000\n") and len(output) < 31_000
    (update,) = agent.events("tool_call_update")
    assert (len(update["output"]), update["outputTruncated"]) == (16_384, True)


def test_endless_output_is_stopped(agent, monkeypatch):
    monkeypatch.setattr("wf.providers.anthropic.process._MAX_OUTPUT_BYTES", 1000)
    output, failed = agent.tool(use("Bash", command="while :; do echo y; done"))
    assert failed and "killed: printed more than" in output


def test_a_command_may_be_longer_than_an_argument(agent):
    assert agent.tool(use("Bash", command=f"wc -c <<'END'\n{'x' * 200_000}\nEND"))[0].strip() == "200001"


def test_a_background_child_lives_on_and_holds_nothing_up(agent):
    pid = int(agent.tool(use("Bash", command="sleep 600 & echo $!"))[0])
    assert is_alive(pid)
    os.kill(pid, signal.SIGKILL)


def test_a_timeout_kills_the_command_and_the_wait_counts_as_life(agent):
    output, failed = agent.tool(use("Bash", command="sleep 60 & echo $!; wait", timeout=700))
    assert failed and output.endswith("[killed: timed out after 0.7 s]")
    eventually(lambda: not is_alive(int(output.split()[0])))
    start, end = (agent.emitted.index(agent.events(kind)[0]) for kind in ("tool_call", "tool_call_update"))
    assert None in agent.emitted[start:end]


def test_cancelling_a_tool_leaves_no_process_and_known_tokens(agent):
    pid = agent.cwd / "pid"
    agent.cancel_when(lambda: pid.exists() and pid.read_text(), use("Bash", command=LEAVES_ITS_GROUP), DONE)
    eventually(lambda: not is_alive(int(pid.read_text())))
    assert (agent.meter.tokens["input"], agent.meter.tokens_unknown) == (1000, False)
    assert agent.events("tool_call_update")[0]["status"] == "cancelled"


def test_files_are_written_and_read_inside_and_outside_the_checkout(agent, tmp_path):
    for path in ("new/é.txt", str(tmp_path / "artifacts/plan.md")):
        agent.tool(use("Write", file_path=path, content="a\nb\nc\n"))
        assert (agent.cwd / path).read_text() == "a\nb\nc\n"
        assert agent.tool(use("Read", file_path=path, offset=2, limit=1)) == ("b", False)


def test_new_files_get_the_usual_modes(agent):
    agent.call(use("Bash", command="mkdir shell; touch shell/f"), use("Write", file_path="tool/f", content=""), DONE)
    for name in (".", "f"):
        assert (agent.cwd / "tool" / name).stat().st_mode == (agent.cwd / "shell" / name).stat().st_mode


def test_a_large_file_is_read_in_parts(agent):
    (agent.cwd / "big").write_text("".join(f"{n}\n" for n in range(1, 100_001)))
    message, failed = agent.tool(use("Read", file_path="big"))
    assert failed and "`offset` and `limit`" in message
    assert agent.tool(use("Read", file_path="big", offset=99_999))[0].split() == ["99999", "100000"]


def test_an_edit_keeps_the_bom_line_endings_mode_and_link(agent):
    real = agent.cwd / "real.sh"
    real.write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n")
    real.chmod(0o755)
    (agent.cwd / "link.sh").symlink_to(real)
    assert not agent.tool(use("Edit", file_path="link.sh", old_string="one\ntwo", new_string="1\n2"))[1]
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (b"\xef\xbb\xbf1\r\n2\r\n", 0o755)
    assert (agent.cwd / "link.sh").is_symlink()


def test_an_ambiguous_edit_needs_replace_all(agent):
    (agent.cwd / "f").write_text("a a")
    edit = {"file_path": "f", "old_string": "a", "new_string": "b"}
    assert agent.tool(use("Edit", **edit))[1] and (agent.cwd / "f").read_text() == "a a"
    assert not agent.tool(use("Edit", **edit, replace_all=True))[1] and (agent.cwd / "f").read_text() == "b b"


def test_glob_and_grep_search_the_checkout(agent):
    for name in ("src/a.py", "src/b.txt", "node_modules/c.js"):
        (agent.cwd / name).parent.mkdir(exist_ok=True)
        (agent.cwd / name).write_text("x\n--Flag 12\n")
    for pattern in ("**/*.py", f"{agent.cwd}/src/*.py"):
        assert agent.tool(use("Glob", pattern=pattern)) == (str(agent.cwd.resolve() / "src/a.py"), False)
    found = agent.tool(use("Grep", pattern=r"--flag \d+", glob="**/*.{py,js}", ignore_case=True))
    assert found == ("./src/a.py:2:--Flag 12\n", False)
    assert agent.tool(use("Grep", pattern="$(touch ran)")) == ("no matches", False)


@pytest.mark.parametrize(
    "step",
    [
        use("Bash"),
        use("Bash", command=["ls"]),
        use("Read", file_path="missing"),
        use("Read", file_path="."),
        use("Read", file_path="pipe"),
        use("Read", file_path="a\0b"),
        use("Write", file_path="pipe/x", content=""),
        use("Edit", file_path="pipe", old_string="a", new_string="b"),
        use("Edit", file_path="missing", old_string="", new_string="b"),
        use("Grep", pattern="("),
        use("Teleport"),
    ],
    ids=str,
)
def test_a_bad_call_goes_back_to_the_model(agent, step):
    os.mkfifo(agent.cwd / "pipe")
    message, failed = agent.tool(step)
    assert failed and message != "(no output)"


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("**/*.{ts,tsx}", ["{{name}}/d.ts", "lib/c.ts", "src/b.tsx", "src/a.ts"]),
        ("{src,lib}/{a,c}.{ts,t{s,sx}}", ["lib/c.ts", "src/a.ts"]),
        ("src/*.ts{,x}", ["src/b.tsx", "src/a.ts"]),
        ("src/*.{tsx}", ["src/b.tsx"]),
        ("{{name}}/*.{ts,js}", ["{{name}}/d.ts"]),
        ("**/*.{c,h}", []),
    ],
)
def test_glob_expands_braces_and_lists_each_file_once_newest_first(agent, pattern, names):
    for moment, name in enumerate(("src/a.ts", "src/b.tsx", "lib/c.ts", "{{name}}/d.ts")):
        (agent.cwd / name).parent.mkdir(exist_ok=True)
        (agent.cwd / name).touch()
        os.utime(agent.cwd / name, (moment, moment))
    listing = "\n".join(str(agent.cwd.resolve() / name) for name in names)
    assert agent.tool(use("Glob", pattern=pattern)) == (listing or "no matches", False)


def test_grep_expands_every_brace_and_too_many_are_refused(agent):
    (agent.cwd / "b.tsx").write_text("x\n")
    assert agent.tool(use("Grep", pattern="x", glob="{a,b}.{ts,tsx}")) == ("./b.tsx:1:x\n", False)
    assert agent.tool(use("Glob", pattern="{a,b}" * 40)) == ("the braces make more than 100 patterns; use fewer", True)
