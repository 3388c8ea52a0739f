"""Finding files, freezing them, and compiling from the frozen copy."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from wf.errors import WorkflowError
from wf.language.compiler import compile_child, compile_frozen, compile_text
from wf.language.config import load_dotenv_files
from wf.language.discovery import list_workflows
from wf.providers.catalog import capabilities

ONE = "nodes: [{id: a, bash: x}]"


def own_workflows(folder):
    return [found for found in list_workflows(folder.places) if found.scope != "bundled"]


def freeze(folder, compiled):
    return compiled.source.freeze(str(folder.home / "frozen"))


def test_stronger_folders_hide_weaker_ones(folder):
    folder.write(folder.home / ".wf/workflows/mine.yaml", "description: Home\n" + ONE)
    folder.write(folder.home / ".wf/workflows/ship.yaml", "name: hidden\n" + ONE)
    folder.write(".archon/workflows/other.yaml", "name: ship-it\n" + ONE)
    winner = folder.write(
        ".wf/workflows/pack/ship/ship.yml", '{"name": "ship-it", "nodes": [{"id": "a", "bash": "x"}]}'
    )
    folder.write(".wf/workflows/pack/fixtures/one.stubs.yaml", "a: x")
    folder.write(".wf/workflows/broken.yaml", "nodes: [")
    found = [(each.name, each.scope, each.description, bool(each.error)) for each in own_workflows(folder)]
    assert found == [
        ("broken", "project", None, True),
        ("ship-it", "project", None, False),
        ("mine", "home", "Home", False),
    ]
    assert {folder.target(name).require().file for name in ("ship-it", "SHIP-IT")} == {str(winner)}


@pytest.mark.parametrize(("target", "code"), [("twin", "ambiguous"), ("zzz", "not_found"), ("no.yaml", "not_found")])
def test_a_target_must_name_one_file(folder, target, code):
    folder.write(".wf/workflows/a.yaml", "name: twin\n" + ONE)
    folder.write(".wf/workflows/b.yaml", "name: 'twin' # again\n" + ONE)
    with pytest.raises(WorkflowError, match=target) as raised:
        folder.target(target).require()
    assert raised.value.code == code


def test_a_bundled_workflow_brings_its_commands_and_can_be_hidden(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("wf.language.discovery.bundled_folder", lambda: str(tmp_path / "bundled"))
    folder.write(tmp_path / "bundled/tidy/tidy.yaml", "nodes: [{id: a, command: c}]")
    folder.write(tmp_path / "bundled/tidy/commands/c.md", "Own.")
    folder.write(tmp_path / "bundled/tidy/fixtures/one.stubs.yaml", "a: x")
    folder.write(".wf/commands/c.md", "The project's.")
    assert [(found.name, found.scope) for found in list_workflows(folder.places)] == [("tidy", "bundled")]
    assert folder.target("tidy").require().graph.nodes["a"].action.prompt.parts == ("Own.",)
    folder.write(".wf/config.yaml", "defaults: {loadDefaultWorkflows: false}")
    assert folder.target("tidy").plan is None


def test_commands_are_looked_for_from_near_to_far(folder):
    places = ["flows/commands", ".wf/commands", ".archon/commands/defaults", "extra", folder.home / ".wf/commands/sub"]
    folder.write(".wf/config.yaml", "commands: {folder: extra}")
    files = [folder.write(Path(place, "c.md"), str(place)) for place in places]
    for place, file in zip(places, files, strict=True):
        assert folder.nodes("nodes: [{id: a, command: c}]", "flows/my.yaml")["a"].action.prompt.parts == (str(place),)
        file.unlink()


def test_a_frozen_source_stands_alone(folder):
    folder.write(".wf/config.yaml", "aliases: {'@fast': {provider: codex, model: m}}")
    folder.write(".archon/workflows/inner.yaml", "nodes: [{id: c, command: c, model: '@fast'}]")
    folder.write(".wf/commands/c.md", "Go.")
    folder.write("child.yaml", "nodes: [{id: s, script: s}, {id: again, workflow: my}]")
    folder.write("scripts/s.py", "print(1)")
    folder.write("unrelated.yaml", "nodes: [")
    compiled = folder.compile("nodes: [{id: i, include: inner}, {id: w, workflow: child}]")
    frozen = freeze(folder, compiled)
    assert frozen == freeze(folder, compiled) and Path(frozen).name == compiled.source.digest
    names = {path.name for path in Path(frozen).rglob("*") if path.is_file()}
    assert names == {"manifest.json", "my.yaml", "inner.yaml", "c.md", "child.yaml", "s.py"}
    shutil.rmtree(folder.path)

    again = compile_frozen(frozen, folder.places, capabilities)
    assert (again.require(), again.source.digest) == (compiled.plan, compiled.source.digest)
    assert [plan.name for plan in again.source.children] == ["child"]
    child = compile_child("child", compiled.plan.file, folder.places, capabilities, frozen, str(folder.path))
    assert (child.source.digest, child.diagnostics) == (compiled.source.callees["child"][0].digest, ())


def test_a_script_is_frozen_with_its_folder_and_the_shared_one(folder):
    folder.write(
        "p/w/scripts/s.py",
        "import pathlib, helper\nprint(helper.N, (pathlib.Path(__file__).parent / 'd.txt').read_text())",
    )
    folder.write("p/w/scripts/helper.py", "from lib.deep import N")
    deep = folder.write("p/w/scripts/lib/deep.py", "N = 7")
    folder.write("p/w/scripts/d.txt", "data")
    folder.write("p/w/scripts/t.ts", "import { n } from '../../.shared/util'")
    folder.write("p/.shared/util.ts", "export const n = 1")
    folder.write("p/w/unrelated.py", "")
    compiled = folder.compile("nodes: [{id: s, script: s}, {id: t, script: t, runtime: uv}]", "p/w/my.yaml")
    frozen = Path(freeze(folder, compiled))
    s, t = (node.action for node in compiled.plan.graph.nodes.values())
    assert (s.runtime, t.runtime) == ("uv", "bun")
    assert list(frozen.rglob("util.ts")) and not list(frozen.rglob("unrelated.py"))
    deep.write_text("N = 8")
    assert subprocess.check_output([sys.executable, "-B", frozen / s.commands[0].path], text=True) == "7 data\n"
    edited = folder.target("p/w/my.yaml").source.scripts
    assert edited[s.commands[0].path] != compiled.source.scripts[s.commands[0].path]


def test_damage_is_refused_and_a_new_run_repairs_it(folder):
    compiled = folder.compile(ONE)
    frozen = freeze(folder, compiled)
    next(Path(frozen).rglob("my.yaml")).write_text("nodes: [{id: b, bash: y}]")
    with pytest.raises(WorkflowError, match="has been changed"):
        compile_frozen(frozen, folder.places, capabilities)
    assert compile_frozen(freeze(folder, compiled), folder.places, capabilities).plan == compiled.plan


def test_a_child_that_the_run_wrote_is_found_in_its_checkout(folder, tmp_path):
    compiled = folder.compile("nodes: [{id: a, bash: x}, {id: w, depends_on: [a], workflow: made}]", "flows/my.yaml")
    checkout = tmp_path.resolve() / "worktree"
    checkout.mkdir()
    where = (compiled.require().file, folder.places, capabilities, freeze(folder, compiled), str(checkout))
    assert compile_child("made", *where).plan is None
    made = folder.write(checkout / "flows/made.yaml", ONE)
    assert compile_child("made", *where).require().file == str(made)


def test_a_child_stays_as_it_was_frozen_unless_the_run_wrote_it(folder):
    folder.write("child.yaml", ONE)
    compiled = folder.compile("nodes: [{id: w, workflow: child}]")
    where = (compiled.plan.file, folder.places, capabilities, freeze(folder, compiled), str(folder.path))
    child = folder.write("child.yaml", "nodes: [{id: b, bash: x}]")
    assert list(compile_child("child", *where).require().graph.nodes) == ["a"]
    assert list(compile_child("child", *where, written={str(child)}).require().graph.nodes) == ["b"]


def test_a_broken_child_beside_a_script_can_be_mended_during_the_run(folder):
    folder.write("w/scripts/s.py", "")
    folder.write("w/child.yaml", "nodes: [{id: a}]")
    compiled = folder.compile("dialect: archon\nnodes: [{id: s, script: s}, {id: w, workflow: child}]", "w/w.yaml")
    where = (compiled.require().file, folder.places, capabilities, freeze(folder, compiled), str(folder.path))
    folder.write("w/child.yaml", ONE)
    assert compile_child("child", *where).plan


def test_a_broken_grandchild_stops_the_parent(folder):
    folder.write("child.yaml", "nodes: [{id: w, workflow: grandchild}]")
    folder.write("grandchild.yaml", "nodes: [{id: a}]")
    files = {found.file for found in folder.compile("nodes: [{id: w, workflow: child}]").diagnostics}
    assert files == {"my.yaml", "child.yaml", "grandchild.yaml"}
    assert folder.problems("dialect: archon\nnodes: [{id: w, workflow: child}]") == [("warning", "invalid_child")]


def test_text_compiles_and_freezes_like_a_file(folder):
    folder.write("commands/c.md", "Go.")
    compiled = compile_text("nodes: [{id: a, command: c}]", "release", folder.places, capabilities)
    assert compiled.require().name == "release"
    assert compile_frozen(freeze(folder, compiled), folder.places, capabilities).plan == compiled.plan


@pytest.mark.parametrize(
    ("file", "heading", "meant"),
    [
        ("other.yaml", "", "`deploy-prod`?"),
        (".wf/workflows/deploy.yaml", "name: Ship it", "`Ship it` or `deploy-prod`?"),
        ("deploy.yaml", "", "`deploy.yaml` or `deploy-prod`?"),
    ],
)
def test_part_of_a_name_is_refused_with_suggestions(folder, file, heading, meant):
    folder.write(".wf/workflows/deploy-prod.yaml", ONE)
    folder.write(file, f"{heading}\n{ONE}")
    with pytest.raises(WorkflowError) as raised:
        folder.target("deploy").require()
    assert raised.value.message.endswith(f"did you mean {meant}")


@pytest.mark.parametrize("key", ["workflow", "include"])
def test_a_node_needs_the_whole_name_too(folder, key):
    folder.write(".wf/workflows/drop-test-database.yaml", ONE)
    assert folder.problems(f"nodes: [{{id: c, {key}: Drop-Test-Database}}]") == []
    (error,) = folder.compile(f"nodes: [{{id: c, {key}: test}}]").diagnostics
    assert (error.severity, error.fix) == ("error", "did you mean `drop-test-database`?")


def test_a_new_error_spares_a_source_that_was_frozen_before_it(folder, monkeypatch):
    folder.write("child.yaml", "inputs: {n: {}}\nnodes: [{id: a, prompt: $inputs.n}]")
    parent = folder.write("my.yaml", "nodes: [{id: c, workflow: child}]")
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr("wf.language.diagnostics.Reporter.refuse_new", lambda *_: None)
        frozen = freeze(folder, folder.target(parent))
    assert folder.target(parent).plan is None
    assert compile_frozen(frozen, folder.places, capabilities).plan
    assert compile_child("child", str(parent), folder.places, capabilities, frozen, str(folder.path)).plan


def test_a_bad_line_of_a_dotenv_file_is_named_once(folder, caplog):
    path = folder.write(".wf/.env", "A=1\n\nB: 2\nC=3\n")
    assert load_dotenv_files(folder.places) == load_dotenv_files(folder.places) == {"A": "1", "C": "3"}
    assert caplog.messages == [f"{path}:3: warning: this is not NAME=VALUE, so it is ignored"]
