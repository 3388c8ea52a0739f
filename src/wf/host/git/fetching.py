"""Brings the copy of one remote branch up to date. No local branch moves. Everything here blocks."""

import os
import re
import signal
import subprocess

from wf.errors import WfError
from wf.host.git.branches import HEADS, REMOTES, resolve_base, usual_remote
from wf.host.git.commands import git, git_environment, is_ancestor


def fetch_base(cwd: str, base: str, remote: str | None, seconds: float) -> None:
    """As `fetch_branch`, if there is a remote and the base is a branch."""
    remote = remote or usual_remote(git(cwd, "remote").split())
    if remote and base != "HEAD" and (branch := resolve_base(cwd, base, remote).branch):
        fetch_branch(cwd, remote, branch, seconds, base)


def fetch_branch(root: str, remote: str, branch: str, seconds: float, base: str | None = None) -> None:
    """Raises WfError unless `base`, by default the branch itself, then holds all that the remote has on it."""
    fetched = f"{remote}/{branch}"
    _fetch(root, remote, f"+{HEADS}{branch}:{REMOTES}{fetched}", seconds)
    if not is_ancestor(root, REMOTES + fetched, resolve_base(root, base or branch, remote).commit):
        message = f"The local {branch} has diverged from {fetched}, whose new commits count once you pull them."
        raise WfError("base_diverged", message)


def _fetch(root: str, remote: str, refspec: str, seconds: float) -> None:
    """With a time limit and without a terminal: a silent connection or a prompt would hold up whoever waits."""
    argv = ["git", "fetch", "--quiet", "--no-write-fetch-head", "--", remote, refspec]
    quiet, env = subprocess.DEVNULL, git_environment()
    with subprocess.Popen(
        argv, cwd=root, env=env, stdin=quiet, stdout=quiet, stderr=subprocess.PIPE, start_new_session=True
    ) as process:
        try:
            said = process.communicate(timeout=seconds)[1].decode(errors="replace").strip()
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGTERM)
            said = f"it took over {seconds:g} s"
    if process.returncode:
        said = re.sub(r"(https?://)[^/\s]*@", r"\1", said)
        raise WfError("remote_unreachable", f"Could not fetch from {remote}, so the last fetch stands: {said}")
