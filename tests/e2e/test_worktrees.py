"""`wf diff`, `merge` and `clean` on real runs."""

import os
import shutil
import subprocess
from contextlib import closing, contextmanager
from copy import copy
from pathlib import Path

import pytest

from tests.support.programs import require
from tests.support.project import eventually
from wf.store.store import open_store

GATED = "nodes: [{id: work, bash: 'true'}, {id: gate, depends_on: [work], approval: {message: Go on}}]"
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


@pytest.fixture
def repo(project):
    require("git")
    project.write(".gitignore", "*.yaml\n.env\n")
    project.write("notes.txt", "first\n")
    project.commit()
    return project


def work(repo, command, *args, code=0):
    """The id and the worktree of a run that did this."""
    repo.write("flow.yaml", f"nodes:\n  - id: work\n    bash: |\n      {command}\n")
    run = repo.json("run", "flow.yaml", "--worktree", *args, code=code)
    return run["id"], Path(run["workspace"]["path"])


def fan_out(repo, items, command, after=""):
    repo.write("child.yaml", f"inputs: {{n: {{required: true}}}}\nnodes: [{{id: work, bash: '{command}'}}]")
    children = (
        f"{{id: all, workflow: child, isolation: worktree, fan_out: {{items: {items}, as: n, max_parallel: all}}}}"
    )
    repo.write("flow.yaml", f"nodes: [{children}{after}]")
    return repo.json("run", "flow.yaml", code=3 if after else 0)


def kept(repo, *args, code=0):
    return [each["code"] for each in repo.json("clean", *args, code=code)["kept"]]


def inside(repo, folder):
    """The same user, in another folder."""
    moved = copy(repo)
    moved.dir = folder
    return moved


def start_sleeper(repo):
    repo.write("flow.yaml", "nodes: [{id: work, bash: 'echo x > up; sleep 60'}]")
    runner = repo.start("run", "flow.yaml", "--worktree")
    return runner, eventually(lambda: next(repo.home.glob(".wf/projects/*/worktrees/*/up"), None)).parent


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


