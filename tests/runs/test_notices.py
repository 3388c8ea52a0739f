"""A notice that fails stays owed, and no notifier hears one twice."""

import json
import socket
import subprocess
import sys

from wf.runs.notifying import sending
from wf.runs.notifying.sending import send_owed

WRITES = "echo $(cat) >> told"
AWAY = f"echo >> tries; test -e back; {WRITES}"


def told(flows):
    return [json.loads(line)["event"] for line in flows.read("told").splitlines()] if flows.has("told") else []


def sweep_after(flows, seconds):
    flows.clock.ahead += seconds
    send_owed(flows.context)


def notify(*scripts):
    return "notify: " + json.dumps([{"on": ["waiting", "failed", "completed"], "bash": each} for each in scripts])


def test_one_that_fails_is_sent_after_a_pause_and_only_to_whoever_lacks_it(flows):
    flows.run(notify(AWAY, "echo x >> other") + "\nnodes: [{id: a, bash: exit 1}]")
    flows.write("back")
    sweep_after(flows, 0)
    assert told(flows) == []
    for _ in range(2):
        sweep_after(flows, 1e5)
    assert (told(flows), flows.words("other")) == (["failed"], ["x"])
    assert flows.context.store.notes.starting("watch:") == {}


def test_tries_are_bounded(flows):
    run = flows.run(notify(AWAY) + "\nnodes: [{id: a, bash: ls}]")
    for _ in range(9):
        sweep_after(flows, 1e5)
    assert len(flows.read("tries")) == 7 and "try 7 of 7" in flows.get().events("run_notice")[-1]["message"]
    assert (run.status, flows.context.store.notes.starting("watch:")) == ("completed", {})


def test_an_answered_question_is_no_longer_owed(flows):
    run = flows.run(notify(AWAY) + "\nnodes: [{id: ok, approval: {message: Go}}]")
    flows.write("back")
    run.approve()
    sweep_after(flows, 1e5)
    assert told(flows) == ["completed"]


def test_a_run_at_work_tries_again_itself(flows, monkeypatch):
    monkeypatch.setattr(sending, "RETRY_SECONDS", (0.05,))
    nodes = "[{id: ok, approval: {message: Go}}, {id: a, timeout: 30s, bash: until test -e told; do sleep .05; done}]"
    run = flows.run(notify(f"test -e once || (touch once; exit 1); {WRITES}") + f"\nnodes: {nodes}")
    assert (run.states["a"], told(flows)) == ("completed", ["waiting"])


def test_a_reload_repeats_nothing_and_a_new_notifier_hears_only_what_follows(flows):
    run = flows.run(notify(WRITES) + "\nnodes: [{id: a, bash: exit 1}]")
    run.reload(notify("echo x >> other", WRITES) + "\nnodes: [{id: a, bash: ls}]")
    assert (told(flows), flows.words("other")) == (["failed", "completed"], ["x"])


def test_an_item_is_named_as_status_names_it(flows):
    flows.save("block.yaml", "returns: gate\nnodes: [{id: gate, approval: {message: Go}}]")
    nodes = "[{id: each, include: block, fan_out: {items: '[1, 2]', as: n}}]"
    flows.run(notify('echo "$WF_MESSAGE" >> said') + f"\nnodes: {nodes}")
    assert "\neach[0].gate asks: Go" in flows.read("said") and "\neach[1].gate asks: Go" in flows.read("said")


def test_a_url_that_never_answers_holds_up_neither_the_run_nor_the_exit(project):
    program = "import wf, wf.runs.notifiers as n; n.TIME_LIMIT_SECONDS = 0.2; print(wf.run('flow.yaml').status)"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hung = {"on": ["completed"], "url": f"json://127.0.0.1:{silent.getsockname()[1]}/?rto=600"}
        project.write("flow.yaml", f"notify: {json.dumps([hung])}\nnodes: [{{id: a, bash: ls}}]")
        command = [sys.executable, "-c", program]
        done = subprocess.run(command, cwd=project.dir, env=project.env, capture_output=True, text=True, timeout=60)
    assert done.stdout == "completed\n" and "timed out" in project.get().events("run_notice")[0]["message"]


def test_a_run_that_cannot_be_woken_holds_up_no_other_and_no_notice(flows):
    nap = "provider: anthropic\nnodes: [{id: nap, wait: {duration_ms: 1h}}]"
    damaged, sound = flows.run(nap), flows.run(nap)
    flows.clock.ahead = -1e5
    flows.run(notify(AWAY) + "\nnodes: [{id: a, bash: exit 1}]")
    flows.write("back")
    database = flows.context.store.database
    database.transact(lambda it: it.run("UPDATE pauses SET due = 0"))
    database.transact(lambda it: it.run("DELETE FROM events WHERE run_id = ? AND event_order = 1", (damaged.id,)))
    said = flows.cli("wake", code=2).err
    assert "damaged" in said and sound.id[:8] in said and told(flows) == ["failed"]
