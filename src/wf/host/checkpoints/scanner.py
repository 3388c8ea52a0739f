"""Reads a checkout into a state.

Git says which files belong, and the files themselves say what they hold. While no stamp has changed, of a file, a
folder or one of git's own files, nothing has, and git is not asked at all. Otherwise it is asked, if that is
enough, only about the paths whose stamps have changed.
"""

import os
import stat
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from wf.errors import WfError
from wf.host.checkpoints import file_reader
from wf.host.checkpoints.commits import INTENDED, note_branch, operation_in_progress
from wf.host.checkpoints.file_reader import (
    CHANGED,
    MODE,
    SIZE,
    FileReader,
    Stamp,
    cause_of,
    git_mode,
    is_settled,
    stamps_of,
    unkept,
)
from wf.host.checkpoints.git_view import GitView, Index, Status
from wf.host.checkpoints.manifest import Description, Observation, incomplete, observed
from wf.host.checkpoints.object_store import EXECUTABLE, FILE, GITLINK, LINK, Entry, ObjectStore, Tree
from wf.host.checkpoints.places import Scan
from wf.host.git.commands import git, git_folders

_MOST_PATHS_ASKED = 50
_INCOMPLETE = {file_reader.SPECIAL: "special_file", file_reader.UNREADABLE: "unreadable"}


