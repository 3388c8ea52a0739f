"""`host: tmux`, `wf attach` and `wf report`, with real tmux."""

import os
import pty
import select
import subprocess

import pytest

from tests.support.programs import require
from tests.support.project import eventually, is_alive


@pytest.fixture(autouse=True)
def _tmux():
    require("tmux")


def start(project, workflow, windows=1):
    """The runner, and the entries of its open windows."""
    project.write("flow.yaml", workflow)
    runner = project.start("run", "flow.yaml")

    def opened():
        found = [node for run in project.json("status")["runs"] for node in run["active"] if "tmux" in node]
        return len(found) == windows and found

    return runner, eventually(opened)


def type_into(project, keys, *attach_args):
    """Attach on a real terminal, wait for the node's prompt, and type."""
    ours, theirs = pty.openpty()
    terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env = project.env | {"TERM": "xterm"}
    client = subprocess.Popen(["wf", "attach", *attach_args], cwd=project.dir, env=env, **terminal)
    project.background.append(client)
    screen = bytearray()

    def shown():
        if select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 65536))
        return screen

    try:
        eventually(lambda: b"ready?" in shown())
        os.write(ours, keys)
        eventually(lambda: shown() and client.poll() is not None)
    finally:
        os.close(ours)
        os.close(theirs)


def test_a_person_steps_in_leaves_and_comes_back(project):
    runner, _ = start(project, """nodes: [{id: ask, host: tmux, bash: 'read -p ready? line; echo "got $line"'}]""")
    assert "needs a terminal" in project.wf("attach", "last", code=1).stderr
    type_into(project, b"\x02d", "last")
    assert runner.poll() is None
    type_into(project, b"hello\r", "last")
    assert runner.wait(30) == 0
    assert project.get().output("ask").endswith("got hello")
    assert "no open tmux window" in project.wf("attach", "last", code=1).stderr


def test_several_windows_are_listed_and_a_childs_can_be_reached(project):
    project.write("child.yaml", "nodes: [{id: inner, host: tmux, bash: 'read -p ready? line; echo $line > typed'}]")
    runner, _ = start(project, "nodes: [{id: outer, host: tmux, bash: sleep 60}, {id: call, workflow: child}]", 2)
    run = project.get()
    listing = f"  wf attach {run.id[:8]} outer\n  wf attach {run.document['children'][0][:8]} inner\n"
    assert project.wf("attach", "last", code=1).stderr.endswith(listing)
    assert project.wf("attach", "last", "iner", code=1).stderr.endswith(listing)
    type_into(project, b"hello\r", "last", "inner")
    project.wf("report", "last", "outer", "--status", "done")
    assert (runner.wait(30), project.read("typed")) == (0, "hello\n")


def test_a_node_reports_from_its_window_and_a_late_report_changes_nothing(project):
    run = project.run("""
        nodes:
          - id: agent
            host: tmux
            bash: |
              wf report "$WF_RUN_ID" "$WF_NODE_PATH" --status done --data '{"verdict": "good"}'
              sleep 60
          - {id: show, depends_on: [agent], bash: echo $agent.output.verdict}
    """)
    project.wf("report", run.id, "agent", "--status", "failed", code=1)
    run = project.get()
    assert (run.status, run.output("show"), len(run.events("node_report_ignored"))) == ("completed", "good", 1)
    assert not os.path.exists(run.events("node_window_opened")[0]["socket"])


def test_the_real_exit_status_counts(project):
    run = project.run("nodes: [{id: agent, host: tmux, bash: 'echo sorry; exit 7'}]", code=1)
    assert "7" in run.error("agent") and "sorry" in run.error("agent")


def test_a_failing_line_stops_the_window_and_its_background_work(project):
    script = r'"nohup sleep 60 >/dev/null 2>&1 & echo $! > pid\nfalse\ntrue"'
    run = project.run(f"nodes: [{{id: agent, host: tmux, bash: {script}}}]", code=1)
    assert "at line 2 (false)" in run.error("agent") and not is_alive(project.read("pid"))


def test_cancel_closes_the_window(project):
    runner, [node] = start(project, "nodes: [{id: agent, host: tmux, bash: sleep 60}]")
    project.wf("cancel", "last")
    assert runner.wait(30) == 1
    eventually(lambda: not is_alive(node["pid"]) and not os.path.exists(node["tmux"]["socket"]))


def test_without_tmux_the_run_is_refused(project, tmp_path):
    for program in ("wf", "bash"):
        (tmp_path / program).symlink_to(require(program))
    project.env["PATH"] = str(tmp_path)
    project.write("flow.yaml", "nodes: [{id: agent, host: tmux, bash: 'true'}]")
    assert "install tmux" in project.wf("run", "flow.yaml", code=2).stderr
