"""Puts back the protected files that a mechanism could not keep from changing.

What they held is stored where no agent reaches, and shared by all attempts that watch the same files. So an attempt
never takes another's tampering for the original, and what a killed attempt changed is undone when the next one starts.
"""

import errno
import fcntl
import hashlib
import marshal
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple, TypeAlias

from wf.host.files.writing import write_atomically
from wf.host.sandbox.agent_files import settings_in

# A mode, with a file's bytes, a link's target, a folder's entries, or a large file's time of change. None for nothing.
State: TypeAlias = "tuple[int, bytes | str | dict[str, State] | int] | None"
_LARGEST_KEPT = 4 << 20
_MOST_TOLD = 5
# Python's bytecode, Codex's own skills and Claude Code's marks on plugins. They are undone too, but are nobody's fault.
_MADE_BY_PROGRAMS = {"__pycache__", ".system", ".in_use", ".orphaned_at"}
# `git push -u` in a parallel step or in the user's terminal adds this. It runs nothing.
_TRACKING = re.compile(
    rb'^\[branch "[^"\\\n]*"\]\n(\t(remote = [\w-]+|merge = refs/[\w./-]+)\n)*(?=\[|\Z)', re.MULTILINE
)


class Undone(NamedTuple):
    path: str
    change: str
    """`created`, `changed` or `removed`."""
    outcome: str
    is_put_back: bool = True

    def __str__(self) -> str:
        return f"{self.path} was {self.change}, which needs `sandbox.filesystem.allowWrite`; {self.outcome}"


def in_brief(undone: Sequence[Undone]) -> list[str]:
    """A sentence each, for the first few."""
    rest = undone[_MOST_TOLD:]
    return [f"{each}." for each in undone[:_MOST_TOLD]] + ([f"{len(rest)} more files had changed."] if rest else [])


