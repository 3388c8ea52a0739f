"""Odd checkouts on their way from the user to a worker, to another worker, and back into a branch."""

import os
from types import SimpleNamespace

import pytest

from tests.support.repository import Repository
from wf.cluster.checkout import WorkerCheckout
from wf.errors import WfError
from wf.host.checkpoints.file_reader import LARGEST_KEPT
from wf.host.files.blobs import Blobs
from wf.host.files.folders import run_folders
from wf.host.git import remotes
from wf.host.git.merging import apply_merge, plan_merge
from wf.runs.remote import work
from wf.runs.remote.packing import pack_start
from wf.runs.remote.snapshots import GitTerms, Snapshot

pytest.importorskip("fsspec")


class Journey:
    """One run of the user's repository, which is its own remote."""

    def __init__(self, user, folder, monkeypatch):
        self.user, self.folder, self.events = user, folder, []
        self.root, self.remote = str(user.path), remotes.Remote("origin", str(user.path))
        monkeypatch.setenv("WF_ARTIFACTS_URL", str(folder / "shared"))
        monkeypatch.setattr(work, "_work_of", lambda *_: work._Work(self.terms, self.latest, has_worktree=False))
        self.row = SimpleNamespace(id="run", is_placed=True, document={"workflow_name": "flow"})
        self.row.document["completed_at"] = "2026-01-01T00:00:00.000Z"

    def submit(self):
        anchor = remotes.Anchor("refs/wf/run/0", self.user.git("rev-parse", "HEAD"))
        remotes.push(self.root, self.remote, anchor)
        return self.start_from(pack_start(Blobs(), self.root, str(self.folder), anchor, with_uncommitted=True))

    def start_from(self, start):
        self.terms, self.latest = GitTerms(self.remote, start, ".", "main"), start
        return self.arrive("one")

    def arrive(self, worker):
        home = str(self.folder / worker)
        self.checkout = WorkerCheckout(Blobs(), home, "run", f"{home}/store", self.terms, self.latest)
        self.lost = self.checkout.create(True, None, True, [])
        return Repository(self.folder / worker / "checkouts" / "run")

    def send(self):
        self.checkout.send(self.checkout.state(), [])
        self.latest = Snapshot.load(self.checkout.latest.stored())

    def move(self):
        """The next worker's checkout, which must have the same checkpoint."""
        self.send()
        there = self.arrive(f"after-{len(os.listdir(self.folder))}")
        assert self.lost or self.checkout.state() == self.latest.state
        return there

    def sent_bytes(self):
        return sum(path.stat().st_size for path in (self.folder / "shared").rglob("*") if path.is_file())

    @property
    def context(self):
        log = SimpleNamespace(
            read=lambda *_, **__: self.events,
            note=lambda _, kind, __, data: self.events.append({"event_type": kind, "data": data}),
        )
        folders = run_folders(str(self.folder / "home"), "project", "run", "run")
        places, store = SimpleNamespace(cwd=self.root), SimpleNamespace(log=log)
        return SimpleNamespace(places=places, store=store, folders=lambda _: folders, home=str(self.folder / "home"))

    def branch(self):
        self.send()
        return work.bring_branch(self.context, self.row, "Work")

    def merge(self):
        apply_merge(plan_merge(self.branch()))


@pytest.fixture
def user(tmp_path):
    return Repository.create(tmp_path / "repository")


@pytest.fixture
def journey(user, tmp_path, monkeypatch):
    return Journey(user, tmp_path, monkeypatch)


def test_keys_are_withheld_whether_or_not_they_are_staged(user, journey):
    user.commit({"tracked/.env": "old"})
    user.write({".env": "key", "tracked/.env": "key", "staged": ""})
    user.git("add", "--all")
    user.write({"loose/.env": "key"})
    before = user.status()
    assert journey.submit().git("status", "--porcelain") == "A  staged"
    assert user.status() == before


def test_a_sparse_checkout_brings_new_files_outside_its_cone_and_deletes_nothing(user, journey):
    user.commit({"in/a": "a", "out/b": "b"})
    user.git("sparse-checkout", "set", "in")
    user.write({"other/new": "new"})
    assert journey.submit().git("status", "--porcelain") == "?? other/"


def test_the_users_line_ends_do_not_make_a_workers_checkout_dirty(user, journey):
    user.git("config", "core.autocrlf", "true")
    user.commit({"text": "line\r\n"})
    assert journey.submit().git("status", "--porcelain") == ""


def test_files_move_byte_for_byte_and_land_as_git_would_add_them(user, journey):
    user.commit({".gitattributes": "*.txt text\n", "folder/file": "", "file": ""})
    there = journey.submit()
    there.write({"folder/file": None, "file": None})
    (there.path / "folder").rmdir()
    there.write({"é new.txt": "line\r\n", "folder": "a file", "file/inner": "a folder"})
    (there.path / "link").symlink_to("folder")
    assert (journey.move().path / "é new.txt").read_bytes() == b"line\r\n"
    journey.merge()
    assert user.git("cat-file", "-s", "HEAD:é new.txt") == "5"
    assert [(user.path / name).read_text() for name in ("link", "file/inner")] == ["a file", "a folder"]


