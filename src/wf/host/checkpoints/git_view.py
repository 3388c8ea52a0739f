"""What git says of a checkout: its status, its index and its conversions. Asking writes nothing to the repository."""

import os
import shutil
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from wf.host.checkpoints.file_reader import Stamp, is_settled, notes_folder, stamps_of
from wf.host.checkpoints.object_store import Entry, ObjectStore
from wf.host.git.commands import ask_git, git, git_environment, git_folders, read_git, try_git

_STATUS = (
    *("status", "--porcelain=v2", "-z", "--untracked-files=all", "--ignored=matching", "--no-renames"),
    *("--ignore-submodules=none", "--branch", "--no-ahead-behind"),
)
_SETTINGS = ("core.fsmonitor=false", "core.hooksPath=/dev/null", "core.splitIndex=false", "core.safecrlf=false")
_REWRITING_ATTRIBUTES = ("filter", "ident", "working-tree-encoding")
_SECOND_NS = 1_000_000_000


class Status(NamedTuple):
    commit: str | None
    branch: str | None
    listed: dict[str, str]
    """The paths that differ, each with git's mode for it in the working tree, if it gave one."""
    intended: set[str]
    """Added with `--intent-to-add`."""
    ignored: set[str]
    counts: dict[str, int]


class _Record(NamedTuple):
    """One path in `git status`."""

    path: str
    code: str
    """The kind of record, and for a tracked path how the index and the working tree differ."""
    mode: str


class Index(NamedTuple):
    stages: dict[str, Entry]
    """By `STAGE/path`, where the stage is 0 but for a conflict."""
    paths: dict[str, Entry]
    skipped: set[str]
    """Marked `skip-worktree`, as is all outside a sparse checkout."""
    unchecked: set[str]
    """Those that git calls clean without looking."""


def read_index(root: str, env: dict[str, str] | None = None) -> Index:
    index = Index({}, {}, set(), set())
    for record in git(root, "-c", "core.fsmonitor=false", "ls-files", "--stage", "-v", "-z", env=env).split("\0")[:-1]:
        summary, _, path = record.partition("\t")
        tag, mode, object_id, stage = summary.split()
        index.stages[f"{stage}/{path}"] = index.paths[path] = Entry(mode, object_id)
        if tag != "H":
            index.unchecked.add(path)
        if tag in "Ss":
            index.skipped.add(path)
    return index