class CheckoutScanner:
    """Not to be used again once it has raised: it may then remember objects that were never stored."""

    def __init__(self, root: str, store: str, exempt_folders: Sequence[str], *, keeps: bool = True) -> None:
        self.root, self._store, self._exempt_folders = root, store, exempt_folders
        inside = (folder for folder in map(os.path.realpath, exempt_folders) if folder.startswith(f"{root}/"))
        self._exempt = [folder[len(root) + 1 :] for folder in inside]
        object_format = git(root, "rev-parse", "--show-object-format")
        self._objects = ObjectStore(store, object_format, f"{git_folders(root)[1]}/objects", keeps=keeps)
        self._git = GitView(root, store, self._objects, self._exempt)
        self._reader = FileReader(root, store, self._objects)
        self._files_tree, self._index_tree = Tree(self._objects), Tree(self._objects)
        self._latest: Scan | None = None
        self._stamps: dict[str, Stamp | None] = {}
        self._unsettled: list[str] = []
        """The paths whose stamps were too recent to rely on."""
        self._newest_clean_ns = 0
        self._settings_files: list[str] = []
        self._tracked: tuple[Index, list[str], set[str]] | None = None
        self._subfolders: dict[str, tuple[Stamp | None, list[str]]] = {}
        self._inner: dict[str, _InnerRepository] = {}
        self._blobs: dict[str, tuple[Entry, str]] = {}
        self._commit_tree = ("", "")
        self._unconverted: set[str] = set()
        """The paths that git has said it does not rewrite, under the attributes as they still are."""

    def scan(self) -> Scan:
        began = time.time_ns()
        stamps = stamps_of(self.root, self._stamps)
        is_quiet = not self._unsettled and stamps == self._stamps
        if (
            self._latest
            and is_quiet
            and all(each.entry() == self._latest.entries[p] for p, each in self._inner.items())
        ):
            return self._latest
        if not self._settings_files or any(stamps[file] != self._stamps[file] for file in self._settings_files):
            self._settings_files = self._git.settings_files()
        status, index = self._git.read(self._newest_clean_ns, self._narrowed(stamps))
        look = _Look(self.root, stamps)
        entries = self._entries(status, index, look, began)
        look.at([*self._settings_files, *self._git.control_files(status.branch)])
        look.at([path for path in status.ignored if path.endswith((".gitignore", ".gitattributes"))])
        self._look_at_folders({*status.ignored, *self._exempt, *self._inner}, look, began)
        state = self._state(status, index, entries)
        self._objects.flush()
        if self._latest and self._may_convert_otherwise(look.used):
            self._unconverted, self._blobs = set(), {}
        self._stamps = look.used
        lately = began - 3_000_000_000
        recent = (path for path, stamp in look.used.items() if stamp and stamp[CHANGED] > lately)
        self._unsettled = [path for path in recent if not is_settled(look.used[path], began)]
        self._latest = Scan(state, entries, self._observe(status, entries))
        return self._latest

    def _narrowed(self, stamps: Mapping[str, Stamp | None]) -> list[str]:
        """The files and folders outside which git's last answer holds. None of them, if it must be asked about all."""
        known = self._stamps
        paths = {*self._unsettled, *(path for path, stamp in stamps.items() if stamp != known[path])}
        if self._inner or len(paths) > _MOST_PATHS_ASKED or not all(map(_is_local, paths)):
            return []
        folders = tuple(f"{path}/" for path in paths)
        return [path for path in paths if not path.startswith(folders)]

    def _may_convert_otherwise(self, stamps: Mapping[str, Stamp | None]) -> bool:
        known = self._stamps
        rules = [*self._settings_files, *(path for path in stamps if path.endswith(".gitattributes"))]
        rules += [path for path in known.keys() - stamps.keys() if path.endswith(".gitattributes")]
        return any(stamps.get(path) != known.get(path) or path in self._unsettled for path in rules)

    def _rewritten(self, paths: Collection[str]) -> set[str]:
        unknown = {path for path in paths if path not in self._unconverted}
        rewritten = self._git.rewritten(unknown)
        self._unconverted |= unknown - rewritten
        return rewritten

    def _state(self, status: Status, index: Index, entries: Mapping[str, Entry]) -> dict[str, Any]:
        stages = index.stages
        if status.intended:
            intended = {f"0/{path}": f"{INTENDED}/{path}" for path in status.intended}
            stages = {intended.get(key, key): entry for key, entry in stages.items()}
        if self._objects.keeps and not (self._latest and (self._latest.state or {})["branch"] == status.branch):
            note_branch(self._store, self.root, status.branch)
        trees = {"index": self._index_tree.write(stages), "files": self._files_tree.write(entries)}
        state = {"head": status.commit, "branch": status.branch, **trees}
        return state | {"operation": pending} if (pending := operation_in_progress(self._git.own)) else state

    def _entries(self, status: Status, index: Index, look: "_Look", began: int) -> dict[str, Entry]:
        found = look.at([*self._tracked_paths(index), *status.listed])
        files = {path: stamp for path, stamp in found.items() if stamp and not stat.S_ISDIR(stamp[MODE])}
        if beyond := tuple(f"{path}/" for path in self._blocked_folders(status, look)):
            found = {path: stamp for path, stamp in found.items() if not path.startswith(beyond)}
            files = {path: stamp for path, stamp in files.items() if path in found}
        vouched = index.paths.keys() - status.listed.keys() - index.unchecked
        clean = {path: stamp for path, stamp in files.items() if path in vouched}
        self._newest_clean_ns = max((stamp[CHANGED] for stamp in clean.values()), default=0)
        if self._latest is None:
            self._borrow(clean, index, look)
        entries = self._reader.read(files, began)
        for path, stamp in clean.items():
            if stamp[SIZE] > file_reader.LARGEST_KEPT:  # Git knows it by more than its time, which each worktree sets.
                entries[path] = unkept(self._objects.format, file_reader.TOO_LARGE, git_mode(stamp), index.paths[path])
        is_sparse = bool(index.skipped) and os.path.exists(f"{self._git.own}/info/sparse-checkout")
        known, self._inner = self._inner, {}
        for path in found.keys() - files.keys():
            tracked = index.paths.get(path)
            pinned = tracked.id if tracked and tracked.mode == GITLINK else None
            if found[path] is None:
                if tracked and is_sparse and path in index.skipped and not pinned:
                    entries[path] = tracked  # Left out, not deleted.
            elif pinned or os.path.lexists(f"{self.root}/{path}/.git"):
                inner = known.get(path) or _InnerRepository(
                    f"{self.root}/{path}", self._store, self._exempt_folders, self._objects.format
                )
                self._inner[path], inner.pinned = inner, pinned
                entries[path] = inner.entry()
        return entries

    def _tracked_paths(self, index: Index) -> list[str]:
        if self._tracked is None or self._tracked[0] is not index:
            exempt = tuple(f"{folder}/" for folder in self._exempt)
            paths = [path for path in index.paths if not path.startswith(exempt)]
            self._tracked = (index, paths, _folders_of(paths))
        return self._tracked[1]

    def _blocked_folders(self, status: Status, look: "_Look") -> list[str]:
        """The folders of tracked files that have become links or files. What lies beyond is not in the checkout."""
        # Git also lists a file that HEAD has and the index no longer does.
        listed = _folders_of(path for path, mode in status.listed.items() if mode)
        folders = look.at(self._tracked[2] if self._tracked else ()) | look.at(listed)
        return [path for path, stamp in folders.items() if stamp and stamp[MODE] and not stat.S_ISDIR(stamp[MODE])]

    def _borrow(self, clean: Mapping[str, Stamp], index: Index, look: "_Look") -> None:
        """Spare reading and storing the files that are their blobs in the repository, byte for byte.

        Being clean does not prove that, since git compares a file after converting it. A conversion of line ends
        shows in the size, and any other in the attributes.
        """
        written = look.at([self._git.index_file])[self._git.index_file]
        sizes = self._objects.sizes({index.paths[path].id for path in clean})
        rewritten = self._rewritten(clean)
        for path, stamp in clean.items():
            entry, noted = index.paths[path], self._reader.readings.get(path)
            if entry.id not in sizes or (noted and noted.stamp == stamp):
                continue
            mode = LINK if stat.S_ISLNK(stamp[MODE]) else git_mode(stamp)
            is_same = (mode, stamp[SIZE]) == (entry.mode, sizes[entry.id]) and path not in rewritten
            # Git may overlook a change that keeps a file's size and time, but none is older than the index.
            is_sure = is_same and written is not None and stamp[CHANGED] <= written[CHANGED]
            self._reader.assume(path, stamp if is_sure else None, entry)

    def _look_at_folders(self, skipped: Collection[str], look: "_Look", began: int) -> None:
        """At each in which a new file would count, so also the empty ones."""
        known, self._subfolders = self._subfolders, {}
        level = ["."]
        while level:
            stamps, level = look.at(level), []
            for folder, stamp in stamps.items():
                listed = known.get(folder)
                if listed is None or listed[0] is None or listed[0] != stamp:
                    listed = (stamp if is_settled(stamp, began) else None, _subfolders(self.root, folder))
                self._subfolders[folder] = listed
                level += [each for each in listed[1] if each not in skipped]

    def _observe(self, status: Status, entries: Mapping[str, Entry]) -> Observation:
        if status.commit and self._commit_tree[0] != status.commit:
            self._commit_tree = (status.commit, self._git.tree_of(status.commit))
        self._hash_as_git_would({path: entries[path] for path in status.listed if path in entries})
        paths = {path: self._describe(path, entries.get(path), mode) for path, mode in status.listed.items()}
        for path, stamp in stamps_of(self.root, [path for path in self._reader.just_read if path in paths]).items():
            if stamp != self._stamps[path]:
                paths[path] = incomplete("changed_while_observing")
        tree = status.commit and self._commit_tree[1]
        return observed(self._objects.format, status.commit, tree, status.counts, paths)

    def _hash_as_git_would(self, entries: Mapping[str, Entry]) -> None:
        """A manifest has the ids of the files after git's conversions. Only a file that may have one is read for it."""
        self._blobs = {path: known for path, known in self._blobs.items() if entries.get(path) == known[0]}
        new = {path: entry for path, entry in entries.items() if path not in self._blobs}
        kept = [path for path, entry in new.items() if entry.mode in (FILE, EXECUTABLE)]
        converted = self._rewritten(kept).union(path for path in kept if self._reader.readings[path].has_crlf)
        large = [path for path, entry in new.items() if cause_of(entry) == file_reader.TOO_LARGE]
        blobs = {path: new[path].id for path in kept if path not in converted} | self._git.blobs([*converted, *large])
        self._blobs |= {path: (new[path], blob) for path, blob in blobs.items()}

    def _describe(self, path: str, entry: Entry | None, mode: str) -> Description:
        if entry is None:
            return {"kind": "absent"}
        if path in self._blobs:
            # Git's own answer honours core.fileMode.
            mode = mode if mode in (FILE, EXECUTABLE) else git_mode(self._stamps[path] or (0, 0, 0, 0, 0))
            return {"kind": "file", "mode": mode, "blob": self._blobs[path][1]}
        if entry.mode == LINK:
            return {"kind": "symlink", "mode": LINK, "blob": entry.id}
        if path in self._inner:
            return self._inner[path].description
        return incomplete(_INCOMPLETE.get(cause_of(entry) or "", "unreadable"))


