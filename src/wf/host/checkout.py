"""Observes the state of a checkout without writing to it."""

import binascii
import hashlib
import json
import os
from typing import Any, NamedTuple

from wf.errors import WfError
from wf.host.files import write_atomically
from wf.host.git import find_root, git, git_environment, git_paths
from wf.host.manifest import STATUS_ARGS, Contents, Entry, Status, incomplete, parse_status
from wf.host.status_index import read_status
from wf.language.places import ancestors
from wf.records.clock import now

_MOST_TREES_KEPT = 1024
# A commit's tree is the same in every repository, so all runs in this process share the answers.
_trees: dict[str, str] = {}


class Snapshot(NamedTuple):
    """A checkout at one moment, to be compared with `changed_paths`."""

    root: str
    commit: str | None
    paths: dict[bytes, object]


class Checkout:
    """The folder that a run works in. Its methods block, and are safe to call from several threads."""

    def __init__(self, path: str, artifacts_dir: str, run_id: str, cut_from: str | None = None) -> None:
        self.path = path
        self._artifacts_dir = artifacts_dir
        self._run_id = run_id
        self._cut_from = cut_from
        self._repository: _Repository | None = None
        self._git_places: tuple[tuple[int, int] | None, list[str]] = (None, [])

    def is_outside_git(self) -> bool:
        """Quick, as it comes before every node. False if only `observe` can tell."""
        try:
            status = os.stat(self.path)
            if self._git_places[0] != (status.st_dev, status.st_ino):
                real = os.path.realpath(self.path, strict=True)
                places = [os.path.join(folder, ".git") for folder in ancestors(real)]
                self._git_places = ((status.st_dev, status.st_ino), places)
        except OSError:
            return False
        places = self._git_places[1]
        return os.access(self.path, os.X_OK) and not any(os.access(each, 0, follow_symlinks=False) for each in places)

    def observe(self) -> dict[str, Any]:
        """The checkout observation of the run records. Never raises."""
        sampled_at = now()
        try:
            repository = self._find_repository()
            if repository is None:
                return not_git()
            status, entries = repository.read()
            observation = {
                "kind": "git",
                "sampledAt": sampled_at,
                "commit": status.commit,
                "tree": status.commit and _tree_of(repository.root, status.commit),
                "worktree": self._dirty(repository, status, entries) if entries else {"status": "clean"},
            }
        except (WfError, OSError) as error:
            reason = "git_failed" if isinstance(error, WfError) else "probe_failed"
            return {"kind": "unavailable", "sampledAt": sampled_at, "reason": reason}
        return observation | {"cutFromCommit": self._cut_from} if self._cut_from else observation

    def snapshot(self) -> Snapshot | None:
        """None outside git. A repository that cannot be read is a WfError, so that no check passes unmade."""
        try:
            repository = self._find_repository()
        except OSError as error:
            raise WfError("git_failed", f"cannot read the checkout {self.path}: {error.strerror}") from None
        return repository.snapshot() if repository else None

    def _find_repository(self) -> "_Repository | None":
        # Looked up each time, since a node may run `git init`.
        root = find_root(self.path)
        if root is None:
            return None
        if self._repository is None or self._repository.root != root:
            home = os.path.expanduser(os.environ.get("WF_HOME") or "~/.wf")
            self._repository = _Repository(root, [home, self._artifacts_dir])
        return self._repository

    def _dirty(self, repository: "_Repository", status: Status, entries: dict[bytes, Entry]) -> dict[str, Any]:
        manifest = {
            "version": 1,
            "objectFormat": repository.object_format(status.commit),
            "commit": status.commit,
            "entries": [{"path": _path_value(path), **entries[path]} for path in sorted(entries)],
        }
        content = json.dumps(manifest, ensure_ascii=False, separators=(",", ":")).encode()
        digest = hashlib.sha256(content).hexdigest()
        relative = f".wf/checkout/{digest}.json"
        path = os.path.join(self._artifacts_dir, relative)
        if not os.path.exists(path):
            write_atomically(path, [content])
        pointer = {"type": "archon_artifact", "run_id": self._run_id, "path": relative}
        return {
            "status": "dirty",
            "content": "incomplete" if any(entry["kind"] == "incomplete" for entry in entries.values()) else "complete",
            "staged": status.staged,
            "unstaged": status.unstaged,
            "untracked": status.untracked,
            "manifest": {"pointer": pointer, "sha256": digest, "entries": len(entries)},
        }


