import asyncio
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import pytest

import wf
from tests.support.project import eventually, is_alive


@pytest.fixture(autouse=True)
def _inside(project, monkeypatch):
    monkeypatch.chdir(project.dir)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)


def one_node(command, **keys):
    flow = wf.Workflow("one", **keys)
    flow.add("a", bash=command)
    return flow


def test_importing_loads_nothing_else():
    code = "import sys; before = set(sys.modules); import wf; print(*set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["wf"]
    assert dir(wf) == wf.__all__ and all(getattr(wf, name) for name in wf.__all__)


def test_agents_get_their_own_settings_and_the_command_line_sees_the_run(project, model):
    model.load([{"text": "Draft"}, {"text": "Final"}])
    flow = wf.Workflow("notes", inputs={"count": {"type": "integer"}})
    flow.add("draft", prompt="Write $INPUTS.count notes on $ARGUMENTS", model="haiku", allowed_tools=[])
    flow.add("edit", prompt="Edit $draft.output", model="opus", depends_on=["draft"], context="fresh")
    run = wf.run(flow, "the release", inputs={"count": 3})
    assert (run.status, run.error, run.output(), run.output("draft")) == ("completed", None, "Final", "Draft")
    draft, edit = (request["body"] for request in model.requests)
    assert "haiku" in draft["model"] and not draft.get("tools") and "Write 3 notes on the release" in str(draft)
    assert "opus" in edit["model"] and edit["tools"]
    assert run.events() == project.get(run.id).document["events"]
    assert run.to_dict() == project.json("get", run.id, "--verbose")


def test_a_conversation_goes_on_across_runs(model):
    model.load([{"text": "Noted"}, {"text": "Blue"}])
    flow = wf.Workflow("chat")
    flow.add("reply", prompt="$ARGUMENTS", persist_session=True)
    for message in ("My colour is blue", "Which colour?"):
        wf.run(flow, message, conversation="colours")
    assert "My colour is blue" in str(model.requests[-1]["body"])


def test_the_sandbox_holds_until_the_caller_opts_out(monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "a made-up secret")
    flow = wf.Workflow("one")
    flow.add("a", bash='test -n "$DEPLOY_TOKEN"', sandbox=True)
    confined = wf.run(flow)
    assert confined.status == "failed"
    assert wf.resume(confined, no_sandbox=True).status == wf.run(flow, no_sandbox=True).status == "completed"


def test_a_path_a_name_and_another_folder(project, tmp_path):
    path = project.write("sub/.wf/workflows/one.yaml", one_node('basename "$PWD"').to_yaml())
    assert wf.run(path).output() == project.dir.name
    run = wf.run("one", cwd=project.dir / "sub")
    assert run.output() == "sub"
    assert wf.get("last", cwd="sub").id == wf.get(run.id[:8]).id == run.id


def test_a_large_output_is_whole():
    assert wf.run(one_node("seq 100000")).output("a").split() == [str(n) for n in range(1, 100001)]


def test_a_failure_is_returned_and_has_no_result():
    run = wf.run(one_node("echo oops >&2; exit 3"))
    assert run.status == "failed" and "'a'" in run.error
    for node in (None, "a", "absent"):
        with pytest.raises(wf.WfError):
            run.output(node)


def test_a_completed_run_can_have_a_failed_outcome():
    flow = wf.Workflow("check", returns="a", outcome_field="ok")
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    flow.add("a", bash="""echo '{"ok": false}'""", output_format=schema)
    run = wf.run(flow)
    assert (run.status, run.outcome) == ("completed", "failed")


def test_a_paused_run_is_continued_from_the_command_line(project):
    flow = wf.Workflow("gated")
    flow.add("gate", approval={"message": "Ship?"})
    flow.add("ship", bash="echo shipped", depends_on=["gate"])
    run = wf.run(flow)
    assert (run.status, run.to_dict()["pending"][0]["message"]) == ("paused", "Ship?")
    project.wf("approve", run.id)
    assert (run.status, run.output()) == ("completed", "shipped")


