import hashlib
import json
import os
import sys

import pytest

from tests.support.repository import Repository
from wf.errors import WfError
from wf.host import status_index
from wf.host.checkout import Checkout, changed_paths

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, or names that are not UTF-8")


@pytest.fixture
def checkout(repo, folder):
    return Checkout(str(repo.path), str(folder), "run-1")


@pytest.fixture
def entries(checkout, folder):
    def entries():
        manifest = checkout.observe()["worktree"]["manifest"]
        listed = json.loads((folder / manifest["pointer"]["path"]).read_bytes())["entries"]
        return {entry.pop("path"): entry for entry in listed}

    return entries


def blob(content):
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


def git_folder_state(repo):
    files = (path for path in (repo.path / ".git").rglob("*") if path.is_file())
    return {path: (path.stat().st_ino, path.read_bytes()) for path in files}


def test_a_clean_checkout_from_a_subfolder_and_despite_inherited_selectors(repo, folder, monkeypatch):
    head, tree = repo.commit({"sub/c.txt": "c"}), repo.git("rev-parse", "HEAD^{tree}")
    monkeypatch.setenv("GIT_DIR", str(folder))
    monkeypatch.setenv("GIT_INDEX_FILE", str(folder / "index"))
    seen = Checkout(str(repo.path / "sub"), str(folder), "run-1", cut_from=head).observe()
    assert seen.pop("sampledAt")
    assert seen == {"kind": "git", "commit": head, "tree": tree, "worktree": {"status": "clean"}, "cutFromCommit": head}


def test_the_users_status_settings_change_nothing(repo, checkout):
    repo.write({"a.txt": "stashed"})
    repo.git("stash")
    for name in ("showStash", "branch", "short"):
        repo.git("config", f"status.{name}", "true")
    assert checkout.observe()["worktree"] == {"status": "clean"}


def test_outside_git_then_before_the_first_commit(tmp_path, folder):
    checkout = Checkout(str(folder), str(tmp_path / "artifacts"), "run-1")
    assert checkout.observe()["kind"] == "not_git"
    assert checkout.snapshot() is None
    Repository(folder).git("init", "--quiet")
    seen = checkout.observe()
    assert (seen["commit"], seen["tree"], seen["worktree"]) == (None, None, {"status": "clean"})


def test_what_cannot_be_read_is_unavailable_and_passes_no_check(repo, checkout, folder):
    repo.write({".git/index": "damaged"})
    assert {checkout.observe()["reason"] for _ in range(5)} == {"git_failed"}
    with pytest.raises(WfError, match="index"):
        checkout.snapshot()
    assert Checkout(str(folder / "gone"), str(folder), "run-1").observe()["reason"] == "probe_failed"


def test_the_manifest_of_a_dirty_checkout(repo, checkout, folder):
    repo.write({"a.txt": "staged\n"})
    repo.git("add", "a.txt")
    repo.write({"a.txt": "then edited\n", "b.txt": None, 'new/é "q"\n.sh': "x", ".env": "ignored"})
    (repo.path / 'new/é "q"\n.sh').chmod(0o755)
    (repo.path / "link").symlink_to("nowhere")
    worktree = checkout.observe()["worktree"]
    content = (folder / worktree["manifest"]["pointer"]["path"]).read_bytes()
    digest = hashlib.sha256(content).hexdigest()
    pointer = {"type": "archon_artifact", "run_id": "run-1", "path": f".wf/checkout/{digest}.json"}
    assert worktree == {
        "status": "dirty",
        "content": "complete",
        "staged": 1,
        "unstaged": 2,
        "untracked": 2,
        "manifest": {"pointer": pointer, "sha256": digest, "entries": 4},
    }
    assert json.loads(content) == {
        "version": 1,
        "objectFormat": "sha1",
        "commit": repo.head(),
        "entries": [
            {"path": "a.txt", "kind": "file", "mode": "100644", "blob": blob(b"then edited\n")},
            {"path": "b.txt", "kind": "absent"},
            {"path": "link", "kind": "symlink", "mode": "120000", "blob": blob(b"nowhere")},
            {"path": 'new/é "q"\n.sh', "kind": "file", "mode": "100755", "blob": blob(b"x")},
        ],
    }


@linux_only
def test_a_name_that_is_not_utf8(repo, checkout, folder):
    repo.write({os.fsdecode(b"caf\xe9"): "x"})
    manifest = json.loads((folder / checkout.observe()["worktree"]["manifest"]["pointer"]["path"]).read_bytes())
    assert manifest["entries"][0]["path"] == {"base64": "Y2Fm6Q=="}


def test_a_sha256_repository(tmp_path, folder):
    repo = Repository.create(tmp_path / "modern", "--object-format=sha256")
    (repo.path / "link").symlink_to("x")
    pointer = Checkout(str(repo.path), str(folder), "run-1").observe()["worktree"]["manifest"]["pointer"]
    manifest = json.loads((folder / pointer["path"]).read_bytes())
    repo.git("add", "link")
    assert (manifest["objectFormat"], manifest["entries"][0]["blob"]) == ("sha256", repo.git("rev-parse", ":link"))