class TestClean:
    def test_only_force_takes_work_that_has_not_landed(self, repo):
        _, untouched = work(repo, "true")
        _, dirty = work(repo, "echo new > feature.txt")
        run, committed = work(repo, "echo more >> notes.txt; git commit -qam one")
        assert kept(repo) == ["unlanded_work"] * 2
        assert (untouched.exists(), dirty.exists(), committed.exists()) == (False, True, True)
        assert "commits that have not landed" in repo.wf("clean", run, code=1).stdout
        repo.wf("clean", run, "--force")
        assert (dirty.exists(), committed.exists()) == (True, False)
        assert "+more" in repo.wf("diff", run).stdout
        assert len(repo.json("clean", "--force")["removed"]) == 1
        assert repo.wf("clean").stdout == "There is nothing to clean.\n"

    def test_force_keeps_detached_commits_on_a_branch(self, repo):
        run, path = work(repo, "git switch -q --detach; echo more >> notes.txt; git commit -qam one")
        commit = repo.git("-C", str(path), "rev-parse", "HEAD")
        [removed] = repo.json("clean", run, "--force")["removed"]
        assert repo.git("rev-parse", f"{removed['branch']}-{commit[:12]}") == commit

    def test_a_live_run_is_out_of_reach_and_an_abandoned_one_needs_force(self, repo):
        runner, path = start_sleeper(repo)
        assert "+x" in repo.wf("diff", "last").stdout
        assert repo.json("merge", "last", code=1)["error"] == "run_is_live"
        assert kept(repo, "last", "--force", "--older-than", "0s", code=1) == ["run_is_live"]
        assert kept(repo, "--force") == ["run_is_live"]
        runner.kill()
        runner.wait()
        assert kept(repo) == ["run_unfinished"]
        repo.wf("clean", "--force")
        assert not path.exists()
        assert "deleted by `wf clean`" in repo.wf("resume", "last", code=2).stderr

    def test_a_failed_run_stays_resumable_until_it_is_old_or_forced(self, repo):
        mended, _ = work(repo, 'test -e "$HOME/up"', code=1)
        forced, _ = work(repo, "exit 1", code=1)
        old, _ = work(repo, "exit 1", code=1)
        assert kept(repo) == ["run_unfinished"] * 3
        assert kept(repo, forced, "--force") == []
        assert repo.json("clean", old, "--older-than", "0s")["deleted_runs"] == [old]
        (repo.home / "up").touch()
        repo.wf("resume", mended)
        assert len(repo.json("clean")["removed"]) == 1

    def test_a_paused_run_has_to_be_named(self, repo):
        repo.run(GATED, "--worktree", code=3)
        assert kept(repo, "--force") == ["run_unfinished"]
        assert kept(repo, "last", "--force") == []

    def test_a_paused_parent_keeps_its_ended_childrens_worktrees(self, repo):
        fan_out(repo, "[1]", "true", after=", {id: gate, depends_on: [all], approval: {message: Go on}}")
        assert kept(repo) == ["run_unfinished"]
        repo.wf("approve", "last")
        assert len(repo.json("clean")["removed"]) == 1

    def test_a_worktree_stays_while_another_run_works_in_it(self, repo):
        run, path = work(repo, "true")
        guest = inside(repo, path)
        guest.write("flow.yaml", "nodes: [{id: work, bash: 'touch up.yaml; sleep 60'}]")
        runner = guest.start("run", "flow.yaml")
        eventually(lambda: guest.has("up.yaml"))
        assert kept(repo) == kept(repo, run, "--force", code=1) == ["run_is_live"]
        runner.kill()
        runner.wait()
        assert kept(repo) == kept(repo, run, "--force", code=1) == ["worktree_in_use"]
        guest.wf("cancel", "last")
        assert (kept(repo), path.exists()) == ([], False)

    def test_a_worktree_stays_while_another_lies_in_it(self, repo):
        repo.write(".wf/config.yaml", "worktree: {path: .worktrees}")
        repo.git("add", "--force", ".wf")
        repo.commit()
        outer, path = work(repo, "true")
        inner, nested = work(inside(repo, path), "echo new > feature.txt")
        assert nested.is_relative_to(path)
        assert kept(repo) == ["unlanded_work", "worktree_in_use"]
        assert kept(repo, outer, "--force", code=1) == ["worktree_in_use"]
        assert (nested / "feature.txt").read_text() == "new\n"
        repo.wf("clean", inner, "--force")
        assert (kept(repo), path.exists()) == ([], False)

    def test_a_parent_stays_while_a_childs_work_has_to_land_in_it(self, repo):
        repo.write("child.yaml", "nodes: [{id: work, bash: 'echo new > feature.txt'}]")
        parent = repo.run("nodes: [{id: child, workflow: child, isolation: worktree}]", "--worktree")
        assert kept(repo) == ["unlanded_work", "merge_target"]
        repo.wf("merge", parent.document["children"][0])
        repo.wf("merge", parent.id)
        assert repo.read("feature.txt") == "new\n"
        assert len(repo.json("clean")["removed"]) == 2

    def test_force_leaves_the_branch_that_another_run_was_cut_from(self, repo):
        outer, path = work(repo, "true")
        inner, _ = work(inside(repo, path), "echo new > feature.txt")
        [removed] = repo.json("clean", outer, "--force")["removed"]
        repo.wf("merge", inner)
        assert repo.git("show", f"{removed['branch']}:feature.txt") == "new"

    def test_old_runs_go_with_their_files_unless_they_hold_work(self, repo, model):
        model.load([{"text": "hello"}])
        old = repo.run("nodes: [{id: a, prompt: Hi}, {id: b, bash: 'echo x | tee $ARTIFACTS_DIR/x $STATE_DIR/x'}]")
        root = Path(old.document["output_root"])
        assert list(root.glob("sessions/*"))
        holding, path = work(repo, "echo new > feature.txt")
        assert repo.json("clean", "--older-than", "1h", "--force")["deleted_runs"] == []
        assert path.exists()
        assert repo.json("clean", "--older-than", "0s")["deleted_runs"] == [old.id]
        assert [run["id"] for run in repo.json("runs")["runs"]] == [holding]
        assert not [*root.rglob(f"{old.id}*"), *root.glob("sessions/*")]
        assert (root / "state/x").exists()

    def test_an_old_remote_run_goes_only_by_force(self, repo):
        run = repo.run("nodes: [{id: a, bash: 'true'}]")
        with closing(open_store(repo.env["WF_HOME"])) as store:
            local = store.runs.get(run.id)
            document = {**local.document, "host_id": "abc"}
            store.runs.create(local._replace(id="abc", root_id="abc", document=document), {})
        assert repo.json("clean", "--older-than", "0s")["deleted_runs"] == [run.id]
        assert repo.json("clean", "--older-than", "0s", "--force")["deleted_runs"] == ["abc"]

    def test_an_age_needs_a_unit(self, repo):
        assert "needs a unit" in repo.wf("clean", "--older-than", "30", code=2).stderr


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
