"""Reads the files of someone else's repository. Nothing is checked out, so no hook or filter sees them."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from wf.errors import RefusedError, WfError
from wf.host.git.commands import ask_git, commit_of, failure, git, git_paths, try_git
from wf.host.git.remotes import Remote, fetch

EXECUTABLE, LINK, SUBMODULE = "100755", "120000", "160000"


class Blob(NamedTuple):
    mode: str
    id: str
    size: int


class Published:
    def __init__(self, scratch: str, url: str) -> None:
        self._scratch, self._remote = scratch, Remote("origin", url)

    def commit(self, ref: str) -> str:
        """Fetch a branch, a tag or a commit."""
        is_a_name = ref[:1] not in "+-" and ask_git(self._scratch, "check-ref-format", f"refs/{ref}") is not None
        if not (found := is_a_name and self._fetch(ref)):
            raise RefusedError("unknown_ref", f"The repository has no branch, tag or commit {ref!r}.")
        return found

    def _fetch(self, ref: str) -> str | None:
        try:
            fetch(self._scratch, self._remote, f"+{ref}:refs/wanted", options=["--depth=1"])
        except WfError:
            # Few servers find a commit by its id, and none by a part of it. This also fails if the server is away.
            fetch(self._scratch, self._remote, "+refs/heads/*:refs/remotes/*", "+refs/tags/*:refs/tags/*")
            return commit_of(self._scratch, ref)
        return commit_of(self._scratch, "refs/wanted")

    def tree(self, commit: str) -> dict[str, Blob]:
        blobs = {}
        for line in git_paths(self._scratch, "ls-tree", "-r", "-z", "--long", commit):
            facts, _, path = line.partition("\t")
            mode, _, name, size = facts.split()
            blobs[path] = Blob(mode, name, int(size) if size.isdigit() else 0)
        return blobs

    def read(self, blobs: Sequence[Blob]) -> list[bytes]:
        done = try_git(self._scratch, "cat-file", "--batch", stdin="".join(f"{each.id}\n" for each in blobs).encode())
        if done.returncode != 0:
            raise failure(self._scratch, done)
        stream = io.BytesIO(done.stdout)
        return [stream.read(int(stream.readline().split()[2]) + 1)[:-1] for _ in blobs]


@contextmanager
def published_at(url: str) -> Iterator[Published]:
    with tempfile.TemporaryDirectory(prefix="wf-add-") as scratch:
        git(scratch, "init", "--quiet", "--template=")
        try:
            yield Published(scratch, url)
        except WfError as error:
            # The user knows nothing of the scratch folder, and it is gone by the time they read this.
            raise type(error)(error.code, error.message.replace(f" in {scratch}", "")) from None


def merged(ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
    """Both sides' changes to a file, or None if they collide."""
    with tempfile.TemporaryDirectory(prefix="wf-add-") as scratch:
        sides = {"ours": ours, "base": base, "theirs": theirs}
        for name, data in sides.items():
            Path(scratch, name).write_bytes(data)
        done = try_git(scratch, "merge-file", "--stdout", *sides)
    return done.stdout if done.returncode == 0 else None
