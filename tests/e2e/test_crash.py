"""Kills, signals, frozen owners, cancels and load, against the installed command."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import eventually
from tests.support.project import is_alive
from wf.store.sqlite import SqliteDatabase

# Until `go` exists, `hang` leaves its shell, a child, and a child in a session of its own that ignores SIGTERM.
HANGING = f"""
    nodes:
    - {{id: first, bash: 'echo first >> log; (until [ -e over ]; do sleep 0.1; done) & echo $! > server'}}
    - id: hang
      depends_on: [first]
      bash: |
        echo $WF_INVOCATION_ID >> keys
        [ -e go ] && exit 0
        echo so far
        sleep 60 & child=$!
        trap '' TERM
        leave="import os, time; os.setsid(); print($$, $child, os.getpid(), flush=True); time.sleep(60)"
        '{sys.executable}' -Sc "$leave" > pids
    - {{id: last, depends_on: [hang], bash: echo last >> log}}
"""


@pytest.fixture(autouse=True)
def _end_the_server(project):
    yield
    project.write("over")


def start_hanging(project, workflow=HANGING):
    project.write("flow.yaml", workflow)
    runner = project.start("run", "flow.yaml")
    eventually(lambda: len(project.words("pids")) == 3, 60)
    return runner, project.words("pids")


def all_end(pids):
    eventually(lambda: not any(map(is_alive, pids)))


def status(project):
    return project.json("status", "last")["runs"][0]


def edit_head(project, assignment, *values):
    database = SqliteDatabase(str(project.home / ".wf/wf.db"))
    database.query(f"UPDATE heads SET {assignment}", values)
    database.close()


def kill(runner):
    runner.kill()
    runner.wait()


def test_kill_9_costs_only_the_attempt_in_flight(project):
    runner, pids = start_hanging(project)
    assert project.json("resume", "last", code=2)["error"] == "run_is_live"
    live = status(project)
    assert (live["liveness"], live["owner"]["pid"], live["active"][0]["path"]) == ("live", runner.pid, "hang")
    kill(runner)
    all_end(pids)
    assert is_alive(project.read("server")), "what a completed node left running is not wf's to end"
    before = project.get().document
    assert {key: status(project)[key] for key in ("liveness", "active")} == {"liveness": "abandoned", "active": []}
    project.wf("wait", "last", code=1)
    assert "hang | so far" in project.wf("logs", "last", "--follow").stdout
    assert project.get().document == before
    project.write("go")
    project.wf("resume", "last")
    assert (project.words("log"), len(set(project.words("keys")))) == (["first", "last"], 1)
    assert [row["failure_kind"] for row in project.get().events("node_failed")] == ["transient"]


def test_a_reused_pid_is_not_the_owner(project):
    runner, _ = start_hanging(project)
    kill(runner)
    stranger = subprocess.Popen(["sleep", "60"])
    project.background.append(stranger)
    edit_head(project, "owner = json_set(owner, '$.pid', ?)", stranger.pid)
    project.write("go")
    project.wf("resume", "last")
    assert stranger.poll() is None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_fails_a_parent_and_its_child_and_both_resume(project, number):
    project.write("child.yaml", HANGING)
    runner, pids = start_hanging(project, "nodes: [{id: c, workflow: child, fan_out: {items: '[1]'}}]")
    runner.send_signal(number)
    assert runner.wait(60) == 128 + number and not any(map(is_alive, pids))
    run = project.get()
    assert (run.status, run.metadata["stop_reason"]) == (
        "failed",
        {"reason": "process_terminated", "signal": number.name},
    )
    project.write("go")
    assert (project.wf("resume", "last").stdout, project.words("log")) == ('[""]\n', ["first", "last"])


@pytest.mark.parametrize("owner", ["detached", "dead"])
def test_cancel_returns_once_a_childs_processes_have_ended(project, owner):
    project.write("child.yaml", HANGING)
    project.write("flow.yaml", "nodes: [{id: c, workflow: child}]")
    if owner == "dead":
        kill(start_hanging(project, project.read("flow.yaml"))[0])
    else:
        project.wf("run", "flow.yaml", "--detach")
        eventually(lambda: len(project.words("pids")) == 3, 60)
        project.wf("wait", "last", "--timeout", "0.1", code=124)
    cancelled = project.json("cancel", "last")
    assert not any(map(is_alive, project.words("pids")))
    assert (cancelled["status"], project.get(cancelled["children"][0]).status) == ("cancelled", "cancelled")


def test_a_frozen_owner_is_superseded_and_writes_nothing_when_it_wakes(project):
    runner, pids = start_hanging(project)
    eventually(lambda: status(project)["active"])
    runner.send_signal(signal.SIGSTOP)
    edit_head(project, "heartbeat_at = '2020-01-01T00:00:00.000+00:00'")
    project.wf("cancel", "last")
    assert not any(map(is_alive, pids))
    before = project.get().document
    runner.send_signal(signal.SIGCONT)
    assert (runner.wait(60), project.get().document, project.words("log")) == (1, before, ["first"])


def test_a_crash_neither_lifts_the_retry_bound_nor_hides_lost_tokens(project):
    fault = {"status": 500, "headers": {"retry-after-ms": "1"}}
    project.model.load([fault, {"silent": True}, {**fault, "repeat": True}])
    project.write("flow.yaml", "nodes: [{id: a, prompt: Private words, retry: {max_attempts: 1, delay_ms: 1000}}]")
    runner = project.start("run", "flow.yaml")
    eventually(lambda: len(project.model.requests) == 2, 60)
    [entry] = eventually(lambda: status(project)["active"])
    assert not any(word in json.dumps(entry) for word in ("anthropic", "claude", "Private"))
    kill(runner)
    totals = project.json("resume", "last", code=1)["metadata"]
    assert (len(project.model.requests), totals["total_tokens_unknown"], totals["total_tokens_in"]) == (3, True, None)


def test_a_second_run_queues_for_the_checkout_until_the_first_dies(project):
    project.write("queued.yaml", "nodes: [{id: a, bash: touch ran; exit 1}, {id: b, depends_on: [a], prompt: Hi}]")
    runner, _ = start_hanging(project, HANGING + "    - {id: agent, depends_on: [last], prompt: Hi}")
    queued = project.json("run", "queued.yaml", "--detach")["id"]
    assert "Waiting for the checkout" in eventually(lambda: project.get(queued).events("run_notice"))[0]["message"]
    assert not project.has("ran")
    kill(runner)
    project.wf("wait", queued, code=1)
    assert project.has("ran")


def test_logs_follow_a_detached_run_to_its_end(project):
    project.write(
        "flow.yaml", "nodes: [{id: a, bash: 'echo early; until [ -e over ]; do sleep 0.02; done; echo late'}]"
    )
    project.wf("run", "flow.yaml", "--detach")
    command = ["wf", "logs", "last", "--follow"]
    with subprocess.Popen(command, cwd=project.dir, env=project.env, stdout=subprocess.PIPE, text=True) as follower:
        assert "a | early\n" in follower.stdout
        project.write("over")
        assert "a | late\n" in follower.stdout.read()


def test_fifty_first_runs_at_once_all_complete(project):
    project.write("flow.yaml", "nodes: [{id: a, bash: echo a}, {id: b, depends_on: [a], bash: echo b >> log}]")
    runners = [project.start("run", "flow.yaml") for _ in range(50)]
    assert [runner.wait(170) for runner in runners] == [0] * 50
    assert (project.json("runs", "--status", "completed")["total"], len(project.words("log"))) == (50, 50)


def test_twenty_random_kills():
    campaign = Path(__file__).resolve().parents[2] / "tools/kill_campaign.py"
    done = subprocess.run([sys.executable, campaign, "--kills", "20"], capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.startswith("20 kills"), done.stdout + done.stderr
