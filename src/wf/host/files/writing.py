"""Writes a file so that a reader sees all of it or none, and keeps to a folder in which others can plant links."""

import os
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

_FOLDER = os.O_RDONLY | os.O_DIRECTORY


def write_atomically(path: str, chunks: Iterable[bytes], mode: int = 0o666) -> int:
    """Create the file and its folder, replacing any earlier file. Returns the size."""
    try:
        draft = _open_draft(os.path.dirname(path), mode, None)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        draft = _open_draft(os.path.dirname(path), mode, None)
    return _finish(*draft, path, chunks, None)


def write_beneath(root: str, relative: str, chunks: Iterable[bytes]) -> int:
    """The same, for a file of wf's under a folder that agents write in. A link on the way is replaced."""
    with folder_beneath(root, os.path.dirname(relative), create=True) as folder:
        return _finish(*_open_draft("", 0o666, folder), os.path.basename(relative), chunks, folder)


def open_beneath(root: str, relative: str) -> BinaryIO:
    """Raises OSError unless it is a regular file, with no link between it and the root."""
    with folder_beneath(root, os.path.dirname(relative)) as folder:
        descriptor = os.open(os.path.basename(relative), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise FileNotFoundError(f"{root}/{relative} is not a regular file")
    return open(descriptor, "rb")


@contextmanager
def folder_beneath(root: str, relative: str, create: bool = False) -> Iterator[int]:
    """A descriptor of the folder, reached through no link. Raises OSError."""
    if create:
        os.makedirs(root, exist_ok=True)
    folder = os.open(root, _FOLDER)
    try:
        for name in filter(None, relative.split("/")):
            if create:
                _make_folder(name, folder)
            above, folder = folder, os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=folder)
            os.close(above)
        yield folder
    finally:
        os.close(folder)


def _make_folder(name: str, parent: int) -> None:
    with suppress(FileNotFoundError):
        if stat.S_ISLNK(os.lstat(name, dir_fd=parent).st_mode):
            os.unlink(name, dir_fd=parent)
    with suppress(FileExistsError):
        os.mkdir(name, dir_fd=parent)


def _open_draft(folder: str, mode: int, dir_fd: int | None) -> tuple[str, int]:
    draft = os.path.join(folder, f".draft-{os.getpid()}-{threading.get_ident()}")
    # O_NONBLOCK, or a named pipe in its place would hold wf for ever.
    return draft, os.open(
        draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW | os.O_NONBLOCK, mode, dir_fd=dir_fd
    )


def _finish(draft: str, descriptor: int, path: str, chunks: Iterable[bytes], dir_fd: int | None) -> int:
    try:
        with open(descriptor, "wb") as file:
            size = sum(map(file.write, chunks))
        os.replace(draft, path, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft, dir_fd=dir_fd)
        raise
    return size
