"""What is frozen with a named script, and which edits change its digest."""

import os
import subprocess
from pathlib import Path

import pytest

from wf.language import limits
from wf.language.compiler import compile_frozen
from wf.providers.catalog import capabilities

OWN = ".wf/workflows/pack/w"
FLOW = "nodes: [{id: s, script: s}]"


def frozen_names(folder, compiled):
    compiled.require()
    root = Path(compiled.source.freeze(str(folder.home / "frozen")) + f"/files{folder.path}")
    return {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("place", "name", "is_own"),
    [(OWN, "my", True), ("ship", "ship", True), ("flows", "my", False), (".wf/workflows", "my", False)],
)
def test_only_a_workflows_own_folder_is_frozen_whole(folder, place, name, is_own):
    for file in ("scripts/sub/s.py", "scripts/data.txt", "bin/tool"):
        folder.write(f"{place}/{file}", "")
    names = frozen_names(folder, folder.compile(FLOW, f"{place}/{name}.yaml"))
    assert f"{place}/scripts/data.txt" in names and (f"{place}/bin/tool" in names) == is_own


def test_a_project_named_like_its_workflow_is_not_frozen(folder):
    for file in ("scripts/s.py", ".git/HEAD", "main.c"):
        folder.write(f"ship/{file}", "")
    assert frozen_names(folder, folder.compile(FLOW, "ship/ship.yaml")) == {"ship/ship.yaml", "ship/scripts/s.py"}


def test_a_frozen_tool_runs_and_the_copy_compiles_to_the_same_digests(folder):
    folder.write(f"{OWN}/scripts/s.py", "")
    folder.write(f"{OWN}/commands/unused.md", "Go.")
    folder.write(f"{OWN}/bin/large", b"x" * (limits.FILE_BYTES + 1))
    tool = folder.write(f"{OWN}/bin/tool", "#!/bin/sh\necho ran")
    tool.chmod(0o755)
    source = folder.compile(FLOW, f"{OWN}/w.yaml").source
    frozen = source.freeze(str(folder.home / "frozen"))
    assert subprocess.check_output([f"{frozen}/files{tool}"]) == b"ran\n"
    assert os.path.exists(f"{frozen}/files{folder.path}/{OWN}/commands/unused.md")
    again = compile_frozen(frozen, folder.places, capabilities).source
    assert (again.digest, again.scripts) == (source.digest, source.scripts)
    tool.chmod(0o644)
    assert folder.target("w").source.scripts != source.scripts


@pytest.mark.parametrize(
    ("file", "text", "counts"),
    [
        ("w.yaml", "nodes: [{id: s, script: s}, {id: new, workflow: .child.yaml}]", False),
        ("other.yaml", '{"nodes": []}', False),
        ("commands/c.md", "Stop.", False),
        ("fixtures/one.stubs.yaml", "s: x", False),
        (".w.yaml.swp", "x", False),
        ("scripts/helper.py", "N = 1", True),
        ("scripts/graph.yaml", "nodes: []", True),
        ("settings.yaml", "max_nodes: 3", True),
        ("fixtures/data.json", "1", True),
        ("bin/tool", "x", True),
        ("../.shared/util.py", "N = 1", True),
    ],
)
def test_an_edit_changes_the_digests_only_if_the_script_may_import_the_file(folder, file, text, counts):
    folder.write(f"{OWN}/scripts/s.py", "")
    folder.write(f"{OWN}/.child.yaml", FLOW)
    before = folder.compile("nodes: [{id: s, script: s}, {id: c, workflow: .child.yaml}]", f"{OWN}/w.yaml").source
    folder.write(f"{OWN}/{file}", text)
    after = folder.target("w").source
    was, now = (each.callees[".child.yaml"][0].scripts for each in (before, after))
    assert after.scripts and now
    assert (after.scripts != before.scripts, now != was) == (counts, counts)


def test_secrets_generated_files_and_circular_links_are_left_out(folder):
    left_out = (".env", "prod.env", ".git/HEAD", "__pycache__/s.pyc", "node_modules/a/i.js", "venv/pyvenv.cfg")
    for file in ("s.ts", *left_out):
        folder.write(f"scripts/{file}", "")
    folder.write("lib/linked.ts", "")
    for link, target in (("lib", "../lib"), ("up", ".."), ("broken", "nowhere")):
        (folder.path / "scripts" / link).symlink_to(target)
    os.mkfifo(folder.path / "scripts/pipe")
    assert frozen_names(folder, folder.compile(FLOW)) == {"my.yaml", "scripts/s.ts", "scripts/lib/linked.ts"}
    folder.write("scripts/s.ts", "import a from './node_modules/a/i.js'")
    assert "scripts/node_modules/a/i.js" in frozen_names(folder, folder.compile(FLOW))


@pytest.mark.parametrize(("count", "size"), [(limits.SCRIPT_FOLDER_FILES, 0), (1, limits.SCRIPT_FOLDER_BYTES + 1)])
def test_a_folder_past_a_limit_is_refused(folder, count, size):
    folder.write("scripts/s.py", "")
    for number in range(count):
        os.truncate(folder.write(f"scripts/data/{number}", ""), size)
    (found,) = folder.compile(FLOW).diagnostics
    assert (found.severity, found.code) == ("error", "limit") and str(folder.path / "scripts") in found.message
