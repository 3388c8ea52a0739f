"""`wf diff` and `wf merge` on real runs."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.programs import require
from tests.support.worktrees import GATED, fan_out, inside, work

FAILED_OUTCOME = """
returns: verdict
outcome_field: ok
nodes:
  - {id: work, bash: 'true'}
  - id: verdict
    bash: |
      echo '{"ok": false}'
    output_format: {type: object, properties: {ok: {type: boolean}}, required: [ok]}
"""
NEW_REPOSITORY = "git init -q app; echo code > app/main.py"
COMMITTED_REPOSITORY = f"{NEW_REPOSITORY}; git -C app add .; git -C app -c user.name=A -c user.email=a@b commit -qm one"
REPOSITORIES = [NEW_REPOSITORY, COMMITTED_REPOSITORY, f"{COMMITTED_REPOSITORY}; git add app; git commit -qm two"]


class TestDiff:
    def test_it_is_a_patch_of_everything_and_changes_nothing(self, repo):
        command = r"echo more >> notes.txt; git commit -qam one; printf 'a\r\n\351' > 'né w.txt'; printf '\0\1' > b.bin"
        run, path = work(repo, command + "; echo secret > .env")
        patch = repo.home / "run.patch"
        with patch.open("wb") as file:
            subprocess.run(["wf", "diff", run], cwd=repo.dir, env=repo.env, stdout=file, check=True)
        repo.git("apply", str(patch))
        for name in ("notes.txt", "né w.txt", "b.bin"):
            assert (repo.dir / name).read_bytes() == (path / name).read_bytes()
        assert not repo.has(".env")
        assert repo.git("-C", str(path), "status", "--porcelain").count("??") == 2

    @pytest.mark.parametrize("command", REPOSITORIES)
    def test_it_shows_the_files_of_a_repository_that_is_no_submodule(self, repo, command):
        run, path = work(
            repo, f"{command}; git init -q app/deep; echo x > app/deep/x; git init -q none; touch app/.env"
        )
        status = inside(repo, path).git("status", "--porcelain")
        patch = repo.wf("diff", run).stdout
        assert [line for line in patch.splitlines() if line.startswith("diff")] == [
            "diff --git a/app/deep/x b/app/deep/x",
            "diff --git a/app/main.py b/app/main.py",
        ]
        assert "+code" in patch and inside(repo, path).git("status", "--porcelain") == status


class TestMerge:
    def test_a_run_in_place_has_nothing_to_merge(self, repo):
        run = repo.run("nodes: [{id: a, bash: 'true'}]")
        assert repo.json("merge", run.id, code=1)["error"] == "no_worktree"

    def test_it_commits_under_the_runs_message_and_can_be_repeated(self, repo):
        run, _ = work(repo, "echo new > feature.txt", "Add the café's menu\nIn detail.")
        merged = repo.json("merge", run)
        assert (merged["commit"], merged["source_branch"]) == (repo.git("rev-parse", "HEAD"), "main")
        assert repo.git("log", "-1", "--format=%s") == "Add the café's menu"
        assert repo.json("merge", run)["commit"] is None
        view = repo.get(run)
        assert (view.status, view.document["workspace"]["landed"]) == ("completed", True)
        assert len(view.events("merge_started")) == len(view.events("merge_completed")) == 1

    def test_no_changes_is_not_a_success(self, repo):
        run, _ = work(repo, "true")
        assert "changed nothing" in repo.wf("diff", run).stderr
        assert repo.json("merge", run, code=1)["error"] == "nothing_to_merge"

    @pytest.mark.parametrize("ending", ["failed", "paused", "rejected", "cancelled", "outcome"])
    def test_a_run_that_did_not_succeed_needs_force(self, repo, ending):
        workflow, code = {
            "failed": ("nodes: [{id: work, bash: 'true; exit 1'}]", 1),
            "outcome": (FAILED_OUTCOME, 4),
        }.get(ending, (GATED, 3))
        run = repo.run(workflow.replace("'true", "'echo half > feature.txt"), "--worktree", code=code)
        if ending == "rejected":
            repo.wf("reject", run.id, code=1)
        if ending == "cancelled":
            repo.wf("cancel", run.id)
        head = repo.git("rev-parse", "HEAD")
        assert repo.json("merge", run.id, code=1)["error"] == "run_not_successful"
        assert repo.git("rev-parse", "main", run.document["workspace"]["branch"]).split() == [head, head]
        repo.wf("merge", run.id, "--force")
        assert repo.read("feature.txt") == "half\n"

    def test_an_old_git_is_named_by_merge_and_doctor(self, repo):
        run, _ = work(repo, "echo new > feature.txt")
        wrapper = repo.home / "bin/git"
        wrapper.parent.mkdir()
        wrapper.write_text(f'#!/bin/sh\n[ "$1" = version ] || exec "{require("git")}" "$@"\necho git version 2.34.1\n')
        wrapper.chmod(0o755)
        repo.env["PATH"] = f"{wrapper.parent}{os.pathsep}{repo.env['PATH']}"
        refusal = repo.json("merge", run, code=1)
        [check] = [each for each in repo.json("doctor")["checks"] if each["name"] == "git"]
        assert (refusal["error"], check["ready"], repo.has("feature.txt")) == ("git_too_old", False, False)
        assert refusal["message"] == check["detail"] == "wf needs git 2.38 or later, and this is 2.34.1"

    def test_a_dirty_target_and_a_conflict_lose_nothing(self, repo):
        run, path = work(repo, "echo theirs > notes.txt")
        repo.write("notes.txt", "ours\n")
        assert repo.json("merge", run, code=1)["error"] == "dirty_target"
        head = repo.commit()
        assert repo.json("merge", run, code=1)["error"] == "merge_conflict"
        assert (repo.git("rev-parse", "HEAD"), repo.git("status", "--porcelain")) == (head, "")
        assert (path / "notes.txt").read_text() == "theirs\n"

    @pytest.mark.parametrize(
        ("dies_after", "ends"), [("read-tree", ["undone", "completed"]), ("update-ref", ["completed"])]
    )
    def test_the_next_merge_settles_one_that_was_killed(self, repo, dies_after, ends):
        run, _ = work(repo, "echo new > feature.txt")
        wrapper = repo.home / "bin/git"
        wrapper.parent.mkdir()
        real = require("git")
        wrapper.write_text(f'#!/bin/sh\n[ "$1" = {dies_after} ] || exec "{real}" "$@"\n"{real}" "$@"\nkill -9 $PPID\n')
        wrapper.chmod(0o755)
        repo.env["PATH"] = f"{wrapper.parent}{os.pathsep}{repo.env['PATH']}"
        repo.wf("merge", run, code=-9)
        wrapper.unlink()
        assert repo.json("merge", run)["commit"] == repo.git("rev-parse", "HEAD")
        assert (repo.read("feature.txt"), repo.git("status", "--porcelain")) == ("new\n", "")
        types = [event["event_type"] for event in repo.get(run).document["events"]]
        assert [each[6:] for each in types if each in ("merge_undone", "merge_completed")] == ends

    @pytest.mark.parametrize("command", REPOSITORIES)
    def test_a_repository_that_is_no_submodule_is_refused_by_name(self, repo, command):
        head = repo.git("rev-parse", "HEAD")
        run, path = work(repo, command)
        refusal = repo.json("merge", run, code=1)
        assert (refusal["error"], refusal["message"][:7]) == ("nested_repository", "app in ")
        assert repo.git("rev-parse", "HEAD") == head
        shutil.rmtree(path / "app/.git")
        inside(repo, path).git("rm", "--cached", "--ignore-unmatch", "app")
        repo.wf("merge", run)
        assert repo.read("app/main.py") == "code\n"

    def test_such_a_repository_has_not_landed_when_its_branch_is_merged_by_hand(self, repo):
        run, _ = work(repo, REPOSITORIES[-1])
        repo.git("merge", repo.get(run).document["workspace"]["branch"])
        assert repo.get(run).document["workspace"]["landed"] is False
        assert repo.json("merge", run, code=1)["error"] == "nested_repository"
        assert "the repository app, whose files have not landed" in repo.wf("clean", run, code=1).stdout

    def test_an_empty_repository_is_refused_by_name(self, repo):
        run, _ = work(repo, "git init -q sub; echo new > feature.txt")
        assert "sub in " in repo.wf("merge", run, code=1).stderr

    @pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
    def test_files_outside_a_sparse_checkouts_cone_are_shown_and_land(self, repo, index):
        for name in ("in/a", "out/edited", "out/unseen"):
            repo.write(name, "old\n")
        repo.commit()
        repo.git("sparse-checkout", "set", "--cone", index, "in")
        run, _ = work(repo, "mkdir out; echo new | tee out/edited out/added")
        patch = repo.wf("diff", run).stdout
        assert (patch.count("diff --git"), patch.count("+new")) == (2, 2)
        repo.wf("merge", run)
        assert repo.git("diff", "--name-status", "HEAD~", "HEAD") == "A\tout/added\nM\tout/edited"

    def test_a_deleted_worktree_is_named_and_its_commits_stay(self, repo):
        run, path = work(repo, "echo more >> notes.txt; git commit -qam one")
        shutil.rmtree(path)
        for command in ("diff", "merge"):
            assert "its commits are still on the branch" in repo.wf(command, run, code=1).stderr
        [removed] = repo.json("clean")["removed"]
        assert repo.git("show", f"{removed['branch']}:notes.txt") == "first\nmore"


def test_twenty_children_get_worktrees_at_once_and_each_can_be_landed(repo):
    run = fan_out(repo, list(range(20)), "echo x > f-$INPUTS.n")
    assert run["children"][0][:8] in repo.wf("diff", run["id"]).stderr
    for child in run["children"][:2]:
        repo.wf("merge", child)
    assert len(list(repo.dir.glob("f-*"))) == 2
    cleaned = repo.json("clean", "--older-than", "0s")
    assert (len(cleaned["removed"]), len(cleaned["kept"]), cleaned["deleted_runs"]) == (2, 18, [])
    repo.wf("clean", "--older-than", "0s", "--force")
    assert repo.json("get", run["children"][0], code=1)["error"] == "not_found"
    assert len(repo.git("worktree", "list").splitlines()) == 1


class TestLinkedWorktree:
    STATE = "nodes: [{id: a, bash: 'echo $STATE_DIR'}]"

    @pytest.fixture
    def side(self, repo):
        repo.git("worktree", "add", "-q", "-b", "side", str(repo.home / "sïde tree"))
        return inside(repo, repo.home / "sïde tree")

    @contextmanager
    def as_another_project(self, side):
        """Runs are filed under the checkout's own path, as an earlier wf filed them."""
        link = side.dir / ".git"
        link.rename(side.dir / "link")
        yield
        (side.dir / "link").rename(link)

    def test_it_shares_runs_and_state_and_has_its_own_workflows(self, repo, side):
        first = repo.run(self.STATE)
        side.write(".wf/workflows/own.yaml", self.STATE)
        assert side.wf("run", "own").stdout.strip() == first.output("a")
        repo.wf("run", "own", code=2)
        assert repo.json("runs") == side.json("runs") and repo.json("runs")["total"] == 2

    def test_the_runs_and_state_stored_under_its_own_path_are_found(self, repo, side):
        first = repo.run("nodes: [{id: a, bash: 'echo main > $STATE_DIR/note'}]")
        with self.as_another_project(side):
            old = side.run("nodes: [{id: a, bash: 'echo side > $STATE_DIR/note'}]")
        new = side.run("nodes: [{id: a, bash: 'cat $STATE_DIR/note'}]")
        assert new.output("a") == "side"
        assert [run["id"] for run in repo.json("runs")["runs"]] == [new.id, old.id, first.id]

    def test_a_conversation_saved_under_its_own_path_goes_on_in_any_checkout(self, repo, side, model):
        model.load([{"text": "ok", "repeat": True}])
        talk = "name: talk\nnodes: [{id: a, prompt: $ARGUMENTS, persist_session: true}]"
        with self.as_another_project(side):
            side.run(talk, "apple", "--conversation", "c")
        side.run(talk, "banana", "--conversation", "c")
        repo.run(talk, "cherry", "--conversation", "c")
        assert all(word in str(model.requests[-1]) for word in ("apple", "banana", "cherry"))


