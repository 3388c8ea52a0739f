"""Checkpoints of the checkout that a run works in. Taking one writes nothing to the repository.

Beside `files`, a checkout's state has `head`, `branch`, `index` (a tree with a folder for each stage) and, during a
merge or the like, `operation`.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from wf.host.checkpoints.commits import require_commits, restoring_commits
from wf.host.checkpoints.git_view import read_index
from wf.host.checkpoints.manifest import not_git
from wf.host.checkpoints.places import Sample, Scan, Watched
from wf.host.checkpoints.scanner import CheckoutScanner
from wf.host.git.commands import find_root, git_folders
from wf.language.places import ancestors
from wf.records.clock import now
from wf.records.file_changes import State


def same_commits(one: State, other: State) -> bool:
    """Whether they agree on HEAD, the branch and the index."""
    return {**one, "files": None} == {**other, "files": None}


class Checkout(Watched):
    def __init__(self, path: str, store: str, exempt_folders: Sequence[str] = ()) -> None:
        """`path` may be a subfolder of the repository. What lies in `exempt_folders` is no part of any state."""
        super().__init__(path, store)
        self._exempt_folders = [*exempt_folders, self.store]
        self._scanner: CheckoutScanner | None = None
        self._git_places: tuple[tuple[int, int] | None, list[str]] = (None, [])

    @property
    def root(self) -> str:
        """The repository's root, or else `path`."""
        with suppress(OSError):
            return find_root(self.path) or self.path
        return self.path

    def unseen(self) -> Sample | None:
        try:
            status = os.stat(self.path)
            if self._git_places[0] != (status.st_dev, status.st_ino):
                real = os.path.realpath(self.path, strict=True)
                places = [os.path.join(folder, ".git") for folder in ancestors(real)]
                self._git_places = ((status.st_dev, status.st_ino), places)
        except OSError:
            return None
        places = self._git_places[1]
        if not os.access(self.path, os.X_OK) or any(os.access(each, 0, follow_symlinks=False) for each in places):
            return None
        return Sample(None, None, not_git(), now())

    def scan(self) -> Scan:
        scanner, self._scanner = self._scanner, None
        root = find_root(self.path)  # Looked up each time, since a node may run `git init`.
        if root is None:
            return Scan(None, {})
        if scanner is None or scanner.root != root:
            scanner = CheckoutScanner(root, self.store, self._exempt_folders)
        scan = scanner.scan()
        self._scanner = scanner
        return scan

    def tracked(self, state: State) -> set[str]:
        """The files that git tracked in that state, or tracks now."""
        with self._explaining("list"):
            objects = self._objects([state])
            then = {key.partition("/")[2] for key in objects.listing(state["index"])}
            return then.union(read_index(self.root, objects.catching_writes()).paths)

    def _lender(self) -> str | None:
        folder = f"{git_folders(self.root)[1]}/objects"
        return folder if os.path.isdir(folder) else None

    def _covers(self, path: str) -> bool:
        return super()._covers(path) and ".git" not in path.lower().split("/")

    def _require_commits(self, commits: State) -> None:
        require_commits(self.root, self._objects([commits]), commits, self.scan().state or {})

    @contextmanager
    def _restoring_commits(self, commits: State | None) -> Iterator[None]:
        if commits is None:
            yield
            return
        with restoring_commits(self.root, self.store, self._objects([commits]), commits, self.scan().state or {}):
            yield
