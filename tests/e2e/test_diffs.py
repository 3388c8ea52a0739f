"""`wf diff` from checkpoints, and what `wf clean` does with them."""

import re
import shutil

import pytest

from tests.support.in_process import project
from tests.support.project import eventually

__all__ = ["project"]

STEPS = """
nodes:
  - {id: one, bash: echo one >> notes.txt}
  - {id: two, depends_on: [one], bash: echo two >> notes.txt; git commit -qam two}
  - {id: idle, depends_on: [two], bash: "true"}
"""
CHILD = """
inputs: {n: {default: x}}
nodes:
  - {id: build, bash: 'echo "build$INPUTS_N" > "build$INPUTS_N"'}
  - {id: test, depends_on: [build], bash: 'echo "test$INPUTS_N" > "test$INPUTS_N"'}
"""


def added(repo, *args):
    return re.findall(r"(?m)^\+(\w+)$", repo.wf("diff", "last", *args).stdout)


def checkpoints(repo):
    return list(repo.home.glob(".wf/projects/*/checkpoints/*"))


def git_files(repo):
    return {path: path.read_bytes() for path in (repo.dir / ".git").rglob("*") if path.is_file()}


@pytest.mark.parametrize("where", [(), ("--worktree",)])
def test_each_node_has_its_own_and_reading_writes_nothing(repo, where):
    run = repo.run(STEPS, *where)
    repo.write(f"{run.document['working_path']}/mine.txt", "mine\n")
    before = git_files(repo)
    assert (added(repo, "one"), added(repo, "two")) == (["one"], ["two"])
    assert added(repo) == (["mine", "one", "two"] if where else ["one", "two"])
    assert "'idle' has changed nothing" in repo.wf("diff", "last", "idle").stderr
    assert "Did you mean 'idle'?" in repo.wf("diff", "last", "idel", code=1).stderr
    assert git_files(repo) == before


def test_edits_by_hand_before_and_during_a_run_are_left_out(repo):
    repo.write("notes.txt", "first\nbefore\n")
    gate = "{id: gate, depends_on: [one], approval: {message: Go on}}"
    last = "{id: two, depends_on: [gate], bash: echo two >> notes.txt}"
    repo.run(f"nodes: [{{id: one, bash: echo one >> notes.txt}}, {gate}, {last}]", code=3)
    repo.write("notes.txt", repo.read("notes.txt") + "during\n")
    assert added(repo) == ["one"]
    repo.wf("approve", "last", "--keep")
    assert added(repo) == ["one", "two"]


def test_a_node_at_work_is_shown_as_far_as_it_has_come(repo):
    repo.write("flow.yaml", STEPS.replace("git commit -qam two", "sleep 60"))
    repo.start("run", "flow.yaml")
    eventually(lambda: "two" in repo.words("notes.txt"))
    assert (added(repo), added(repo, "one"), added(repo, "two")) == (["one", "two"], ["one"], ["two"])
    repo.wf("cancel", "last")


def test_a_node_in_a_loop_has_all_its_iterations_and_none_of_its_neighbours(repo):
    repo.run("""
        nodes:
          - id: rounds
            loop_group:
              max_iterations: 2
              until_bash: test $(wc -l < notes.txt) = 5
              nodes:
                - {id: a, bash: echo a >> notes.txt}
                - {id: b, depends_on: [a], bash: echo b >> notes.txt}
    """)
    assert added(repo, "rounds.a") == ["a", "a"]
    assert added(repo, "rounds") == ["a", "b", "a", "b"]


@pytest.mark.parametrize("kind", ["workflow", "include"])
def test_items_and_the_nodes_inside_them_go_by_their_labels(repo, kind):
    repo.write("child.yaml", CHILD)
    fan_out = "fan_out: {items: [a, b], as: n, max_parallel: 1}"
    repo.run(f"nodes: [{{id: one, {kind}: child}}, {{id: each, depends_on: [one], {kind}: child, {fan_out}}}]")
    assert added(repo, "one") == ["buildx", "testx"]
    assert added(repo, "one.test" if kind == "workflow" else "one__test") == ["testx"]
    assert added(repo, "each") == ["builda", "buildb", "testa", "testb"]
    assert added(repo, "each[1]") == ["buildb", "testb"]
    assert (added(repo, "each[0].test"), added(repo, "each.test")) == (["testa"], ["testa", "testb"])


@pytest.mark.parametrize("isolation", ["", ", isolation: worktree"])
def test_a_child_run_is_reached_by_its_id_or_through_its_parent(repo, isolation):
    repo.write("child.yaml", CHILD)
    child = f"{{id: child, depends_on: [one], workflow: child{isolation}}}"
    [child_id] = repo.run(f"nodes: [{{id: one, bash: echo one > one}}, {child}]").document["children"]
    assert added(repo, "child.test") == ["testx"]
    assert repo.wf("diff", child_id, "test").stdout == repo.wf("diff", "last", "child.test").stdout
    assert isolation or repo.wf("diff", child_id).stdout == repo.wf("diff", "last", "child").stdout


def test_nodes_that_overlapped_are_named(repo):
    meet = "touch ~/{0}; until test -e ~/{1}; do sleep 0.02; done; echo {0} > {0}"
    repo.run(f"nodes: [{{id: a, bash: '{meet.format('a', 'b')}'}}, {{id: b, bash: '{meet.format('b', 'a')}'}}]")
    told = {node: repo.wf("diff", "last", node).stderr for node in "ab"}
    assert "may be theirs: b." in told["a"] and "may be theirs: a." in told["b"]
    assert repo.wf("diff", "last").stderr == ""


def test_a_worktrees_patch_applies_though_git_converts_its_files(repo):
    repo.git("config", "filter.rot.clean", "tr a-z n-za-m")
    repo.git("config", "filter.rot.smudge", "tr a-z n-za-m")
    repo.write(".gitattributes", "*.rot filter=rot\n")
    repo.write("a.rot", "first\n")
    repo.commit()
    repo.run("nodes: [{id: a, bash: echo more >> a.rot}]", "--worktree")
    repo.git("apply", str(repo.write("../patch", repo.wf("diff", "last").stdout.encode())))
    assert repo.words("a.rot") == ["first", "more"]


def test_outside_git_and_without_its_checkpoints_it_is_refused(project):
    project.run("nodes: [{id: a, bash: echo a >> a}]")
    for node in ((), ("a",)):
        assert "outside git" in project.wf("diff", "last", *node, code=2).stderr
    project.commit()
    project.wf("run", "flow.yaml")
    shutil.rmtree(*checkpoints(project))
    assert "have been deleted" in project.wf("diff", "last", code=2).stderr


def test_checkpoints_stay_while_their_run_can_be_resumed(repo):
    repo.run(STEPS)
    repo.run("nodes: [{id: a, bash: echo a > a; false}]", "--worktree", code=1)
    assert "checkpoints" not in repo.wf("clean").stdout and len(checkpoints(repo)) == 2
    assert "MB of checkpoints" in repo.wf("clean", "--force").stdout and len(checkpoints(repo)) == 1
    assert "MB of checkpoints" in repo.wf("clean", "--older-than", "0s").stdout and not checkpoints(repo)