def test_copied_files_and_setup_come_before_the_first_node(repo):
    repo.write(".env", "port=1\n")
    repo.write(".wf/config.yaml", "worktree: {copyFiles: [.env], setup: 'echo set=up >> .env'}")
    run, _ = work(repo, "cat .env")
    assert repo.get(run).output("work") == "port=1\nset=up"


def test_no_repository_and_no_commit_are_refused(project):
    project.write("flow.yaml", "nodes: [{id: a, bash: 'true'}]")
    assert project.json("run", "flow.yaml", "--worktree", code=2)["error"] == "not_a_repository"
    project.git("init", "-q")
    assert project.json("run", "flow.yaml", "--worktree", code=2)["error"] == "no_commit"


def test_an_archon_worktree_is_cut_from_the_freshly_fetched_base(project, tmp_path):
    forge = tmp_path / "forge.git"
    old, new = project.commit(), project.commit()
    project.git("clone", "-q", "--bare", ".", str(forge))
    project.git("reset", "-q", "--hard", old)
    project.git("remote", "add", "origin", str(forge))

    def start_of(dialect, *args):
        project.write("flow.yaml", f"dialect: {dialect}\nnodes: [{{id: a, bash: git rev-parse HEAD}}]")
        done = project.wf("run", "flow.yaml", "--worktree", *args)
        return done.stdout.strip(), "Could not fetch" in done.stderr

    assert start_of("wf", "--base", "main") == (old, False)
    assert start_of("archon") == (new, False)
    shutil.rmtree(forge)
    assert start_of("archon") == (new, True)
    assert start_of("archon", "--base", old) == (old, False)
    assert project.git("rev-parse", "main") == old
