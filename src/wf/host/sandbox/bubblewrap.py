"""Confines with bubblewrap: the same paths as outside, mounted read-only, writable or covered.

Where Landlock can keep signals in, processes keep their real ids, so a pid file means the same to a later step.
Otherwise they get a process namespace. Either way, what a command leaves in the background outlives it.
"""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from wf.host.sandbox.landlock import FILE_CAPABILITIES, SCOPES, SCOPES_SINCE
from wf.host.sandbox.mechanism import Network, launcher
from wf.host.sandbox.policy import Access, Policy, nearest, parents, within


class Bubblewrap:
    name = "bubblewrap"
    has_private_network = True

    def __init__(self, program: str, landlock_version: int) -> None:
        self.program = program
        self._has_scopes = landlock_version >= SCOPES_SINCE

    def lacks(self) -> list[str]:
        lacks = ["Git's hooks or config, or an agent's settings, that do not exist yet are removed afterwards."]
        if not self._has_scopes:
            lacks.append("With the network open, abstract sockets such as X11's can be reached (needs Linux 6.12).")
            lacks.append("Process ids inside mean nothing outside (needs Linux 6.12).")
        return lacks

    def check(self, policy: Policy) -> None:
        """It can enforce any policy."""

    def frozen(self, policy: Policy) -> Mapping[str, str]:
        return {}

    def unprotected(self, policy: Policy) -> frozenset[str]:
        # Mounting on what does not exist would leave a placeholder in the user's repository.
        return frozenset(path for path in policy.protected if not os.path.exists(path))

    def prefix(self, policy: Policy, folder: str, network: Network | None) -> list[str]:
        argv = [self.program, "--unshare-ipc", *_mounts(policy), *_ignore_covered_files(policy, folder)]
        orders: dict[str, object] = {"capabilities": FILE_CAPABILITIES}
        if os.getuid() == 0:
            argv += ["--cap-drop", "ALL"]
            argv += [word for name in ("CHOWN", "DAC_OVERRIDE", "FOWNER") for word in ("--cap-add", f"CAP_{name}")]
        if self._has_scopes:
            orders["landlock"] = (0, SCOPES, [])
        else:
            argv.append("--unshare-pid")
        if policy.domains is not None:
            argv.append("--unshare-net")
        if network:
            orders["network"] = tuple(network)
        return [*argv, "--", *launcher(folder, orders)]


def _mounts(policy: Policy) -> Iterator[str]:
    rules = _rules(policy)
    yield from ("--bind" if rules["/"] is Access.WRITE else "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
    covers = []
    for path, access in sorted(rules.items())[1:]:
        if access is Access.WRITE:
            yield from ("--dev-bind-try" if within(path, ["/dev"]) else "--bind-try", path, path)
        elif access is Access.READ:
            yield from ("--ro-bind-try", path, path)
        elif os.path.isdir(path):
            yield from ("--tmpfs", path)
            covers.append(path)
        elif os.path.exists(path):
            yield from ("--ro-bind", os.devnull, path)
    # Only now, as the mounts inside a cover need folders made for them.
    for path in covers:
        yield from ("--remount-ro", path)


def _ignore_covered_files(policy: Policy, folder: str) -> list[str]:
    """`git add -A` gives up at a covered file, so inside, git is told to ignore those in the checkout."""
    exclude = Path(policy.repository, "info/exclude")
    covered = [path for path in policy.rules if os.path.isfile(path) and not policy.may_read(path)]
    names = [path.removeprefix(policy.checkout) for path in covered if within(path, [policy.checkout])]
    # Through a link, the copy would show a hidden file.
    if not names or not exclude.is_file() or exclude.resolve() != exclude:
        return []
    patterns = "".join("\n" + re.sub(r"[][*?\\ ]", r"\\\g<0>", name) for name in names)
    Path(folder, "exclude").write_bytes(exclude.read_bytes() + os.fsencode(patterns))
    return ["--ro-bind", f"{folder}/exclude", str(exclude)]


def _rules(policy: Policy) -> dict[str, Access]:
    given = {**policy.rules, **dict.fromkeys(policy.sockets, Access.HIDDEN)}
    given |= dict.fromkeys(filter(os.path.exists, policy.protected), Access.READ)
    rules = {path: rule for path, rule in given.items() if path == "/" or rule != nearest(given, os.path.dirname(path))}
    # A mount point cannot be renamed. Any other folder could be moved aside with the mounts in it, and replaced.
    for path in [path for path, access in rules.items() if access is not Access.WRITE]:
        rules |= {folder: Access.WRITE for folder in parents(path) if nearest(given, folder) is Access.WRITE}
    return rules
