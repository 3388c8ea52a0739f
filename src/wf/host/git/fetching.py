"""Brings the copy of one remote branch up to date. No local branch moves. Everything here blocks."""

import os
import re
import signal
import subprocess

from wf.errors import WfError
from wf.host.git.branches import HEADS, REMOTES, resolve_base, usual_remote
from wf.host.git.commands import commit_of, git, git_environment, is_ancestor


def fetch_base(cwd: str, base: str, remote: str | None, seconds: float) -> None:
    """Raises WfError unless the base, if it is a branch with a remote, then holds all that the remote has on it."""
    remote = remote or usual_remote(git(cwd, "remote").split())
    if remote and base != "HEAD" and (branch := resolve_base(cwd, base, remote).branch):
        tip = fetch_branch(cwd, remote, branch, seconds)
        if not is_ancestor(cwd, tip, resolve_base(cwd, base, remote).commit):
            message = f"The local {branch} has diverged from {remote}'s, whose new commits count once you pull them."
            raise WfError("base_diverged", message)


def fetch_branch(root: str, remote: str, branch: str, seconds: float) -> str:
    """The branch's last commit by the remote's own word, which no local ref can change. Raises WfError."""
    wanted, fetched = HEADS + branch, f"{REMOTES}{remote}/{branch}"
    listed = (line.split("\t") for line in _ask(root, remote, "ls-remote", wanted, seconds).splitlines())
    tip = next((commit for commit, ref in listed if ref == wanted), None)
    if tip is None:
        raise WfError("unknown_base", f"Could not fetch {branch}, which {remote} does not have. Push it there.")
    if commit_of(root, fetched) != tip:
        _ask(root, remote, "fetch --no-write-fetch-head", f"+{wanted}:{fetched}", seconds)
    return tip


def _ask(root: str, remote: str, command: str, what: str, seconds: float) -> str:
    """With a time limit and without a terminal: a silent connection or a prompt would hold up whoever waits."""
    argv = ["git", *command.split(), "--quiet", "--", remote, what]
    pipe, env = subprocess.PIPE, git_environment()
    with subprocess.Popen(
        argv, cwd=root, env=env, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True
    ) as process:
        try:
            answer, said = (each.decode(errors="replace") for each in process.communicate(timeout=seconds))
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGTERM)
            said = f"it took over {seconds:g} s"
    if process.returncode:
        said = re.sub(r"(https?://)[^/\s]*@", r"\1", said.strip())
        raise WfError("remote_unreachable", f"Could not fetch from {remote}, so the last fetch stands: {said}")
    return answer