class Watch:
    def __init__(self, folder: str, subject: str, paths: Iterable[str]) -> None:
        """Watches with the same `subject`, such as a repository, share their record in `folder`."""
        self._folder = folder
        self._record = f"{folder}/{hashlib.sha256(os.fsencode(subject)).hexdigest()[:24]}.before"
        self.left_over: list[Undone] = []
        """What an attempt that was killed had changed."""
        with self._alone():
            self._users = os.open(f"{self._record}.users", os.O_RDWR | os.O_CREAT, 0o600)
            try:
                shared = self._recorded()
                if self._is_only_user():
                    self.left_over, shared = self._undo(shared), {}
                fcntl.flock(self._users, fcntl.LOCK_SH)
                self._before = {path: shared[path] if path in shared else _read(path) for path in paths}
                write_atomically(self._record, [marshal.dumps(shared | self._before)], 0o600)
            except BaseException:
                os.close(self._users)
                raise

    def close(self) -> list[Undone]:
        with self._alone():
            try:
                is_last = self._is_only_user()
                undone = self._undo(self._before)
                for path in (self._record, f"{self._record}.users") if is_last else ():
                    with suppress(FileNotFoundError):
                        os.unlink(path)
                return undone
            finally:
                os.close(self._users)

    def _recorded(self) -> dict[str, State]:
        try:
            with open(self._record, "rb") as file:
                return dict(marshal.load(file))
        except (FileNotFoundError, EOFError, ValueError):
            return {}

    def _is_only_user(self) -> bool:
        try:
            fcntl.flock(self._users, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    @contextmanager
    def _alone(self) -> Iterator[None]:
        descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def _undo(self, before: dict[str, State]) -> list[Undone]:
        undone: list[Undone] = []
        for path, state in sorted(before.items(), key=lambda item: item[0]):
            folder = os.path.dirname(path)
            if not os.path.isdir(folder):
                continue  # A worktree was removed, and git will look here no more.
            if os.path.realpath(folder) == folder:
                _open_up(folder)
                undone += self._restore(path, state, _read(path))
            elif _read(path) != state:
                # Writing through the link would change whatever it points at, with the user's rights.
                outcome = f"it was NOT put back, because {folder} now leads elsewhere"
                undone.append(Undone(path, "changed", outcome, is_put_back=False))
        return undone

    def _restore(self, path: str, before: State, now: State) -> Iterator[Undone]:
        if _essence(path, before) == _essence(path, now):
            return
        if before and now and isinstance(before[1], dict) and isinstance(now[1], dict):
            if before[0] != now[0]:
                with suppress(OSError):
                    os.chmod(path, stat.S_IMODE(before[0]))
                    now = _read(path)
                yield Undone(path, "changed", "it was put back")
            entries = now[1] if now and isinstance(now[1], dict) else {}
            for name in sorted({*before[1], *entries}):
                yield from self._restore(f"{path}/{name}", before[1].get(name), entries.get(name))
            return
        change = "created" if before is None else "removed" if now is None else "changed"
        if before and isinstance(before[1], int):
            yield Undone(path, change, "it was NOT put back, because it was too large to keep", is_put_back=False)
            return
        is_harmless = _is_made_by_a_program(path, before) and _is_made_by_a_program(path, now)
        try:
            outcome = "it was put back" + self._clear(path, now, keep=not is_harmless)
            _write(path, before)
        except OSError as error:
            yield Undone(path, change, f"it could NOT be put back: {error.strerror}", is_put_back=False)
        else:
            if not is_harmless:
                yield Undone(path, change, outcome)

    def _clear(self, path: str, now: State, *, keep: bool) -> str:
        """The change may have been the user's own, so a copy is kept."""
        if now is None:
            return ""
        # Renaming needs no rights within a folder, so what was made hard to delete is out of git's way all the same.
        os.rename(path, aside := f"{path}.{os.urandom(6).hex()}")
        with suppress(OSError):
            shutil.rmtree(aside) if stat.S_ISDIR(now[0]) else os.unlink(aside)
        with suppress(OSError):
            if keep:
                copy = f"{tempfile.mkdtemp(prefix='undone-', dir=self._folder)}/{os.path.basename(path)}"
                _write(copy, now)
                return f", and the changed one is kept as {copy}"
        return ""


def _open_up(folder: str) -> None:
    """Without its owner's rights to the folder, wf could neither see nor undo what was done there."""
    with suppress(OSError):
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            os.chmod(folder, os.stat(folder).st_mode | stat.S_IRWXU)


def _essence(path: str, state: State) -> State:
    if not (state and isinstance(state[1], bytes)):
        return state
    content = settings_in(path, _TRACKING.sub(b"", state[1]))
    return None if content is None else (state[0], content)


def _is_made_by_a_program(path: str, state: State) -> bool:
    """Or holds nothing else."""
    if state is None or _MADE_BY_PROGRAMS.intersection(path.split("/")):
        return True
    entries = state[1]
    return isinstance(entries, dict) and all(_is_made_by_a_program(f"{path}/{name}", entries[name]) for name in entries)


def _read(path: str) -> State:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    mode = status.st_mode
    with suppress(OSError, RecursionError):
        if stat.S_ISLNK(mode):
            return mode, os.readlink(path)
        if stat.S_ISDIR(mode):
            return mode, {name: _read(f"{path}/{name}") for name in os.listdir(path)}
        if status.st_size > _LARGEST_KEPT:
            return mode, status.st_ctime_ns
        if stat.S_ISREG(mode):
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                return mode, file.read()
    return mode, {} if stat.S_ISDIR(mode) else b""


def _write(path: str, state: State) -> None:
    if state is None:
        return
    mode, content = state
    if isinstance(content, int):
        raise OSError(errno.EFBIG, f"{path} was too large to keep")
    if isinstance(content, str):
        os.symlink(content, path)
    elif isinstance(content, dict):
        os.mkdir(path)
        for name, entry in content.items():
            _write(f"{path}/{name}", entry)
        os.chmod(path, stat.S_IMODE(mode))
    else:
        with open(path, "xb") as file:
            os.fchmod(file.fileno(), stat.S_IMODE(mode))
            file.write(content)
