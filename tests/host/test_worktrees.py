import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.repository import Repository
from wf.errors import RefusedError, WfError
from wf.host.git import worktrees
from wf.host.git.branches import default_base_branch
from wf.host.git.merging import commit_work
from wf.host.git.worktrees import create_worktree, has_landed, is_untouched, remove_worktree
from wf.host.patches import patch_of_worktree

CREATE = """
import json, os, sys
os.environ["CALLER"] = str(os.getpid())
from wf.host.git.worktrees import create_worktree
print(json.dumps(create_worktree(*sys.argv[1:], None, remote=None, copy_files=[".env"], submodules=True)))
"""
REMOVE_AND_DIE = """
import itertools, json, os, sys
from wf.host.git.worktrees import Workspace, remove_worktree
count, unlink = itertools.count(1), os.unlink
def unlink_and_die(*args, **options):
    unlink(*args, **options)
    if next(count) == int(sys.argv[2]):
        os.kill(os.getpid(), 9)
os.unlink = unlink_and_die
remove_worktree(Workspace(*json.loads(sys.argv[1])), force=False)
"""


@pytest.fixture
def origin(repo, tmp_path):
    """The repository that `repo` behaves as a clone of."""
    repo.git("clone", "--quiet", ".", tmp_path / "origin")
    repo.git("remote", "add", "origin", tmp_path / "origin")
    repo.git("fetch", "--quiet", "origin")
    repo.git("remote", "set-head", "origin", "main")
    return Repository(tmp_path / "origin")


class TestCreating:
    def test_it_is_cut_from_head_and_recorded(self, repo, cut, tmp_path):
        repo.write({"a.txt": "uncommitted"})
        workspace = cut()
        assert workspace == (str(tmp_path / "wörk trees/task"), "wf/task", repo.head(), "main", str(repo.path))
        assert Repository(workspace.path).files()["a.txt"] == b"one\n"
        assert is_untouched(workspace)

    def test_repeating_it_keeps_the_work_and_the_base(self, repo, cut):
        workspace = cut()
        Repository(workspace.path).write({"work.txt": "work"})
        repo.commit()
        assert cut() == workspace
        assert Repository(workspace.path).status() == "?? work.txt"

    def test_twenty_at_once_from_threads_and_processes(self, repo, cut, started, tmp_path):
        children = [
            started.python(CREATE, repo.path, tmp_path / f"p{n}", f"wf/p{n}", stdout=subprocess.PIPE) for n in range(6)
        ]
        with ThreadPoolExecutor(14) as pool:
            made = list(pool.map(cut, [f"t{n}" for n in range(14)]))
        made += [worktrees.Workspace(*json.loads(child.communicate()[0])) for child in children]
        assert all(map(is_untouched, made))
        assert repo.git("worktree", "list", "--porcelain").count("branch refs/heads/wf/") == 20

    def test_a_failing_checkout_hook_is_a_warning(self, repo, tmp_path):
        repo.hook("post-checkout", "echo husky not found; exit 127")
        warnings, options = [], {"remote": None, "copy_files": [], "submodules": True}
        workspace = create_worktree(str(repo.path), str(tmp_path / "w"), "wf/w", None, warn=warnings.append, **options)
        assert is_untouched(workspace) and Repository(workspace.path).files() == repo.files()
        assert len(warnings) == 1 and "husky not found" in warnings[0]

    def test_a_failing_checkout_is_an_error(self, repo, cut):
        repo.commit({".gitattributes": "a.txt filter=broken"})
        repo.git("config", "filter.broken.smudge", "false")
        repo.git("config", "filter.broken.required", "true")
        with pytest.raises(WfError, match="git worktree failed"):
            cut()

    def test_copy_files(self, repo, cut):
        repo.write({".env": "KEY=1", "cache/déep/x y": "x"})
        (repo.path / ".env").chmod(0o600)
        workspace = cut(copy_files=[".env", "cache/", "missing"])
        assert Repository(workspace.path).files() == repo.files()
        assert os.stat(f"{workspace.path}/.env").st_mode & 0o777 == 0o600
        assert is_untouched(workspace)

    @pytest.mark.parametrize("name", ["../outside", "/absolute", ".git/config", ".", "a/../..", "a\0b"])
    def test_copy_files_must_lie_in_the_checkout(self, repo, cut, name):
        with pytest.raises(RefusedError, match="copyFiles"):
            cut(copy_files=[name])
        assert repo.git("branch", "--list", "wf/*") == ""

    @pytest.mark.parametrize("wanted", [True, False])
    def test_submodules(self, cut, with_submodule, wanted):
        workspace = cut(submodules=wanted)
        assert os.path.exists(f"{workspace.path}/vendor/lib/lib.txt") is wanted
        remove_worktree(workspace, force=False)
        assert not os.path.exists(workspace.path)

    def test_a_failure_leaves_nothing_behind(self, repo, cut, with_submodule, tmp_path):
        shutil.rmtree(with_submodule.path)
        with pytest.raises(WfError, match="vendor/lib"):
            cut()
        assert repo.git("branch", "--list", "wf/*") == ""
        assert len(repo.git("worktree", "list").splitlines()) == 1
        assert not (tmp_path / "wörk trees/task").exists()

    @pytest.mark.parametrize("command", ["branch", "worktree"])
    def test_a_creation_cut_short_is_finished_by_the_next(self, repo, cut, started, wrap_git, tmp_path, command):
        repo.write({".env": "KEY=1"})
        wrap_git(f'"$git" "$@" && if [ "$1 $PPID" = "{command} $CALLER" ]; then kill -9 "$CALLER"; fi')
        arguments = (repo.path, tmp_path / "wörk trees/task", "wf/task")
        assert started.python(CREATE, *arguments).wait() == -9
        assert Repository(cut(copy_files=[".env"]).path).files() == repo.files()

    def test_one_inside_the_checkout_does_not_dirty_it(self, repo, cut):
        workspace = cut(path=repo.path / "trees/[a] b")
        assert repo.status() == ""
        remove_worktree(workspace, force=False)
        assert (repo.path / ".git/info/exclude").read_text() == ""

    def test_a_child_is_cut_from_its_parents_worktree(self, repo, cut, tmp_path):
        parent = cut()
        tip = Repository(parent.path).commit({"c.txt": "c"})
        options = {"remote": None, "copy_files": [], "submodules": True}
        child = create_worktree(parent.path, str(tmp_path / "child"), "wf/child", None, **options)
        assert (child.base_sha, child.source_branch, child.repository) == (tip, "wf/task", str(repo.path))

    def test_bases(self, repo, cut, origin):
        repo.git("tag", "v1")
        first, fetched = repo.head(), origin.commit({"c.txt": "c"})
        repo.git("fetch", "--quiet")
        repo.git("switch", "--quiet", "--create", "feature")
        assert default_base_branch(str(repo.path), None) == "main"
        bases = {"main": (fetched, "main"), "origin/main": (fetched, "main"), "v1": (first, None), first: (first, None)}
        for number, (base, expected) in enumerate(bases.items()):
            assert cut(str(number), base)[2:4] == expected
        repo.git("remote", "remove", "origin")
        assert default_base_branch(str(repo.path), None) == "feature"


