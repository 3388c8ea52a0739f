"""Turns the files of a folder into git entries, byte for byte. A file is read again only when its stamp changes."""

import hashlib
import json
import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from wf.host.checkpoints.object_store import EXECUTABLE, FILE, GITLINK, LINK, Entry, ObjectStore, hash_object
from wf.host.files.writing import write_atomically

LARGEST_KEPT = 20 << 20

# What is not kept is entered as a gitlink, which needs no object. Its id begins with the cause.
TOO_LARGE, REPOSITORY, SPECIAL, UNREADABLE = "01", "02", "03", "04"
_CAUSES = {
    TOO_LARGE: f"is too large to keep (over {LARGEST_KEPT >> 20} MB)",
    REPOSITORY: "is a submodule or a repository of its own, whose files are not kept",
    SPECIAL: "is not a regular file",
    UNREADABLE: "could not be read",
}
# File times come from a coarse clock: a second write within the same tick would leave them unchanged.
_TICK_NS = 20_000_000
_WHOLE_SECONDS_TICK_NS = 2_000_000_000
_READS_WORTH_NOTING = 200

Stamp: TypeAlias = tuple[int, int, int, int, int]
"""The part of `lstat` that changes when a file does. A plain tuple, since thousands are made for each sample."""
MODE, INODE, SIZE, MODIFIED, CHANGED = range(5)
_UNKNOWN: Stamp = (0, 0, 0, 0, 0)


def stamps_of(root: str, paths: Iterable[str]) -> dict[str, Stamp | None]:
    """None where there is nothing. A path may also be absolute."""
    stamps: dict[str, Stamp | None] = {}
    folder, lstat = os.open(root, os.O_RDONLY | os.O_DIRECTORY), os.lstat
    try:
        for path in paths:
            try:
                found = lstat(path, dir_fd=folder)
                stamps[path] = (found.st_mode, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
            except (FileNotFoundError, NotADirectoryError):
                stamps[path] = None
            except OSError:
                stamps[path] = _UNKNOWN
    finally:
        os.close(folder)
    return stamps


def is_settled(stamp: Stamp | None, at_ns: int) -> bool:
    """Whether any change after that time is sure to change the stamp."""
    if stamp is None:
        return True
    return at_ns - stamp[CHANGED] > (_TICK_NS if stamp[CHANGED] % 1_000_000_000 else _WHOLE_SECONDS_TICK_NS)


def git_mode(stamp: Stamp) -> str:
    return EXECUTABLE if stamp[MODE] & stat.S_IXUSR else FILE


def unkept(object_format: str, cause: str, *facts: object) -> Entry:
    """An entry that changes when the facts do."""
    return Entry(GITLINK, cause + hash_object(object_format, b"blob", json.dumps(facts).encode())[2:])


def cause_of(entry: Entry | None) -> str | None:
    return entry.id[:2] if entry and entry.mode == GITLINK else None


def why_unkept(path: str, entry: Entry) -> str:
    return f"{path} {_CAUSES[entry.id[:2]]}"


def notes_folder(store: str, root: str) -> str:
    """For what the store knows of one folder on this machine. None of it is part of a checkpoint."""
    return f"{store}/places/{hashlib.sha256(os.fsencode(root)).hexdigest()[:16]}"


class Reading(NamedTuple):
    stamp: Stamp | None
    """None if it was too recent to rely on."""
    entry: Entry
    has_crlf: bool = False


class FileReader:
    def __init__(self, root: str, store: str, objects: ObjectStore) -> None:
        self._root, self._objects = root, objects
        self._notes = f"{notes_folder(store, root)}/readings.{objects.format}.json"
        self.readings = self._load() if objects.keeps else {}
        self.just_read: list[str] = []

    def assume(self, path: str, stamp: Stamp | None, entry: Entry) -> None:
        """The repository has this blob, and with that stamp the file is known to hold it."""
        self.readings[path] = Reading(stamp, entry)

    def read(self, stamps: Mapping[str, Stamp], stamped_at_ns: int) -> dict[str, Entry]:
        known, self.readings, self.just_read = self.readings, {}, []
        for path, stamp in stamps.items():
            reading = known.get(path)
            if reading is None or reading.stamp != stamp:
                self.just_read.append(path)
                if (found := self._read(path, stamp, reading and reading.entry.id)) is None:
                    continue
                reading = Reading(stamp if is_settled(stamp, stamped_at_ns) else None, *found)
            self.readings[path] = reading
        if len(self.just_read) >= _READS_WORTH_NOTING and self._objects.keeps:
            self._objects.flush()  # The notes promise that the objects are there.
            write_atomically(self._notes, [json.dumps(self.readings, separators=(",", ":")).encode()])
        return {path: reading.entry for path, reading in self.readings.items()}

    def _read(self, path: str, stamp: Stamp, stored: str | None) -> tuple[Entry, bool] | None:
        full = f"{self._root}/{path}"
        try:
            if stat.S_ISLNK(stamp[MODE]):
                mode, content = LINK, os.fsencode(os.readlink(full))
            elif not stat.S_ISREG(stamp[MODE]):
                return unkept(self._objects.format, SPECIAL if stamp[MODE] else UNREADABLE), False
            elif stamp[SIZE] > LARGEST_KEPT:
                return unkept(self._objects.format, TOO_LARGE, git_mode(stamp), stamp[SIZE], stamp[MODIFIED]), False
            else:
                # It may have become a link or a pipe since it was stamped.
                with open(os.open(full, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
                    mode, content = git_mode(stamp), file.readall() or b""
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            return unkept(self._objects.format, UNREADABLE, stamp[SIZE], stamp[MODIFIED]), False
        return Entry(mode, self._objects.add(b"blob", content, unless=stored)), b"\r\n" in content

    def _load(self) -> dict[str, Reading]:
        with suppress(OSError, ValueError), open(self._notes, "rb") as file:
            noted = json.load(file).items()
            return {path: Reading(stamp and tuple(stamp), Entry(*entry), crlf) for path, (stamp, entry, crlf) in noted}
        return {}


def files_under(root: str, skipped: str | None = None) -> dict[str, Stamp]:
    """All but folders, and nothing beyond a link or under the path `skipped`."""
    paths, folders = [], [""]
    while folders:
        folder = folders.pop()
        try:
            with os.scandir(f"{root}/{folder}") as children:
                for child in children:
                    if (path := folder + child.name) == skipped:
                        continue
                    if child.is_dir(follow_symlinks=False):
                        folders.append(f"{path}/")
                    else:
                        paths.append(path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except PermissionError:
            if not folder:
                raise
            paths.append(folder[:-1])
    return {path: stamp for path, stamp in stamps_of(root, paths).items() if stamp} if paths else {}
