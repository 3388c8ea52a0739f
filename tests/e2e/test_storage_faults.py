"""A storage fault gives a clear error or is recovered from: never a false success, nor a shortened value."""

import errno
import json
import os
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.in_process import flows
from wf.engine.work import commands
from wf.store.database import StoreError
from wf.store.sqlite import SqliteDatabase
from wf.store.store import Store

__all__ = ["flows"]
FAILING = """
    - {id: a, bash: printf %0100000d 1}
    - {id: b, depends_on: [a], bash: 'test -e go && echo $a.output | wc -c'}
"""
# A child's peak counts what its parent held at the fork, so a small process stands between it and pytest.
PEAK = """
import resource, subprocess, sys
code = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(code, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
"""


def peak_megabytes(project, *arguments, code=0):
    command = [sys.executable, "-c", PEAK, "wf", *arguments]
    done = subprocess.run(command, cwd=project.dir, env=project.env, capture_output=True, text=True)
    assert int(done.stdout.split()[0]) == code and (code == 0 or "limit" in done.stderr), done.stderr
    return float(done.stdout.split()[1])


def database_of(project):
    return project.home / ".wf/wf.db"


def test_a_database_that_cannot_grow_stops_the_run_which_then_resumes(project):
    nodes = [{"id": f"n{n}", "depends_on": [f"n{n - 1}"] * bool(n), "bash": f"echo {n} >> log"} for n in range(40)]
    project.write("flow.yaml", json.dumps({"nodes": nodes}))
    done = subprocess.run(
        ["wf", "run", "flow.yaml", "--json"],
        cwd=project.dir,
        env=project.env,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000)),
    )
    assert done.returncode == 1 and "disk" in json.loads(done.stdout)["message"]
    started = project.words("log")
    assert 0 < len(started) < 40
    project.wf("resume", "last")
    assert project.words("log") == [*started, *map(str, range(len(started) - 1, 40))]


def test_a_command_that_exits_0_on_a_full_disk_does_not_pass(flows, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "statvfs", lambda _: os.statvfs_result([4096, 4096, 100, *[0] * 7]))
    assert flows.run("- {id: a, bash: echo whole}").result == "whole"
    monkeypatch.setattr(commands, "value_file", no_room)
    assert "cut short" in flows.run("- {id: a, bash: echo par}").error("a")


def test_a_locked_database_is_named_and_nothing_starts_unrecorded(flows):
    flows.context.store = Store(SqliteDatabase(str(database_of(flows)), lock_wait=0.05))
    with closing(sqlite3.connect(database_of(flows), isolation_level=None)) as other:
        flows.agent.script = [{"do": lambda _: other.execute("BEGIN IMMEDIATE")}]
        with pytest.raises(StoreError, match="holds its lock"):
            flows.run("- {id: a, prompt: Hi}\n- {id: b, depends_on: [a], bash: touch ran}")
        assert (flows.get().states, flows.has("ran")) == ({"a": "running"}, False)


@pytest.mark.parametrize("damage", ["garbage", "truncated", "pages"])
def test_a_damaged_database_is_named_and_left_as_it_is(flows, damage):
    flows.run(FAILING)
    flows.context.close()
    whole = database_of(flows).read_bytes()
    damaged = {"garbage": b"x" * 9000, "truncated": whole[:9000], "pages": whole[:8192].ljust(len(whole), b"x")}[damage]
    database_of(flows).write_bytes(damaged)
    for command in ("runs", "get last", "resume last", "run flow.yaml"):
        failure = flows.cli(*command.split(), "--json", code=1).json
        assert failure["error"] == "store_damaged" and str(database_of(flows)) in failure["message"]
    assert database_of(flows).read_bytes() == damaged


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE events SET data = substr(data, 1, 40)",
        "UPDATE events SET data = 'null'",
        "UPDATE events SET data = json_remove(data, '$.attempt')",
        "UPDATE events SET data = json_remove(data, '$.node_output', '$.node_output_truncated')",
        "DELETE FROM events",
    ],
)
def test_a_damaged_event_stops_a_resume(flows, damage):
    flows.run(FAILING)
    flows.write("go")
    flows.context.store.database.query(f"{damage} WHERE event_type = 'node_completed'")
    error = flows.cli("resume", "last", "--json", code=1).json["error"]
    assert error in ("store_damaged", "workflow_events_unavailable", "invalid_record")


