"""Over work that was edited by hand, the answers and a wake go on only when told to. A terminal is asked."""

import time

import pytest

from tests.cli.test_terminal import Terminal
from wf.records.clock import epoch_seconds

WORK = "{id: build, bash: echo built > work.txt}, {id: test, depends_on: [build], bash: cat work.txt}"
GATE = "approval: {message: Ship it}"


def workflow(pause):
    return f"nodes: [{WORK}, {{id: pause, depends_on: [test], {pause}}}]"


def edited(flows, pause):
    flows.commit()
    run = flows.run(workflow(pause), worktree=True)
    with open(f"{run.document['working_path']}/work.txt", "w") as file:
        file.write("mine")
    return run


@pytest.mark.parametrize(
    ("pause", "command", "status"),
    [
        (GATE, "approve last", "completed"),
        (GATE, "reject last", "cancelled"),
        ("wait: {attention: Well}", "answer last --text fine", "completed"),
        ("wait: {event: green, deadline_ms: 1h}", "signal last green", "completed"),
    ],
)
def test_an_answer_is_refused_until_the_edit_is_kept(flows, pause, command, status):
    run = edited(flows, pause)
    refusal = flows.cli(*command.split(), "--json", code=2).json
    assert refusal["error"] == "files_changed"
    assert all(word in refusal["message"] for word in ("work.txt", "build, test", "--from NODE", "--keep"))
    assert (flows.get().log, flows.get().pending) == (run.log, run.pending)
    flows.cli(*command.split(), "--keep", code=None)
    assert (flows.get().status, [each["files"] for each in flows.get().events("files_kept")]) == (
        status,
        [["work.txt"]],
    )


@pytest.mark.parametrize(
    ("name", "mode", "code"), [("log", "a", 0), ("log", "w", 2), ("tracked", "a", 2), ("work.txt", "a", 2)]
)
def test_what_a_server_adds_to_its_log_is_no_edit(flows, name, mode, code):
    flows.write("tracked", "")
    flows.commit()
    flows.run(f"""
    - {{id: serve, bash: echo up | tee log tracked, cleanup: 'true'}}
    - {{id: build, depends_on: [serve], bash: echo built | tee -a log work.txt}}
    - {{id: pause, depends_on: [build], {GATE}}}
    """)
    with open(f"{flows.get().document['working_path']}/{name}", mode) as file:
        file.write("more")
    flows.cli("approve", "last", code=code)


def test_an_answer_that_does_not_fit_records_no_choice(flows):
    run = edited(flows, GATE)
    assert flows.cli("answer", "last", "--choose", "x", "--keep", "--json", code=2).json["error"] == "invalid_answer"
    assert flows.get().log == run.log


def test_a_wake_leaves_the_edited_run_and_wakes_the_others(project):
    project.write("flow.yaml", workflow("wait: {duration_ms: 3s}"))
    project.commit()
    left, other = (project.json("run", "flow.yaml", "--worktree", "--stay", "0", code=3) for _ in range(2))
    with open(f"{left['working_path']}/work.txt", "w") as file:
        file.write("mine")
    time.sleep(max(epoch_seconds(other["pending"][0]["resume_at"]) - time.time(), 0))
    refusal = project.json("wake", code=2)
    assert refusal["error"] == "files_changed" and left["id"][:8] in refusal["message"]
    assert [project.get(run["id"]).status for run in (left, other)] == ["paused", "completed"]
    assert [run["status"] for run in project.json("wake", "--keep")["runs"]] == ["completed"]


def test_a_terminal_is_asked(project):
    project.commit()
    terminal = Terminal(project, workflow(GATE))

    def edit_and_approve(content, *choices):
        terminal.expect("later): ")
        project.write("work.txt", content)
        terminal.expect("", "approve")
        terminal.expect("Comment, if any: ", "")
        for choice in choices:
            terminal.expect("Which [stop]: ", choice)

    edit_and_approve("first", "what", "from test")
    edit_and_approve("second", "keep")
    assert terminal.ends("of flow: completed") == 0
    run = project.get()
    assert (run.output("test"), [each["from"] for each in run.events("files_kept")]) == ("first", ["test", None])


def test_a_dry_resume_lines_up_its_reasons(flows):
    edited(flows, GATE)
    lines = flows.cli("resume", "last", "--from", "test", "--dry-run").out.splitlines()
    assert lines[:2] == ["keep   build", "run    test   --from"]
    assert lines[-1] == "2 would run; 1 would be kept. Nothing was changed."