def test_only_what_is_new_is_sent(user, journey):
    user.commit({"committed": os.urandom(50_000).hex()})
    there = journey.submit()
    there.write({"first": os.urandom(50_000).hex()})
    there = journey.move()
    so_far = journey.sent_bytes()
    there.commit({"second": "small"})
    journey.move()
    assert 50_000 < so_far < 70_000
    assert journey.sent_bytes() - so_far < 2_000


def test_a_file_too_large_for_a_checkpoint_travels_and_lands(user, journey):
    user.commit({"committed": "c" * (LARGEST_KEPT + 1)})
    journey.submit().write({"made": "m" * (LARGEST_KEPT + 1)})
    assert (journey.move().path / "made").stat().st_size == LARGEST_KEPT + 1
    assert journey.sent_bytes() < LARGEST_KEPT + 10_000
    journey.merge()
    assert user.git("cat-file", "-s", "HEAD:made") == str(LARGEST_KEPT + 1)
    assert user.git("show", "--format=", "--name-only") == "made"


@pytest.mark.parametrize("command", ["merge", "cherry-pick"])
def test_a_conflict_can_be_resolved_on_the_next_worker(user, journey, command):
    user.commit({"file": "base"})
    there = journey.submit()
    there.git("switch", "-qc", "other")
    there.commit({"file": "theirs"})
    there.git("switch", "-q", "main")
    there.commit({"file": "ours"})
    there.git(command, "other", check=False)
    there = journey.move()
    assert there.git("status", "--porcelain") == "UU file"
    assert there.git("show", ":3:file") == "theirs"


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
def test_a_merge_never_lands_what_was_uncommitted_at_the_start(user, journey, written, committed, refused):
    base = user.commit({"edited": "base", "deleted": "base"})
    user.write({"edited": "mine", "deleted": None, "loose": "mine"})
    there = journey.submit()
    there.write(written)
    if committed:
        there.git("add", *committed)
        there.git("commit", "-qm", "By the run")
    if refused:
        with pytest.raises(WfError, match=f"changes to {refused}, and built"):
            journey.branch()
        user.commit()
    branch = journey.branch().branch
    assert refused or user.git("diff", "--name-only", base, branch) == "work"


@pytest.mark.parametrize("written", [{"edited": "base", "loose": None}, {"edited": "more", "loose": "more"}])
def test_once_the_starting_files_are_committed_each_merge_lands_what_the_diff_shows(user, journey, written):
    user.commit({"edited": "base"})
    user.write({"edited": "mine", "loose": "mine"})
    there = journey.submit()
    user.commit()
    for files in (written, {"edited": "again"}, {"edited": "mine", "loose": "mine"}):
        there.write(files)
        journey.merge()
        there.git("add", "--all")
        assert user.git("rev-parse", "HEAD^{tree}") == there.git("write-tree")
        there.git("reset", "-q")
        with pytest.raises(WfError, match="nothing to merge"):
            plan_merge(journey.branch())


@pytest.mark.parametrize("is_pushed", [True, False])
def test_an_unstaged_move_of_a_submodule_travels_or_is_named(user, journey, tmp_path, scratch_home, is_pushed):
    (scratch_home / ".gitconfig").write_text('[protocol "file"]\nallow = always\n')
    library = Repository.create(tmp_path / "library")
    library.commit({"file": "old"})
    user.git("submodule", "--quiet", "add", str(library.path), "lib")
    user.commit()
    inner = Repository(user.path / "lib")
    inner.commit({"file": "new"})
    if is_pushed:
        inner.git("push", "-q", "origin", "HEAD:refs/heads/newer")
    journey.submit()
    assert journey.lost == ([] if is_pushed else ["lib"])
    assert (journey.move().path / "lib/file").read_text() == ("new" if is_pushed else "old")


def test_a_snapshot_that_the_first_release_pushed_is_shown_gone_on_with_and_merged(user, journey):
    head = user.commit({"file": "base\n"})

    def pushed(epoch, *earlier):
        user.git("add", "--all")
        tree, ref = user.git("write-tree"), f"refs/wf/run/{epoch}"
        commit = user.git(
            "commit-tree", "-m", "Snapshot", *(w for each in (head, *earlier) for w in ("-p", each)), tree
        )
        user.git("update-ref", ref, commit)
        fields = {"ref": ref, "commit": commit, "head": head, "branch": "main", "tree": tree, "unfinished": None}
        return Snapshot.load({**fields, "staged": user.git("rev-parse", "HEAD^{tree}"), "moved_branches": None})

    start = pushed(0)
    user.write({"file": "old work\n"})
    journey.terms, journey.latest = GitTerms(journey.remote, start, ".", "main"), pushed(1, start.anchor.commit)
    user.git("reset", "-q", "--hard")
    assert b"+old work" in work.remote_diff(journey.context, journey.row)
    journey.arrive("one").write({"new": "new work"})
    assert journey.move().git("status", "--porcelain").split() == ["M", "file", "??", "new"]
    journey.merge()
    assert user.git("show", "--format=", "--name-only").split() == ["file", "new"]
