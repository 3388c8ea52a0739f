import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.record_fields import ROWS
from tools.reference.markdown import GenerationError, replace_between_markers
from tools.reference.record_tables import rows
from wf.records.events import CACHE_EVENT_TYPES

ROOT = Path(__file__).resolve().parents[2]
PAGE = "docs/reference/node-records.md"
BEGIN, END = "<!-- BEGIN GENERATED X -->", "<!-- END GENERATED X -->"


def generate(root, *arguments):
    return subprocess.run([sys.executable, root / "tools/gen_reference.py", *arguments], capture_output=True, text=True)


def test_the_committed_files_are_current():
    done = generate(ROOT, "--check")
    assert done.returncode == 0, done.stderr


def test_the_page_lists_exactly_the_published_fields_in_order():
    found = []
    for section in (ROOT / PAGE).read_text(encoding="utf-8").split("\n### ")[1:]:
        heading, *lines = section.splitlines()
        for line in lines:
            if line.startswith("| `"):
                cells = [cell.strip(" `—").replace("\\|", "|") for cell in line.strip("|").split(" | ")]
                found.append([heading, *cells])
    assert found == [list(row.values()) for row in ROWS]
    assert len(found) == 756


def test_the_page_names_the_cache_events_that_are_written():
    documented = re.findall(r"^\| (\w+) \| `(node_\w+)` \|$", (ROOT / PAGE).read_text(encoding="utf-8"), re.MULTILINE)
    assert dict(documented) == CACHE_EVENT_TYPES


def test_drift_is_reported_and_then_repaired(tmp_path):
    for folder in ("tools", "schemas", "docs/reference"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    assert generate(tmp_path).returncode == 0
    page, windows_file = tmp_path / PAGE, tmp_path / "docs/reference/providers.md"
    windows_file.write_bytes(windows_file.read_bytes().replace(b"\n", b"\r\n"))
    wanted = b"A new first line.\n" + page.read_bytes()
    drifted = wanted.replace(b"| required |", b"| optional |", 1)
    page.write_bytes(drifted)
    (tmp_path / "schemas/event.json").unlink()

    checked = generate(tmp_path, "--check")
    assert checked.returncode == 1 and "python tools/gen_reference.py" in checked.stderr
    assert PAGE in checked.stderr and "event.json" in checked.stderr and "providers.md" not in checked.stderr
    assert page.read_bytes() == drifted

    assert generate(tmp_path).returncode == 0
    assert page.read_bytes() == wanted and (tmp_path / "schemas/event.json").exists()


@pytest.mark.parametrize("page", ["", BEGIN, END + BEGIN, BEGIN + BEGIN + END, BEGIN + END + END])
def test_bad_markers_are_errors(page):
    with pytest.raises(GenerationError, match="GENERATED X"):
        replace_between_markers(page, "X", "new")


def test_maps_and_branches_with_several_constants():
    branch = {"type": "object", "properties": {"a": {"const": 1}, "b": {"const": "x"}}, "required": ["a", "b"]}
    schema = {"properties": {"map": {"type": "object", "additionalProperties": {"anyOf": [branch, {}]}}}}
    label = 'map.*.a = 1, map.*.b = "x"'
    assert list(rows(schema)) == [
        ("map", "object", "optional", ""),
        ("map.*", "object", "entry", label),
        ("map.*.a", "1", "required", label),
        ("map.*.b", '"x"', "required", label),
        ("map.*", "unknown", "entry", "map.* alternative 2"),
    ]


@pytest.mark.parametrize("field", [False, {"$ref": "#"}, {"allOf": []}, {"not": {}}, {"type": "array"}])
def test_a_schema_that_rows_cannot_express_is_refused(field):
    with pytest.raises(GenerationError, match="odd"):
        list(rows({"properties": {"odd": field}}))
