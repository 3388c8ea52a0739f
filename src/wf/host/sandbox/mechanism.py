"""What every mechanism provides, and how one has `launcher` finish its work from inside."""

import marshal
import os
import sys
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from wf.host.sandbox.policy import Policy

INSTALL_BUBBLEWRAP = "Install bubblewrap, and allow it user namespaces (`wf doctor` says whether it works)."


class Network(NamedTuple):
    """The way out of a closed network."""

    socket: str
    """Takes the listening sockets of a private network."""
    listeners: list[tuple[str, int]]
    """Where wf should listen in there."""


class Mechanism(Protocol):
    name: str
    has_private_network: bool

    def lacks(self) -> list[str]:
        """What it cannot do on this machine, a sentence each."""

    def check(self, policy: Policy) -> None:
        """Raises RefusedError, with the fix, if the policy cannot be enforced."""

    def frozen(self, policy: Policy) -> Mapping[str, str]:
        """Folders that the policy makes writable but in which nothing new can be made, each with the path to blame."""

    def unprotected(self, policy: Policy) -> frozenset[str]:
        """The protected paths that it cannot keep from changing."""

    def prefix(self, policy: Policy, folder: str, network: Network | None) -> list[str]:
        """The words that confine the command after them. It may keep files in `folder`."""


def python_script(name: str) -> list[str]:
    """Runs a script of this package without `site`, which is slow and would run whatever a venv's `.pth` files say."""
    return [
        os.path.realpath(sys.executable),
        "-I",
        "-S",
        os.path.join(os.path.dirname(os.path.realpath(__file__)), name),
    ]


def launcher(folder: str, orders: Mapping[str, object]) -> list[str]:
    with open(path := f"{folder}/orders", "wb") as file:
        marshal.dump(dict(orders), file)
    return [*python_script("launcher.py"), path]
