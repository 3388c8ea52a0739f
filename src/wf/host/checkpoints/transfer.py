"""Moves the objects of a run's checkpoints between machines, through the file store. Everything here blocks.

A *parcel* is one file there: a line that names the parcels it builds on, then a git pack of the objects that those
lack. So one hash stands for all that was sent before it, and nothing is sent or fetched twice.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from wf.host.checkpoints.object_store import Entry, ObjectStore, lines
from wf.host.files.blobs import Blobs
from wf.host.files.folders import private_folder
from wf.host.files.writing import write_atomically
from wf.host.git.commands import failure, git, git_folders, try_git

_MOST_UNPACKED = 100
"""Git slows down with many packs, and a loose object takes a whole block of the disk."""
_SETTINGS = ("core.splitIndex", "core.sparseCheckout", "index.sparse", "core.fsmonitor", "core.safecrlf")
_PLAIN_INDEX = [word for setting in _SETTINGS for word in ("-c", f"{setting}=false")]

Changes = Mapping[str, Entry | None]
"""By path. None stands for a deleted file."""


class Depot:
    """A run's checkpoint store on this machine, seen together with a repository that has the commits it leans on."""

    def __init__(self, blobs: Blobs, store: str, repository: str, object_format: str) -> None:
        self.blobs, self.store, self.repository = blobs, store, repository
        self.objects = ObjectStore(store, object_format, f"{git_folders(repository)[1]}/objects")

    def send(self, wanted: Iterable[str], known: Iterable[str], after: Iterable[str | None]) -> str | None:
        """The parcel that has the `wanted` commits and trees, given that those in `after` have the `known` ones."""
        earlier, pack = list(dict.fromkeys(filter(None, after))), self._pack(wanted, known)
        if _count(pack) == 0 and len(earlier) < 2:
            return earlier[0] if earlier else None
        parcel = self.blobs.put_bytes(" ".join(earlier).encode() + b"\n" + pack)
        self._unpack(pack)  # The checkout that they came from may be gone before the store is.
        write_atomically(self._receipt(parcel), [])
        return parcel

    def receive(self, parcel: str | None) -> None:
        """With all that it builds on."""
        due, received = [parcel] if parcel else [], set[str]()
        while due:
            if (each := due.pop()) not in received and not os.path.exists(self._receipt(each)):
                earlier, _, pack = self.blobs.get_bytes(each).partition(b"\n")
                self._unpack(pack)
                received.add(each)
                due += earlier.decode().split()
        for each in received:  # Only now, since a receipt vouches for the earlier parcels too.
            write_atomically(self._receipt(each), [])

    def hand_over(self, wanted: Iterable[str], known: Iterable[str]) -> None:
        """Put commits and trees into the repository, which has the `known` ones."""
        if _count(pack := self._pack(wanted, known)):
            git(self.repository, "index-pack", "--stdin", stdin=pack)

    def git(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        """In the repository, with the store's objects in sight. New objects go to the store."""
        env = {**self.objects.catching_writes(), **(env or {})}
        done = try_git(self.repository, *args, stdin=stdin, env=env)
        if done.returncode != 0:
            raise failure(self.repository, done)
        return done.stdout

    def tree_of(self, commit: str) -> str:
        return self.git("rev-parse", f"{commit}^{{tree}}").decode().strip()

    def changes(self, old: str, new: str) -> dict[str, Entry | None]:
        """What the tree `new` has at each path where it differs from `old`."""
        return self.objects.differences([(old, new)])[0]

    def with_changes(self, tree: str, changes: Changes) -> str:
        """Where a file and a folder claim one name, the change wins."""
        gone = Entry("0", "0" * len(tree))
        records = "".join(f"{' '.join(entry or gone)}\t{path}\0" for path, entry in changes.items())
        return self._edited(tree, ("--index-info",), records, {}) if changes else tree

    def with_added(self, tree: str, folder: str, paths: Iterable[str]) -> str:
        """With these files of `folder` as `git add` would store them, line ends and filters applied."""
        records = "".join(f"{path}\0" for path in paths)
        env = {"GIT_DIR": git_folders(self.repository)[0], "GIT_WORK_TREE": folder}
        return self._edited(tree, ("--add", "--stdin"), records, env) if records else tree

    def _edited(self, tree: str, options: Iterable[str], records: str, env: Mapping[str, str]) -> str:
        with private_folder("tree-") as scratch:
            env = {**env, "GIT_INDEX_FILE": f"{scratch}/index"}
            self.git(*_PLAIN_INDEX, "read-tree", tree, env=env)
            update = ("-C", env.get("GIT_WORK_TREE", "."), *_PLAIN_INDEX, "update-index", "--replace", "-z", *options)
            self.git(*update, stdin=os.fsencode(records), env=env)
            return self.git(*_PLAIN_INDEX, "write-tree", env=env).decode().strip()

    def _pack(self, wanted: Iterable[str], known: Iterable[str]) -> bytes:
        # Git leaves out the files of a known commit only if it is the parent of a wanted one, unless told its tree.
        left_out = (name for each in known for name in (f"^{each}", f"^{each}^{{tree}}"))
        options = ("--quiet", "--revs", "--stdout", "--no-use-bitmap-index")
        return self.git("pack-objects", *options, stdin=lines([*wanted, *left_out]))

    def _unpack(self, pack: bytes) -> None:
        command = ("index-pack", "--stdin") if _count(pack) > _MOST_UNPACKED else ("unpack-objects", "-q")
        self.objects.git(*command, stdin=pack, borrowing=False)

    def _receipt(self, parcel: str) -> str:
        return f"{self.store}/parcels/{parcel}"


def _count(pack: bytes) -> int:
    return int.from_bytes(pack[8:12])