def not_git() -> dict[str, Any]:
    return {"kind": "not_git", "sampledAt": now()}


def changed_paths(before: Snapshot | None, after: Snapshot | None) -> list[str]:
    """The paths whose status or content differs. A new commit that changes no path is reported as `HEAD`."""
    if before is None:
        return []
    if after is None or after.root != before.root:
        return [".git"]
    either = before.paths.keys() | after.paths.keys()
    changed = {path for path in either if before.paths.get(path) != after.paths.get(path)}
    if before.commit != after.commit:
        changed |= _committed_paths(after.root, before.commit, after.commit) or {b"HEAD"}
    return [path.decode(errors="replace") for path in sorted(changed)]


class _Repository:
    def __init__(self, root: str, exempt_folders: list[str]) -> None:
        self.root = root
        self._contents = Contents(root)
        self._env = git_environment()
        self._format: str | None = None
        prefix = os.path.join(root, "")
        inside = [folder for folder in map(os.path.realpath, exempt_folders) if folder.startswith(prefix)]
        self._status_args = [*STATUS_ARGS, *(f":(exclude,literal){folder[len(prefix) :]}" for folder in inside)]

    def read(self) -> tuple[Status, dict[bytes, Entry]]:
        status = self._status()
        if not status.changes:
            return status, {}
        stamps = {path: self._contents.stamp(path) for path in status.changes}
        entries, read_files = self._contents.describe(status, stamps, self.object_format(status.commit))
        if read_files:
            later = self._status().changes
            moved = [path for path in later if path not in stamps]
            moved += [
                path
                for path, stamp in stamps.items()
                if later.get(path) != status.changes[path] or self._contents.stamp(path) != stamp
            ]
            entries |= dict.fromkeys(moved, incomplete("changed_while_observing"))
        return status, entries

    def snapshot(self) -> Snapshot:
        status, entries = self.read()
        paths: dict[bytes, object] = {}
        for path, entry in entries.items():
            content: object = entry
            if entry.get("reason") == "dirty_submodule":
                content = _Repository(os.path.join(self.root, os.fsdecode(path)), []).snapshot()
            elif entry["kind"] == "incomplete":
                content = self._contents.stamp(path)
            paths[path] = (status.changes.get(path), content)
        return Snapshot(self.root, status.commit, paths)

    def object_format(self, commit: str | None) -> str:
        if commit:
            return "sha256" if len(commit) == 64 else "sha1"
        self._format = self._format or git(self.root, "rev-parse", "--show-object-format")
        return self._format

    def _status(self) -> Status:
        return parse_status(read_status(self.root, self._status_args, self._env))


def _tree_of(root: str, commit: str) -> str:
    if (tree := _trees.get(commit)) is None:
        if len(_trees) >= _MOST_TREES_KEPT:
            _trees.clear()
        tree = _trees[commit] = git(root, "rev-parse", f"{commit}^{{tree}}")
    return tree


def _committed_paths(root: str, *commits: str | None) -> set[bytes]:
    existing = list(filter(None, commits))
    command = "diff-tree" if len(existing) == 2 else "ls-tree"
    try:
        return set(map(os.fsencode, git_paths(root, command, "-r", "-z", "--name-only", *existing)))
    except WfError:
        return set()


def _path_value(path: bytes) -> str | dict[str, str]:
    try:
        return path.decode()
    except UnicodeDecodeError:
        return {"base64": binascii.b2a_base64(path, newline=False).decode()}
