"""Runs that version 1 of the storage format wrote must always open and continue.

`v1` is such a WF_HOME, with its database as SQL. Never write it anew: a later format gets a folder of its own.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.in_process import flows

__all__ = ["flows"]
SAMPLE = Path(__file__).parent / "v1"


@pytest.fixture
def stored(flows):
    """The sample's runs by status, moved to the test's own directory."""
    shutil.copytree(SAMPLE / "home", flows.home / ".wf")
    with closing(sqlite3.connect(flows.home / ".wf/wf.db", isolation_level=None)) as database:
        database.executescript((SAMPLE / "wf.sql").read_text(encoding="utf-8"))
        database.execute("UPDATE runs SET launch = json_set(launch, '$.cwd', ?)", (str(flows.dir),))
    return {run["status"]: flows.get(run["id"]) for run in flows.cli("runs", "--all", "--json").json["runs"]}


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
