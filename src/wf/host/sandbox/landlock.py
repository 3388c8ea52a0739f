"""Confines with the kernel's Landlock, which needs nothing installed.

Landlock only grants, and a grant covers all below it. To leave something out, each of its neighbours is granted in
place of their folder, so nothing new can be made in that folder. For git's files and an agent's settings that price is
too high, and changes to them are undone instead.
"""

import errno
import os
import struct
import sys
from collections.abc import Iterator, Mapping

from wf.host.sandbox.mechanism import INSTALL_BUBBLEWRAP, Network, launcher
from wf.host.sandbox.policy import Access, Policy, nearest, parents, unenforceable, within

# Root keeps what it needs in a checkout that another user owns: CHOWN, DAC_OVERRIDE and FOWNER.
FILE_CAPABILITIES = 1 << 0 | 1 << 1 | 1 << 3
SCOPES, SCOPES_SINCE = 0b11, 6  # Abstract sockets and signals.

_READ = 1 << 2
_REFER, _TRUNCATE, _CONNECT = 1 << 13, 1 << 14, 1 << 16
_MAKE_DEVICE = 1 << 6 | 1 << 11
_WRITE = 1 << 1 | 1 << 4 | 1 << 5 | 1 << 7 | 1 << 8 | 1 << 9 | 1 << 10 | 1 << 12 | _REFER | _TRUNCATE
_SINCE = {_REFER: 2, _TRUNCATE: 3, _CONNECT: 9}
# Root could read any file from the disk's device.
_DEVICES = {"/dev": Access.HIDDEN} | {
    f"/dev/{name}": Access.WRITE for name in ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")
}
# For seccomp: each machine's architecture as the kernel names it, and the number of `socket`.
_MACHINES = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}
_IO_URING_SETUP, _X32_CALLS = 425, 0x40000000
_AF_UNIX, _AF_NETLINK = 1, 16

Grant = tuple[str, int, set[str] | None]


def kernel_version() -> int:
    """Landlock's ABI, or 0 without Landlock."""
    if sys.platform != "linux":
        return 0
    from wf.host.sandbox.launcher import landlock_version

    return landlock_version()


class Landlock:
    name = "Landlock"
    has_private_network = False

    def __init__(self, version: int) -> None:
        self.version = version

    def lacks(self) -> list[str]:
        by_version = {
            2: "Files cannot be renamed or linked from one folder to another (needs Linux 5.19).",
            3: "Read-only files can be emptied (needs Linux 6.2).",
            SCOPES_SINCE: "Other processes can be signalled, and abstract sockets reached (needs Linux 6.12).",
            9: "Sockets such as Docker's, tmux's and the SSH agent's can be reached (needs Linux 7.1).",
        }
        return [
            "A change to git's hooks or config, or to an agent's settings, is undone afterwards, not stopped.",
            "It cannot filter by host. `allowedDomains: []` works for steps and `anthropic`, and closes loopback too.",
            "Names in hidden folders can be listed, and any file's mode and times changed.",
            "Nothing new can be made directly in a folder that holds something hidden or read-only.",
            *(lack for since, lack in by_version.items() if self.version < since),
        ]

    def check(self, policy: Policy) -> None:
        for path, has_secret in policy.env_files.items():
            if has_secret and within(path, [policy.checkout]):
                home = os.path.dirname(policy.folder)
                raise unenforceable(
                    f"{path} holds secrets, and Landlock cannot hide a file inside the checkout.",
                    f"Move them to {home}/.env (in WF_HOME), or install bubblewrap.",
                )
        # A rule for the proxy's port would open that port on every host.
        if policy.domains is not None and (policy.domains or policy.model_hosts):
            hosts = ", ".join(map(str, policy.domains or policy.model_hosts))
            problem = f"Landlock cannot filter by host, so it cannot close the network to all but {hosts}."
            raise unenforceable(problem, f"{INSTALL_BUBBLEWRAP} Or remove `sandbox.network.allowedDomains`.")
        if policy.domains is not None and (os.uname().machine not in _MACHINES or sys.maxsize < 2**32):
            raise unenforceable("On this processor, only bubblewrap can close the network.", INSTALL_BUBBLEWRAP)

    def frozen(self, policy: Policy) -> Mapping[str, str]:
        return _split({path: access is Access.WRITE for path, access in _rules(policy).items()})

    def unprotected(self, policy: Policy) -> frozenset[str]:
        return policy.protected

    def prefix(self, policy: Policy, folder: str, network: Network | None) -> list[str]:
        rules = _rules(policy)
        readable = {path: access >= Access.READ for path, access in rules.items()}
        rights = {
            _READ: readable,
            _WRITE: {path: access is Access.WRITE for path, access in rules.items()},
            _CONNECT: readable | dict.fromkeys(policy.sockets, False),
        }
        handled = _READ | _WRITE | _CONNECT | _MAKE_DEVICE
        handled &= ~sum(right for right, since in _SINCE.items() if self.version < since)
        grants = _merged([grant for right, allowed in rights.items() for grant in _grants(right, allowed)])
        scopes = SCOPES if self.version >= SCOPES_SINCE else 0
        orders = {"landlock": (handled, scopes, grants), "capabilities": FILE_CAPABILITIES}
        return launcher(folder, orders | ({} if policy.domains is None else {"seccomp": _no_network()}))


def _rules(policy: Policy) -> dict[str, Access]:
    harmless = [path for path in policy.env_files if within(path, [policy.checkout])]
    return _DEVICES | {path: access for path, access in policy.rules.items() if path not in harmless}


def _split(allowed: Mapping[str, bool]) -> dict[str, str]:
    """The allowed folders that cannot be granted whole, each with something refused that lies below it."""
    refused = (path for path, is_allowed in allowed.items() if not is_allowed)
    return {folder: path for path in refused for folder in parents(path) if nearest(allowed, folder)}


def _grants(right: int, allowed: Mapping[str, bool]) -> Iterator[Grant]:
    split = _split(allowed)
    yield from ((path, right, None) for path, is_allowed in allowed.items() if is_allowed and path not in split)
    apart = [os.path.split(path) for path in (*split, *allowed)]
    for folder in split:
        yield folder, right, {name for parent, name in apart if parent == folder}


def _merged(grants: list[Grant]) -> list[Grant]:
    """Each costs the launcher a walk of a folder."""
    rights: dict[tuple[str, frozenset[str] | None], int] = {}
    for path, right, but in grants:
        key = (path, None if but is None else frozenset(but))
        rights[key] = rights.get(key, 0) | right
    return [(path, right, None if but is None else set(but)) for (path, but), right in rights.items()]


def _no_network() -> bytes:
    """A seccomp filter that allows only local kinds of socket. Landlock's own rules cover just TCP and UDP."""
    architecture, socket = _MACHINES[os.uname().machine]
    load, equals, at_least, answer = 0x20, 0x15, 0x35, 0x06
    # A jump gives the instructions to skip if true, and if false.
    program = [
        (load, 0, 0, 4),
        (equals, 0, 7, architecture),
        (load, 0, 0, 0),
        (at_least, 5, 0, _X32_CALLS),
        (equals, 4, 0, _IO_URING_SETUP),
        (equals, 0, 4, socket),
        (load, 0, 0, 16),
        (equals, 2, 0, _AF_UNIX),
        (equals, 1, 0, _AF_NETLINK),
        (answer, 0, 0, 0x00050000 | errno.ENETUNREACH),
        (answer, 0, 0, 0x7FFF0000),
    ]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)
