"""The checkout observation of the run records, and its manifest of the paths that `git status` lists."""

import binascii
import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from wf.host.files.writing import write_beneath

Description: TypeAlias = Mapping[str, str]
"""One path's entry in a manifest, without the path."""


class Manifest(NamedTuple):
    content: bytes
    digest: str
    entries: int


class Observation(NamedTuple):
    """The part that is the same for every run in the checkout."""

    fields: Mapping[str, Any]
    manifest: Manifest | None = None

    def for_run(self, sampled_at: str, artifacts_dir: str, run_id: str, cut_from: str | None) -> dict[str, Any]:
        record = {"kind": self.fields["kind"], "sampledAt": sampled_at, **self.fields}
        if self.manifest:
            content, digest, entries = self.manifest
            relative = f".wf/checkout/{digest}.json"
            try:
                if not os.path.exists(os.path.join(artifacts_dir, relative)):
                    write_beneath(artifacts_dir, relative, [content])
            except OSError:
                return unavailable("probe_failed").for_run(sampled_at, artifacts_dir, run_id, cut_from)
            pointer = {"type": "archon_artifact", "run_id": run_id, "path": relative}
            manifest = {"pointer": pointer, "sha256": digest, "entries": entries}
            record["worktree"] = {**record["worktree"], "manifest": manifest}
        return record | {"cutFromCommit": cut_from} if cut_from and record["kind"] == "git" else record


def not_git() -> Observation:
    return Observation({"kind": "not_git"})


def unavailable(reason: str) -> Observation:
    return Observation({"kind": "unavailable", "reason": reason})


def incomplete(reason: str) -> Description:
    return {"kind": "incomplete", "reason": reason}


def observed(
    object_format: str,
    commit: str | None,
    tree: str | None,
    counts: Mapping[str, int],
    paths: Mapping[str, Description],
) -> Observation:
    fields = {"kind": "git", "commit": commit, "tree": tree}
    if not paths:
        return Observation({**fields, "worktree": {"status": "clean"}})
    entries = [{"path": _path_value(path), **paths[path]} for path in sorted(paths, key=os.fsencode)]
    manifest = {"version": 1, "objectFormat": object_format, "commit": commit, "entries": entries}
    content = json.dumps(manifest, ensure_ascii=False, separators=(",", ":")).encode()
    is_whole = all(each["kind"] != "incomplete" for each in paths.values())
    worktree = {"status": "dirty", "content": "complete" if is_whole else "incomplete", **counts}
    digest = hashlib.sha256(content).hexdigest()
    return Observation({**fields, "worktree": worktree}, Manifest(content, digest, len(entries)))


def _path_value(path: str) -> str | dict[str, str]:
    if path.isascii():
        return path
    raw = os.fsencode(path)
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return {"base64": binascii.b2a_base64(raw, newline=False).decode()}
