from xml.etree import ElementTree

import pytest
from jsonschema import validate

from wf.records.json_schemas import record_schemas

FLOW = """
    inputs: {area: {default: core}}
    nodes:
      - {id: scan, prompt: Scan $INPUTS.area for $ARGUMENTS}
      - {id: lint, depends_on: [scan], bash: lint}
      - {id: extra, depends_on: [scan], when: $INPUTS.area == 'ui', bash: more}
"""
STUBS = "scan: found\nlint: clean\n"
ONE_NODE = "nodes: [{id: a, bash: x}]"


@pytest.mark.parametrize(
    ("expectations", "problem"),
    [
        ("inputs: {area: api}, message: bugs, resolved-text-contains: {scan: [api, bugs]}", None),
        ("reached: [scan, lint], not-reached: extra, result-contains: clean", None),
        ("reached: [extra]", "'extra' should be reached, but was skipped (false: $INPUTS.area == 'ui')."),
        ("not-reached: [lint]", "'lint' should not be reached, but was stubbed."),
        ("not-reached: [lnit]", "The fixture names 'lnit', which is no node of flow."),
        ("resolved-text-contains: {scan: api}", "The text of 'scan' should contain 'api', but is:\nScan core for"),
        ("result-contains: dirty", "The result should contain 'dirty', but is 'clean'."),
        ("expect: paused", "The run should be paused, but is completed."),
        ("outcome: failed", "The outcome should be failed, but is not set."),
        ("fail-node: lint", "'lint' should fail, but did not."),
        ("inputs: {area: ui}", "There is no stub for 'extra'."),
        ("inputs: {aera: ui}", "flow: there is no input `aera`; did you mean `area`?"),
    ],
)
def test_each_expectation(author, expectations, problem):
    author.write("flow.yaml", FLOW)
    assert author.problems(f"fixture: {{{expectations}}}\n{STUBS}") == ([problem] if problem else [])


def test_fail_node_is_the_exact_set_with_enclosing_groups(author):
    author.write("flow.yaml", "nodes: [{id: g, loop_group: {until: X, max_iterations: 1, nodes: [{id: a, bash: x}]}}]")
    assert author.problems("fixture: {expect: failed, fail-node: [a, g]}\na: {$fails: broke}") == []
    (problem,) = author.problems("fixture: {expect: failed, fail-node: [a]}\na: {$fails: broke}")
    assert problem.startswith("'g' failed, and `fail-node` does not list it")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("fixture: {reachd: [a]}", "1:11: error: unknown key `reachd` in `fixture`; did you mean `reached`?"),
        ("fixture: {colour: red}", "unknown key `colour`"),
        ("fixture: {expect: failed}", "needs `fail-node`"),
        ("fixture: {expect: done}", "`fixture.expect` needs"),
        ("fixture: [a]", "needs a mapping"),
        ("exec-code: yes", "needs true or false"),
        ("exec_code: true\na: x", "did you mean `exec-code`?"),
        ("fixtures: {reached: [a]}\na: x", "did you mean `fixture`?"),
        ("a: x\nreached: [a]", "belongs under `fixture`"),
        ("a: x\na: y", "the key `a` is repeated"),
        ("a: {$fail: x}", "did you mean `$fails`?"),
        ("a: {$calls: []}", "`$calls` needs a list"),
        ("a: {$calls: [{$exit-code: 0}]}", "from 1 to 255"),
        ("a: {$fails: x, other: 1}", "cannot have"),
        ("a: {$items: [x]}", "no such fan-out"),
        ("- a", "must be a mapping"),
        ("a:\n\t- x", "does not allow a tab"),
        ("a: café".encode("utf-16"), "UTF-16"),
        ("a: café".encode("cp1252"), "not valid UTF-8"),
    ],
)
def test_a_mistake_in_a_fixture_fails_it_and_is_named(author, content, words):
    author.write("flow.yaml", ONE_NODE)
    (problem,) = author.problems(content)
    assert words in problem


def test_a_fixture_saved_on_windows_reads_the_same(author):
    author.write("flow.yaml", ONE_NODE)
    text = 'fixture:\n  result-contains: "é\\nb"\na: |\n  é\n  b\n'
    assert author.problems(text.replace("\n", "\r\n").encode("utf-8-sig")) == []


