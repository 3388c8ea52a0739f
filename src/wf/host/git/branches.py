"""Questions about branches: where to cut a new one, and whether one's changes are in another."""

import os
from contextlib import suppress
from typing import NamedTuple

from wf.errors import RefusedError, WfError
from wf.host.git.commands import (
    ask_git,
    commit_of,
    failure,
    find_root,
    git,
    git_folders,
    is_ancestor,
    read_line,
    try_git,
)

HEADS, REMOTES = "refs/heads/", "refs/remotes/"
# What HEAD's file holds in a repository that keeps its refs in a reftable.
_REFTABLE_HEAD = f"ref: {HEADS}.invalid"
_FALLBACK_IDENTITY = {"NAME": "wf", "EMAIL": "wf@localhost"}


class Base(NamedTuple):
    commit: str
    branch: str | None
    """The local branch that the work goes back into. None for a tag, a commit or a detached HEAD."""


class TrialMerge(NamedTuple):
    tree: str
    conflicts: list[str] | None
    """None if the merge is clean."""


def check_can_branch(cwd: str) -> None:
    """Refuse a folder from which no worktree can be made, naming the cause."""
    root = _root_or_none(cwd)
    if root is None:
        raise RefusedError("not_a_repository", f"a worktree needs a git repository, and {cwd} is not in one")
    try:
        if commit_of(root, "HEAD") is not None:
            return
        git(root, "rev-parse", "--git-dir")  # Fails, with git's reason, if the repository itself is at fault.
    except WfError as error:
        raise RefusedError(error.code, error.message) from None
    raise RefusedError("no_commit", f"a worktree starts from a commit, and the repository {root} has no commit yet")


def check_base(cwd: str, base: str | None, remote: str | None) -> None:
    resolve_base(cwd, base, remote)


def resolve_base(cwd: str, base: str | None, remote: str | None) -> Base:
    """Find a base without the network. A local branch that has only fallen behind gives way to its remote copy."""
    check_can_branch(cwd)
    if base is None or base == "HEAD":
        return Base(git(cwd, "rev-parse", "HEAD"), current_branch(cwd))
    remotes = git(cwd, "remote").split()
    remote = remote or usual_remote(remotes)
    named_branch = "\0" not in base and ask_git(cwd, "check-ref-format", HEADS + base) is not None
    local = commit_of(cwd, HEADS + base) if named_branch else None
    fetched = commit_of(cwd, f"{REMOTES}{remote}/{base}") if named_branch and remote else None
    if fetched and (local is None or is_ancestor(cwd, local, fetched)):
        return Base(fetched, base)
    if local:
        return Base(local, base)
    commit = None if "\0" in base else commit_of(cwd, base)
    if commit is None:
        hint = f"; if it is new on {remote}, run `git fetch {remote}`" if remote else ""
        raise RefusedError("unknown_base", f"the base {base!r} is not a branch, tag or commit of this repository{hint}")
    ref = ask_git(cwd, "rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", base) or ""
    prefixes = [HEADS, *(f"{REMOTES}{name}/" for name in remotes)]
    return Base(commit, next((ref.removeprefix(prefix) for prefix in prefixes if ref.startswith(prefix)), None))


def default_base_branch(cwd: str, remote: str | None) -> str | None:
    """The remote's default branch as last fetched, else the current branch. It reads files, as every run calls it."""
    root = _root_or_none(cwd)
    if root is None:
        return None
    own, shared = git_folders(root)
    head = read_line(os.path.join(own, "HEAD"))
    if head == _REFTABLE_HEAD:
        return _default_base_from_git(root, remote)
    if remote is None:
        with suppress(OSError):
            remote = usual_remote(os.listdir(os.path.join(shared, REMOTES)))
    remote_head = read_line(os.path.join(shared, f"{REMOTES}{remote}/HEAD")) if remote else ""
    return _after(remote_head, f"ref: {REMOTES}{remote}/") or _after(head, f"ref: {HEADS}")


def current_branch(cwd: str) -> str | None:
    return _after(ask_git(cwd, "symbolic-ref", "--quiet", "HEAD") or "", HEADS)


