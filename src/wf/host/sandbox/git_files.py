"""The folder that `git commit` writes to, and the files through which git could be made to run a program later."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from wf.host.sandbox.places import home_of
from wf.host.sandbox.policy import parents, within

# A `commondir` that appears in any git folder brings in another folder's config and hooks.
_IN_EVERY_GIT_FOLDER = ("config", "config.worktree", "hooks", "commondir")
_INCLUDE = re.compile(r"include(if\..*)?\.path", re.DOTALL)


class GitFiles(NamedTuple):
    common: str
    """All of it is needed: deleting any ref, as `git stash pop` does, makes a lock file at its top."""
    protected: list[str]
    of_other_worktrees: list[str]


def git_files(checkout: str, env: Mapping[str, str]) -> GitFiles | None:
    top = next((folder for folder in (checkout, *parents(checkout)) if os.path.exists(f"{folder}/.git")), None)
    if top is None:
        return None
    entry = os.path.join(top, ".git")
    own = _followed(entry, "gitdir: ") or os.path.realpath(entry)
    common = _followed(f"{own}/commondir") or own
    if not _belongs(entry, own, common):
        return None
    protected = [f"{folder}/{name}" for folder in {own, common} for name in _IN_EVERY_GIT_FOLDER]
    if own != entry:
        protected += [entry, f"{own}/gitdir"]
    protected += _named_by_config(top, env)
    protected += [path for folder in {own, common} for path in _of_submodules(f"{folder}/modules")]
    others = [folder for folder in _entries(f"{common}/worktrees") if folder != own]
    return GitFiles(
        common, protected, [f"{each}/{name}" for each in others for name in ("commondir", "config.worktree")]
    )


def is_tracked(path: str, checkout: str, env: Mapping[str, str]) -> bool:
    return bool(_git(checkout, env, "--literal-pathspecs", "ls-files", "--", path))


def _belongs(entry: str, own: str, common: str) -> bool:
    """An agent in a plain folder could leave a `.git` that points at another repository, to get it made writable."""
    if not os.path.isfile(f"{own}/HEAD"):
        return False
    if own != common:
        return os.path.dirname(own) == f"{common}/worktrees" and _followed(f"{own}/gitdir") == entry
    return own == entry or os.path.basename(own) != ".git"


def _named_by_config(top: str, env: Mapping[str, str]) -> Iterator[str]:
    """Each file that the config comes from or would include, and the folder of hooks."""
    fields = _git(top, env, "config", "--list", "--includes", "--show-origin", "-z").split("\0")
    for origin, setting in zip(fields[::2], fields[1::2], strict=False):
        key, _, value = setting.partition("\n")
        value = home_of(env) + value[1:] if value.startswith("~/") else value
        if key == "core.hookspath" and value:
            yield os.path.join(top, value)
        if origin.startswith("file:"):
            yield (file := os.path.join(top, origin.removeprefix("file:")))
            if _INCLUDE.fullmatch(key) and value:
                yield os.path.join(os.path.dirname(file), value)


def _of_submodules(modules: str) -> Iterator[str]:
    for folder in _entries(modules):
        if os.path.islink(folder):
            continue
        if not os.path.isfile(f"{folder}/HEAD"):
            yield from _of_submodules(folder)  # A submodule's name can hold slashes.
            continue
        yield from (f"{folder}/{name}" for name in _IN_EVERY_GIT_FOLDER)
        if worktree := re.search(r'^\s*worktree = "?(.*?)"?\s*$', _text(f"{folder}/config"), re.MULTILINE):
            yield os.path.join(folder, worktree[1], ".git")
        yield from _of_submodules(f"{folder}/modules")


def _git(folder: str, env: Mapping[str, str], *arguments: str) -> str:
    """This runs unconfined, so it takes neither a `git` nor a file monitor from the checkout."""
    trusted = [each for each in os.get_exec_path(env) if os.path.isabs(each) and not within(each, [folder])]
    argv = ["git", "-c", "core.fsmonitor=false", *arguments]
    env = {**env, "PATH": os.pathsep.join(trusted)}
    try:
        return os.fsdecode(
            subprocess.run(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True).stdout
        )
    except OSError:
        return ""


def _followed(pointer: str, prefix: str = "") -> str | None:
    target = _text(pointer).removeprefix(prefix).rstrip("\r\n")
    is_path = target and "\0" not in target
    return os.path.realpath(os.path.join(os.path.dirname(pointer), target)) if is_path else None


def _text(path: str) -> str:
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return os.fsdecode(file.read())
    return ""


def _entries(folder: str) -> list[str]:
    try:
        return [f"{folder}/{name}" for name in os.listdir(folder)]
    except OSError:
        return []
