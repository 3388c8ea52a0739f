"""Writes a file so that a reader sees all of it or none."""

import os
import threading
from collections.abc import Iterable
from contextlib import suppress


def write_atomically(path: str, chunks: Iterable[bytes], mode: int = 0o666) -> int:
    """Create the file and its folder, replacing any earlier file. Returns the size."""
    folder = os.path.dirname(path)
    draft = os.path.join(folder, f".draft-{os.getpid()}-{threading.get_ident()}")
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
    try:
        descriptor = os.open(draft, flags, mode)
    except FileNotFoundError:
        os.makedirs(folder, exist_ok=True)
        descriptor = os.open(draft, flags, mode)
    try:
        with open(descriptor, "wb") as file:
            size = sum(map(file.write, chunks))
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
    return size
