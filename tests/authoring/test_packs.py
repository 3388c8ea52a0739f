"""Packs in the style of newer Archon releases, through the commands that their authors use."""

import pytest

JUDGES = """
returns: {node: a, outcome: said}
nodes:
  - id: a
    bash: cat said.json
    output_format: {type: object, required: [said], properties: {said: SCHEMA}}
"""
NAMES = "{type: string, enum: [shipped, blocked, failed]}"


@pytest.mark.parametrize(
    ("schema", "said", "shown", "recorded", "code"),
    [
        ("{type: boolean}", "true", "succeeded", ("succeeded", None), 0),
        ("{type: boolean}", "false", "failed", ("failed", None), 4),
        (NAMES, '"failed"', "failed", ("failed", None), 4),
        (NAMES, '"blocked"', "blocked", (None, "blocked"), 0),
    ],
)
def test_the_outcome_under_returns_is_recorded_shown_and_tested(author, schema, said, shown, recorded, code):
    author.write("flow.yaml", JUDGES.replace("SCHEMA", schema))
    author.write("said.json", f'{{"said": {said}}}')
    assert f"outcome {shown})" in author.wf("run", "flow.yaml", code=code).stderr
    run = author.json("get", "last")
    assert (run["outcome"], run["metadata"].get("named_outcome")) == recorded
    stub = f"a: {{said: {said}}}"
    assert author.problems(f"{stub}\nfixture: {{outcome: {shown}}}") == []
    assert author.problems(f"{stub}\nfixture: {{outcome: shipped}}") == [
        f"The outcome should be shipped, but is {shown}."
    ]


def test_a_named_outcome_does_not_outlast_its_result(author):
    author.write("flow.yaml", JUDGES.replace("SCHEMA", NAMES))
    author.write("said.json", '{"said": "shipped"}')
    author.wf("run", "flow.yaml")
    author.write("said.json", "broken")
    assert "named_outcome" not in author.json("resume", "last", "--from", "a", code=1)["metadata"]


@pytest.fixture
def pack(author):
    """A repository that is a pack, with the other YAML that repositories have."""
    author.write("archon-plugin.json", '{"name": "demo", "entrypoints": {"ship": "ship/main.yaml"}}')
    author.write("ship/main.yaml", "name: ship\nworktree: {enabled: false}\nnodes: [{id: c, include: check}]")
    author.write("ship/fixtures/a.stubs.yaml", "c__a: stubbed")
    author.write("check/check.yaml", "nodes: [{id: a, bash: 'false; echo checked'}]")
    author.write("pnpm-lock.yaml", "lockfileVersion: 9")
    author.write("deploy/cluster.yaml", "spec:\n  nodes: 3")
    author.write("tests/bad/empty.yaml", "nodes: []")
    author.write("tests/bad/fixtures/a.stubs.yaml", "a: never")
    author.commit()
    return author


def own_workflows(project):
    return [each["name"] for each in project.json("list")["workflows"] if each["scope"] == "project"]


@pytest.mark.parametrize("inside", [".", "deploy"])
def test_a_pack_is_found_from_inside_its_repository(pack, monkeypatch, inside):
    monkeypatch.chdir(pack.dir / inside)
    assert own_workflows(pack) == ["check", "ship"]
    assert pack.wf("run", "ship").stdout == "checked\n"
    for target in ([], ["demo"], [str(pack.dir)]):
        assert "Checked 2 workflows: 0 errors" in pack.wf("validate", *target).stdout
        assert "1 passed, 0 failed" in pack.wf("test", *target).stdout


def test_an_added_pack_has_the_same_workflows(pack, monkeypatch, tmp_path):
    (tmp_path / "user").mkdir()
    monkeypatch.chdir(tmp_path / "user")
    assert "Workflows: check, ship\n" in pack.wf("add", str(pack.dir)).stdout
    assert own_workflows(pack) == ["check", "ship"]
    assert "Checked 2 workflows: 0 errors" in pack.wf("validate").stdout
    assert "1 passed, 0 failed" in pack.wf("test", ".").stdout


def test_a_validation_that_found_nothing_to_check_fails(pack, monkeypatch, tmp_path):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    assert "this project has no workflow" in pack.wf("validate", code=1).stderr


def test_an_entrypoint_that_has_lost_its_nodes_is_not_passed_over(pack):
    pack.write("ship/main.yaml", "name: ship\nsteps: []")
    assert "not `steps`" in pack.wf("validate", code=1).stderr


@pytest.mark.parametrize(
    ("manifest", "said"),
    [
        ('{"name": "demo",}', "not JSON"),
        pytest.param("[" * 10_000, "not JSON", id="deep"),
        ('{"entrypoints": 3}', "must be objects"),
        ('\ufeff{"entrypoints": {"go": "go/go.yaml"}}', "no entrypoint `go/go.yaml`"),
    ],
)
def test_a_damaged_manifest_is_named_and_still_marks_a_pack(pack, manifest, said):
    pack.write("archon-plugin.json", manifest)
    (found,) = pack.json("validate")["diagnostics"]
    assert found["file"] == "archon-plugin.json" and said in found["message"]
    assert own_workflows(pack) == ["check", "ship"]
