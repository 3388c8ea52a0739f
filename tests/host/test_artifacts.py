import json
import os
from pathlib import Path

import pytest

from tests.support.repository import Repository
from wf.errors import WfError
from wf.host.files import artifacts
from wf.host.files.artifacts import leave_behind_files, list_artifacts, resolve_artifact, scan_artifacts
from wf.host.files.typed_artifacts import TypedArtifacts


@pytest.fixture
def write(folder):
    return Repository(folder).write


def snapshot(typed, tmp_path):
    return json.loads(Path(typed.snapshot_file(str(tmp_path))).read_bytes())


def test_a_scan_lists_files_and_says_what_it_left_out(folder, write):
    write({"b/é x.md": "12", "a.txt": "1", ".wf/own": "", "node_modules/x": "", "b/.git/HEAD": ""})
    (folder / "link").symlink_to("a.txt")
    os.mkfifo(folder / "pipe")
    scan = scan_artifacts(str(folder))
    assert scan["files"] == [{"path": "a.txt", "size": 1}, {"path": "b/é x.md", "size": 2}]
    assert scan["limitations"] == [
        {"path": "link", "kind": "link_excluded"},
        {"path": "node_modules", "kind": "unsupported_entry", "code": "excluded_directory"},
        {"path": "pipe", "kind": "unsupported_entry"},
        {"path": "b/.git", "kind": "unsupported_entry", "code": "excluded_directory"},
    ]
    assert [file["path"] for file in list_artifacts(str(folder))] == ["a.txt", "b/é x.md"]


def test_a_missing_folder(folder):
    [limitation] = scan_artifacts(str(folder / "gone"))["limitations"]
    assert (limitation["kind"], limitation["code"]) == ("root_unavailable", "ENOENT")


@pytest.mark.parametrize(("count", "codes"), [(5, []), (6, ["entry_limit"])])
def test_a_scan_stops_at_its_limit(folder, write, monkeypatch, count, codes):
    monkeypatch.setattr(artifacts, "ENTRY_LIMIT", 5)
    write({str(number): "" for number in range(count)})
    scan = scan_artifacts(str(folder))
    assert (len(scan["files"]), [note["code"] for note in scan["limitations"]]) == (5, codes)


def test_leave_behind_is_bounded(folder, write):
    write({f"{number:03}": "" for number in range(201)} | {".wf/a/b": ""})
    left = leave_behind_files(str(folder))
    assert left["artifactFiles"] == [f"{number:03}" for number in range(200)]
    assert left["artifactFilesOmitted"] == {"internalFiles": 1, "truncated": True, "unreadable": []}


def test_only_files_inside_the_folder_resolve(folder, write, tmp_path):
    write({"sub/a.txt": "", "../outside": ""})
    (folder / "in").symlink_to("sub/a.txt")
    (folder / "out").symlink_to("../outside")
    assert resolve_artifact(str(folder), "in") == str(folder / "sub/a.txt")
    refusals = dict.fromkeys(["out", "../outside", str(tmp_path / "outside")], "outside_artifacts")
    for name, code in (refusals | dict.fromkeys(["sub", "nope", "", "a\0b"], "not_found")).items():
        with pytest.raises(WfError) as raised:
            resolve_artifact(str(folder), name)
        assert raised.value.code == code


def test_typed_artifacts_are_listed_oldest_first_and_survive_a_restart(folder, tmp_path):
    typed = TypedArtifacts(str(folder), "run-1")
    empty = typed.snapshot_file(str(tmp_path))
    typed.write("a", "plan", [b"the ", b"plan"], [])
    typed.write("b", "plan", [b""], [{"groupId": "g", "iteration": 1}])
    listed = snapshot(typed, tmp_path)
    first, second = listed["artifactsByType"]["plan"]
    assert first == json.loads((folder / "nodes/a.meta.json").read_bytes())
    assert (first["path"], first["size"], first["runId"]) == ("nodes/a.md", 8, "run-1")
    assert (folder / "nodes/a.md").read_text() == "the plan"
    assert second["path"].startswith("nodes/loop.") and second["loopGroupPath"] == [{"groupId": "g", "iteration": 1}]
    assert snapshot(TypedArtifacts(str(folder), "run-1"), tmp_path) == listed
    assert json.loads(Path(empty).read_bytes()) == {"runId": "run-1", "artifactsByType": {}, "errors": []}
    assert scan_artifacts(str(folder))["files"][0] == {"path": "nodes/a.md", "size": 8, "metadata": first}


def test_no_two_nodes_or_iterations_share_a_file(folder, tmp_path):
    typed = TypedArtifacts(str(folder), "run-1")
    for node_id in ("a/b", "a_b", "../b", "x" * 300, "x" * 301):
        for loop_path in ([], [{"groupId": "g", "iteration": 1}], [{"groupId": "g", "iteration": 2}]):
            typed.write(node_id, "plan", [b""], loop_path)
    assert len(snapshot(typed, tmp_path)["artifactsByType"]["plan"]) == 15
    assert len(list((folder / "nodes").iterdir())) == 30


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff", b"[" * 100_000, b'{"path": "x"}'], ids=range(5))
def test_damaged_metadata_is_reported(folder, write, tmp_path, content):
    write({"nodes/a.meta.json": content})
    fault = [{"path": "nodes/a.meta.json", "kind": "invalid_metadata"}]
    assert scan_artifacts(str(folder))["limitations"] == fault
    assert snapshot(TypedArtifacts(str(folder), "run-1"), tmp_path)["errors"] == fault


def test_a_failure_to_write_is_listed_and_not_raised(folder, write, tmp_path):
    write({"nodes": "a file in the way"})
    typed = TypedArtifacts(str(folder), "run-1")
    typed.write("a", "plan", [b"x"], [])
    assert snapshot(typed, tmp_path)["errors"] == [{"path": "nodes/a.meta.json", "kind": "unwritable"}]
