import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.repository import Repository
from wf.errors import WfError
from wf.host.git.merging import apply_merge, commit_work, plan_merge, recover_merge
from wf.host.git.worktrees import has_landed, remove_worktree
from wf.host.patches import patch_of_worktree

APPLY = """
import json, os, sys
os.environ["CALLER"] = str(os.getpid())
from wf.host.git.merging import MergeIntent, apply_merge
apply_merge(MergeIntent(*json.loads(sys.argv[1])))
"""
COMMIT = """
import json, os, sys
os.environ["CALLER"] = str(os.getpid())
from wf.host.git.merging import Workspace, commit_work
commit_work(Workspace(*json.loads(sys.argv[1])), "work")
"""
# An orphan's parent is init, so the wrapper checks that its parent is the Python process that the test started.
CUTTING_GIT = """
[ "$1" = -c ] && name=$3 || name=$1
[ -n "$CUT" ] && [ "$name" = "$CUT" ] || exec "$git" "$@"
eval "$INSTEAD"
[ "$PPID" = "$CALLER" ] && kill -9 "$CALLER"
"""
RUN_IT = '"$git" "$@"'
CUTS = {
    "before anything is touched": ("update-index", "", False),
    "before the files": ("read-tree", "", False),
    "amid the files": ("read-tree", 'rm b.txt; printf cha > a.txt; touch "$GIT_INDEX_FILE.lock"', False),
    "after the files": ("read-tree", RUN_IT, False),
    "after the index": ("update-ref", "", False),
    "with the branch locked": ("update-ref", "touch -t 200001010000 .git/refs/heads/main.lock .git/HEAD.lock", False),
    "after the branch moved": ("update-ref", RUN_IT, True),
}


@pytest.fixture
def workspace(repo, cut):
    """Uncommitted work of every kind: an edit, a deletion, a new binary file, and files and folders changing places."""
    repo.commit({"was_file": "file", "was_folder/x": "x"})
    workspace = cut()
    work = Repository(workspace.path)
    work.write({"a.txt": "changed\n", "b.txt": None, "nëw dir/x.bin": b"\0\1", "was_file": None, "was_folder/x": None})
    (work.path / "was_folder").rmdir()
    work.write({"was_file/y": "y", "was_folder": "now a file"})
    return workspace


@pytest.fixture
def crash(started, wrap_git):
    wrap_git(CUTTING_GIT)

    def crash(source, argument, command, instead):
        env = os.environ | {"CUT": command, "INSTEAD": instead}
        assert started.python(source, json.dumps(argument), env=env).wait() == -9

    return crash


def merge(workspace):
    commit_work(workspace, "work")
    return apply_merge(plan_merge(workspace))


def state(repo):
    return repo.head(), repo.status(), repo.files(), sorted((repo.path / ".git").rglob("*.lock"))


def assert_refused(repo, workspace, code, cause):
    before = state(repo)
    with pytest.raises(WfError, match=cause) as raised:
        merge(workspace)
    assert raised.value.code == code
    assert state(repo) == before


def test_a_fast_forward_lands_uncommitted_work(repo, workspace):
    expected = Repository(workspace.path).files()
    merged = merge(workspace)
    assert state(repo) == (merged, "", expected, [])
    assert merged == repo.git("rev-parse", workspace.branch)
    assert has_landed(workspace)
    assert_refused(repo, workspace, "nothing_to_merge", "already in main")
    remove_worktree(workspace, force=False)


def test_a_source_that_moved_gets_a_merge_commit_and_keeps_untracked_files(repo, workspace):
    moved = repo.commit({"c.txt": "c"})
    repo.write({"notes.txt": "mine"})
    repo.hook("post-merge", "touch .git/hook-ran")
    merge(workspace)
    assert repo.git("rev-parse", "HEAD^1", "HEAD^2").split() == [moved, repo.git("rev-parse", workspace.branch)]
    assert repo.files() == Repository(workspace.path).files() | {"c.txt": b"c", "notes.txt": b"mine"}
    assert repo.status() == "?? notes.txt"
    assert (repo.path / ".git/hook-ran").exists()