class GitView:
    def __init__(self, root: str, store: str, objects: ObjectStore, exempt: Sequence[str]) -> None:
        self._root = root
        self.own, self.shared = git_folders(root)
        self.index_file = f"{self.own}/index"
        self._notes = notes_folder(store, root)
        self._env = objects.catching_writes()
        self._full_env = git_environment() | self._env
        # Git LFS keeps a copy of each file that git passes through it.
        self._lfs_scratch = f"{self._notes}/lfs-{os.getpid()}-{id(self)}"
        settings = (*_SETTINGS, f"lfs.storage={self._lfs_scratch}")
        self._options = [word for setting in settings for word in ("-c", setting)]
        self._exclusions = [f":(exclude,literal){folder}" for folder in exempt]
        self._index: tuple[Stamp | None, Index] | None = None
        self._copy: str | None = None
        self._copied_at_ns = 0
        self._records: list[_Record] = []

    def read(self, newest_clean_ns: int, only: Sequence[str] = ()) -> tuple[Status, Index]:
        """`newest_clean_ns` is when the latest of the files that were clean last time was touched.

        With `only`, git is asked about those files and folders, and its last answer stands for the rest.
        """
        began, stamp = time.time_ns(), self._index_stamp()
        if self._index is None or self._index[0] != stamp:
            self._copy, self._copied_at_ns, only = None, 0, ()
            index = read_index(self._root, self._env)
            self._index = (stamp if is_settled(stamp, began) else (0, 0, 0, 0, 0), index)
        elif stamp and self._copied_at_ns // _SECOND_NS <= newest_clean_ns // _SECOND_NS < began // _SECOND_NS:
            self._refresh_copy(stamp)
        args = [*self._options, *_STATUS, *(f":(literal){path}" for path in only), *self._exclusions]
        output = read_git(self._root, args, self._full_env | ({"GIT_INDEX_FILE": self._copy} if self._copy else {}))
        if self._copy and not os.access(self._copy, os.F_OK):  # Another process has found it out of date.
            self._index = None
            return self.read(newest_clean_ns)
        self._clear_scratch()
        asked = tuple(f"{path}/" for path in only)
        standing = [each for each in self._records if not f"{each.path}/".startswith(asked)] if only else []
        self._records = list(dict.fromkeys([*standing, *_records(answer := os.fsdecode(output))]))
        return _status(answer, self._records), self._index[1]

    def rewritten(self, paths: Collection[str]) -> set[str]:
        """Those that git converts in some way other than their line ends."""
        if not paths:
            return set()
        asked = os.fsencode("\0".join(paths))
        fields = self._git("check-attr", "--stdin", "-z", *_REWRITING_ATTRIBUTES, stdin=asked).split("\0")
        return {path for path, value in zip(fields[::3], fields[2::3], strict=False) if value != "unspecified"}

    def blobs(self, paths: list[str]) -> dict[str, str]:
        """The id that `git add` would give each file that it can read."""
        blobs: dict[str, str] = {}
        while paths:
            asked = b"".join(map(_quoted_line, paths))
            done = try_git(self._root, *self._options, "hash-object", "--stdin-paths", stdin=asked, env=self._env)
            hashed = done.stdout.decode().split()
            blobs.update(zip(paths, hashed, strict=False))
            paths = paths[len(hashed) + 1 :]  # Git stops at a file that it cannot read.
            self._clear_scratch()
        return blobs

    def tree_of(self, commit: str) -> str:
        return self._git("rev-parse", f"{commit}^{{tree}}")

    def settings_files(self) -> list[str]:
        """The files that say what is ignored or converted, other than each `.gitignore` and `.gitattributes`."""
        user = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        excludes = ask_git(self._root, "config", "--path", "core.excludesFile") or f"{user}/git/ignore"
        config = os.environ.get("GIT_CONFIG_GLOBAL") or os.path.expanduser("~/.gitconfig")
        files = [os.path.join(self._root, excludes), config, f"{user}/git/config", f"{self.own}/config.worktree"]
        files += [f"{self.shared}/{name}" for name in ("config", "info/exclude", "info/attributes")]
        attributes = ask_git(self._root, "config", "--path", "core.attributesFile") or f"{user}/git/attributes"
        files.append(os.path.join(self._root, attributes))
        return [os.path.realpath(file) for file in files]

    def control_files(self, branch: str | None) -> list[str]:
        """Those of which one changes when HEAD, the index or the operation in progress does."""
        refs = ["packed-refs", "reftable/tables.list", *([f"refs/heads/{branch}"] if branch else [])]
        own = [self.own, self.index_file, f"{self.own}/HEAD", f"{self.own}/reftable/tables.list"]
        return [*own, *(f"{self.shared}/{name}" for name in refs)]

    def _refresh_copy(self, stamp: Stamp) -> None:
        """Keep `git status` quick.

        Git reads the whole of each file whose time is not settled in the index, which in a new worktree is all of them,
        and ordinarily saves what it learns. We save it in a copy. A time settles once its second is over.
        """
        self._copied_at_ns = time.time_ns()
        os.makedirs(self._notes, exist_ok=True)
        name = "index-" + "-".join(map(str, stamp))
        draft = f"{self._notes}/.draft-index-{os.getpid()}-{threading.get_ident()}"
        try:
            shutil.copy2(self.index_file, draft)  # With its time, by which git knows the entries that it can't trust.
            refresh = ("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh", "--force-write-index")
            done = try_git(self._root, *self._options, *refresh, env=self._env | {"GIT_INDEX_FILE": draft})
            if done.returncode == 0 and self._index_stamp() == stamp:
                self._copy = f"{self._notes}/{name}"
                os.replace(draft, self._copy)
                _remove(f"{self._notes}/{x}" for x in os.listdir(self._notes) if x.startswith("index-") and x != name)
        finally:
            _remove([draft, f"{draft}.lock"])

    def _index_stamp(self) -> Stamp | None:
        return stamps_of(self._root, [self.index_file])[self.index_file]

    def _git(self, *args: str, stdin: bytes = b"") -> str:
        return git(self._root, *self._options, *args, stdin=stdin, env=self._env)

    def _clear_scratch(self) -> None:
        if os.access(self._lfs_scratch, os.F_OK):
            shutil.rmtree(self._lfs_scratch, ignore_errors=True)


def _records(output: str) -> Iterator[_Record]:
    for record in output.split("\0"):
        if record.startswith(("? ", "! ")):
            yield _Record(record[2:].removesuffix("/"), record[0], "")
        elif record.startswith(("1 ", "u ")):
            merged = record.startswith("1 ")
            fields = record.split(" ", 8 if merged else 10)
            yield _Record(fields[-1], record[0] + fields[1], fields[5 if merged else 6])


def _status(output: str, records: Iterable[_Record]) -> Status:
    listed: dict[str, str] = {}
    intended, ignored = set(), set()
    counts = {"staged": 0, "unstaged": 0, "untracked": 0}
    for path, code, mode in records:
        if code == "!":
            ignored.add(path)
            continue
        listed[path] = mode
        if code == "?":
            counts["untracked"] += 1
        else:
            counts["staged"] += code[1] != "."
            counts["unstaged"] += code[2] != "."
            if code[0] == "1" and code[2] == "A":
                intended.add(path)
    commit, branch = (each.split(" ")[2] for each in output.split("\0", 2)[:2])
    return Status(
        None if commit == "(initial)" else commit,
        None if branch == "(detached)" else branch,
        listed,
        intended,
        ignored,
        counts,
    )


def _quoted_line(path: str) -> bytes:
    return b'"%s"\n' % os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")


def _remove(paths: Iterable[str]) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            os.unlink(path)