class TestCauses:
    def test_no_repository_then_no_commit(self, folder):
        with pytest.raises(RefusedError, match="needs a git repository"):
            worktrees.check_can_branch(str(folder))
        Repository(folder).git("init", "--quiet")
        with pytest.raises(RefusedError, match="no commit yet"):
            worktrees.check_can_branch(str(folder))

    def test_no_git(self, cut, folder, monkeypatch):
        monkeypatch.setenv("PATH", str(folder))
        with pytest.raises(RefusedError, match="git is not installed"):
            cut()

    @pytest.mark.parametrize("base", ["nope", "--help", "a\0b", ""])
    def test_an_unknown_base(self, cut, base):
        with pytest.raises(RefusedError, match="is not a branch, tag or commit"):
            cut(base=base)

    def test_a_branch_or_folder_that_is_taken(self, repo, cut, folder):
        repo.git("branch", "wf/mine")
        with pytest.raises(RefusedError, match="already exists"):
            cut("mine")
        (folder / "mine.txt").touch()
        with pytest.raises(RefusedError, match="already there"):
            cut(path=folder)
        assert (folder / "mine.txt").exists()

    @pytest.mark.parametrize("action", [patch_of_worktree, lambda workspace: commit_work(workspace, "work")])
    def test_a_deleted_worktree(self, cut, action):
        workspace = cut()
        Repository(workspace.path).commit({"c.txt": "c"})
        shutil.rmtree(workspace.path)
        with pytest.raises(WfError, match="has been deleted; its commits are still on the branch wf/task"):
            action(workspace)


class TestLanding:
    @pytest.fixture
    def workspace(self, repo, cut):
        """Two commits, beside one of the source branch's own."""
        workspace = cut()
        Repository(workspace.path).commit({"a.txt": "first\n"})
        Repository(workspace.path).commit({"c.bin": b"\0second"})
        repo.commit({"b.txt": "meanwhile\n"})
        return workspace

    @pytest.mark.parametrize("how", ["merge wf/task", "cherry-pick ..wf/task", "merge --squash wf/task"])
    def test_by_ancestry_patches_or_squash_and_after_later_edits(self, repo, workspace, how):
        assert not has_landed(workspace)
        repo.git(*how.split())
        repo.commit()
        assert has_landed(workspace)
        repo.commit({"a.txt": "rewritten\n"})
        assert has_landed(workspace)

    def test_not_while_still_at_the_base(self, repo, cut):
        workspace = cut()
        assert not has_landed(workspace)
        repo.commit({"c.txt": "c"})
        assert not has_landed(workspace)

    def test_not_in_part(self, repo, workspace):
        repo.git("cherry-pick", "wf/task")
        assert not has_landed(workspace)

    def test_not_with_work_added_since(self, repo, workspace):
        repo.git("merge", "wf/task")
        Repository(workspace.path).write({"more.txt": "more"})
        assert not has_landed(workspace)
        Repository(workspace.path).git("switch", "--quiet", "--detach")
        Repository(workspace.path).commit()
        assert not has_landed(workspace)

    def test_not_when_a_reverted_change_was_made_again(self, repo, workspace):
        work = Repository(workspace.path)
        work.commit({"a.txt": "one\n"})
        repo.git("cherry-pick", "..wf/task")
        work.commit({"a.txt": "first\n"})
        assert not has_landed(workspace)

    def test_squashed_on_the_remote(self, repo, origin, cut):
        workspace = cut()
        Repository(workspace.path).commit({"c.txt": "c"})
        origin.commit({"c.txt": "c"}, "squashed")
        repo.git("fetch", "--quiet")
        assert has_landed(workspace)


