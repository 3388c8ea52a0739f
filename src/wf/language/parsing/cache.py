"""Keeps the parse of larger files, by content hash. Any trouble with the cache only costs a fresh parse."""

import hashlib
import marshal
import os
import sys
from contextlib import suppress

from wf.language.documents import Tree

SMALLEST_CACHED = 2048
MOST_ENTRIES = 512
# Raise the number whenever the same text would parse to a different tree.
_FORMAT = f"3 {sys.implementation.cache_tag} "
_CHECKSUM_BYTES = 32


def parse_cached(text: str, home: str | None) -> Tree:
    """Raises UnreadableError."""
    if home is None or len(text) < SMALLEST_CACHED:
        return _parse(text)
    path = os.path.join(home, "cache", "yaml", hashlib.sha256((_FORMAT + text).encode()).hexdigest())
    if (tree := _load(path)) is None:
        tree = _parse(text)
        with suppress(OSError):
            os.makedirs(home, mode=0o700, exist_ok=True)
            _store(path, tree)
    return tree


def _parse(text: str) -> Tree:
    from wf.language.parsing.size_check import refuse_oversized
    from wf.language.parsing.yaml_events import parse_yaml

    refuse_oversized(text)
    return parse_yaml(text)


def _load(path: str) -> Tree | None:
    try:
        with open(path, "rb") as file:
            checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    # marshal trusts its input, so a damaged entry must never reach it.
    return Tree(*marshal.loads(payload)) if hashlib.sha256(payload).digest() == checksum else None


def _store(path: str, tree: Tree) -> None:
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    payload = marshal.dumps(tuple(tree))
    partial = f"{path}.{os.urandom(6).hex()}"
    with open(partial, "wb") as file:
        file.write(hashlib.sha256(payload).digest() + payload)
    os.replace(partial, path)
    entries = list(os.scandir(folder))
    if len(entries) > MOST_ENTRIES:
        for entry in sorted(entries, key=lambda entry: entry.stat().st_mtime)[: MOST_ENTRIES // 2]:
            os.unlink(entry.path)