def test_a_pipe_in_the_place_of_a_file_is_not_opened(repo, checkout, entries):
    repo.write({"a.txt": None})
    os.mkfifo(repo.path / "a.txt")
    assert entries() == {"a.txt": {"kind": "incomplete", "reason": "special_file"}}
    assert checkout.observe()["worktree"]["content"] == "incomplete"


def test_a_file_that_changes_while_it_is_read(repo, entries, wrap_git):
    repo.write({"a.txt": "edited"})
    wrap_git('"$git" "$@" && if [ "$1" = hash-object ]; then echo more >> a.txt; fi')
    assert entries() == {"a.txt": {"kind": "incomplete", "reason": "changed_while_observing"}}


def test_submodules_dirty_and_moved(repo, with_submodule, checkout, entries):
    inner = Repository(repo.path / "vendor/lib")
    inner.write({"lib.txt": "edited"})
    assert entries() == {"vendor/lib": {"kind": "incomplete", "reason": "dirty_submodule"}}
    before = checkout.snapshot()
    inner.write({"lib.txt": "edited again"})
    assert changed_paths(before, checkout.snapshot()) == ["vendor/lib"]
    commit = inner.commit()
    assert entries() == {"vendor/lib": {"kind": "gitlink", "mode": "160000", "commit": commit}}


def test_a_home_inside_the_checkout_is_not_a_change(repo, monkeypatch):
    monkeypatch.setenv("WF_HOME", str(repo.path / "home [1]"))
    repo.write({"home [1]/wf.db": "x"})
    checkout = Checkout(str(repo.path), str(repo.path / "home [1]/artifacts"), "run-1")
    assert checkout.observe()["worktree"] == {"status": "clean"}


def test_changed_paths_are_those_since_the_first_snapshot(repo, checkout):
    repo.write({"a.txt": "dirty before", "kept.txt": "dirty before"})
    before = checkout.snapshot()
    assert changed_paths(before, checkout.snapshot()) == []
    repo.write({"a.txt": "dirty after!", "b.txt": None})
    assert changed_paths(before, checkout.snapshot()) == ["a.txt", "b.txt"]


@pytest.mark.parametrize(("files", "changed"), [({"c.txt": "c"}, ["c.txt"]), ({}, ["HEAD"])])
def test_committing_does_not_hide_a_change(repo, checkout, files, changed):
    before = checkout.snapshot()
    repo.commit(files)
    assert changed_paths(before, checkout.snapshot()) == changed


def test_a_clean_observation_takes_one_git_process(checkout, wrap_git, folder):
    wrap_git(f'echo >> "{folder}/calls"; exec "$git" "$@"')
    checkout.observe()  # The first at a commit also asks for its tree.
    (folder / "calls").unlink()
    assert all(checkout.observe()["worktree"] == {"status": "clean"} for _ in range(8))
    assert (folder / "calls").read_text() == "\n" * 8


@pytest.mark.parametrize("layout", ["plain", "submodule", "split index"])
def test_observing_never_writes_to_the_repository(repo, checkout, request, layout):
    if layout == "submodule":
        request.getfixturevalue("with_submodule")
    if layout == "split index":
        repo.git("update-index", "--split-index")
    repo.hook("post-index-change", "touch .git/hook-ran")
    for path in repo.path.rglob("*.txt"):
        os.utime(path, (1e9, 1e9))
    repo.write({"new.txt": "new"})
    before = git_folder_state(repo)
    assert all(checkout.observe()["worktree"]["manifest"]["entries"] == 1 for _ in range(6))
    assert git_folder_state(repo) == before


@linux_only
def test_files_whose_times_alone_changed_are_not_read_again_and_again(repo, checkout, folder):
    repo.commit({".gitattributes": "a.txt filter=count\n"})
    repo.git("config", "filter.count.clean", f'echo >> "{folder}/reads"; cat')
    os.utime(repo.path / "a.txt", (1e9, 1e9))
    assert all(checkout.observe()["worktree"] == {"status": "clean"} for _ in range(10))
    assert len((folder / "reads").read_text()) == 3


@pytest.mark.parametrize("renewal_seconds", [0, 60])
def test_a_long_run_sees_every_change_at_once(repo, checkout, entries, monkeypatch, renewal_seconds):
    monkeypatch.setattr(status_index, "_RENEWAL_SECONDS", renewal_seconds)
    for number in range(3):
        assert all(checkout.observe()["worktree"] == {"status": "clean"} for _ in range(4))
        for text in (b"%d-a\n" % number, b"%d-b\n" % number):  # The same size, within the same second.
            repo.write({"a.txt": text})
            assert entries()["a.txt"]["blob"] == blob(text)
        repo.git("add", "a.txt")
        assert checkout.observe()["worktree"]["staged"] == 1
        repo.commit()
