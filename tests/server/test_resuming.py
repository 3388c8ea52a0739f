"""Dry resumes, rewinds, forks, diffs and edits by hand, over HTTP."""

from pathlib import Path

from tests.server.served import RUNS
from tests.server.test_api import conforms

WORKFLOW = """
    inputs: {word: {default: one}}
    nodes:
      - {id: plan, bash: echo plan > work.txt}
      - {id: build, depends_on: [plan], bash: echo $INPUTS.word >> work.txt; cat work.txt}
    """


def test_a_dry_resume_a_fork_a_diff_and_a_rewind(server):
    server.project.commit()
    first = server.start("two", WORKFLOW, "completed", worktree=True)
    outlook = server.post(f"{RUNS}/{first}/resume", {"from": "build", "dry_run": True}).json
    assert [node["verdict"] for node in conforms(server, outlook, "OutlookDocument")["nodes"]] == ["keep", "run"]
    assert server.post(f"{RUNS}/{first}/fork").refusal == (400, "invalid_body")
    assert server.post(f"{RUNS}/{first}/fork", {"from": "nowhere"}).refusal == (400, "unknown_node")

    reply = server.post(f"{RUNS}/{first}/fork", {"from": "build", "inputs": {"word": "two"}})
    fork = server.reaches(conforms(server, reply.json, "Accepted")["run"]["id"], "completed")
    assert (fork["metadata"]["forked_from"], server.output(fork["id"], "build")) == (first, "plan\ntwo")
    assert b"\n plan\n+two\n" in server.get(f"{RUNS}/{fork['id']}/diff?node=build").body
    assert server.get(f"{RUNS}/{fork['id']}/diff?node=nowhere").refusal == (404, "not_found")

    assert server.post(f"{RUNS}/{first}/resume", {"from": "build", "rewind": True}).status == 200
    assert Path(server.reaches(first, "completed")["working_path"], "work.txt").read_text() == "plan\none\n"


def test_an_answer_over_edited_work_needs_keep(server):
    server.project.commit()
    gated = WORKFLOW + "  - {id: gate, depends_on: [build], approval: {message: Go}}"
    run = server.run(server.start("gated", gated, "paused", worktree=True))
    Path(run["working_path"], "work.txt").write_text("mine")
    assert server.post(f"{RUNS}/{run['id']}/approve").refusal == (409, "files_changed")
    assert server.post(f"{RUNS}/{run['id']}/approve", {"keep": True}).status == 200
    server.reaches(run["id"], "completed")