class _Look:
    """The stamps that one scan relies on. None is taken twice."""

    def __init__(self, root: str, taken: dict[str, Stamp | None]) -> None:
        self._root, self._taken = root, dict(taken)
        self.used: dict[str, Stamp | None] = {}

    def at(self, paths: Collection[str]) -> dict[str, Stamp | None]:
        taken = self._taken
        if new := [path for path in paths if path not in taken]:
            taken |= stamps_of(self._root, new)
        stamps = {path: taken[path] for path in paths}
        self.used |= stamps
        return stamps


class _InnerRepository:
    """A submodule or a nested repository. It is read like any checkout, but only a digest is kept."""

    def __init__(self, root: str, store: str, exempt_folders: Sequence[str], object_format: str) -> None:
        self._root, self._store, self._exempt_folders, self._format = root, store, exempt_folders, object_format
        self._scanner: CheckoutScanner | None = None
        self.pinned: str | None = None
        """The commit that the outer index has for it."""
        self.description = incomplete("unreadable")

    def entry(self) -> Entry:
        scanner, self._scanner = self._scanner, None
        commit = self.pinned
        if os.path.lexists(f"{self._root}/.git"):
            commit = None
            with suppress(WfError, OSError):
                scanner = scanner or CheckoutScanner(self._root, self._store, self._exempt_folders, keeps=False)
                scan = scanner.scan()
                state, self._scanner = scan.state or {}, scanner
                self.description = incomplete("dirty_submodule") if scan.seen.manifest else _gitlink(state["head"])
                return unkept(self._format, file_reader.REPOSITORY, state["head"], state["index"], state["files"])
        # It is not checked out, or git cannot read it. Either way git shows none of the files in it.
        self.description = _gitlink(commit)
        stamps = sorted(file_reader.files_under(self._root, skipped=".git").items())
        return unkept(self._format, file_reader.REPOSITORY, stamps)


def _is_local(path: str) -> bool:
    """Whether a change to it bears only on what git says of that path. On macOS, git respells a name with accents."""
    return path.isascii() and path != "." and not path.startswith("/") and "/.git" not in f"/{path}"


def _folders_of(paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return folders


def _gitlink(commit: str | None) -> Description:
    return {"kind": "gitlink", "mode": GITLINK, "commit": commit} if commit else incomplete("unreadable")


def _subfolders(root: str, folder: str) -> list[str]:
    prefix = "" if folder == "." else f"{folder}/"
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError), os.scandir(f"{root}/{folder}") as children:
        return [prefix + each.name for each in children if each.is_dir(follow_symlinks=False) and each.name != ".git"]
    return []
