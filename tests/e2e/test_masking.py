"""A secret reaches later steps exactly, and neither the store nor a reader that does not have it."""

import json
import shutil
import sqlite3
import stat
from contextlib import closing

import pytest

from tests.support.project import eventually
from wf.records.traces import digest

SECRET = "made-up-0123456789"
READERS = (
    "get last --json --verbose --events",
    "get last --verbose --events",
    "get last --html",
    "logs last",
    "logs last --format jsonl",
    "status --json",
    "runs",
    "runs --json",
)


@pytest.fixture
def project(project):
    project.env["DEPLOY_TOKEN"] = SECRET
    return project


def forget(project):
    project.env.pop("DEPLOY_TOKEN", None)


def shown(project, *more):
    forget(project)
    return "".join(project.wf(*command.split()).stdout for command in (*READERS, *more))


def files_with_the_secret(project):
    """But for the vault, and the logs that commands write themselves."""
    home = project.home / ".wf"
    found = [path for path in home.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]
    private = [path for path in found if path.suffix in (".out", ".err") or path.parent.parent.name == "vault"]
    assert all(stat.S_IMODE(path.stat().st_mode) == 0o600 for path in private)
    return [path.name for path in found if path not in private]


def test_outputs_inputs_questions_and_answers_survive_a_pause_and_are_never_shown(project):
    workflow = """
        inputs: {note: {}}
        nodes:
          - id: a
            bash: printf '{"t":"%s"}' $DEPLOY_TOKEN | tee /dev/stderr
            output_format: {type: object, properties: {t: {type: string}}}
          - {id: ask, depends_on: [a], approval: {message: Use $a.output.t, capture_response: true}}
          - {id: b, depends_on: [ask], bash: echo $a.output.t $ask.output $INPUTS.note "$ARGUMENTS" | tee got}
    """
    project.write("flow.yaml", workflow)
    said = project.wf("run", "flow.yaml", f"m{SECRET}", "--input", f"note=n{SECRET}", code=3).stderr
    assert "Use [REDACTED]" in said
    said += shown(project, "output last a")
    done = project.wf("approve", "last", f"c{SECRET}")
    assert project.words("got") == [SECRET, f"c{SECRET}", f"n{SECRET}", f"m{SECRET}"]
    assert done.stdout == "[REDACTED] c[REDACTED] n[REDACTED] m[REDACTED]\n"
    said += done.stderr + shown(project, "test --record last")
    assert SECRET not in said + "".join(path.read_text() for path in project.dir.rglob("*.stubs.yaml"))
    assert "exact_in" not in said


def test_nothing_in_the_home_holds_it_but_private_files(project):
    project.write("child.yaml", "{inputs: {t: {}}, nodes: [{id: c, bash: seq 9000; echo $INPUTS.t}]}")
    workflow = """
        nodes:
          - {id: a, bash: echo $DEPLOY_TOKEN, output_type: login}
          - {id: child, depends_on: [a], workflow: child, with: {t: $a.output}}
          - {id: ask, depends_on: [child], approval: {message: $a.output, capture_response: true}}
          - {id: b, depends_on: [ask], bash: (echo $child.output $ask.output | tail -1) | tee got; false}
    """
    project.run(workflow, SECRET, code=3)
    project.wf("approve", "last", SECRET, code=1)
    assert project.words("got") == [SECRET, SECRET]
    assert files_with_the_secret(project) == []
    assert shown(project, "output last child").endswith("9000\n[REDACTED]\n")


def test_a_shell_without_the_secret_goes_on_with_the_run_and_stores_none_of_it(project, model):
    model.load([{"text": "Done", "repeat": True}])
    workflow = """
        nodes:
          - {id: login, bash: echo $DEPLOY_TOKEN > ~/saved}
          - {id: ask, depends_on: [login], approval: {message: Go on}}
          - {id: large, depends_on: [ask], bash: seq 9000; cat ~/saved}
          - {id: a, depends_on: [large], bash: cat ~/saved}
          - {id: without, depends_on: [a], prompt: Use $a.output}
          - {id: listed, depends_on: [without], prompt: Use $a.output, secrets: [DEPLOY_TOKEN]}
          - {id: last, depends_on: [listed], approval: {message: Go on}}
    """
    project.run(workflow, code=3)
    forget(project)
    project.wf("approve", "last", code=3)
    without, listed = (json.dumps(each["body"]) for each in model.requests)
    assert SECRET not in without and f"Use {SECRET}" in listed
    assert [name.partition(".")[2] for name in files_with_the_secret(project)] == ["json"]  # The session of `listed`.
    assert SECRET not in project.wf("output", "last", "large").stdout + json.dumps(project.get().document)


def test_what_is_sent_from_a_shell_without_the_secret_is_stored_masked(project):
    workflow = """
        nodes:
          - {id: ask, approval: {message: Go on, capture_response: true}}
          - {id: wait, depends_on: [ask], wait: {event: go, deadline_ms: 600000}}
          - {id: b, depends_on: [wait], bash: echo $ask.output $wait.output.payload > got}
          - {id: again, depends_on: [b], approval: {message: Go on}}
          - {id: agent, depends_on: [again], prompt: Work}
    """
    project.run(workflow, code=3)
    forget(project)
    project.wf("steer", "last", SECRET, "--node", "agent")
    project.wf("signal", "last", "go", "--data", json.dumps(SECRET), code=3)
    project.wf("approve", "last", SECRET, code=3)
    project.wf("cancel", "last", "--reason", SECRET)
    assert project.words("got") == [SECRET, SECRET] and files_with_the_secret(project) == []


