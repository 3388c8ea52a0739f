"""`wf.resume`, `wf.fork` and a node's diff."""

import asyncio

import pytest

import wf


@pytest.fixture
def run(project, monkeypatch):
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    project.commit()
    flow = wf.Workflow("two", inputs={"word": {"default": "one"}})
    flow.add("plan", bash="echo plan > work.txt")
    flow.add("build", bash="echo $INPUTS.word >> work.txt; cat work.txt", depends_on=["plan"])
    return wf.run(flow, worktree=True, cwd=project.dir)


def test_all_of_it_works_inside_an_event_loop(run):
    async def in_a_notebook():
        events = run.events()
        outlook = wf.resume(run, from_node="build", dry_run=True)
        assert [(node["path"], node["verdict"]) for node in outlook] == [("plan", "keep"), ("build", "run")]
        fork = wf.fork(run, "build", inputs={"word": "two"})
        assert (fork.output(), run.events()) == ("plan\ntwo", events)
        assert b"\n plan\n+two\n" in fork.diff("build") and b"\n+plan\n+two\n" in fork.diff()
        assert wf.resume(run, from_node="build", rewind=True).output() == "plan\none"
        assert wf.resume(run, from_node="build").output() == "plan\none\none"

    asyncio.run(in_a_notebook())


def test_a_refusal_is_raised(run):
    for code, call in (
        ("not_resumable", lambda: wf.resume(run)),
        ("unknown_node", lambda: wf.fork(run, "nowhere")),
        ("bad_usage", lambda: wf.resume(run.id)),
        ("bad_usage", lambda: wf.resume(run, reload="yes")),
        ("bad_usage", lambda: wf.fork(run, None)),
        ("bad_usage", lambda: run.diff(1)),
    ):
        with pytest.raises(wf.WfError) as raised:
            call()
        assert raised.value.code == code
