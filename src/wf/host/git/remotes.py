"""The git remote that a cluster's machines share, and each machine's mirror of it. Everything here blocks.

All that wf ever pushes is the commit that a run starts from, under a ref that keeps it there.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from wf.errors import RefusedError, WfError
from wf.host.git.branches import HEADS, usual_remote
from wf.host.git.commands import ask_git, failure, git, try_git
from wf.host.git.locks import repository_lock

UNREACHABLE = "remote_unreachable"
_GIVE_UP_ON_SILENCE = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "60"}


class Remote(NamedTuple):
    name: str
    url: str


class Anchor(NamedTuple):
    """A commit on the remote, and the ref that leads to it."""

    ref: str
    commit: str


def find_remote(root: str, name: str | None) -> Remote:
    name = name or usual_remote(git(root, "remote").split())
    url = name and ask_git(root, "remote", "get-url", "--push", "--", name)
    if not (name and url):
        advice = "Add one that the workers can reach too: git remote add origin URL"
        raise RefusedError("no_remote", f"Workers get a run's commits from a git remote, and {root} has none. {advice}")
    is_path = ":" not in url.partition("/")[0]
    return Remote(name, os.path.abspath(os.path.join(root, url)) if is_path else url)


def without_credentials(remote: Remote) -> Remote:
    """What may be stored in the log. Each worker signs in by itself."""
    return remote._replace(url=re.sub(r"^(https?://)[^/]*@", r"\1", remote.url))


def push(root: str, remote: Remote, anchor: Anchor) -> None:
    _talk(root, "push", "--quiet", "--no-follow-tags", "--", remote.url, f"{anchor.commit}:{anchor.ref}")


def fetch(repository: str, remote: Remote, *refspecs: str, options: Sequence[str] = ()) -> None:
    _talk(repository, "fetch", "--quiet", "--no-write-fetch-head", *options, "--", remote.url, *refspecs)


def fill_mirror(home: str, remote: Remote, anchor: Anchor, refresh: bool = False) -> str:
    """This machine's copy of the remote, with that commit in it. Every checkout here borrows its objects."""
    mirror = f"{home}/mirrors/{hashlib.sha256(os.fsencode(remote.url)).hexdigest()[:16]}.git"
    if not os.path.isdir(mirror):
        _create_mirror(mirror)
    with repository_lock(mirror):
        # A ref is written last, so only a commit that the ref leads to is known to have come whole.
        is_there = ask_git(mirror, "merge-base", "--is-ancestor", anchor.commit, anchor.ref) is not None
        if refresh or not is_there:
            fetch(mirror, remote, f"+{anchor.ref}:{anchor.ref}", f"+{HEADS}*:{HEADS}*")
    return mirror


def clone(mirror: str, remote: Remote, path: str) -> None:
    """An empty working tree with the remote's branches, in place of whatever was at `path`."""
    shutil.rmtree(path, ignore_errors=True)
    git(mirror, "clone", "--quiet", "--shared", "--no-checkout", "--template=", f"--origin={remote.name}", ".", path)
    git(path, "config", f"remote.{remote.name}.url", remote.url)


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
