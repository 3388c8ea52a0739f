"""Builds the policy of an attempt: its work is writable, credentials are hidden, and the author has the last word."""

import glob
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse
from os.path import realpath
from typing import Any

from wf.errors import WorkflowError
from wf.host.git.commands import find_root
from wf.host.sandbox import places
from wf.host.sandbox.agent_files import all_agent_paths
from wf.host.sandbox.caches import lead_to_caches, read_only_caches, writable_caches
from wf.host.sandbox.git_files import GitFiles, git_files, is_tracked
from wf.host.sandbox.hosts import allowed_domain, model_host
from wf.host.sandbox.policy import Access, Policy, nearest, parents, planted_link, within
from wf.language.places import wf_home as home_of_wf

_PACKAGE = realpath(os.path.join(os.path.dirname(__file__), "..", ".."))

Rules = dict[str, Access]


def default_policy(
    *,
    checkout: str,
    wf_home: str,
    env: Mapping[str, str],
    writable: Sequence[str] = (),
    readable: Sequence[str] = (),
    env_files: Sequence[str] = (),
    own: Sequence[str] = (),
    own_settings: Sequence[str] = (),
    model_urls: Sequence[str] = (),
    secrets: Collection[str] = (),
    settings: Mapping[str, Any] | None = None,
) -> Policy:
    """Makes the folders that it grants, as nothing inside could. Raises WorkflowError for a bad setting.

    env: the attempt's variables with the secrets still among them, since some say where credentials are.
    writable: the run's own folders, such as those for artifacts and state.
    readable: what the attempt needs from hidden places, such as its workflow's files in WF_HOME.
    own: where the agent's program keeps its login and sessions (`agent_paths`).
    own_settings: what it must not change among those (`agent_settings`).
    model_urls: what a confined program must reach. Empty when wf itself talks to the model.
    secrets: the variables that the node lists. A socket that one of them names stays reachable.
    settings: the author's `sandbox` mapping.
    """
    checkout, wf_home = realpath(checkout), realpath(wf_home)
    settings = settings or {}
    given = {
        key: _author_paths((settings.get("filesystem") or {}).get(key) or (), checkout, env)
        for key in ("allowWrite", "allowRead", "denyRead", "denyWrite")
    }
    git = git_files(checkout, env)
    work = [checkout, *map(realpath, writable), *([git.common] if git else [])]
    os.makedirs(folder := sandboxes_folder(wf_home), mode=0o700, exist_ok=True)

    rules = _shared_places(checkout, git, env, given) | dict.fromkeys(work, Access.WRITE)
    if (home := realpath(places.home_of(env))) != checkout and within(home, [checkout]):
        rules[home] = Access.READ
    _refuse_planted_links(given, rules)
    own = [path for path in own if not planted_link(path, rules)]
    _make([*writable, *own, *given["allowWrite"]])
    rules |= _existing(own, Access.WRITE) | _existing(set(own) & set(own_settings), Access.READ)
    rules |= _existing([*work, *given["allowWrite"]], Access.WRITE)

    dotenvs = _env_files(env_files, checkout, wf_home, env)
    homes = (wf_home, home_of_wf())  # A worker's is only a part of the WF_HOME that it was started with.
    hidden = _existing([*homes, *_cluster_files(env), *dotenvs, *_credentials(checkout, env)], Access.HIDDEN)
    granted = {*work, *map(realpath, [*own, *given["allowWrite"]])}
    unhidden = dict(rules)
    rules |= {path: access for path, access in hidden.items() if path not in granted}
    rules |= _existing(given["denyRead"], Access.HIDDEN)
    skills = [path for path in places.expand(places.SKILLS, env) if not os.path.islink(path)]
    for path in _existing([*_installation(), *skills, *readable, *given["allowRead"]], Access.READ):
        if nearest(rules, path) is Access.HIDDEN:
            rules[path] = nearest(unhidden, path) if within(path, [checkout]) else Access.READ
    rules |= {path: min(nearest(rules, path), Access.READ) for path in _existing(given["denyWrite"], Access.READ)}
    rules[folder] = Access.HIDDEN

    allowed, own_places = set(map(realpath, given["allowWrite"])), frozenset(map(realpath, own))
    files, links = _protected([*(git.protected if git else ()), *_installed_in(checkout)], rules, allowed)
    # Settings that are linked into the checkout are the agent's work, and show in its diff.
    own_files, own_links = (
        {path for path in found if within(path, own_places)} for found in _protected(own_settings, rules, allowed)
    )
    policy = replace(
        outline(checkout, wf_home, env, (), model_urls, settings),
        rules=rules,
        sockets=_sockets(env, secrets, rules, [*given["allowRead"], *given["allowWrite"]]),
        protected=files | own_files,
        watched=links | own_links | frozenset(git.of_other_worktrees if git else ()),
        repository=git.common if git else checkout,
        own=own_places,
        env_files={path: has_secret for path, has_secret in dotenvs.items() if rules.get(path) is Access.HIDDEN},
    )
    return replace(policy, caches=lead_to_caches(env, policy, {checkout, *allowed}))