def branch_tips(repository: str, branch: str) -> list[str]:
    """The commits of the local branch and of its copies from remotes, the local one first."""
    listing = git(
        repository, "for-each-ref", "--format=%(objectname) %(refname)", HEADS + branch, f"{REMOTES}*/{branch}"
    )
    rows = (line.split(" ", 1) for line in listing.splitlines())
    return list(dict.fromkeys(commit for commit, ref in rows if ref.endswith(f"/{branch}")))


def trial_merge(repository: str, ours: str, theirs: str) -> TrialMerge:
    """Merge two commits in memory, touching no checkout."""
    done = try_git(repository, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
    if done.returncode not in (0, 1) or not done.stdout:
        raise failure(repository, done)
    tree, *paths = done.stdout.rstrip(b"\0").decode(errors="replace").split("\0")
    return TrialMerge(tree, paths if done.returncode else None)


def contains_changes(repository: str, target: str, tip: str) -> bool:
    """Whether everything that `tip` adds is in `target`: by ancestry, as equivalent patches, or squashed."""
    if is_ancestor(repository, tip, target):
        return True
    fork = ask_git(repository, "merge-base", target, tip)
    if fork is None:
        return False
    # A merge commit has no patch to compare, so it is never marked as equivalent.
    if not git(repository, "rev-list", "--cherry-pick", "--right-only", "-1", f"{target}...{tip}"):
        # A change that was made, reverted and made again matches the same commit twice.
        return not any(_adds_cleanly(repository, last, tip) for last in _equivalents(repository, target, tip)[:1])
    # Later commits may have edited the same lines, so look too at the commit that matches the branch as one patch.
    fixed = {f"GIT_{role}_DATE": "@0 +0000" for role in ("AUTHOR", "COMMITTER")} | _identity("AUTHOR", "COMMITTER")
    squashed = git(repository, "commit-tree", "--no-gpg-sign", "-p", fork, "-m", "-", f"{tip}^{{tree}}", env=fixed)
    candidates = [target, *_equivalents(repository, target, squashed)]
    return any(_adds_nothing(repository, commit, tip) for commit in candidates)


def missing_identity(cwd: str) -> dict[str, str]:
    """Variables that let git commit on a machine where no identity is configured."""
    return _identity(*(role for role in ("AUTHOR", "COMMITTER") if ask_git(cwd, "var", f"GIT_{role}_IDENT") is None))


def _identity(*roles: str) -> dict[str, str]:
    return {f"GIT_{role}_{part}": value for role in roles for part, value in _FALLBACK_IDENTITY.items()}


def _equivalents(repository: str, target: str, tip: str) -> list[str]:
    """The commits of `target` whose patch is also one of `tip`'s, the last first."""
    marked = git(repository, "rev-list", "--topo-order", "--cherry-mark", "--left-only", f"{target}...{tip}").split()
    return [commit[1:] for commit in marked if commit.startswith("=")]


def _adds_cleanly(repository: str, commit: str, tip: str) -> bool:
    tree, conflicts = trial_merge(repository, commit, tip)
    return conflicts is None and tree != git(repository, "rev-parse", f"{commit}^{{tree}}")


def _adds_nothing(repository: str, commit: str, tip: str) -> bool:
    tree = git(repository, "rev-parse", f"{commit}^{{tree}}")
    return trial_merge(repository, commit, tip) == TrialMerge(tree, None)


def _default_base_from_git(root: str, remote: str | None) -> str | None:
    listing = ask_git(root, "for-each-ref", "--format=%(HEAD)%(refname) %(symref)", HEADS, f"{REMOTES}*/HEAD") or ""
    refs = dict(line.lstrip(" ").split(" ") for line in listing.splitlines())
    remote = remote or usual_remote([ref.split("/")[2] for ref in refs if ref.startswith(REMOTES)])
    current = next((ref for ref in refs if ref.startswith("*")), "")
    return _after(refs.get(f"{REMOTES}{remote}/HEAD", ""), f"{REMOTES}{remote}/") or _after(current, f"*{HEADS}")


def usual_remote(remotes: list[str]) -> str | None:
    if "origin" in remotes:
        return "origin"
    return remotes[0] if len(remotes) == 1 else None


def _after(text: str, prefix: str) -> str | None:
    return text[len(prefix) :] if text.startswith(prefix) else None


def _root_or_none(cwd: str) -> str | None:
    try:
        return find_root(cwd)
    except OSError:
        return None
