"""A YAML example is a workflow, unless a comment on its first line names another kind of file."""

import pytest
from ruamel.yaml import YAML

from tests.docs.pages import PAGES, ROOT, blocks
from wf.language.config import read_settings
from wf.language.diagnostics import Findings
from wf.language.fixtures import read_fixture
from wf.language.places import find_places
from wf.runs.context import Context
from wf.runs.validation import validate_targets

EXAMPLES = [block for page in PAGES for block in blocks(page, "yaml", "yml")]
NOT_INSTALLED_HERE = ("missing_provider", "missing_runtime")


def workflow_problems(path):
    _, diagnostics = validate_targets(Context(), [str(path)])
    return [each.render() for each in diagnostics if each.code not in NOT_INSTALLED_HERE]


def config_problems(path):
    findings = Findings(str(path.parent))
    assert read_settings(find_places(), findings), "wf does not read a config from there"
    return [each.render() for each in findings.in_order()]


def fixture_problems(path):
    """Reading raises on any mistake."""
    return [] if read_fixture(str(path), str(path.parent)).stubs else ["it has no stubs"]


def pre_commit_problems(path):
    offered = {hook["id"] for hook in YAML().load(ROOT / ".pre-commit-hooks.yaml")}
    used = [hook["id"] for repo in YAML().load(path)["repos"] for hook in repo["hooks"]]
    return [f"there is no hook {name}" for name in used if name not in offered]


def github_problems(path):
    steps = [step for job in YAML().load(path)["jobs"].values() for step in job["steps"]]
    return [f"{step} needs one of `run` and `uses`" for step in steps if ("run" in step) == ("uses" in step)]


def check_for(name):
    if name.startswith(".github/"):
        return github_problems
    if name == ".pre-commit-config.yaml":
        return pre_commit_problems
    if name.endswith(".stubs.yaml"):
        return fixture_problems
    return config_problems if name.endswith("config.yaml") else workflow_problems


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.dir)


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_the_example_is_valid_without_a_warning(example, project):
    name = example.file or "example.yaml"
    check = check_for(name)
    for other in blocks(example.page) if check is workflow_problems else ():
        if other.file:
            project.write(other.file, other.text)
    assert check(project.write(name, example.text)) == []


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.yaml", "colour: red\nnodes: [{id: a, bash: ls}]"), (".wf/config.yaml", "assistant: claude\ncolour: red")],
)
def test_a_warning_is_noticed(name, text, project):
    (problem,) = check_for(name)(project.write(name, text))
    assert "colour" in problem
