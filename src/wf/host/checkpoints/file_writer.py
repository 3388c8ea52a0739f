"""Puts files back in a folder, never through a link, having first saved what was there."""

import filecmp
import itertools
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress

from wf.host.checkpoints.file_reader import files_under
from wf.host.checkpoints.object_store import EXECUTABLE, LINK

# Always the same name, so that a repeat clears away what a kill left.
_DRAFT = ".wf-restoring"


def in_the_way(root: str, path: str) -> list[str]:
    """The other files that must go before there can be one at `path`."""
    for folder in _folders_above(path):
        if (mode := _mode_of(f"{root}/{folder}")) is None:
            return []
        if not stat.S_ISDIR(mode):
            return [folder]
    if stat.S_ISDIR(_mode_of(f"{root}/{path}") or 0):
        return [f"{path}/{inner}" for inner in files_under(f"{root}/{path}")]
    return []


class FileWriter:
    def __init__(self, root: str, save_to: str | None, working_folder: str) -> None:
        self._root, self._save_to, self._working_folder = root, save_to, working_folder

    def delete(self, path: str) -> None:
        """As git does, also the folders that this leaves empty."""
        if in_the_way(self._root, path):
            return
        self._remove(path)
        with suppress(OSError):
            for folder in reversed(list(_folders_above(path))):
                if f"{self._root}/{folder}" == self._working_folder:
                    break
                os.rmdir(f"{self._root}/{folder}")

    def write(self, path: str, mode: str, content: bytes) -> None:
        for other in in_the_way(self._root, path):
            self._remove(other)
        full = f"{self._root}/{path}"
        before = _mode_of(full) or 0
        if stat.S_ISDIR(before):
            for folder, _, _ in os.walk(full, topdown=False):
                os.rmdir(folder)
        self._save(path)
        draft = _draft_beside(full)
        if mode == LINK:
            os.symlink(content, os.fsencode(draft))
        else:
            # Git's modes say only whether a file runs. Who may read it stays as it is.
            access = before & 0o666 if stat.S_ISREG(before) else 0o666
            access |= (access & 0o444) >> 2 | stat.S_IXUSR if mode == EXECUTABLE else 0
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, access), "wb") as file:
                if stat.S_ISREG(before):
                    os.fchmod(file.fileno(), access)
                file.write(content)
        os.replace(draft, full)

    def _remove(self, path: str) -> None:
        self._save(path)
        with suppress(FileNotFoundError):
            os.unlink(f"{self._root}/{path}")

    def _save(self, path: str) -> None:
        source = f"{self._root}/{path}"
        mode = _mode_of(source) or 0
        if self._save_to is None or not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
            return
        os.makedirs(self._save_to, mode=0o700, exist_ok=True)
        # A file that has changed again since an interrupted restore saved it gets a second copy.
        for folder in itertools.chain([self._save_to], (f"{self._save_to}/.wf-copy-{n}" for n in itertools.count(2))):
            copy = f"{folder}/{path}"
            if in_the_way(folder, path):
                continue
            if not os.path.lexists(copy):
                draft = _draft_beside(copy)
                shutil.copy2(source, draft, follow_symlinks=False)
                os.replace(draft, copy)
                return
            if _are_alike(source, copy):
                return


def _are_alike(one: str, other: str) -> bool:
    if _mode_of(one) != _mode_of(other):
        return False
    return os.readlink(one) == os.readlink(other) if os.path.islink(one) else filecmp.cmp(one, other, shallow=False)


def _draft_beside(path: str) -> str:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = os.path.join(os.path.dirname(path), _DRAFT)
    with suppress(FileNotFoundError):
        os.unlink(draft)
    return draft


def _folders_above(path: str) -> Iterator[str]:
    return itertools.accumulate(path.split("/")[:-1], "{}/{}".format)


def _mode_of(path: str) -> int | None:
    try:
        return os.lstat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
