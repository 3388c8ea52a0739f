"""What is hard to bring about in a whole cluster: odd checkouts, and races."""

import os
from types import SimpleNamespace

import pytest

from tests.support.repository import Repository
from wf.cluster import given_branches, visits
from wf.cluster.checkout import TravellingCheckout
from wf.errors import WfError
from wf.host import snapshots
from wf.host.blobs import Blobs
from wf.host.folders import run_folders
from wf.host.merging import apply_merge, plan_merge
from wf.runs.remote import work
from wf.runs.remote.files import fetch_artifacts
from wf.runs.remote.submit import DOTENV
from wf.runs.remote.terms import GitTerms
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


@pytest.mark.parametrize("has_keys", [True, False])
def test_keys_are_withheld_whether_or_not_they_are_staged(repository, has_keys):
    repository.commit({"tracked/.env": "old"} if has_keys else {"a": ""})
    keys = {".env": "key", "tracked/.env": "key"} if has_keys else {}
    repository.write({**keys, "staged": ""})
    repository.git("add", "--all")
    repository.write({"loose/.env": "key"} if has_keys else {})
    before = repository.status()
    state = snapshots.read_state(str(repository.path), withheld=DOTENV)
    assert [repository.git("diff", "--name-only", "HEAD", tree) for tree in (state.tree, state.staged)] == [
        "staged"
    ] * 2
    assert repository.status() == before


def test_a_snapshot_of_a_sparse_checkout_has_new_files_outside_its_cone_and_deletes_nothing(repository):
    repository.commit({"in/a": "a", "out/b": "b"})
    repository.git("sparse-checkout", "set", "in")
    repository.write({"other/new": "new"})
    state = snapshots.read_state(str(repository.path), withheld=DOTENV)
    assert repository.git("diff", "--name-only", "HEAD", state.tree) == "other/new"


@pytest.mark.parametrize("command", ["merge", "rebase", "cherry-pick"])
def test_a_conflict_is_noted_and_does_not_outlive_a_restore(repository, command):
    repository.commit({"file": "base"})
    repository.git("switch", "-qc", "other")
    repository.commit({"file": "theirs"})
    repository.git("switch", "-q", "main")
    repository.commit({"file": "ours"})
    root = str(repository.path)
    clean = snapshots.read_state(root)
    repository.git(command, "other", check=False)
    assert snapshots.read_state(root).unfinished == command
    snapshots.restore(root, clean)
    assert snapshots.read_state(root) == clean


@pytest.mark.parametrize(
    ("written", "committed", "refused"),
    [
        ({"work": "run"}, [], None),
        ({"work": "run"}, ["work"], None),
        ({"work": "run", "loose": None, "edited": "base"}, [], None),
        ({"edited": "mine, and the run's"}, [], "edited"),
        ({"work": "run"}, ["work", "loose"], "loose"),
        ({"deleted/work": "run"}, [], "deleted, edited, loose"),
    ],
)
def test_a_merge_never_lands_what_was_uncommitted_at_the_start(repository, monkeypatch, written, committed, refused):
    root, base = str(repository.path), repository.commit({"edited": "base", "deleted": "base"})
    remote = snapshots.Remote("origin", root)
    repository.write({"edited": "mine", "deleted": None, "loose": "mine"})
    start = snapshots.publish(root, remote, "refs/wf/run/0", snapshots.read_state(root))
    repository.git("switch", "-q", "--detach")
    repository.write(written)
    if committed:
        repository.git("add", *committed)
        repository.git("commit", "-qm", "By the run")
    latest = snapshots.publish(root, remote, "refs/wf/run/1", snapshots.read_state(root), start)
    monkeypatch.setattr(work, "_work_of", lambda *_: (GitTerms(remote, start, ".", "main"), latest))
    context = SimpleNamespace(places=SimpleNamespace(cwd=root), folders=lambda _: run_folders(root, "p", "run", "run"))
    row = SimpleNamespace(id="run", document={"workflow_name": "flow"})
    if refused:
        with pytest.raises(WfError, match=f"changes to {refused}, and built"):
            work.bring_branch(context, row, "Work")
        repository.git("branch", "--force", "main", start.commit)
    branch = work.bring_branch(context, row, "Work").branch
    assert refused or repository.git("diff", "--name-only", base, branch) == "work"


@pytest.mark.parametrize("written", [{"edited": "base", "loose": None}, {"edited": "more", "loose": "more"}])
def test_once_the_starting_files_are_committed_a_merge_lands_what_the_diff_shows(repository, monkeypatch, written):
    root, remote = str(repository.path), snapshots.Remote("origin", str(repository.path))
    repository.commit({"edited": "base"})
    repository.write({"edited": "mine", "loose": "mine"})
    start = snapshots.publish(root, remote, "refs/wf/run/0", snapshots.read_state(root))
    repository.write(written)
    latest = snapshots.publish(root, remote, "refs/wf/run/1", snapshots.read_state(root), start)
    repository.commit({"edited": "mine", "loose": "mine"})
    monkeypatch.setattr(work, "_work_of", lambda *_: (GitTerms(remote, start, ".", "main"), latest))
    context = SimpleNamespace(places=SimpleNamespace(cwd=root), folders=lambda _: run_folders(root, "p", "run", "run"))
    row = SimpleNamespace(id="run", document={"workflow_name": "flow"})
    apply_merge(plan_merge(work.bring_branch(context, row, "Work")))
    assert repository.git("rev-parse", "HEAD^{tree}") == latest.tree
    with pytest.raises(WfError, match="nothing to merge"):
        plan_merge(work.bring_branch(context, row, "Work"))


@pytest.mark.parametrize("is_pushed", [True, False])
def test_an_unstaged_move_of_a_submodule_travels_or_is_named(repository, tmp_path, scratch_home, is_pushed):
    (scratch_home / ".gitconfig").write_text('[protocol "file"]\nallow = always\n')
    library = Repository.create(tmp_path / "library")
    library.commit({"file": "old"})
    repository.git("submodule", "--quiet", "add", str(library.path), "lib")
    repository.commit()
    inner = Repository(repository.path / "lib")
    inner.commit({"file": "new"})
    if is_pushed:
        inner.git("push", "-q", "origin", "HEAD:refs/heads/newer")
    root, remote = str(repository.path), snapshots.Remote("origin", str(repository.path))
    start = snapshots.publish(root, remote, "refs/wf/run/0", snapshots.read_state(root))
    checkout = TravellingCheckout(str(tmp_path / "worker"), "run", 1, GitTerms(remote, start, ".", "main"), start)
    assert checkout.create(True, None, True) == ([] if is_pushed else ["lib"])
    assert (checkout.change() is None) == is_pushed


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
    home, in_use = str(tmp_path / "worker"), visits.InUse()
    visits.Visit(home, stored_run(store, "top", "completed")).note(in_order=True)
    stored_run(store, "child", "completed", parent_id="top")
    folders = [run_folders(home, "project", run_id, "top").artifacts for run_id in ("top", "child")]
    for folder in folders:
        os.makedirs(folder)
    with in_use.by("top"):
        visits.tidy(home, store, in_use)
    assert all(map(os.path.exists, folders))
    visits.tidy(home, store, in_use)
    assert not any(map(os.path.exists, folders))
