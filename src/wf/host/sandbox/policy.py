"""What a confined process may touch, as one value. The rule nearest to a path decides, and links count for nothing."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TypeVar

from wf.errors import RefusedError
from wf.host.sandbox.hosts import Host

T = TypeVar("T")


class Access(IntEnum):
    HIDDEN = 0
    READ = 1
    WRITE = 2


@dataclass(frozen=True)
class Policy:
    """Every path is absolute, and has no link in it."""

    checkout: str
    folder: str
    """Where sandboxes keep their own files. It is hidden, so that none can change how another starts."""
    temp: str
    rules: Mapping[str, Access]
    """The access at and below each path. `/` has a rule."""
    sockets: frozenset[str] = frozenset()
    """Sockets, and folders of them, that cannot be connected to. Nor can any that a rule hides."""
    protected: frozenset[str] = frozenset()
    """What lies in a writable folder and must not change, such as git's hooks. Changes are stopped or else undone."""
    watched: frozenset[str] = frozenset()
    """The same, but only ever undone: links, and files that are too many to mount."""
    repository: str = ""
    """Attempts that name the same one agree on what its protected files held."""
    own: frozenset[str] = frozenset()
    """The folders of the agent's program. What is protected in them is its settings."""
    caches: Mapping[str, str] = field(default_factory=dict)
    """Variables that lead tools to caches which they may write."""
    env_files: Mapping[str, bool] = field(default_factory=dict)
    """wf's hidden `.env` files outside WF_HOME, and whether each holds a secret."""
    domains: tuple[Host, ...] | None = None
    """None leaves the network open."""
    model_hosts: tuple[Host, ...] = ()
    """Reachable whatever `domains` says."""

    def access(self, path: str) -> Access:
        """As of now: a process could swap a link a moment later. `Sandbox.open` has no such gap."""
        real = os.path.realpath(os.path.join(self.checkout, path))
        if within(real, self.sockets):
            return Access.HIDDEN
        access = nearest(self.rules, real)
        return min(access, Access.READ) if within(real, self.protected | self.watched) else access

    def may_read(self, path: str) -> bool:
        return self.access(path) >= Access.READ

    def may_write(self, path: str) -> bool:
        return self.access(path) is Access.WRITE


def nearest(rules: Mapping[str, T], path: str) -> T:
    return next(rules[each] for each in (path, *parents(path)) if each in rules)


def parents(path: str) -> Iterator[str]:
    """The folders above an absolute path, nearest first."""
    while path != "/":
        path = path.rpartition("/")[0] or "/"
        yield path


def within(path: str, folders: Iterable[str]) -> bool:
    return any(path == folder or path.startswith(folder.rstrip("/") + "/") for folder in folders)


def planted_link(path: str, rules: Mapping[str, Access]) -> str | None:
    """A link on the way to the path, in a folder where an earlier agent could have put it."""
    links = filter(os.path.islink, (path, *parents(path)))
    folders = {link: os.path.realpath(os.path.dirname(link)) for link in links}
    return next((link for link, folder in folders.items() if nearest(rules, folder) is Access.WRITE), None)


def unenforceable(problem: str, fix: str) -> RefusedError:
    way_out = "To run unconfined, set `sandbox: false` (or `wf run --no-sandbox`), and no `container.enabled`"
    return RefusedError("sandbox_unenforceable", f"{problem} {fix} {way_out}.")