def outline(
    checkout: str,
    wf_home: str,
    env: Mapping[str, str],
    env_files: Sequence[str],
    model_urls: Sequence[str],
    settings: Mapping[str, Any],
) -> Policy:
    """As much of a policy as decides whether it can be enforced, for a check before the run. It makes no folder."""
    checkout, domains = realpath(checkout), (settings.get("network") or {}).get("allowedDomains")
    writable = _existing([checkout, *places.expand(places.TEMPORARY, env)], Access.WRITE)
    programs = [folder for folder in os.get_exec_path(env) if not within(realpath(folder), [checkout])]
    return Policy(
        checkout=checkout,
        folder=sandboxes_folder(wf_home),
        temp=realpath(next(filter(os.path.isdir, places.expand(["$TMPDIR", "/tmp"], env)), "/tmp")),
        rules={"/": Access.READ} | writable | _existing(programs, Access.READ),
        env_files=_env_files(env_files, checkout, realpath(wf_home), env),
        domains=None if domains is None else tuple(map(allowed_domain, domains)),
        model_hosts=() if domains is None else tuple(map(model_host, model_urls)),
    )


def checkout_of(cwd: str, env: Mapping[str, str]) -> str:
    """The top of its repository, unless that only keeps the home folder's settings."""
    root = find_root(cwd)
    return root if root and not within(realpath(places.home_of(env)), [root]) else cwd


def sandboxes_folder(wf_home: str) -> str:
    return os.path.join(realpath(wf_home), "sandboxes")


def _shared_places(checkout: str, git: GitFiles | None, env: Mapping[str, str], given: dict[str, list[str]]) -> Rules:
    """Temporary folders and caches, less whatever of the user's happens to lie in them."""
    rules = {"/": Access.READ} | _existing(places.expand(places.TEMPORARY, env), Access.WRITE)
    main_checkout = [os.path.dirname(git.common)] if git and os.path.basename(git.common) == ".git" else []
    programs = [folder for folder in os.get_exec_path(env) if os.path.isabs(folder)]
    allowed = [checkout, *map(realpath, given["allowWrite"])]

    def keep_read_only(paths: Iterable[str]) -> None:
        for path in _existing(paths, Access.READ):
            if nearest(rules, path) is Access.WRITE and not within(path, allowed):
                rules[path] = Access.READ

    keep_read_only([places.home_of(env), *main_checkout])
    caches = writable_caches(env)
    agents_can_write = rules | _existing([checkout, *caches], Access.WRITE)
    denied = list(map(realpath, given["denyRead"] + given["denyWrite"]))
    caches = [
        path for path in caches if not planted_link(path, agents_can_write) and not within(realpath(path), denied)
    ]
    rules |= _existing(caches, Access.WRITE)
    keep_read_only([*_installation(), *programs, *read_only_caches(env)])
    return rules


def _installation() -> list[str]:
    return [sys.prefix, sys.base_prefix, os.path.dirname(_PACKAGE)]


def _installed_in(checkout: str) -> list[str]:
    """wf's code, if the project's venv holds it. The rest of that venv, or wf's source tree, is the agent's work."""
    return [_PACKAGE] if within(_PACKAGE, [realpath(sys.prefix)]) and within(_PACKAGE, [checkout]) else []


def _cluster_files(env: Mapping[str, str]) -> list[str]:
    """A shared folder holds the private files of every remote run."""
    path = env.get("WF_ARTIFACTS_URL", "").removeprefix("file://")
    return [f"{path}/blobs"] if os.path.isabs(path) else []


def _credentials(checkout: str, env: Mapping[str, str]) -> Iterator[str]:
    yield from all_agent_paths(env)
    # A variable is often pointed at /dev/null to switch a file off.
    yield from (path for path in places.expand(places.CREDENTIALS, env) if path != os.devnull)
    for store in places.expand(places.CREDENTIALS, env):
        # Managers of dotfiles fill a store with links, and keep the files themselves elsewhere.
        with suppress(OSError), os.scandir(store) as entries:
            linked = [realpath(entry) for entry in entries if entry.is_symlink() and entry.is_file()]
            yield from (path for path in linked if not within(path, [checkout]))


