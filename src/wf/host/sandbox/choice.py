"""Finds the best mechanism that really holds here, by trying it. The answer is kept until the machine changes."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wf.host.files.writing import write_atomically
from wf.host.sandbox import seatbelt
from wf.host.sandbox.bubblewrap import Bubblewrap
from wf.host.sandbox.landlock import Landlock, kernel_version
from wf.host.sandbox.mechanism import INSTALL_BUBBLEWRAP, Mechanism
from wf.host.sandbox.policy import Access, Policy, unenforceable

_TRIAL = """
read -r line < hidden/secret && echo it read a hidden file
read -r line < "/proc/$1/root$PWD/hidden/secret" && echo it read a hidden file through /proc
echo changed >> kept && echo it changed a read-only file
read -r line < kept && echo made > work/new && echo held
"""
_TRIAL_SECONDS = 30


class Finding(NamedTuple):
    """For `wf doctor`."""

    name: str | None
    """None if nothing holds."""
    lacks: list[str]
    passed_over: list[str]
    """Why each better mechanism is not used."""


def choose(policy: Policy, env: Mapping[str, str]) -> Mechanism:
    """The mechanism that will enforce this policy. Raises RefusedError, with the fix, if there is none."""
    # A `bwrap` that an agent could have written would run unconfined.
    path = [folder for folder in os.get_exec_path(env) if os.path.isabs(folder)]
    found = filter(None, (shutil.which("bwrap", path=folder) for folder in path))
    trusted = (each for each in found if not policy.may_write(each) and not policy.may_write(os.path.dirname(each)))
    mechanism, reasons = _best(policy.folder, next(trusted, None), afresh=False)
    if mechanism is None:
        fix = INSTALL_BUBBLEWRAP + " Or use a kernel with Landlock." if sys.platform == "linux" else "Run wf on Linux."
        raise unenforceable(f"No sandbox works on this machine: {'; '.join(reasons)}.", fix)
    mechanism.check(policy)
    return mechanism


def examine(folder: str, env: Mapping[str, str]) -> Finding:
    """Tries the mechanisms afresh. `folder` is `defaults.sandboxes_folder`."""
    mechanism, reasons = _best(folder, shutil.which("bwrap", path=env.get("PATH")), afresh=True)
    return Finding(mechanism.name, mechanism.lacks(), reasons) if mechanism else Finding(None, [], reasons)


def _best(folder: str, bwrap: str | None, *, afresh: bool) -> tuple[Mechanism | None, list[str]]:
    for each in (os.path.dirname(folder), folder):
        os.makedirs(each, mode=0o700, exist_ok=True)
    candidates = list(_candidates(bwrap and os.path.realpath(bwrap)))
    record, machine = Path(folder, "checked"), _machine(bwrap)
    with suppress(OSError):
        known = "" if afresh else record.read_text(errors="replace")
        for candidate in candidates:
            if not isinstance(candidate, str) and known == f"{candidate.name} {machine}":
                return candidate, []
    reasons = []
    for candidate in candidates:
        if isinstance(candidate, str):
            reasons.append(candidate)
        elif fault := _fault(candidate, folder):
            reasons.append(f"{candidate.name} does not work ({fault})")
        else:
            write_atomically(str(record), [f"{candidate.name} {machine}".encode()])
            return candidate, reasons
    record.unlink(missing_ok=True)
    return None, reasons


def _candidates(bwrap: str | None) -> Iterator[Mechanism | str]:
    """Best first. Text says why one is missing."""
    if sys.platform == "darwin":
        yield seatbelt.Seatbelt()
    else:
        version = kernel_version()
        yield Bubblewrap(bwrap, version) if bwrap else "bubblewrap is not on PATH"
        yield Landlock(version) if version else "the kernel offers no Landlock"


def _machine(bwrap: str | None) -> str:
    """Changes with whatever could change the answer: a boot, a container, the user, an upgrade."""
    facts: list[object] = [tuple(os.uname()), os.getuid(), bwrap]
    for path in filter(None, (bwrap, sys.executable, __file__)):
        facts.append(os.stat(path).st_mtime_ns)
    with suppress(OSError):
        facts += [Path("/proc/sys/kernel/random/boot_id").read_text(), os.readlink("/proc/self/ns/mnt")]
        facts += [line for line in Path("/proc/self/status").read_bytes().splitlines() if line.startswith(b"CapEff")]
    return ascii(facts)


def _fault(mechanism: Mechanism, folder: str) -> str | None:
    with tempfile.TemporaryDirectory(prefix="trial-", dir=folder) as trial:
        for name in ("hidden", "work"):
            os.mkdir(f"{trial}/{name}")
        for name in ("hidden/secret", "kept"):
            Path(trial, name).write_text("text\n")
        rules = {"/": Access.READ, f"{trial}/hidden": Access.HIDDEN, f"{trial}/work": Access.WRITE}
        policy = Policy(f"{trial}/work", folder, f"{trial}/work", rules)
        argv = [*mechanism.prefix(policy, trial, None), "/bin/sh", "-c", _TRIAL, "trial", str(os.getpid())]
        try:
            result = subprocess.run(
                argv, cwd=trial, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TRIAL_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return str(error) if isinstance(error, OSError) else "it did not finish"
        if result.stdout == b"held\n" and os.path.exists(f"{trial}/work/new"):
            return None
        return (result.stdout or result.stderr).decode(errors="replace").strip().partition("\n")[0] or "it ran nothing"
