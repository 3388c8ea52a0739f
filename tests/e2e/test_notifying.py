"""Each notice goes out once, also across a crash, and no notifier harms a run."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import wf
from tests.support.project import eventually
from wf.runs import notifiers
from wf.runs.context import Context
from wf.runs.notifying.sending import send_owed

EVERYTHING = "[waiting, failed, completed, cancelled, abandoned]"
WRITES = "echo $(cat) >> told"
WORKS = "{id: a, bash: test -e mended || (touch working; sleep 60)}"


def configure(project, script=WRITES):
    project.write(".wf/config.yaml", f"notify: [{{on: {EVERYTHING}, bash: '{script}'}}]")


def told(project):
    return [json.loads(line)["event"] for line in project.read("told").splitlines()] if project.has("told") else []


def kill_once_it_has(project, name, workflow):
    project.write("flow.yaml", workflow)
    process = project.start("run", "flow.yaml")
    eventually(lambda: project.has(name))
    process.kill()
    process.wait()


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(500 if "broken" in self.path else 200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.url = [], f"json://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_childs_question_is_told_once_while_another_branch_works(project):
    configure(project)
    project.write(".wf/workflows/inner.yaml", "nodes: [{id: ok, approval: {message: Go}}]")
    project.write("flow.yaml", f"nodes: [{{id: child, workflow: inner}}, {WORKS}]")
    process = project.start("run", "flow.yaml")
    assert eventually(lambda: told(project)) == ["waiting"]
    process.terminate()
    process.wait(60)
    project.write("mended")
    project.wf("resume", "last", code=3)
    project.wf("cancel", "last")
    assert told(project) == ["waiting", "failed", "cancelled"]


@pytest.mark.parametrize("is_swept", [True, False])
def test_an_abandoned_run_is_told_once_by_a_sweep_or_a_takeover(project, is_swept):
    configure(project)
    kill_once_it_has(project, "working", f"nodes: [{WORKS}]")
    for _ in range(2 * is_swept):
        project.wf("wake")
        assert told(project) == ["abandoned"]
    project.write("mended")
    project.wf("resume", "last")
    assert told(project) == ["abandoned", "completed"]
    assert Context().store.notes.starting("watch:") == {}


def test_one_that_a_crash_interrupts_is_sent_later_by_one_of_many(project):
    configure(project, f"test -e sending || (touch sending; sleep 3; exit 1); {WRITES}")
    kill_once_it_has(project, "sending", "nodes: [{id: a, bash: exit 1}]")
    sweeps = [threading.Thread(target=send_owed, args=(Context(),)) for _ in range(4)]
    for sweep in sweeps:
        sweep.start()
    for sweep in sweeps:
        sweep.join()
    assert told(project) == ["failed"]


def test_a_key_whose_run_was_deleted_tells_again(project):
    configure(project)
    for _ in range(2):
        Context().store.runs.delete([project.run("nodes: [{id: a, bash: ls}]", "--key", "k").id])
    assert told(project) == ["completed"] * 2


def test_a_fork_tells_only_its_own_ending(project):
    configure(project)
    project.write(".gitignore", "told")
    project.commit()
    project.run("nodes: [{id: a, bash: test -e ~/mended}]", code=1)
    (project.home / "mended").touch()
    project.wf("fork", "last", "--from", "a")
    assert told(project) == ["failed", "completed"]


def test_a_message_says_what_to_type_and_links_to_the_console(project, receiver):
    project.write(".wf/.env", f"HOOK={receiver.url}")
    project.write(".wf/config.yaml", "console: {url: 'https://wf.example/'}")
    run = project.run("notify: [{on: [waiting], url: $HOOK}]\nnodes: [{id: ok, approval: {message: Shïp}}]", code=3)
    (post,) = receiver.posts
    asked, approve, _, link = post["message"].splitlines()
    assert (asked, link) == ("ok asks: Shïp", f"https://wf.example/runs/{run.id}")
    project.wf(*approve.split()[1:])


def test_broken_notifiers_are_shown_and_stop_nothing(project, receiver):
    broken = [{"url": f"{receiver.url}/broken"}, {"url": "$NOT_SET"}, {"bash": "echo oh no; exit 7"}, {"bash": WRITES}]
    project.write(".wf/config.yaml", json.dumps({"notify": [{"on": ["completed"], **each} for each in broken]}))
    project.write("flow.yaml", "nodes: [{id: a, bash: ls}]")
    for shown in (project.wf("run", "flow.yaml").stderr, project.wf("logs", "last").stdout):
        assert "$NOT_SET is not set" in shown and "oh no" in shown and "json:// was not told" in shown
        assert "/broken" not in shown
    checks = project.json("doctor", "--notify", code=1)["checks"]
    assert [each["ready"] for each in checks if each["group"] == "notifier"] == [False, False, False, True]
    assert told(project) == ["completed", "test"]


def test_a_notifier_that_hangs_is_ended(project, monkeypatch, caplog):
    monkeypatch.setattr(notifiers, "TIME_LIMIT_SECONDS", 0.2)
    configure(project, "sleep 600")
    assert wf.run(project.write("flow.yaml", "nodes: [{id: a, bash: ls}]"), cwd=project.dir).status == "completed"
    assert "timed out" in caplog.text


def test_mistakes_are_named_with_their_line_and_refused_before_the_run(project):
    project.write(".wf/config.yaml", "notify:\n  - {on: [failed], bash: ls}\n  - {on: [failed], url: 'slak://s3cret'}")
    project.write(
        "flow.yaml",
        """
        nodes: [{id: a, bash: ls}]
        notify:
          - {on: [failed]}
          - {on: [failed], url: $NOT_SET}
          - {on: [failed], url: $NOT_SET, bash: ls}
        """,
    )
    found = project.json("validate", "flow.yaml", code=1)["diagnostics"]
    assert [(each["file"], each["line"]) for each in found] == [
        (".wf/config.yaml", 3),
        ("flow.yaml", 3),
        ("flow.yaml", 5),
    ]
    assert "s3cret" not in json.dumps(found) + project.wf("run", "flow.yaml", code=2).stderr
    assert project.json("runs")["total"] == 0


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(notifiers, "find_spec", lambda name: None)
    with pytest.raises(wf.WfError, match="pip install apprise"):
        notifiers.require_sound([{"url": "$HOOK"}], {})
