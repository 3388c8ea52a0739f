"""Runs that version 1 of the storage format wrote must always open and continue.

`v1` is such a WF_HOME, with its database as SQL, and `v1_traced` one whose run has traces. Never write them anew: a
later format gets a folder of its own.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.in_process import flows

__all__ = ["flows"]


def opened(flows, name):
    """The sample's runs by status, moved to the test's own directory."""
    sample = Path(__file__).parent / name
    shutil.copytree(sample / "home", flows.home / ".wf")
    with closing(sqlite3.connect(flows.home / ".wf/wf.db", isolation_level=None)) as database:
        database.executescript((sample / "wf.sql").read_text(encoding="utf-8"))
        database.execute("UPDATE runs SET launch = json_set(launch, '$.cwd', ?)", (str(flows.dir),))
    return {run["status"]: flows.get(run["id"]) for run in flows.cli("runs", "--all", "--json").json["runs"]}


@pytest.fixture
def stored(flows):
    return opened(flows, "v1")


def test_every_run_reads(flows, stored):
    assert (stored["completed"].result, stored["paused"].tokens) == ("hello", (1000, 100))
    for status in ("completed", "paused", "failed"):
        assert status in flows.cli("get", stored[status].id).out
        assert "started" in flows.cli("logs", stored[status].id).out


def test_a_paused_run_takes_its_childs_answer_and_continues_its_session(flows, stored):
    flows.model.load([{"text": "final"}])
    run = stored["paused"].approve("shorter")
    [request] = flows.model.requests
    assert (run.result, run.tokens) == ("final", (2000, 200))
    assert all(words in json.dumps(request["body"]["messages"]) for words in ("first draft", "Apply: shorter"))


def test_a_failed_run_resumes_at_its_iteration_and_item(flows, stored):
    flows.write("go")
    assert (stored["failed"].resume().result, flows.words("log")) == ('["xx1","xx2"]', ["xx2"])


def test_the_stored_traces_of_every_kind_of_node_still_hold(flows):
    run = opened(flows, "v1_traced")["failed"]
    assert {path: verdict for path, verdict in run.foresee().items() if verdict != ("keep",)} == {
        "end": ("run", "failed")
    }
    flows.write("go")
    assert (run.resume().result, flows.model.requests) == ("shipped", [])


def test_statistics_count_them_with_their_tokens_before_and_after_a_resume(flows, stored):
    def figures():
        [row] = flows.cli(
            "stats", "--all", "--by", "workflow", stored["paused"].document["workflow_name"], "--json"
        ).json["rows"]
        return row["tokens_in"], row["unpriced_calls"]

    assert figures() == (1000, 1)
    flows.model.load([{"text": "final"}])
    assert (stored["paused"].approve("shorter").metadata["unpriced_calls"], *figures()) == (1, 2000, 1)