def test_paid_work_and_the_end_of_a_run_are_flushed_to_the_disk(flows, monkeypatch):
    log, flushed = flows.context.store.log, []
    commit = log.commit

    def noting(row, epoch, change, *more):
        flushed.extend((event["event_type"], event["step_name"]) for event in change.events if change.durable)
        commit(row, epoch, change, *more)

    monkeypatch.setattr(log, "commit", noting)
    flows.run("""
        - {id: paid, prompt: Hi}
        - {id: free, depends_on: [paid], bash: 'true'}
        - {id: last, depends_on: [free], bash: 'true'}
    """)
    assert {("node_completed", "paid"), ("workflow_completed", None)} <= set(flushed)
    assert ("node_completed", "free") not in flushed


def test_a_torn_transcript_line_is_dropped(flows):
    run = flows.run(FAILING)
    whole = len(run.transcript())
    with open(run.document["transcript_path"], "a") as file:
        file.write('{"type": "node_st')
    assert len(flows.cli("logs", "last", "--format", "jsonl").out.splitlines()) == whole
    assert run.resume().transcript()[whole]["type"] == "workflow_resume"


def test_a_transcript_that_cannot_be_written_only_warns(flows):
    transcript = Path(flows.run(FAILING).document["transcript_path"])
    transcript.unlink()
    transcript.mkdir()
    flows.write("go")
    assert "transcript could not be written" in flows.cli("resume", "last").err


@pytest.mark.parametrize("damage", [Path.unlink, lambda spill: os.truncate(spill, 50_000)], ids=["missing", "short"])
def test_a_lost_spill_fails_its_readers_until_it_is_made_again(flows, damage):
    run = flows.run(FAILING)
    damage(Path(run.last("a")["node_output_spill_path"]))
    flows.write("go")
    assert flows.cli("output", "last", "a", code=1).out == ""
    assert "--from" in run.resume().error("b")
    assert run.resume(from_node="a").result.strip() == "100001"


def test_an_output_that_cannot_be_spilled_is_kept_whole(flows):
    run = flows.run("- {id: a, bash: mkdir $ARTIFACTS_DIR/.wf; touch $ARTIFACTS_DIR/.wf/node-output-spills; seq 30000}")
    assert run.result.split() == [str(number) for number in range(1, 30_001)]


def test_200_mb_of_output_stays_out_of_memory(project):
    project.write("flow.yaml", "nodes: [{id: a, bash: yes | head -c 200000000}]")
    assert peak_megabytes(project, "run", "flow.yaml") < 120
    assert project.get().events("node_completed")[0]["node_output_original_bytes"] == 200_000_000 - 1
    for file in project.home.rglob("*out*"):
        if file.is_file():
            file.unlink()


@pytest.mark.parametrize("then", ["exit 0", "sleep 60"])
def test_output_past_the_limit_fails_the_node(flows, then):
    run = flows.run(f'- {{id: a, bash: \'"{sys.executable}" -Sc "import os; os.ftruncate(1, 257 << 20)"; {then}\'}}')
    assert "256 MiB" in run.error("a")


ALIASES = "".join(f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 10)}]\n" for n in range(10))
ONE_NODE = "nodes: [{id: a, bash: 'true'}]"


def including(target, count):
    return json.dumps({"nodes": [{"id": f"n{number}", "include": target} for number in range(count)]})


@pytest.mark.parametrize(
    "files",
    [
        {"flow.yaml": f"# {'x' * (5 << 20)}\n{ONE_NODE}"},
        {"flow.yaml": "nodes: [{id: a, command: big}]", "commands/big.md": "x" * ((5 << 20) + 1)},
        {"flow.yaml": f"x-deep: {'[' * 101}{']' * 101}\n{ONE_NODE}"},
        {"flow.yaml": ALIASES + ONE_NODE},
        {
            "flow.yaml": including("b", 40),
            "b.yaml": including("c", 40),
            "c.yaml": including("d", 40),
            "d.yaml": ONE_NODE,
        },
    ],
    ids=["file", "command", "nesting", "aliases", "nodes"],
)
def test_a_source_past_a_limit_is_refused_in_little_memory(project, files):
    for name, text in files.items():
        project.write(name, text.encode())
    assert peak_megabytes(project, "run", "flow.yaml", code=2) < 200
