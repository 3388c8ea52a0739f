"""What is hard to bring about in a whole cluster: odd branches and artifacts, and races."""

import os

import pytest

from tests.support.repository import Repository
from wf.cluster import given_branches, local_files
from wf.host.files.blobs import Blobs
from wf.host.files.folders import run_folders
from wf.runs.remote.files import fetch_artifacts
from wf.runs.remote.waking import is_in_hand
from wf.store.rows import Change, RunRow
from wf.store.store import open_store


@pytest.fixture
def repository(tmp_path):
    return Repository.create(tmp_path / "repository")


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.delenv("WF_DATABASE_URL", raising=False)
    return open_store(str(tmp_path / "home"))


def stored_run(store, run_id, status, parent_id=None):
    document = {"started_at": "2026-01-01T00:00:00.000Z", "completed_at": None}
    store.runs.create(RunRow(run_id, "project", parent_id or run_id, parent_id, status, document, 1), {})
    return store.runs.get(run_id)


def test_a_given_branch_follows_its_child_unless_the_run_has_moved_or_deleted_it(repository):
    root, first = str(repository.path), repository.commit(message="first")
    childs = repository.commit(message="The child's")
    repository.git("reset", "-q", "--hard", first)
    ours = repository.commit(message="The parent's")
    names = ("deleted", "moved", "untouched")
    given_branches.give(root, dict.fromkeys(names, first))
    repository.git("branch", "--force", "moved", ours)
    repository.git("branch", "-D", "deleted")
    assert given_branches.give(root, dict.fromkeys(names, first)) == []
    assert given_branches.moved(root, "main") == {"deleted": [first, None], "moved": [first, ours]}
    assert given_branches.give(root, dict.fromkeys(names, childs)) == ["moved"]
    assert repository.git("rev-parse", *names).split() == [childs, ours, childs]


def test_an_artifact_can_take_the_name_of_a_folder(tmp_path, monkeypatch):
    pytest.importorskip("fsspec")
    monkeypatch.setenv("WF_ARTIFACTS_URL", str(tmp_path / "shared"))
    blobs, folders = Blobs(), run_folders(str(tmp_path), "project", "run", "run")
    for name in ("report/part/one", "report", "report/two"):
        fetch_artifacts(blobs, folders, {f"artifacts/run/{name}": blobs.put_bytes(name.encode())})
        with open(f"{folders.artifacts}/{name}") as file:
            assert file.read() == name


def test_an_artifact_gains_and_loses_its_executable_bit_with_the_same_content(tmp_path, monkeypatch):
    pytest.importorskip("fsspec")
    monkeypatch.setenv("WF_ARTIFACTS_URL", str(tmp_path / "shared"))
    blobs, folders = Blobs(), run_folders(str(tmp_path), "project", "run", "run")
    for mark in ("", "+x", ""):
        fetch_artifacts(blobs, folders, {"artifacts/run/script": blobs.put_bytes(b"true") + mark})
        assert os.access(f"{folders.artifacts}/script", os.X_OK) == bool(mark)


def test_a_run_that_has_just_begun_to_sleep_is_still_waited_for(store):
    seen = stored_run(store, "run", "running")
    change = Change()
    change.status = "paused"
    store.log.commit(seen, seen.epoch, change)
    assert is_in_hand(store, seen)
    assert not is_in_hand(store, store.runs.get("run"))


def test_tidying_spares_a_run_that_is_being_resumed_and_takes_a_childs_copies(store, tmp_path):
    home, in_use = str(tmp_path / "worker"), local_files.InUse()
    local_files.Stamp(home, stored_run(store, "top", "completed")).renew()
    stored_run(store, "child", "completed", parent_id="top")
    folders = [run_folders(home, "project", run_id, "top").artifacts for run_id in ("top", "child")]
    for folder in folders:
        os.makedirs(folder)
    with in_use.by("top"):
        local_files.delete_finished(home, store, in_use)
    assert all(map(os.path.exists, folders))
    local_files.delete_finished(home, store, in_use)
    assert not any(map(os.path.exists, folders))