class TestDiff:
    def test_it_rebuilds_the_worktree_and_changes_nothing(self, repo, cut):
        workspace = cut()
        work = Repository(workspace.path)
        assert patch_of_worktree(workspace) == b""
        work.commit({"a.txt": "committed\n"})
        work.write({"b.txt": None, "nëw file.txt": "no newline", "d/x.bin": bytes(range(256)), "empty": ""})
        work.write({"dos.txt": b"\xef\xbb\xbfa\r\n", "latin.txt": b"caf\xe9\n"})
        expected, status = work.files(), work.status()
        work.write({".env": "KEY=1"})
        for setting in ("diff.noprefix=true", "color.ui=always", "diff.external=false"):
            repo.git("config", *setting.split("="))
        subprocess.run(
            ["git", "apply"],
            cwd=repo.path,
            input=patch_of_worktree(workspace),
            check=True,
            capture_output=True,
        )
        assert repo.files() == expected
        assert work.status() == status

    def test_after_removal_it_reads_the_branch(self, cut):
        workspace = cut()
        Repository(workspace.path).commit({"c.txt": "kept\n"})
        remove_worktree(workspace, force=True)
        assert b"+kept\n" in patch_of_worktree(workspace)


class TestRemoving:
    def test_an_untouched_one_goes_with_its_branch(self, repo, cut):
        workspace = cut()
        remove_worktree(workspace, force=False)
        remove_worktree(workspace, force=False)
        assert not os.path.exists(workspace.path)
        assert repo.git("branch", "--list", "wf/*") == ""
        assert len(repo.git("worktree", "list").splitlines()) == 1

    @pytest.mark.parametrize(("step", "cause"), [("write", "uncommitted changes"), ("commit", "have not landed")])
    def test_work_needs_force(self, repo, cut, step, cause):
        repo.git("config", "status.showUntrackedFiles", "no")
        workspace = cut()
        getattr(Repository(workspace.path), step)({"c.txt": "c"})
        with pytest.raises(WfError, match=cause):
            remove_worktree(workspace, force=False)
        assert os.path.exists(f"{workspace.path}/c.txt")
        remove_worktree(workspace, force=True)
        assert not os.path.exists(workspace.path)

    def test_force_loses_no_commit_made_off_the_branch(self, repo, cut):
        workspace = cut()
        work = Repository(workspace.path)
        work.git("switch", "--quiet", "--detach")
        commit = work.commit({"c.txt": "c"})
        remove_worktree(workspace, force=True)
        assert repo.git("branch", "--contains", commit)

    def test_the_only_copy_of_a_submodules_commit_needs_force(self, repo, cut, with_submodule):
        workspace = cut()
        Repository(f"{workspace.path}/vendor/lib").commit({"lib.txt": "new"})
        Repository(workspace.path).commit()
        repo.git("merge", "wf/task")
        with pytest.raises(WfError, match="only copy"):
            remove_worktree(workspace, force=False)

    @pytest.mark.parametrize("deletions", [1, 2, 5])
    def test_a_removal_that_is_killed_leaves_no_work_and_can_be_finished(self, repo, cut, started, deletions):
        workspace = cut(path=repo.path / "trees/task")
        assert started.python(REMOVE_AND_DIE, json.dumps(workspace), str(deletions)).wait() == -9
        assert repo.status() == ""
        with pytest.raises(WfError, match="is missing"):
            commit_work(workspace, "work")
        assert not worktrees.was_removed(workspace)
        remove_worktree(workspace, force=False)
        assert worktrees.was_removed(workspace) and os.listdir(repo.path / "trees") == []
        assert "trees" not in (repo.path / ".git/info/exclude").read_text()

    def test_other_missing_worktrees_are_not_pruned(self, repo, cut):
        ours, unmounted = cut("ours"), cut("unmounted")
        shutil.rmtree(unmounted.path)
        remove_worktree(ours, force=False)
        assert unmounted.path in repo.git("worktree", "list", "--porcelain")