def test_a_source_that_is_not_checked_out(repo, workspace):
    repo.git("switch", "--quiet", "--create", "other")
    repo.write({"a.txt": "mine"})
    before = state(repo)
    assert merge(workspace) == repo.git("rev-parse", "main")
    assert state(repo) == before


def test_the_users_status_settings_change_nothing(repo, workspace):
    repo.write({"a.txt": "stashed"})
    repo.git("stash")
    for name in ("showStash", "branch", "short"):
        repo.git("config", f"status.{name}", "true")
    assert merge(workspace) == repo.head()


def test_merges_at_once_lose_nothing(repo, cut):
    def land(number):
        workspace = cut(str(number))
        Repository(workspace.path).write({f"{number}.txt": "x"})
        while True:
            try:
                return merge(workspace)
            except WfError as error:
                assert error.code == "target_moved"

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(land, range(4)))
    assert {f"{number}.txt" for number in range(4)} <= repo.files().keys()
    assert repo.status() == ""


def test_a_conflict_changes_nothing_and_can_be_resolved_as_advised(repo, workspace):
    repo.commit({"a.txt": "ours\n"})
    assert_refused(repo, workspace, "merge_conflict", r"conflicts with main in a\.txt")
    work = Repository(workspace.path)
    work.git("merge", "main", check=False)
    assert_refused(repo, workspace, "merge_conflict", r"unresolved conflicts in a\.txt")
    work.write({"a.txt": "both\n"})
    work.git("add", "a.txt")
    merge(workspace)
    assert repo.files()["a.txt"] == b"both\n"


@pytest.mark.parametrize("name", ["a.txt", ".gitignore", "nëw dir/x.bin", "nëw dir", "was_folder/mine"])
def test_a_dirty_target_is_left_alone(repo, workspace, name):
    repo.write({name: "mine"})
    assert_refused(repo, workspace, "dirty_target", name)


def test_an_ignored_file_in_the_way_is_not_overwritten(repo, workspace):
    repo.write({".env": "mine"})
    Repository(workspace.path).write({".env": "theirs", ".gitignore": ""})
    assert_refused(repo, workspace, "dirty_target", r"\.env")


def test_a_target_in_the_middle_of_a_rebase(repo, workspace):
    repo.git("rebase", "--exec", "false", "HEAD~", check=False)
    assert_refused(repo, workspace, "dirty_target", "being rebased")


def test_the_users_own_index_lock_is_respected(repo, workspace, monkeypatch):
    monkeypatch.setattr("wf.host.git.locks._INDEX_PATIENCE_SECONDS", 0)
    repo.write({".git/index.lock": ""})
    assert_refused(repo, workspace, "git_busy", "another git command")


def test_a_hook_that_refuses_the_commit(repo, workspace):
    repo.hook("pre-commit", "echo lint failed; exit 1")
    before = state(Repository(workspace.path))
    assert_refused(repo, workspace, "git_failed", "lint failed")
    assert state(Repository(workspace.path)) == before


def test_a_refused_move_of_the_branch_is_undone(repo, workspace):
    repo.hook("reference-transaction", 'if grep -q refs/heads/main; then [ "$1" != prepared ]; fi')
    assert_refused(repo, workspace, "git_failed", "hook")


def test_nothing_to_merge_and_nowhere_to_merge(repo, cut):
    assert_refused(repo, cut(), "nothing_to_merge", "has no changes")
    assert_refused(repo, cut("detached", repo.head()), "no_source_branch", "not cut from a branch")


def test_a_target_that_moves_after_planning(repo, workspace):
    commit_work(workspace, "work")
    intent = plan_merge(workspace)
    moved = repo.commit({"c.txt": "c"})
    with pytest.raises(WfError, match="moved"):
        apply_merge(intent)
    assert (repo.head(), repo.status()) == (moved, "")


