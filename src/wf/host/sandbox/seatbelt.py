"""Confines with macOS's `sandbox-exec`. This has not been run on a Mac; `choice` uses it only if its check holds."""

import os
from collections.abc import Mapping

from wf.host.sandbox.mechanism import Network
from wf.host.sandbox.policy import Access, Policy, nearest, parents

PROGRAM = "/usr/bin/sandbox-exec"
# Of the rules that match, the last decides.
_START = """(version 1)
(allow default)
(deny signal)
(allow signal (target same-sandbox))
(deny appleevent-send lsopen job-creation)"""
_CLOSED_NETWORK = """(deny network-outbound (remote ip "*:*"))
(allow network-outbound (remote ip "localhost:*"))
(deny network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))"""
_DEVICES = '(allow file-write* (regex #"^/dev/(null|zero|tty.*|ptmx|dtracehelper|fd/.*)$"))'
_RULES = {
    Access.HIDDEN: "(deny file-read-data file-write* {0}) (deny network-outbound {1})",
    Access.READ: "(allow file-read-data {0}) (deny file-write* {0}) (allow network-outbound {1})",
    Access.WRITE: "(allow file-read-data file-write* {0}) (allow network-outbound {1})",
}


class Seatbelt:
    name = "sandbox-exec"
    has_private_network = False

    def lacks(self) -> list[str]:
        return [
            "wf's use of it has not been run on a Mac.",
            "The Keychain can be asked for what it gives without a prompt.",
            "A closed network leaves this machine's own servers reachable.",
        ]

    def check(self, policy: Policy) -> None:
        """It can enforce any policy."""

    def frozen(self, policy: Policy) -> Mapping[str, str]:
        return {}

    def unprotected(self, policy: Policy) -> frozenset[str]:
        return frozenset()

    def prefix(self, policy: Policy, folder: str, network: Network | None) -> list[str]:
        rules = {**policy.rules, **dict.fromkeys(policy.sockets, Access.HIDDEN)}
        rules |= dict.fromkeys(policy.protected, Access.READ)
        # Rules go by path, so a folder above one must not be renamed.
        limited = [path for path, access in rules.items() if access is not Access.WRITE]
        pinned = {each for path in limited for each in parents(path) if nearest(rules, each) is Access.WRITE}
        # Paths are parameters, so none is ever read as part of the profile.
        names = {path: f"P{index}" for index, path in enumerate(sorted({*rules, *pinned}))}
        lines = [_START]
        for path, access in sorted(rules.items()):
            below = f'(subpath (param "{names[path]}"))'
            lines.append(_RULES[access].format(below, f"(remote unix-socket {below})"))
        lines += [f'(deny file-write-unlink (literal (param "{names[path]}")))' for path in sorted(pinned)]
        lines += [_DEVICES, *([] if policy.domains is None else [_CLOSED_NETWORK])]
        with open(profile := os.path.join(folder, "profile.sb"), "w") as file:
            file.write("\n".join(lines) + "\n")
        return [
            PROGRAM,
            "-f",
            profile,
            *(word for path, name in names.items() for word in ("-D", f"{name}={path}")),
            "--",
        ]
