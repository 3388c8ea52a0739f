"""The files that triggers go by: in git a private copy of the base branch's last commit, else the project itself."""

from __future__ import annotations

import fcntl
import os
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from wf.errors import RefusedError
from wf.host.files.folders import project_folder, project_key
from wf.host.git.branches import REMOTES, default_base_branch, resolve_base, usual_remote
from wf.host.git.commands import ask_git, commit_of, find_root, git
from wf.host.git.fetching import fetch_branch
from wf.language.config import load_config
from wf.language.places import Places

FETCH_SECONDS = 120
_PLAIN_CHECKOUT = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", "-c", "core.fsmonitor=false")


class Base:
    """Outside git: the files as they are."""

    branch: str | None = None
    ref: str | None = None
    """What the worktrees of triggered runs are cut from."""

    def __init__(self, places: Places) -> None:
        self.places = places
        """Where to read workflows and to run polls."""

    def fetch(self) -> None:
        """Raises WfError if the remote's last commit is not going to count."""

    def update(self) -> str | None:
        """Bring the files up to date. Returns their commit."""
        return None

    def close(self) -> None:
        """Let another process have the files."""


class _Branch(Base):
    """The branch is chosen once, so that what the user checks out later changes nothing.

    An agent can move any ref of its repository. So where there is a remote, only what the remote itself has said
    counts, and that is kept in `WF_HOME`, out of an agent's reach.
    """

    branch: str

    def __init__(self, places: Places, branch: str | None) -> None:
        self._root, self._commit = places.project, ""
        if (head := commit_of(self._root, "HEAD")) is None:
            git(self._root, "rev-parse", "--git-dir")  # Fails, with git's reason, if the repository is at fault.
            advice = "Commit the workflows that have `on`"
            raise RefusedError("no_commit", f"Triggers come from a branch, and this one has no commit yet. {advice}.")
        bases = f"{project_folder(places.home, project_key(self._root))}/bases"
        self._lock, copy = _claim_folder(bases)
        cwd = os.path.normpath(os.path.join(copy, os.path.relpath(places.cwd, self._root)))
        super().__init__(Places(cwd, copy, places.home))
        git(copy, "init", "--quiet", "--template=")
        self._check_out(head)
        config = load_config(self.places)
        self._remote = config.remote or usual_remote(git(self._root, "remote").split())
        # A forge's client finds the repository by the remotes of the folder that it runs in.
        if url := self._remote and ask_git(self._root, "remote", "get-url", "--", self._remote):
            git(copy, "config", f"remote.{self._remote}.url", url)
        if not (branch := branch or config.base_branch or default_base_branch(self._root, self._remote)):
            advice = "Check one out, or commit `worktree.baseBranch` in the config"
            raise RefusedError("unknown_base", f"Triggers come from a branch, and HEAD is detached. {advice}.")
        self.branch = self.ref = branch
        self._tip_file = Path(bases, quote(f"{self._remote}/{branch}", safe=""))
        if self._remote and not self._tip_file.exists():
            self._keep_tip(commit_of(self._root, self._fetched) or resolve_base(self._root, branch, None).commit)

    @property
    def _fetched(self) -> str:
        return f"{REMOTES}{self._remote}/{self.branch}"

    def fetch(self) -> None:
        if self._remote is not None:
            self._keep_tip(fetch_branch(self._root, self._remote, self.branch, FETCH_SECONDS))

    def update(self) -> str:
        if self._remote is None:
            commit = resolve_base(self._root, self.branch, None).commit
        else:
            commit = self._tip_file.read_text()
            self.ref = self._fetched if commit_of(self._root, self._fetched) else self.branch
        if commit != self._commit:
            self._check_out(commit)
        return commit

    def _keep_tip(self, commit: str) -> None:
        draft = Path(f"{self.places.project}.tip")
        draft.write_text(commit)
        draft.replace(self._tip_file)

    def close(self) -> None:
        self._lock.close()

    def _check_out(self, commit: str) -> None:
        """With an index of its own, so that the repository is only read."""
        copy = self.places.project
        with suppress(FileNotFoundError):
            os.unlink(f"{copy}.index.lock")  # Left by a crash: nobody else has this folder.
        arguments = (*_PLAIN_CHECKOUT, "read-tree", "--reset", "-u", "--no-recurse-submodules", commit)
        env = {"GIT_INDEX_FILE": f"{copy}.index", "GIT_WORK_TREE": copy, "GIT_NO_REPLACE_OBJECTS": "1"}
        git(self._root, *arguments, env=env)
        os.makedirs(self.places.cwd, exist_ok=True)
        self._commit = commit


def open_base(places: Places, branch: str | None = None) -> Base:
    """Raises WfError if the repository has no branch to go by."""
    return _Branch(places, branch) if find_root(places.cwd) else Base(places)


def _claim_folder(parent: str) -> tuple[BinaryIO, str]:
    """The first numbered folder that no live process has, with the lock that keeps it."""
    parent = os.path.realpath(parent)
    for number in count():
        os.makedirs(folder := f"{parent}/{number}", mode=0o700, exist_ok=True)
        lock = open(f"{folder}.lock", "ab")  # noqa: SIM115
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            lock.close()
    return lock, folder