def _sockets(env: Mapping[str, str], secrets: Collection[str], rules: Rules, allowed: list[str]) -> frozenset[str]:
    """A folder of sockets is left alone if it holds something that is granted."""
    needed = [*rules, *map(realpath, allowed + places.expand([f"${name}" for name in secrets], env))]
    # The sockets of wf's own panes go to a temporary folder when WF_HOME's path is too long.
    panes = [
        path for temp in places.expand(places.TEMPORARY, env) for path in glob.glob(f"{glob.escape(temp)}/wf-tmux-*")
    ]
    found = _existing([*places.expand(places.SOCKETS, env), *filterfalse(os.path.islink, panes)], Access.HIDDEN)
    needed = [path for path in needed if rules.get(path) is not Access.HIDDEN]
    closed: set[str] = set()
    pending = list(found)
    while pending:
        path = pending.pop()
        if not any(within(each, [path]) for each in needed):
            closed.add(path)
        elif path not in needed:
            with suppress(OSError), os.scandir(path) as entries:
                pending += [entry.path for entry in entries if not entry.is_symlink()]
    return frozenset(path for path in closed if not within(os.path.dirname(path), closed))


def _env_files(paths: Iterable[str], checkout: str, wf_home: str, env: Mapping[str, str]) -> dict[str, bool]:
    found = {}
    for path in map(realpath, paths):
        if os.path.isfile(path) and not within(path, [wf_home]):
            has_secret = _has_secret(path)
            # Git shows a committed file anyway, and could not stage the checkout with it hidden.
            if has_secret or not is_tracked(path, checkout, env):
                found[path] = has_secret
    return found


def _has_secret(path: str) -> bool:
    from dotenv import dotenv_values

    try:
        values = dotenv_values(path, interpolate=False, encoding="utf-8-sig")
    except (OSError, ValueError):
        return True
    return any(value and places.holds_secret(name, value) for name, value in values.items())


def _protected(paths: Iterable[str], rules: Rules, allowed: set[str]) -> tuple[frozenset[str], frozenset[str]]:
    """Those of the paths that could be written, with what they link to; and the links on the way."""
    paths = list(dict.fromkeys(paths))
    for folder in list(paths):
        with suppress(OSError), os.scandir(folder) as entries:
            paths += [entry.path for entry in entries if entry.is_symlink()]
    files = {real for real in map(realpath, paths) if real not in allowed and real not in rules}
    links = {_itself(each) for path in paths for each in (path, *parents(path)) if os.path.islink(each)}

    def writable(found: set[str]) -> frozenset[str]:
        outermost = (path for path in found if not within(os.path.dirname(path), files))
        return frozenset(path for path in outermost if nearest(rules, path) is Access.WRITE)

    return writable(files), writable(links)


def _author_paths(entries: Iterable[str], checkout: str, env: Mapping[str, str]) -> list[str]:
    """`~/` is the home folder, `/` or `//` the root, and anything else lies in the checkout. Patterns match now."""
    paths = []
    for entry in entries:
        if not entry or "\0" in entry:
            raise WorkflowError(f"sandbox.filesystem: {entry!r} is not a path.")
        root = places.home_of(env) if entry.partition("/")[0] == "~" else "/" if entry.startswith("/") else checkout
        rest = (entry[1:] if entry.partition("/")[0] == "~" else entry).removesuffix("/**").lstrip("/")
        is_pattern = glob.has_magic(rest) and not os.path.lexists(os.path.join(root, rest))
        matches = glob.glob(rest, root_dir=root, recursive=True, include_hidden=True) if is_pattern else [rest]
        paths += [os.path.normpath(os.path.join(root, match)) for match in matches]
    return paths


def _refuse_planted_links(given: dict[str, list[str]], rules: Rules) -> None:
    agents_can_write = rules | _existing(given["allowWrite"], Access.WRITE)
    for key in ("allowWrite", "allowRead"):
        for path in given[key]:
            if link := planted_link(path, agents_can_write):
                raise WorkflowError(
                    f"sandbox.filesystem.{key}: {link} is a link that an agent could have made. "
                    f"If you mean {realpath(path)}, name that."
                )


def _itself(link: str) -> str:
    return os.path.join(realpath(os.path.dirname(link)), os.path.basename(link))


def _existing(paths: Iterable[str], access: Access) -> Rules:
    return {realpath(path): access for path in paths if os.path.exists(path)}


def _make(paths: Iterable[str]) -> None:
    """Only what exists can be granted. A name with a suffix is taken for a file."""
    for path in paths:
        if not os.path.lexists(path):
            suffix = os.path.splitext(path)[1]
            with suppress(OSError):
                os.makedirs(os.path.dirname(path) if suffix else path, exist_ok=True)
                if suffix:
                    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                        file.write("{}\n" if suffix == ".json" else "")