@pytest.mark.parametrize("when", CUTS)
def test_a_merge_cut_short_is_finished_or_undone(repo, workspace, crash, when):
    command, instead, done = CUTS[when]
    repo.commit({"c.txt": "c"})
    commit_work(workspace, "work")
    intent, before = plan_merge(workspace), state(repo)
    after = (intent.merge_sha, "", Repository(workspace.path).files() | {"c.txt": b"c"}, [])
    crash(APPLY, intent, command, instead)
    assert recover_merge(intent) is done
    assert state(repo) == (after if done else before)
    apply_merge(intent)
    assert state(repo) == after


@pytest.mark.parametrize("command", ["diff-index", "update-index", "checkout-index"])
def test_an_undoing_cut_short_is_finished_by_the_next_merge(repo, workspace, crash, command):
    commit_work(workspace, "work")
    intent = plan_merge(workspace)
    crash(APPLY, intent, "update-ref", "")
    crash(APPLY, intent, command, RUN_IT)
    assert (merge(workspace), "", Repository(workspace.path).files(), []) == state(repo)


def test_undoing_keeps_what_the_user_did_after_the_crash(repo, workspace, crash):
    commit_work(workspace, "work")
    intent, files = plan_merge(workspace), repo.files()
    crash(APPLY, intent, "update-ref", "")
    repo.write({"a.txt": "mine\n"})
    assert not recover_merge(intent)
    assert repo.files() == files | {"a.txt": b"mine\n"}
    assert repo.status() == " M a.txt"


@pytest.mark.parametrize("command", ["add", "commit"])
def test_a_commit_cut_short_is_finished_by_the_next_merge(repo, workspace, crash, command):
    crash(COMMIT, workspace, command, RUN_IT)
    assert (merge(workspace), "", Repository(workspace.path).files(), []) == state(repo)
    assert has_landed(workspace)


def test_a_file_does_not_replace_a_submodule_that_is_checked_out(repo, cut, with_submodule):
    workspace = cut()
    work = Repository(workspace.path)
    work.git("rm", "--quiet", "--force", "vendor/lib")
    work.write({"vendor/lib": "a file"})
    repo.write({"vendor/lib/mine.txt": "precious"})
    with pytest.raises(WfError, match="vendor/lib"):
        merge(workspace)
    assert (repo.path / "vendor/lib/mine.txt").read_text() == "precious"


def test_files_in_a_submodule_that_is_not_checked_out_are_neither_dropped_nor_deleted(cut, with_submodule):
    workspace = cut(submodules=False)
    Repository(workspace.path).write({"vendor/lib/new.txt": "work"})
    with pytest.raises(WfError, match=r"vendor/lib .* is not checked out"):
        merge(workspace)
    with pytest.raises(WfError, match="uncommitted"):
        remove_worktree(workspace, force=False)


def test_a_submodules_ignore_setting_hides_only_its_untracked_files(repo, cut, with_submodule):
    repo.git("config", "--file=.gitmodules", "submodule.vendor/lib.ignore", "all")
    repo.commit()
    newer, workspace = with_submodule.commit({"lib.txt": "newer\n"}), cut()
    inner = Repository(f"{workspace.path}/vendor/lib")
    inner.git("checkout", "-q", newer)
    inner.write({"built.o": "", "lib.txt": "edited"})
    with pytest.raises(WfError, match="inside the submodule vendor/lib of"):
        merge(workspace)
    inner.git("checkout", "--", "lib.txt")
    patch = patch_of_worktree(workspace)
    merge(workspace)
    assert newer.encode() in patch and repo.git("rev-parse", "HEAD:vendor/lib") == newer


def test_a_new_submodule_lands(repo, cut, with_submodule):
    workspace = cut()
    Repository(workspace.path).git("submodule", "--quiet", "add", with_submodule.path, "second lib")
    merge(workspace)
    assert has_landed(workspace) and repo.git("rev-parse", "HEAD:second lib") == with_submodule.head()
    remove_worktree(workspace, force=False)


def test_a_stray_gitlink_is_refused_on_a_branch_with_no_folder_to_show_it(repo, cut):
    workspace = cut()
    work = Repository(workspace.path)
    work.git("update-index", "--add", "--cacheinfo", f"160000,{repo.head()},app")
    work.git("commit", "-qm", "pointer")
    with pytest.raises(WfError, match="app on wf/task is a git repository"):
        plan_merge(workspace)
