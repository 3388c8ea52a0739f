"""`wf clean` on real runs."""

from contextlib import closing
from pathlib import Path

from tests.support.project import eventually
from tests.support.worktrees import GATED, fan_out, inside, work
from wf.store.store import open_store


def kept(repo, *args, code=0):
    return [each["code"] for each in repo.json("clean", *args, code=code)["kept"]]


def start_sleeper(repo):
    repo.write("flow.yaml", "nodes: [{id: work, bash: 'echo x > up; sleep 60'}]")
    runner = repo.start("run", "flow.yaml", "--worktree")
    return runner, eventually(lambda: next(repo.home.glob(".wf/projects/*/worktrees/*/up"), None)).parent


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
