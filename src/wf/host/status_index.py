"""Keeps `git status` quick without writing to the repository.

Git reads the whole of every file whose time is not settled in the index, which in a new clone or worktree is all of
them, and ordinarily saves what it learns. We may not save it there, so it goes into a private copy of the index. The
copy is a nameless file, which no crash can leave behind, and is dropped as soon as the real index changes.
"""

import os
import sys
import time
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

from wf.host.git import git_folders, read_git

# Copying costs about as much as one read, so an index that keeps changing is never copied.
_READS_BEFORE_COPYING = 3
# Git compares whole seconds: a file's time settles only in an index written in a later one.
_RENEWAL_SECONDS = 0.5
_GITLINK_MODE = (0o160000).to_bytes(4)
_WRITE_ONLY_THE_INDEX = ("-c", "core.hooksPath=/dev/null", "-c", "core.splitIndex=false")

_Version = tuple[int, int, int, int]


def read_status(root: str, args: Sequence[str], env: Mapping[str, str]) -> bytes:
    """The output of a status command. `env` must turn git's optional locks off."""
    index = os.path.join(git_folders(root)[0], "index")
    if sys.platform == "linux" and (version := _version_of(index)):
        with suppress(OSError):
            output = _copy_of(index, version).read_status(root, args, env)
            if _version_of(index) == version:
                return output
    return read_git(root, args, env)


class _NamelessFile:
    def __init__(self, path: str) -> None:
        folder = os.path.realpath("/proc/self/fd", strict=True)
        descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        self.path = f"{folder}/{descriptor}"


class _Copy:
    """The private copy of one version of an index. Threads that renew it together each make a valid one."""

    def __init__(self, index: str) -> None:
        self._index = index
        self._reads = 0
        self._renew_at = 0.0
        self._file: _NamelessFile | None = None

    def read_status(self, root: str, args: Sequence[str], env: Mapping[str, str]) -> bytes:
        self._reads += 1
        if self._reads >= _READS_BEFORE_COPYING and time.monotonic() >= self._renew_at:
            if self._file or _can_be_copied(self._index):
                self._renew_at = time.monotonic() + _RENEWAL_SECONDS
                return self._read_and_renew(root, args, env)
            self._renew_at = float("inf")
        file = self._file  # Held here, so that it stays open while git reads it.
        return read_git(root, args, {**env, "GIT_INDEX_FILE": file.path} if file else env)

    def _read_and_renew(self, root: str, args: Sequence[str], env: Mapping[str, str]) -> bytes:
        import shutil
        import tempfile

        file = self._file
        with tempfile.TemporaryDirectory(prefix="wf-index-") as scratch:
            # With its time, from which git knows which entries are too recent to trust.
            draft = shutil.copy2(file.path if file else self._index, f"{scratch}/index")
            writable = {**env, "GIT_INDEX_FILE": draft, "GIT_OPTIONAL_LOCKS": "1"}
            output = read_git(root, [*_WRITE_ONLY_THE_INDEX, *args], writable)
            self._file = _NamelessFile(draft)
        return output


@lru_cache(maxsize=32)
def _copy_of(index: str, version: _Version) -> _Copy:
    return _Copy(index)


def _version_of(index: str) -> _Version | None:
    try:
        found = os.stat(index)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _can_be_copied(index: str) -> bool:
    """Not if there may be a submodule, whose own index git would write as well. A split index could hide one."""
    if any(name.startswith("sharedindex.") for name in os.listdir(os.path.dirname(index))):
        return False
    with open(index, "rb") as file:
        return _GITLINK_MODE not in file.read()
