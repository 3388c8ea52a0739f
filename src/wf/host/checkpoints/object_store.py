"""The git objects of a run's checkpoints: a bare repository for each object format, under one folder.

Objects are only ever added, each whole or not at all, so any number of processes may share a store with no lock. It
holds every tree. A blob that the user's repository already had is borrowed from there.
"""

import hashlib
import io
import os
import re
import shutil
import struct
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import IO, NamedTuple

from wf.errors import RefusedError
from wf.host.files.writing import write_atomically
from wf.host.git.commands import failure, try_git

FILE, EXECUTABLE, LINK, GITLINK = "100644", "100755", "120000", "160000"
FORMATS = ("sha1", "sha256")

_PACK_TYPES = {b"tree": 2, b"blob": 3}
# A loose object takes a whole block of the disk, and a pack takes two processes to write.
_MOST_LOOSE_OBJECTS = 100
_MOST_PENDING_BYTES = 32 << 20
_OWN_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_DIFF_RECORD = re.compile(rb"\w+ \w+\n|:\d+ (\d+) \w+ (\w+) \w\0([^\0]+)\0")


class Entry(NamedTuple):
    mode: str
    id: str


def format_of(object_id: str) -> str:
    return "sha256" if len(object_id) == 64 else "sha1"


def hash_object(object_format: str, kind: bytes, content: bytes) -> str:
    digest = hashlib.new(object_format, b"%s %d\0" % (kind, len(content)), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()


class ObjectStore:
    def __init__(self, store: str, object_format: str, borrows_from: str | None = None, *, keeps: bool = True) -> None:
        """Unless it `keeps` them, objects are only hashed."""
        self.format, self.keeps = object_format, keeps
        self.empty_tree = hash_object(object_format, b"tree", b"")
        self._store = store
        self._folder = os.path.join(store, object_format)
        self._alternate = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": _quoted(borrows_from)} if borrows_from else {}
        self._pending: dict[str, tuple[bytes, bytes]] = {}
        self._pending_bytes = 0

    def add(self, kind: bytes, content: bytes, unless: str | None = None) -> str:
        """The object's id. It is stored by the next `flush`, `unless` it has that id."""
        object_id = hash_object(self.format, kind, content)
        if self.keeps and object_id != unless:
            self._pending[object_id] = (kind, content)
            self._pending_bytes += len(content)
            if self._pending_bytes > _MOST_PENDING_BYTES:
                self.flush()
        return object_id

    def flush(self) -> None:
        pending, self._pending, self._pending_bytes = self._pending, {}, 0
        if len(pending) > _MOST_LOOSE_OBJECTS:
            pending = {each: pending[each] for each in self.missing(pending, borrowing=False)}
        if len(pending) > _MOST_LOOSE_OBJECTS:
            self.git("index-pack", "--stdin", stdin=self._pack(pending.values()), borrowing=False)
        elif pending:
            self.create()
            for object_id, (kind, content) in pending.items():
                path = f"{self._folder}/objects/{object_id[:2]}/{object_id[2:]}"
                if not os.access(path, os.F_OK):
                    write_atomically(path, [zlib.compress(b"%s %d\0%s" % (kind, len(content), content), 1)])

    def missing(self, ids: Collection[str], *, borrowing: bool = True) -> list[str]:
        sizes = self.sizes(ids, borrowing=borrowing)
        return [each for each in ids if each not in sizes]

    def sizes(self, ids: Collection[str], *, borrowing: bool = True) -> dict[str, int]:
        """Of those that exist."""
        if not ids:
            return {}
        check = "--batch-check=%(objectname) %(objectsize)"
        words = self.git("cat-file", "--buffer", check, stdin=lines(ids), borrowing=borrowing).decode().split()
        return {each: int(size) for each, size in zip(words[::2], words[1::2], strict=True) if size.isdigit()}

    def contents(self, ids: Sequence[str]) -> Iterator[bytes]:
        """One at a time, in order. All must exist."""
        import tempfile

        self.create()
        with tempfile.TemporaryFile(dir=self._store) as spool:
            self.git("cat-file", "--buffer", "--batch", stdin=lines(ids), stdout=spool)
            spool.seek(0)
            for _ in ids:
                yield spool.read(int(spool.readline().split()[2]))
                spool.read(1)

    def differences(self, pairs: Sequence[tuple[str, str]]) -> list[dict[str, Entry | None]]:
        """For each pair of trees, what the second has at each path where they differ."""
        asked = [pair for pair in dict.fromkeys(pairs) if pair[0] != pair[1]]
        found: list[dict[str, Entry | None]] = []
        if asked:
            options = ("--stdin", "-r", "-z", "--no-renames", "--ignore-submodules=none")
            for record in _DIFF_RECORD.finditer(self.git("diff-tree", *options, stdin=lines(map(" ".join, asked)))):
                mode, object_id, path = record.groups()
                if path is None:
                    found.append({})
                else:
                    found[-1][os.fsdecode(path)] = Entry(mode.decode(), object_id.decode()) if int(mode) else None
        if len(found) != len(asked):
            raise RefusedError("checkpoint_missing", f"a checkpoint of the run's files is no longer in {self._store}")
        by_pair = dict(zip(asked, found, strict=True))
        return [by_pair.get(pair, {}) for pair in pairs]

    def listing(self, tree: str) -> dict[str, Entry]:
        return {path: entry for path, entry in self.differences([(self.empty_tree, tree)])[0].items() if entry}

    def look_up(self, trees: Mapping[str, str]) -> dict[str, Entry | None]:
        """What each path is in its own tree. Going from tree to tree lists the files that they share only once."""
        paths: dict[str, list[str]] = {}
        for path, tree in trees.items():
            paths.setdefault(tree, []).append(path)
        steps = list(zip([self.empty_tree, *paths], paths, strict=False))
        entries: dict[str, Entry | None] = {}
        found: dict[str, Entry | None] = {}
        for tree, difference in zip(paths, self.differences(steps), strict=True):
            entries |= difference
            found |= {path: entries.get(path) for path in paths[tree]}
        return found

    def git(self, *args: str, stdin: bytes = b"", stdout: IO[bytes] | None = None, borrowing: bool = True) -> bytes:
        self.create()
        env = {"GIT_DIR": ".", **_OWN_SETTINGS, **(self._alternate if borrowing else {})}
        done = try_git(self._folder, *args, stdin=stdin, env=env, stdout=stdout)
        if done.returncode != 0:
            raise failure(self._folder, done)
        return done.stdout

    def catching_writes(self) -> dict[str, str]:
        """The environment in which a git in the user's repository puts any object that it makes here."""
        self.create()
        return {"GIT_OBJECT_DIRECTORY": f"{self._folder}/objects", **self._alternate}

    def create(self) -> None:
        if os.access(f"{self._folder}/HEAD", os.F_OK):
            return
        os.makedirs(self._store, mode=0o700, exist_ok=True)  # It holds copies of files that may be private.
        for name in ("objects", "refs"):
            os.makedirs(f"{self._folder}/{name}", exist_ok=True)
        config = f"[core]\nrepositoryformatversion = 1\nbare = true\n[extensions]\nobjectformat = {self.format}\n"
        write_atomically(f"{self._folder}/config", [config.encode()])
        write_atomically(f"{self._folder}/HEAD", [b"ref: refs/heads/none\n"])

    def _pack(self, objects: Collection[tuple[bytes, bytes]]) -> bytes:
        pack = io.BytesIO()
        pack.write(struct.pack(">4sII", b"PACK", 2, len(objects)))
        for kind, content in objects:
            header, rest = bytearray([_PACK_TYPES[kind] << 4 | len(content) & 0xF]), len(content) >> 4
            while rest:
                header[-1] |= 0x80
                header.append(rest & 0x7F)
                rest >>= 7
            pack.write(header + zlib.compress(content, 1))
        pack.write(hashlib.new(self.format, pack.getvalue(), usedforsecurity=False).digest())
        return pack.getvalue()


class Tree:
    """A git tree that is written again and again, each time only along the paths that have changed."""

    def __init__(self, objects: ObjectStore) -> None:
        self._objects = objects
        self._entries: Mapping[str, Entry] = {}
        self._rows: dict[bytes, dict[bytes, bytes]] = {}
        """By folder, then by what git sorts on: the name, and after a folder's a slash."""
        self._id = objects.empty_tree

    def write(self, entries: Mapping[str, Entry]) -> str:
        """The id of the tree with these entries, which the caller must not change afterwards."""
        before, self._entries = self._entries, entries
        changed = [path for path, entry in entries.items() if before.get(path) != entry]
        stale: set[bytes] = set()
        for path in (*changed, *(before.keys() - entries.keys())):
            folder, _, name = os.fsencode(path).rpartition(b"/")
            self._set(folder, name, entries.get(path))
            while folder not in stale:
                stale.add(folder)
                folder = folder.rpartition(b"/")[0]
        for folder in sorted(stale, key=len, reverse=True):
            rows = self._rows.get(folder, {})
            content = b"".join(map(rows.__getitem__, sorted(rows)))
            self._id = self._objects.add(b"tree", content, unless=self._objects.empty_tree)
            if folder:
                parent, _, name = folder.rpartition(b"/")
                self._set(parent, name + b"/", Entry("40000", self._id) if rows else None)
        return self._id

    def _set(self, folder: bytes, key: bytes, entry: Entry | None) -> None:
        rows = self._rows.setdefault(folder, {})
        if entry:
            rows[key] = b"%s %s\0%s" % (entry.mode.encode(), key.removesuffix(b"/"), bytes.fromhex(entry.id))
        else:
            rows.pop(key, None)


def copy_objects(source: str, target: str) -> None:
    for object_format in FORMATS:
        for folder, _, names in os.walk(os.path.join(source, object_format, "objects")):
            ObjectStore(target, object_format).create()
            destination = os.path.join(target, os.path.relpath(folder, source))
            os.makedirs(destination, exist_ok=True)
            # Git finds a pack by its index, which therefore comes last.
            for name in sorted(names, key=lambda name: name.endswith(".idx")):
                if not name.startswith((".", "tmp_")):
                    _link_or_copy(os.path.join(folder, name), os.path.join(destination, name))


def lines(items: Iterable[str]) -> bytes:
    return "".join(f"{item}\n" for item in items).encode()


def _link_or_copy(source: str, target: str) -> None:
    try:
        with suppress(FileExistsError):
            os.link(source, target)
    except OSError:
        draft = os.path.join(os.path.dirname(target), f".draft-{os.getpid()}")
        shutil.copyfile(source, draft)
        os.replace(draft, target)


def _quoted(path: str) -> str:
    """Unquoted, a colon would end the path."""
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'
