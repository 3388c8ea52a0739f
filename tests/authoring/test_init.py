import json
import shlex
import subprocess

import pytest
from jsonschema import validate

from tests.conftest import ROOT
from tests.support.yaml_files import load_yaml_file
from wf.providers import catalog
from wf.providers.readiness import Readiness


def only_ready(monkeypatch, *names):
    monkeypatch.setattr(catalog, "readiness", lambda name, settings, env: Readiness(name in names, "", ""))


def test_the_new_project_runs_and_passes_the_hooks(author):
    author.commit()
    author.wf("init")
    for hook in load_yaml_file(ROOT / ".pre-commit-hooks.yaml"):
        author.wf(*shlex.split(hook["entry"])[1:])
    assert author.wf("run", "hello").stdout.startswith("Hello!") and not author.model.requests
    author.model.load([{"text": "At the top."}])
    assert author.wf("run", "hello", "--input", "question=Where?").stdout == "At the top.\n"


def test_each_file_points_at_a_schema_that_it_fits(author):
    author.wf("init")
    for path in (author.dir / ".wf/config.yaml", author.dir / ".wf/workflows/hello/hello.yaml"):
        schema = path.parent / path.read_text().splitlines()[0].partition("$schema=")[2]
        validate(load_yaml_file(path), json.loads(schema.read_text()))


@pytest.mark.parametrize(
    ("ready", "existing", "setting"),
    [
        (("codex", "pi"), None, {"assistant": "codex"}),
        (("anthropic", "claude"), None, {"assistant": "anthropic"}),
        (("anthropic", "claude"), "", {"assistant": "claude"}),
        (("anthropic",), "assistant: codex", None),
        ((), None, None),
    ],
)
def test_the_config_names_a_ready_provider_and_overrules_no_other(author, monkeypatch, ready, existing, setting):
    only_ready(monkeypatch, *ready)
    if existing is not None:
        author.write(".archon/config.yaml", existing)
    author.wf("init")
    assert load_yaml_file(author.dir / ".wf/config.yaml") == setting


def test_a_second_init_keeps_edits_and_renews_the_schemas(author):
    author.wf("init")
    edited = {".wf/config.yaml": "assistant: pi", ".wf/workflows/hello/hello.yaml": "nodes: [{id: mine, bash: x}]"}
    for name, text in {**edited, ".wf/schemas/config.json": "{}"}.items():
        author.write(name, text)
    written = [line for line in author.wf("init").stdout.splitlines() if line.startswith("wrote")]
    assert (written, {name: author.read(name) for name in edited}) == (["wrote .wf/schemas/config.json"], edited)


def test_the_home_folder_is_no_project(author, monkeypatch):
    monkeypatch.chdir(author.home)
    assert "keeps its own files" in author.wf("init", code=1).stderr


def test_bash_completes_workflows_and_runs(author):
    author.wf("init")
    run_id = author.json("run", "hello")["id"][:8]
    lines = ("wf run hel", "wf test hel", f"wf graph {run_id[:7]}", f"wf test --record {run_id[:7]}", "wf get la")
    script = 'eval "$(_WF_COMPLETE=bash_source wf)"; for line; do COMP_WORDS=($line); COMPREPLY=()\n'
    script += 'COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _wf_completion wf; echo "${COMPREPLY[@]}"; done'
    done = subprocess.run(["bash", "-c", script, "bash", *lines], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["hello", "hello", run_id, run_id, "last"], done.stderr
