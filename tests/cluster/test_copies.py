"""A read-only child works in a copy of its parent's files, and must find there what it would on one machine."""

import pytest

pytestmark = pytest.mark.cluster

PARENT = """
    nodes:
      - {id: write, bash: 'rm -f *.old; echo %s > v.txt; touch $(cat v.txt).old'}
      - {id: check, workflow: middle, depends_on: [write]}
"""
MIDDLE = """
    mutates_checkout: false
    nodes:
      - {id: note, bash: 'echo m >> middle.txt'}
      - {id: inner, workflow: inner, depends_on: [note]}
      - {id: look, bash: 'echo $inner.output / $(cat v.txt middle.txt)', depends_on: [inner]}
"""
INNER = """
    mutates_checkout: false
    nodes:
      - {id: note, bash: 'echo i >> inner.txt'}
      - {id: check, bash: 'cat v.txt >> "$SIGNS/seen"; test -e "$SIGNS/up"', depends_on: [note]}
      - {id: gate, approval: {message: Sure}, depends_on: [check]}
      - {id: look, bash: 'echo $(cat v.txt middle.txt inner.txt) *.old', depends_on: [gate]}
"""


@pytest.mark.parametrize("has_git", [True, False])
def test_failed_and_paused_copies_go_on_with_the_parents_current_files(cluster, project, has_git):
    project.write("middle.yaml", MIDDLE)
    project.write("inner.yaml", INNER)
    if has_git:
        cluster.add_remote()
    cluster.start("one")
    run = project.run(PARENT % "first", "--remote", code=1)
    cluster.sign("up")
    for version in ("second", "third"):
        project.write("flow.yaml", PARENT % version)
        project.wf("resume", run.id, "--reload", code=3)
    assert project.wf("approve", run.id).stdout == "third m m m i i i third.old / third m m m\n"
    assert cluster.signs("seen") == ["first", "second", "third"]
