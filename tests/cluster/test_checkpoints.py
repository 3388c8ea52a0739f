"""A remote run's checkpoints go wherever it does, so its files are judged, shown and rewound as on one machine."""

import pytest

pytestmark = pytest.mark.cluster

IDENTITY = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


def hand_over(cluster, name):
    for worker in cluster.workers.values():
        worker.stop()
    cluster.start(name, **IDENTITY)


def from_outside(run):
    return [change for change in run.events("files_changed") if change["before"] and not change["by"]]


def test_the_remote_gets_nothing_that_was_not_committed(cluster, project):
    project.write("tracked", "old\n")
    project.write("child.yaml", "nodes: [{id: keep, bash: 'git add -A; git commit -qm Child'}]")
    cluster.add_remote()

    def objects():
        return project.git("-C", str(cluster.remote), "cat-file", "--batch-all-objects", "--batch-check")

    before = objects()
    project.write(".env.local", "TOKEN=untracked\n")
    project.write("tracked", "edited\n")
    hand_over(cluster, "one")
    run_id = cluster.submit("""
        nodes:
          - {id: make, bash: 'git add -A; git commit -qm All; echo made > loose'}
          - {id: child, workflow: child, isolation: worktree, depends_on: [make]}
          - {id: gate, approval: {message: Sure}, depends_on: [child]}
          - {id: read, bash: 'cat .env.local tracked loose; git log -1 --format=%s', mutates_checkout: false,
             depends_on: [gate]}
    """)
    project.wf("wait", run_id, code=3)
    hand_over(cluster, "two")
    assert project.wf("approve", run_id).stdout.split() == ["TOKEN=untracked", "edited", "made", "All"]
    assert objects() == before
    assert from_outside(project.get(run_id)) == []


@pytest.mark.parametrize("commit", ["true", "git add .; git commit -qm Work"])
def test_a_run_that_is_merged_reloaded_and_merged_again_does_not_conflict_with_itself(cluster, project, commit):
    flow = f"nodes: [{{id: write, bash: 'echo %s > result; {commit}'}}]"
    project.write(".gitignore", "flow.yaml\n")
    cluster.add_remote()
    hand_over(cluster, "one")
    run = project.run(flow % "first", "--remote")
    project.wf("merge", run.id)
    for version, options in (("second", ()), ("third", ("--rewind",))):
        project.write(f"mine-before-{version}", "mine\n")
        project.commit()
        project.write("flow.yaml", flow % version)
        project.wf("resume", run.id, "--reload", *options)
        project.wf("merge", run.id)
        assert (project.read("result"), project.has(f"mine-before-{version}")) == (f"{version}\n", True)
    tip = project.git("rev-parse", "HEAD")
    project.wf("merge", run.id)
    assert project.git("rev-parse", "HEAD") == tip


def test_a_worker_rewinds_what_another_did_and_a_third_goes_on_from_there(cluster, project):
    flow = """
        worktree: {enabled: true}
        nodes:
          - {id: plan, bash: 'echo plan >> "$SIGNS/plans"; echo plan > notes; git add .; git commit -qm Plan'}
          - {id: gate, approval: {message: Sure}, depends_on: [plan]}
          - id: build
            depends_on: [gate]
            bash: |
              echo $WORKER | tee -a notes "$ARTIFACTS_DIR/log" > "by-$WORKER"; git add .; git commit -qm Build
              echo $(cat notes "$ARTIFACTS_DIR/log") by-* $(git log --format=%s main..)
    """
    project.write("tracked", "tracked\n")
    cluster.add_remote()
    hand_over(cluster, "one")
    run = project.run(flow, "--remote", code=3)
    project.wf("approve", run.id)
    elsewhere = cluster.another_machine()
    patch = elsewhere.wf("diff", run.id, "build").stdout
    assert ("+one" in patch, "+plan" in patch) == (True, False)
    foreseen = elsewhere.json("resume", run.id, "--from", "gate", "--rewind", "--dry-run")["nodes"]
    assert [node["verdict"] for node in foreseen] == ["keep", "run", "run"]

    hand_over(cluster, "two")
    project.wf("resume", run.id, "--from", "gate", "--rewind", code=3)
    assert "by-one" not in elsewhere.wf("diff", run.id).stdout
    hand_over(cluster, "three")
    assert project.wf("approve", run.id).stdout == "plan three three by-three Build Plan\n"
    assert cluster.signs("plans") == ["plan"]
    assert from_outside(project.get(run.id)) == []


def test_a_rewind_that_no_worker_could_make_is_refused(cluster, project):
    flow = """
        nodes:
          - {id: large, bash: 'head -c 21000000 /dev/zero > "$ARTIFACTS_DIR/large"'}
          - {id: shrink, bash: 'echo small > "$ARTIFACTS_DIR/large"', depends_on: [large]}
    """
    project.write("tracked", "tracked\n")
    cluster.add_remote()
    hand_over(cluster, "one")
    run = project.run(flow, "--remote")
    assert project.json("resume", run.id, "--from", "shrink", "--rewind", code=2)["error"] == "not_restorable"
    assert project.get(run.id).status == "completed"


@pytest.mark.parametrize("options", [(), ("--worktree",)])
def test_a_childs_worktree_starts_with_its_parents_work_and_its_nodes_can_be_named(cluster, project, options):
    look = 'echo look >> "$SIGNS/looks"; echo $(ls) $(git log -1 --format=%s)'
    project.write(".wf/workflows/look.yaml", f"nodes: [{{id: look, bash: '{look}'}}]")
    project.write(".gitignore", "flow.yaml\n")
    project.write("gone", "")
    cluster.add_remote()
    project.write("mine", "")
    hand_over(cluster, "one")
    flow = """
        nodes:
          - {id: work, bash: 'touch committed; git add committed; git commit -qm Work; touch loose; rm gone'}
          - {id: child, workflow: look, isolation: worktree, depends_on: [work]}
    """
    run = project.run(flow, "--remote", *options)
    assert run.output("child") == "committed loose Work"
    foreseen = project.json("resume", run.id, "--from", "child.look", "--dry-run")["nodes"]
    assert {node["path"]: node["verdict"] for node in foreseen} == {"work": "keep", "child": "run", "child.look": "run"}
    project.wf("resume", run.id, "--from", "child.look")
    assert cluster.signs("looks") == ["look", "look"]


def test_promised_files_are_judged_alike_in_any_working_directory(cluster, project):
    project.write(".gitignore", "built\n")
    cluster.add_remote()
    project.write("old", "old\n")
    hand_over(cluster, "one")
    flow = """
        nodes:
          - {id: draft, bash: 'echo draft >> "$SIGNS/ran"; echo x > draft', produces: [draft]}
          - {id: final, bash: 'echo final >> "$SIGNS/ran"; mv draft final', produces: [final], depends_on: [draft]}
          - {id: build, bash: 'echo build >> "$SIGNS/ran"; echo x > built', produces: [built], depends_on: [final]}
          - {id: earlier, bash: 'test $WORKER = two', produces: [final], depends_on: [build]}
          - {id: idle, bash: 'true', produces: [old], depends_on: [earlier]}
    """
    run = project.run(flow, "--remote", code=1)
    foreseen = project.json("resume", run.id, "--dry-run")["nodes"]
    assert [node["verdict"] for node in foreseen] == ["keep", "keep", "keep", "run", "run"]
    hand_over(cluster, "two")
    assert "promises old, but what matches it was not written" in project.wf("resume", run.id, code=1).stderr
    assert cluster.signs("ran") == ["draft", "final", "build", "build"]
