"""Moves a checkout between machines as a commit on a git remote. Everything here blocks.

A snapshot's tree is the working tree. Its parents are HEAD, the index, any moved branches and the snapshot before it,
so fetching a ref brings every snapshot that was ever pushed to it.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from wf.errors import RefusedError, WfError
from wf.host.branches import HEADS, current_branch, missing_identity, usual_remote
from wf.host.git import add_all, ask_git, failure, git, git_folders, try_git
from wf.host.git_locks import copy_index, repository_lock

UNREACHABLE = "remote_unreachable"
_GIVE_UP_ON_SILENCE = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "60"}
_SIGNS_OF_UNFINISHED = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}

MovedBranches = Mapping[str, Sequence[str | None]]
"""By branch: the commit that the checkout was given it at, and its tip, or None if it has been deleted."""


class Remote(NamedTuple):
    name: str
    url: str


class State(NamedTuple):
    """A checkout at one moment. `tree` and `staged` are git trees."""

    head: str
    branch: str | None
    tree: str
    staged: str
    unfinished: str | None = None
    """The git command that had stopped halfway. Its files travel, but it cannot be continued elsewhere."""
    moved_branches: MovedBranches | None = None


class Snapshot(NamedTuple):
    ref: str
    commit: str
    head: str
    branch: str | None
    tree: str
    staged: str
    unfinished: str | None = None
    moved_branches: MovedBranches | None = None

    @property
    def state(self) -> State:
        return State(*self[2:])


def find_remote(root: str, name: str | None) -> Remote:
    name = name or usual_remote(git(root, "remote").split())
    url = name and ask_git(root, "remote", "get-url", "--push", "--", name)
    if not (name and url):
        advice = "Add one that the workers can reach too: git remote add origin URL"
        raise RefusedError("no_remote", f"A checkout travels through a git remote, and {root} has none. {advice}")
    is_path = ":" not in url.partition("/")[0]
    return Remote(name, os.path.abspath(os.path.join(root, url)) if is_path else url)


def without_credentials(remote: Remote) -> Remote:
    """What may be stored in the log. Each worker signs in by itself."""
    return remote._replace(url=re.sub(r"^(https?://)[^/]*@", r"\1", remote.url))


def read_state(root: str, withheld: str | None = None) -> State:
    """Changes nothing but the object store. Leaves out ignored files, and changes to those that match `withheld`."""
    head = git(root, "rev-parse", "HEAD")
    with tempfile.TemporaryDirectory(prefix="wf-snapshot-") as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        copy_index(root, env["GIT_INDEX_FILE"])
        if withheld:
            git(root, "reset", "--quiet", head, "--", f":(glob){withheld}", env=env)
        staged = try_git(root, "write-tree", env=env).stdout.decode().strip()  # Nothing during a conflict.
        add_all(root, "--", *([".", f":(exclude,glob){withheld}"] if withheld else []), env=env)
        tree = git(root, "write-tree", env=env)
    return State(head, current_branch(root), tree, staged or tree, _unfinished(root))


def _unfinished(root: str) -> str | None:
    folder = git_folders(root)[0]
    return next((name for sign, name in _SIGNS_OF_UNFINISHED.items() if os.path.exists(f"{folder}/{sign}")), None)


def clean_state(root: str, commit: str) -> State:
    tree = git(root, "rev-parse", f"{commit}^{{tree}}")
    return State(commit, None, tree, tree)


def publish(root: str, remote: Remote, ref: str, state: State, previous: Snapshot | None = None) -> Snapshot:
    identity = missing_identity(root)

    def commit_tree(tree: str, subject: str, *parents: str) -> str:
        options = [word for parent in dict.fromkeys(parents) for word in ("-p", parent)]
        return git(root, "commit-tree", "--no-gpg-sign", *options, "-m", subject, tree, env=identity)

    parents = [state.head]
    if state.staged != state.tree:
        parents.append(commit_tree(state.staged, "Staged files of a wf run", state.head))
    parents += [commit for commits in (state.moved_branches or {}).values() for commit in commits if commit]
    commit = commit_tree(state.tree, "Snapshot of a wf run", *parents, *([previous.commit] if previous else []))
    _talk(root, "push", "--quiet", "--force", "--no-follow-tags", "--", remote.url, f"{commit}:{ref}")
    return Snapshot(ref, commit, *state)


def fetch(repository: str, remote: Remote, snapshot: Snapshot, *refspecs: str) -> None:
    _talk(repository, "fetch", "--quiet", "--no-write-fetch-head", "--", remote.url, snapshot.ref, *refspecs)


def fetch_many(root: str, remote: Remote, wanted: Iterable[Snapshot]) -> None:
    refs = "".join(f"{ref}\n" for ref in {snapshot.ref for snapshot in wanted})
    _talk(root, "fetch", "--quiet", "--no-write-fetch-head", "--stdin", "--", remote.url, stdin=refs.encode())


def fill_mirror(mirrors: str, remote: Remote, snapshot: Snapshot, refresh: bool) -> str:
    """This machine's copy of the remote, with the snapshot in it. Every checkout here borrows its objects."""
    mirror = f"{mirrors}/{hashlib.sha256(os.fsencode(remote.url)).hexdigest()[:16]}.git"
    if not os.path.isdir(mirror):
        _create_mirror(mirror)
    with repository_lock(mirror):
        # A ref is written last, so only a commit that the ref leads to is known to have come whole.
        is_there = ask_git(mirror, "merge-base", "--is-ancestor", snapshot.commit, snapshot.ref) is not None
        if refresh or not is_there:
            fetch(mirror, remote, snapshot, f"+{snapshot.ref}:{snapshot.ref}", f"+{HEADS}*:{HEADS}*")
    return mirror


