"""Runs git, and finds repositories without running it."""

import os
import re
import select
import subprocess
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import IO

from wf.errors import WfError

# Git sets these for its hooks and aliases. They would redirect our commands, or change what a path means.
_SELECTORS = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_CEILING_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_DIR",
        "GIT_GLOB_PATHSPECS",
        "GIT_GRAFT_FILE",
        "GIT_ICASE_PATHSPECS",
        "GIT_IMPLICIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_LITERAL_PATHSPECS",
        "GIT_NAMESPACE",
        "GIT_NOGLOB_PATHSPECS",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_SHALLOW_FILE",
        "GIT_WORK_TREE",
    }
)
_SILENCE_LIMIT_MS = 60_000
_USAGE_ERROR = 129
_OLDEST_GIT = (2, 38)
"""The first with `merge-tree --write-tree`."""

held_locks: ContextVar[tuple[int, ...]] = ContextVar("held_locks", default=())
"""Descriptors that git inherits, so that a lock lasts as long as a git which outlives its killed caller."""


def git_environment() -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if name not in _SELECTORS}
    return env | {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}


def try_git(
    cwd: str, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None, stdout: IO[bytes] | None = None
) -> "subprocess.CompletedProcess[bytes]":
    """Run git and leave its exit status to the caller."""
    try:
        return subprocess.run(
            ["git", *args],
            cwd=cwd,
            env=git_environment() | dict(env or {}),
            input=stdin,
            stdout=stdout or subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=held_locks.get(),
        )
    except OSError as error:
        raise _cannot_start(cwd, error) from None


def git(
    cwd: str, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None, stdout: IO[bytes] | None = None
) -> str:
    """Git's output without its last newline. A failure is a WfError that carries git's message."""
    done = try_git(cwd, *args, stdin=stdin, env=env, stdout=stdout)
    if done.returncode != 0:
        raise failure(cwd, done)
    return os.fsdecode(done.stdout or b"").removesuffix("\n")


def git_paths(cwd: str, *args: str, env: Mapping[str, str] | None = None) -> list[str]:
    """The output of a command that was given `-z`."""
    return [path for path in git(cwd, *args, env=env).split("\0") if path]


def add_all(checkout: str, *options: str, env: Mapping[str, str]) -> None:
    """`git add --all`, also of the files outside a sparse checkout's cone."""
    # Git 2.39 crashes on `--intent-to-add` outside the cone unless the index is expanded first.
    git(checkout, "-c", "index.sparse=false", "add", "--sparse", "--all", *options, env=env)


def ask_git(cwd: str, *args: str) -> str | None:
    """Git's output, or None if it failed: for questions to which failure means no."""
    done = try_git(cwd, *args)
    return os.fsdecode(done.stdout).removesuffix("\n") if done.returncode == 0 else None


def read_git(cwd: str, args: Sequence[str], env: Mapping[str, str]) -> bytes:
    """A lean `git` for the command that runs before every node. It gives up on a git that hangs."""
    quiet = subprocess.DEVNULL
    try:
        process = subprocess.Popen(
            ["git", *args], bufsize=0, cwd=cwd, env=env, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet
        )
    except OSError as error:
        raise _cannot_start(cwd, error) from None
    with process:
        assert process.stdout is not None
        chunks, output = [], select.poll()
        output.register(process.stdout, select.POLLIN)
        while ready := output.poll(_SILENCE_LIMIT_MS):
            chunks.append(process.stdout.read(65536))
            if not chunks[-1]:
                break
        if not ready:
            process.kill()
            raise WfError("git_failed", f"git gave no answer for {_SILENCE_LIMIT_MS // 1000} s in {cwd}")
    if process.returncode != 0:
        done = try_git(cwd, *args, env=env)  # Again, this time keeping git's message.
        if done.returncode != 0:
            raise failure(cwd, done)
        return done.stdout
    return b"".join(chunks)


def version_error(cwd: str) -> WfError | None:
    """What to tell someone whose git is too old."""
    found = re.search(r"(\d+)\.(\d+)\S*", ask_git(cwd, "version") or "")
    if found is None or (int(found[1]), int(found[2])) >= _OLDEST_GIT:
        return None
    return WfError("git_too_old", f"wf needs git {_OLDEST_GIT[0]}.{_OLDEST_GIT[1]} or later, and this is {found[0]}")


def failure(cwd: str, done: "subprocess.CompletedProcess[bytes]") -> WfError:
    if done.returncode == _USAGE_ERROR and (too_old := version_error(cwd)):
        return too_old
    said = (done.stderr or done.stdout or b"").decode(errors="replace").strip() or f"exit status {done.returncode}"
    command = next(word for word in done.args[1:] if not word.startswith("-") and "=" not in word)
    return WfError("git_failed", f"git {command} failed in {cwd}: {said}")


def find_root(path: str) -> str | None:
    """The nearest folder with a `.git`, from the real path upwards. Raises OSError if that cannot be told."""
    folder = os.path.realpath(path, strict=True)
    while True:
        try:
            os.lstat(os.path.join(folder, ".git"))
        except FileNotFoundError:
            if folder == os.path.dirname(folder):
                return None
            folder = os.path.dirname(folder)
        else:
            return folder


def git_folders(root: str) -> tuple[str, str]:
    """A checkout's own git folder, and the one that all the repository's worktrees share."""
    own = os.path.join(root, ".git")
    if os.path.isfile(own):
        own = os.path.join(root, read_line(own).removeprefix("gitdir: "))
    elif not os.path.isdir(own):
        own = root  # A bare repository.
    return os.path.realpath(own), os.path.realpath(os.path.join(own, read_line(os.path.join(own, "commondir"))))


def registered_worktrees(repository: str) -> dict[str, str]:
    """The folder of each linked worktree, whoever made it, by git's entry for it."""
    folder = os.path.join(git_folders(repository)[1], "worktrees")
    entries = [os.path.join(folder, name) for name in os.listdir(folder)] if os.path.isdir(folder) else []
    links = {entry: read_line(os.path.join(entry, "gitdir")) for entry in entries}
    return {
        entry: os.path.dirname(os.path.normpath(os.path.join(entry, link))) for entry, link in links.items() if link
    }


def read_line(path: str) -> str:
    """The content of one of git's one-line files. Empty if it cannot be read."""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read().rstrip(b"\r\n"))
    except OSError:
        return ""


def commit_of(cwd: str, name: str) -> str | None:
    return ask_git(cwd, "rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}")


def is_ancestor(cwd: str, older: str, newer: str) -> bool:
    return ask_git(cwd, "merge-base", "--is-ancestor", older, newer) is not None


def _cannot_start(cwd: str, error: OSError) -> WfError:
    if not os.path.isdir(cwd):
        return WfError("git_failed", f"cannot run git in {cwd}: the folder does not exist")
    if isinstance(error, FileNotFoundError):
        return WfError("git_missing", "git is not installed, or is not on PATH")
    return WfError("git_failed", f"cannot run git in {cwd}: {error}")
