"""Locks for changing a repository, arranged so that the next caller can clear whatever a crash left."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from wf.errors import WfError
from wf.host.git.commands import git_folders, held_locks, read_line

_OUR_INDEX_LOCK = "held by wf"
_INDEX_PATIENCE_SECONDS = 2.0
# Git holds a ref's lock for an instant, never while it waits for a person.
_STALE_REF_LOCK_SECONDS = 1.0


def state_folder(repository: str) -> str:
    """Where wf keeps its notes on a repository's worktrees and merges."""
    return os.path.join(git_folders(repository)[1], "wf")


@contextmanager
def repository_lock(repository: str) -> Iterator[None]:
    """Take turns with every other thread and process of wf. An OSError inside becomes a WfError."""
    if not os.path.isfile(os.path.join(git_folders(repository)[1], "HEAD")):
        raise WfError("not_a_repository", f"there is no git repository at {repository}")
    try:
        folder = state_folder(repository)
        os.makedirs(folder, exist_ok=True)
        with open(os.path.join(folder, "lock"), "ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            token = held_locks.set((file.fileno(),))
            try:
                yield
            finally:
                held_locks.reset(token)
                fcntl.flock(file, fcntl.LOCK_UN)  # Closing is not enough: a background `git gc` may share the lock.
    except OSError as error:
        raise WfError("workspace_failed", f"cannot change the repository {repository}: {error}") from None


@contextmanager
def draft_index(checkout: str) -> Iterator[dict[str, str]]:
    """Lock the checkout's index, and yield the environment for git to work on a copy that replaces it on success.

    Left to itself git would take `index.lock`, and after a crash nothing would tell that lock from one held by the
    user's open commit editor. Ours says whose it is. Call with the repository lock held.
    """
    index = os.path.join(git_folders(checkout)[0], "index")
    draft, lock = f"{index}.wf-draft", f"{index}.lock"
    _remove(draft, f"{draft}.lock")
    _take_index_lock(checkout, lock)
    try:
        copy_index(checkout, draft)
        yield {"GIT_INDEX_FILE": draft}
        os.replace(draft, index)
    finally:
        _remove(draft, lock)


def copy_index(checkout: str, destination: str) -> None:
    # With its time, from which git knows which entries are too recent to trust.
    with suppress(FileNotFoundError):
        shutil.copy2(os.path.join(git_folders(checkout)[0], "index"), destination)


def crashed_in(checkout: str) -> bool:
    """Whether wf died inside `draft_index` here. Call with the repository lock held."""
    return read_line(os.path.join(git_folders(checkout)[0], "index.lock")) == _OUR_INDEX_LOCK


def clear_ref_locks(checkout: str, branch: str) -> None:
    """After a crash of ours, remove the locks that a killed git left on the branch and on HEAD."""
    own, shared = git_folders(checkout)
    for lock in (os.path.join(shared, "refs/heads", f"{branch}.lock"), os.path.join(own, "HEAD.lock")):
        with suppress(FileNotFoundError, NotADirectoryError):
            before = os.stat(lock)
            time.sleep(min(max(before.st_mtime + _STALE_REF_LOCK_SECONDS - time.time(), 0), _STALE_REF_LOCK_SECONDS))
            if os.stat(lock).st_mtime_ns == before.st_mtime_ns:
                os.unlink(lock)


def _take_index_lock(checkout: str, lock: str) -> None:
    deadline = time.monotonic() + _INDEX_PATIENCE_SECONDS
    while not crashed_in(checkout):
        try:
            _create_with_content(lock, _OUR_INDEX_LOCK)
        except FileExistsError:
            if time.monotonic() > deadline:
                message = f"another git command is at work in {checkout}; if none is, remove {lock}"
                raise WfError("git_busy", message) from None
            time.sleep(0.05)


def _create_with_content(path: str, content: str) -> None:
    source = f"{path}.wf"
    _remove(source)
    try:
        with open(source, "x") as file:
            file.write(content)
        os.link(source, path)  # Unlike creating and then writing, this cannot be cut in two.
    except PermissionError:  # The file system has no hard links.
        with open(path, "x") as file:
            file.write(content)
    finally:
        _remove(source)


def _remove(*paths: str) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            os.unlink(path)