@pytest.mark.parametrize(
    ("workflow", "options", "said"),
    [
        (one_node("echo $missing.output"), {}, "missing"),
        (wf.Workflow("empty"), {}, "nodes"),
        (one_node("true", inputs={"n": {"type": "integer"}}), {"inputs": {"n": "x"}}, "integer"),
        (one_node("true"), {"inputs": {"n": object()}}, "of type object"),
        (one_node("true"), {"worktree": True}, "git repository"),
        (one_node("true"), {"cwd": "absent"}, "no folder"),
        (one_node("true"), {"max_parallel": 0}, "1 or more"),
        ("absent.yaml", {}, "no file"),
        (None, {}, "`workflow` must be"),
        (b"flow.yaml", {}, "`workflow` must be"),
        (one_node("true"), {"message": {"tag": "v1"}}, "`message` must be text.*`inputs=`"),
        (one_node("true"), {"message": None}, "`message` must be text"),
        (one_node("true"), {"inputs": ["tag"]}, "`inputs` must be a mapping"),
        (one_node("true"), {"inputs": {1: "x"}}, "`inputs` must be a mapping"),
        (one_node("true"), {"provider": 1}, "`provider` must be text"),
        (one_node("true"), {"model": ["opus"]}, "`model` must be text"),
        (one_node("true"), {"base": 1}, "`base` must be text"),
        (one_node("true"), {"worktree": "false"}, "`worktree` must be True"),
        (one_node("true"), {"cwd": 0}, "`cwd` must be"),
        *((one_node("true"), {"max_parallel": value}, "whole number") for value in ("2", 1.5, True)),
        *((one_node("true"), {"stay": value}, "seconds") for value in ("1m", None, -1, float("nan"), 10**400)),
    ],
)
def test_a_run_that_cannot_start_raises_and_leaves_no_record(workflow, options, said):
    with pytest.raises(wf.WfError, match=said):
        wf.run(workflow, **options)
    with pytest.raises(wf.WfError, match="no runs yet"):
        wf.get("last")


def test_runs_on_several_threads_overlap():
    flow = one_node("touch $INPUTS.n; until [ -e 0 -a -e 1 -a -e 2 ]; do sleep 0.02; done; echo $INPUTS.n")
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda n: wf.run(flow, inputs={"n": n}), range(3)))
    assert [run.output() for run in runs] == ["0", "1", "2"]


def test_inside_a_running_event_loop():
    async def notebook():
        handler = signal.getsignal(signal.SIGINT)
        runs = [wf.run(one_node("echo cell")), await asyncio.to_thread(wf.run, one_node("echo task"))]
        assert signal.getsignal(signal.SIGINT) is handler
        return [run.output() for run in runs]

    assert asyncio.run(notebook()) == ["cell", "task"]


@pytest.mark.parametrize(
    ("call", "number", "exit_code"),
    [
        ("work()", signal.SIGINT, 42),
        ("asyncio.run(cell())", signal.SIGINT, 42),
        ("work()", signal.SIGTERM, -signal.SIGTERM),
        ("signal.signal(signal.SIGTERM, lambda *_: sys.exit(43)); work()", signal.SIGTERM, 43),
    ],
)
def test_a_signal_stops_the_run_and_then_reaches_the_program(project, call, number, exit_code):
    program = f"""
        import asyncio, signal, sys, wf
        signal.signal(signal.SIGINT, signal.default_int_handler)
        flow = wf.Workflow("slow")
        flow.add("a", bash="[ -e pid ] || {{ echo $$ > pid; sleep 60; }}")
        def work(): wf.run(flow)
        async def cell(): work(); await asyncio.sleep(0)
        try: {call}
        except KeyboardInterrupt: sys.exit(42)
    """
    process = subprocess.Popen([sys.executable, "-c", dedent(program)])
    project.background.append(process)
    [pid] = eventually(lambda: project.words("pid"))
    process.send_signal(number)
    assert process.wait(30) == exit_code
    assert wf.get("last").status == "failed" and not is_alive(pid)
    project.wf("resume", "last")


def test_the_other_calls_check_their_arguments_too():
    run = wf.run(one_node("true"), stay=float("inf"))
    calls = (lambda: wf.get(run), lambda: run.output(0), lambda: wf.Workflow(None), lambda: one_node("true").add(1))
    for call in calls:
        with pytest.raises(wf.WfError, match="must be text"):
            call()