def test_a_key_is_stored_masked_and_still_finds_its_run(project):
    first = project.run("nodes: [{id: a, bash: 'true'}]", "--key", SECRET)
    assert project.json("run", "flow.yaml", "--key", SECRET)["id"] == first.id
    assert first.metadata["key"] == "[REDACTED]" and files_with_the_secret(project) == []


def test_a_trace_notices_a_changed_secret_and_confirms_no_guess(project):
    workflow = """
        nodes:
          - {id: a, always_run: true, bash: echo $DEPLOY_TOKEN}
          - {id: b, depends_on: [a], bash: echo $a.output >> got}
          - {id: c, depends_on: [b], bash: test -e go}
    """
    first = project.run(workflow, code=1)
    assert (
        digest(SECRET) not in json.dumps(first.document) and "$a.output" in first.events("node_traced", "b")[0]["trace"]
    )
    project.wf("resume", "last", code=1)
    assert project.words("got") == [SECRET]
    project.env["DEPLOY_TOKEN"] = "another-0123456789"
    project.wf("resume", "last", code=1)
    assert project.words("got") == [SECRET, "another-0123456789"]


def test_a_prompt_gets_the_secrets_that_its_node_lists(project, model):
    model.load([{"text": "Done", "repeat": True}])
    project.env["DB_PASSWORD"] = "postgres"
    project.run("""
        nodes:
          - {id: a, bash: echo $DEPLOY_TOKEN}
          - {id: without, depends_on: [a], prompt: Tune postgres with $a.output}
          - {id: listed, depends_on: [without], prompt: Use $a.output, secrets: [DEPLOY_TOKEN]}
    """)
    without, listed = (json.dumps(each["body"]) for each in model.requests)
    assert "Tune postgres with [REDACTED]" in without and SECRET not in without
    assert f"Use {SECRET}" in listed


def test_a_fork_keeps_exact_values_of_its_own_and_a_merge_shows_none(project):
    project.write("flow.yaml", """
        nodes:
          - {id: a, bash: echo once >> ~/ran; seq 9000; echo $DEPLOY_TOKEN}
          - {id: b, depends_on: [a], bash: echo $a.output | tail -1 > ~/got; echo "$ARGUMENTS" >> ~/got; touch new}
    """)  # fmt: skip
    project.commit()
    first = project.json("run", "flow.yaml", f"Use {SECRET}", "--worktree")["id"]
    forget(project)
    fork = project.json("fork", first, "--from", "b")["id"]
    shutil.rmtree(project.home / ".wf/vault" / first)
    (project.home / "got").unlink()
    project.wf("resume", fork, "--from", "b")
    assert (project.home / "got").read_text().split() == [SECRET, "Use", SECRET]
    assert (project.home / "ran").read_text() == "once\n"
    project.wf("merge", fork)
    assert "Use [REDACTED]" in project.git("log") and SECRET not in project.git("log") + shown(project)
    assert files_with_the_secret(project) == []


def test_a_lost_private_file_stops_the_run_instead_of_passing_the_mask_on(project):
    run = project.run(
        "nodes: [{id: a, bash: echo $DEPLOY_TOKEN}, {id: b, depends_on: [a], bash: echo $a.output >> got; false}]",
        code=1,
    )
    shutil.rmtree(project.home / ".wf/vault")
    assert project.json("resume", run.id, code=None)["error"] == "secrets_lost"
    assert project.words("got") == [SECRET]


def test_a_command_that_is_still_running_is_masked_for_a_reader_without_the_secret(project):
    script = "echo $DEPLOY_TOKEN; touch began; until test -e go; do sleep 0.1; done"
    project.write("flow.yaml", f"nodes: [{{id: a, bash: {script}}}]")
    runner = project.start("run", "flow.yaml")
    eventually(lambda: project.has("began"))
    forget(project)
    assert "a | [REDACTED]" in project.wf("logs", "last").stdout
    project.write("go")
    assert runner.wait(30) == 0


def test_a_password_that_is_part_of_a_path_or_a_name_breaks_nothing(project):
    project.env["DB_PASSWORD"] = "postgres"
    project.write("flow.yaml", "{name: postgres, nodes: [{id: postgres, bash: touch postgres.sql}]}")
    project.commit()
    project.wf("run", "flow.yaml", "--worktree")
    assert project.get().states == {"postgres": "completed"}
    project.wf("merge", "last")
    assert project.has("postgres.sql")


def test_what_was_stored_unmasked_is_masked_with_the_readers_own_secrets(project):
    forget(project)
    project.run('nodes: [{id: a, bash: echo "$ARGUMENTS"}, {id: b, bash: seq 9000; echo "$ARGUMENTS"}]', SECRET)
    with closing(sqlite3.connect(project.home / ".wf/wf.db")) as database:
        assert SECRET in "".join(data for (data,) in database.execute("SELECT data FROM events"))
    project.env["DEPLOY_TOKEN"] = SECRET
    for command in {*READERS, "output last a", "output last b"} - {
        "logs last --format jsonl"
    }:  # Transcripts always were.
        assert SECRET not in project.wf(*command.split()).stdout, command