def test_an_unused_stub_only_warns(author):
    author.write("flow.yaml", FLOW)
    author.write("fixtures/one.stubs.yaml", f"{STUBS}extra: x\nlnit: x")
    document = author.json("test", "flow.yaml")
    validate(document, record_schemas()["test"])
    assert document["fixtures"][0]["warnings"] == [
        "The stub 'extra' was not used.",
        "The stub 'lnit' names no node that takes one. Did you mean 'lint'?",
    ]


def found(author, *targets, code=0):
    return {
        each["file"].rpartition("/")[2]: each["workflow"]
        for each in author.json("test", *targets, code=code)["fixtures"]
    }


def test_fixtures_are_found_by_project_name_folder_and_file(author):
    for name in ("one", "two", "pack/three/three"):
        author.write(f".wf/workflows/{name}.yaml", ONE_NODE)
    author.write(".wf/workflows/fixtures/1.stubs.yaml", "fixture: {workflow: one}\na: x")
    author.write(".wf/workflows/fixtures/2.stubs.yml", "fixture: {workflow: two.yaml}\na: x")
    author.write(".wf/workflows/pack/three/fixtures/3.stubs.yaml", "a: x")
    assert found(author) == {"1.stubs.yaml": "one", "2.stubs.yml": "two", "3.stubs.yaml": "three"}
    assert found(author, "two") == {"2.stubs.yml": "two"}
    assert found(author, ".wf/workflows/pack") == {"3.stubs.yaml": "three"}
    assert found(author, ".wf/workflows/fixtures/1.stubs.yaml") == {"1.stubs.yaml": "one"}
    author.write(".wf/workflows/fixtures/whose.stubs.yaml", "a: x")
    assert "are: one, two. Say which" in author.wf("test", code=1).stdout


def test_finding_no_fixture_is_no_success(author):
    author.write("flow.yaml", ONE_NODE)
    assert author.json("test", code=1)["error"] == author.json("test", "flow.yaml", code=1)["error"] == "no_fixtures"


def test_a_broken_workflow_fails_its_fixtures_and_no_others(author):
    for name, flow in (("bad", "nodes: [{id: a}]"), ("good", ONE_NODE)):
        author.write(f".wf/workflows/{name}/{name}.yaml", flow)
        author.write(f".wf/workflows/{name}/fixtures/x.stubs.yaml", "a: x")
    assert [each["passed"] for each in author.json("test", code=1)["fixtures"]] == [False, True]
    assert [each["passed"] for each in author.json("test", "bad", code=1)["fixtures"]] == [False]


def test_junit_is_well_formed_whatever_the_failure_says(author):
    author.write("flow.yaml", ONE_NODE)
    author.write("fixtures/bad.stubs.yaml", 'a: {$fails: "<b>&\\e\\0"}')
    author.write("fixtures/good.stubs.yaml", "a: x")
    author.wf("test", "flow.yaml", "--junit", "out/junit.xml", code=1)
    suite = ElementTree.parse(author.dir / "out/junit.xml").find("testsuite")
    bad, good = suite.findall("testcase")
    assert (suite.get("tests"), suite.get("failures"), good.find("failure")) == ("2", "1", None)
    assert (bad.get("classname"), bad.get("name")) == ("flow", "fixtures/bad.stubs.yaml")
    assert bad.find("failure").text.endswith("<b>&\ufffd\ufffd")


def test_a_pack_is_validated_and_tested_as_a_whole(author):
    pack = ".archon/workflows/pack"
    for name in ("one", "two"):
        author.write(f"{pack}/{name}/{name}.yaml", "nodes: [{id: a, bash: echo hi}]")
        author.write(f"{pack}/{name}/fixtures/a.stubs.yaml", "a: hi")
    author.write(".archon/workflows/outside.yaml", "nodes: 3")
    for target in ("pack", pack):
        assert "Checked 2 workflows: 0 errors" in author.wf("validate", target).stdout
        assert "2 passed" in author.wf("test", target).stdout
    author.write(f"{pack}/two/two.yaml", "steps: []")
    author.wf("validate", "pack", code=1)
    author.write("empty/settings.yaml", "a: 1")
    assert [each["code"] for each in author.json("validate", "empty/", code=1)["diagnostics"]] == ["not_found"]
