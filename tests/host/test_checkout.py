import hashlib
import json
import os
import sys
import time

import pytest

from tests.support.repository import Repository
from wf.host.checkpoints.checkout import Checkout

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs names that are not UTF-8")


class Observed(Checkout):
    def __init__(self, path, artifacts, cut_from=None, exempt=()):
        super().__init__(str(path), f"{artifacts}.store", exempt)
        self._record = (str(artifacts), "run-1", cut_from)

    def observe(self):
        return self.sample().observation(*self._record)

    def changed_since(self, state):
        return self.changed([(state, self.sample().state)])[0]


@pytest.fixture
def checkout(repo, folder):
    return Observed(repo.path, folder)


@pytest.fixture
def entries(checkout, folder):
    def entries():
        manifest = checkout.observe()["worktree"]["manifest"]
        listed = json.loads((folder / manifest["pointer"]["path"]).read_bytes())["entries"]
        return {entry.pop("path"): entry for entry in listed}

    return entries


def settle():
    """Lets the clock of file times tick, after which stamps are trusted."""
    time.sleep(0.03)


def blob(content):
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


def git_folder_state(repo):
    files = (path for path in (repo.path / ".git").rglob("*") if path.is_file())
    return {path: (path.stat().st_ino, path.read_bytes()) for path in files}


def test_a_clean_checkout_from_a_subfolder_and_despite_inherited_selectors(repo, folder, monkeypatch):
    head, tree = repo.commit({"sub/c.txt": "c"}), repo.git("rev-parse", "HEAD^{tree}")
    monkeypatch.setenv("GIT_DIR", str(folder))
    monkeypatch.setenv("GIT_INDEX_FILE", str(folder / "index"))
    seen = Observed(repo.path / "sub", folder, cut_from=head).observe()
    assert seen.pop("sampledAt")
    assert seen == {"kind": "git", "commit": head, "tree": tree, "worktree": {"status": "clean"}, "cutFromCommit": head}


def test_the_users_status_settings_change_nothing(repo, checkout):
    repo.write({"a.txt": "stashed"})
    repo.git("stash")
    for name in ("showStash", "branch", "short"):
        repo.git("config", f"status.{name}", "true")
    assert checkout.observe()["worktree"] == {"status": "clean"}


def test_outside_git_then_before_the_first_commit(tmp_path, folder):
    checkout = Observed(folder, tmp_path / "artifacts")
    assert checkout.observe()["kind"] == "not_git"
    assert checkout.unseen()[:2] == checkout.sample()[:2] == (None, None)
    Repository(folder).git("init", "--quiet")
    assert checkout.unseen() is None and checkout.sample().state["head"] is None
    seen = checkout.observe()
    assert (seen["commit"], seen["tree"], seen["worktree"]) == (None, None, {"status": "clean"})


def test_what_cannot_be_read_is_unavailable_and_passes_no_check(repo, checkout, folder):
    repo.write({".git/index": "damaged"})
    assert {checkout.observe()["reason"] for _ in range(5)} == {"git_failed"}
    assert checkout.sample().state is None and "index" in checkout.sample().problem
    assert Observed(folder / "gone", folder).observe()["reason"] == "probe_failed"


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
    pointer = Observed(repo.path, folder).observe()["worktree"]["manifest"]["pointer"]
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
    wrap_git('"$git" "$@" && case "$*" in *check-attr*) echo more >> a.txt; esac')
    assert entries() == {"a.txt": {"kind": "incomplete", "reason": "changed_while_observing"}}


def test_submodules_dirty_and_moved(repo, with_submodule, checkout, entries):
    inner = Repository(repo.path / "vendor/lib")
    inner.write({"lib.txt": "edited"})
    assert entries() == {"vendor/lib": {"kind": "incomplete", "reason": "dirty_submodule"}}
    before = checkout.sample().state
    inner.write({"lib.txt": "edited again"})
    assert checkout.changed_since(before) == ["vendor/lib"]
    commit = inner.commit()
    assert entries() == {"vendor/lib": {"kind": "gitlink", "mode": "160000", "commit": commit}}


def test_a_home_inside_the_checkout_is_not_a_change(repo):
    repo.write({"home [1]/wf.db": "x"})
    checkout = Observed(repo.path, repo.path / "home [1]/artifacts", exempt=[str(repo.path / "home [1]")])
    assert checkout.observe()["worktree"] == {"status": "clean"}


def test_changed_paths_are_those_since_the_first_snapshot(repo, checkout):
    repo.write({"a.txt": "dirty before", "kept.txt": "dirty before"})
    before = checkout.sample().state
    assert checkout.changed_since(before) == []
    repo.write({"a.txt": "dirty after!", "b.txt": None})
    assert checkout.changed_since(before) == ["a.txt", "b.txt"]


@pytest.mark.parametrize(("files", "changed"), [({"c.txt": "c"}, ["c.txt"]), ({}, [])])
def test_committing_does_not_hide_a_change(repo, checkout, files, changed):
    before = checkout.sample().state
    repo.commit(files)
    assert checkout.sample().state != before and checkout.changed_since(before) == changed


def test_a_sample_that_finds_no_change_runs_no_git(repo, checkout, wrap_git, folder):
    repo.write({"new.txt": "new"})
    wrap_git(f'echo >> "{folder}/calls"; exec "$git" "$@"')
    settle()
    state = checkout.sample().state
    (folder / "calls").unlink()
    assert all(checkout.sample().state == state for _ in range(8))
    assert not (folder / "calls").exists()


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


def test_files_whose_times_alone_changed_are_not_read_again_and_again(repo, checkout, folder):
    repo.commit({".gitattributes": "a.txt filter=count\n"})
    repo.git("config", "filter.count.clean", f'echo >> "{folder}/reads"; cat')
    os.utime(repo.path / "a.txt", (1e9, 1e9))
    time.sleep(1.05)  # Git tells times apart by the second.
    for number in range(10):
        repo.write({"new.txt": str(number)})
        assert checkout.observe()["worktree"]["unstaged"] == 0
    assert len((folder / "reads").read_text()) <= 3


def test_a_long_run_sees_every_change_at_once(repo, checkout, entries):
    for number in range(3):
        assert all(checkout.observe()["worktree"] == {"status": "clean"} for _ in range(4))
        for text in (b"%d-a\n" % number, b"%d-b\n" % number):  # The same size, within the same second.
            repo.write({"a.txt": text})
            assert entries()["a.txt"]["blob"] == blob(text)
        repo.git("add", "a.txt")
        assert checkout.observe()["worktree"]["staged"] == 1
        repo.commit()
