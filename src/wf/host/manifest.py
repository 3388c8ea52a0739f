"""Reads `git status`, and describes the content of each path that it lists."""

import hashlib
import os
import stat
import time
from typing import Any, NamedTuple

from wf.host.git import try_git

STATUS_ARGS = (
    *("status", "--porcelain=v2", "-z", "--untracked-files=all", "--no-renames"),
    *("--ignore-submodules=none", "--branch", "--no-ahead-behind"),
)
# File times come from a coarse clock: a second write within the same tick would leave them unchanged.
_TICK_NS = 20_000_000
_WHOLE_SECONDS_TICK_NS = 2_000_000_000

Entry = dict[str, Any]


class Change(NamedTuple):
    """What status says about one path."""

    codes: bytes
    """Staged, then unstaged; `??` for an untracked path."""
    submodule: bytes = b"N..."
    worktree_mode: bytes = b""
    index_object: bytes = b""


class Status(NamedTuple):
    commit: str | None
    changes: dict[bytes, Change]
    staged: int
    unstaged: int
    untracked: int


class Stamp(NamedTuple):
    """The part of `lstat` that changes when a file does."""

    mode: int
    inode: int
    size: int
    modified_ns: int
    changed_ns: int


def parse_status(output: bytes) -> Status:
    commit = None
    changes: dict[bytes, Change] = {}
    staged = unstaged = untracked = 0
    for record in output.split(b"\0"):
        if record.startswith(b"# branch.oid "):
            commit = None if record.endswith(b"(initial)") else record.split()[2].decode()
        elif record.startswith(b"? "):
            untracked += 1
            path = record[2:].removesuffix(b"/")
            # A path removed from the index but kept on disk is listed twice.
            changes[path] = Change(changes[path].codes + b"??" if path in changes else b"??")
        elif record.startswith((b"1 ", b"u ")):
            merged = record.startswith(b"1 ")
            fields = record.split(b" ", 8 if merged else 10)
            staged += fields[1][:1] != b"."
            unstaged += fields[1][1:] != b"."
            changes[fields[-1]] = Change(fields[1], fields[2], fields[5 if merged else 6], fields[-2])
    return Status(commit, changes, staged, unstaged, untracked)


def incomplete(reason: str) -> Entry:
    return {"kind": "incomplete", "reason": reason}


class Contents:
    """Describes the changed paths of one checkout. A file is hashed again only when its stamp changes."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._prefix = os.fsencode(root) + b"/"
        self._blobs: dict[bytes, tuple[Stamp, str]] = {}

    def stamp(self, path: bytes) -> Stamp | None:
        """None if nothing is there; mode 0 if that cannot be told."""
        try:
            found = os.lstat(self._prefix + path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            return Stamp(0, 0, 0, 0, 0)
        return Stamp(found.st_mode, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)

    def describe(
        self, status: Status, stamps: dict[bytes, Stamp | None], object_format: str
    ) -> tuple[dict[bytes, Entry], bool]:
        """An entry for each path, and whether any file had to be read for it."""
        known = self._blobs
        files = {path: stamp for path, stamp in stamps.items() if stamp and stat.S_ISREG(stamp.mode)}
        blobs = {path: known[path][1] for path, stamp in files.items() if path in known and known[path][0] == stamp}
        unknown = [path for path in files if path not in blobs and os.access(self._prefix + path, os.R_OK)]
        began = time.time_ns()
        blobs |= self._hash(unknown)
        self._blobs = {path: (files[path], blob) for path, blob in blobs.items() if _is_settled(files[path], began)}
        entries = {
            path: self._entry(path, change, stamps[path], blobs.get(path), object_format)
            for path, change in status.changes.items()
        }
        return entries, bool(unknown)

    def _hash(self, paths: list[bytes]) -> dict[bytes, str]:
        blobs: dict[bytes, str] = {}
        while paths:
            done = try_git(self._root, "hash-object", "--stdin-paths", stdin=b"".join(map(_quoted_line, paths)))
            hashed = done.stdout.decode().split()
            blobs.update(zip(paths, hashed, strict=False))
            paths = paths[len(hashed) + 1 :]  # Git stops at a file that it cannot read.
        return blobs

    def _entry(self, path: bytes, change: Change, stamp: Stamp | None, blob: str | None, object_format: str) -> Entry:
        if stamp is None:
            return {"kind": "absent"}
        if stat.S_ISREG(stamp.mode):
            return (
                {"kind": "file", "mode": _file_mode(change, stamp), "blob": blob} if blob else incomplete("unreadable")
            )
        if stat.S_ISLNK(stamp.mode):
            return self._symlink(path, object_format)
        if stat.S_ISDIR(stamp.mode):
            return self._folder(path, change)
        return incomplete("special_file" if stamp.mode else "unreadable")

    def _symlink(self, path: bytes, object_format: str) -> Entry:
        try:
            target = os.readlink(self._prefix + path)
        except OSError:
            return incomplete("unreadable")
        blob = hashlib.new(object_format, b"blob %d\0%s" % (len(target), target), usedforsecurity=False)
        return {"kind": "symlink", "mode": "120000", "blob": blob.hexdigest()}

    def _folder(self, path: bytes, change: Change) -> Entry:
        """A submodule, an untracked repository, or a plain folder in the place of a deleted file."""
        folder = os.fsdecode(self._prefix + path)
        commit: str | None
        if change.submodule[2:] != b"..":
            return incomplete("dirty_submodule")
        if change.submodule == b"S..." and change.worktree_mode == b"160000":
            commit = change.index_object.decode()
        elif not os.path.lexists(os.path.join(folder, ".git")):
            return {"kind": "absent"}
        else:
            done = try_git(folder, *STATUS_ARGS)
            inner = parse_status(done.stdout)
            if inner.changes:
                return incomplete("dirty_submodule")
            commit = inner.commit
        return {"kind": "gitlink", "mode": "160000", "commit": commit} if commit else incomplete("unreadable")


def _file_mode(change: Change, stamp: Stamp) -> str:
    if change.worktree_mode in (b"100644", b"100755"):
        return change.worktree_mode.decode()  # Git's own answer honours core.fileMode.
    return "100755" if stamp.mode & stat.S_IXUSR else "100644"


def _is_settled(stamp: Stamp, now_ns: int) -> bool:
    tick = _TICK_NS if stamp.changed_ns % 1_000_000_000 else _WHOLE_SECONDS_TICK_NS
    return now_ns - stamp.changed_ns > tick


def _quoted_line(path: bytes) -> bytes:
    return b'"%s"\n' % path.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