def clone(mirror: str, remote: Remote, path: str) -> None:
    """An empty working tree with the remote's branches, in place of whatever was at `path`."""
    shutil.rmtree(path, ignore_errors=True)
    git(mirror, "clone", "--quiet", "--shared", "--no-checkout", "--template=", f"--origin={remote.name}", ".", path)
    git(path, "config", f"remote.{remote.name}.url", remote.url)


def restore(root: str, state: State) -> None:
    """Make the checkout as `state` has it. Ignored files stay, and so do empty folders, of which it knows nothing."""
    with suppress(FileNotFoundError):
        os.unlink(f"{root}/.git/index.lock")  # Only a git that was killed with its run can have left it.
    if command := _unfinished(root):
        git(root, "am" if os.path.exists(f"{root}/.git/rebase-apply/applying") else command, "--quit")
    if state.branch is None:
        git(root, "update-ref", "--no-deref", "HEAD", state.head)
    else:
        git(root, "update-ref", HEADS + state.branch, state.head)
        git(root, "symbolic-ref", "HEAD", HEADS + state.branch)
    git(root, "add", "--all")  # What is in the index and not in the tree is deleted next.
    git(root, "read-tree", "--reset", "-u", state.tree)
    if state.staged != state.tree:
        git(root, "read-tree", "--reset", state.staged)


def _create_mirror(mirror: str) -> None:
    os.makedirs(os.path.dirname(mirror), exist_ok=True)
    draft = tempfile.mkdtemp(dir=os.path.dirname(mirror))
    git(draft, "init", "--quiet", "--bare", "--template=")
    git(draft, "config", "gc.pruneExpire", "never")
    try:
        os.rename(draft, mirror)
    except OSError:
        shutil.rmtree(draft)  # Another run was quicker.


def _talk(root: str, *args: str, stdin: bytes = b"") -> None:
    done = try_git(root, *args, stdin=stdin, env=_GIVE_UP_ON_SILENCE)
    if done.returncode != 0:
        raise WfError(UNREACHABLE, re.sub(r"(https?://)[^/\s]*@", r"\1", failure(root, done).message))
