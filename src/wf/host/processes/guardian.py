"""The process that outlives the runner, and the ledger that tells it what to end.

The guardian is a shell blocked on a pipe that only the runner can write to. However the runner dies, the pipe closes;
the shell then becomes a Python process that reads the ledger and sweeps. A runner that ends well says goodbye first.
"""

import itertools
import os
import subprocess
import sys
from contextlib import suppress

from wf.host.processes.sweep import Claim, end_claims, unmarked

# The ledger arrives as the shell's stdout, which spares it a descriptor with a number of its own.
_SHELL = 'trap "" HUP INT TERM; read -r goodbye || exec "$@" <&1 >/dev/null'
# A slot never straddles a page, so a kill cannot tear its write.
_SLOT_BYTES = 256
_BLANK = b"\n".rjust(_SLOT_BYTES)


class Ledger:
    """Facts about the open trees, one to a slot, in a nameless file that is as large as the busiest moment."""

    def __init__(self) -> None:
        self.descriptor = _nameless_file()
        self._unused = itertools.count()
        self._freed: list[int] = []

    def add(self, *words: object) -> int:
        line = " ".join(map(str, words)).encode()
        if len(line) >= _SLOT_BYTES:
            raise ValueError(f"too long for the guardian's ledger: {line!r}")
        try:
            slot = self._freed.pop()
        except IndexError:
            slot = next(self._unused)
        os.pwrite(self.descriptor, line + _BLANK[len(line) :], slot * _SLOT_BYTES)
        return slot

    def erase(self, slot: int) -> None:
        if self.descriptor >= 0:
            os.pwrite(self.descriptor, _BLANK, slot * _SLOT_BYTES)
            self._freed.append(slot)

    def close(self) -> None:
        descriptor, self.descriptor = self.descriptor, -1
        os.close(descriptor)


def read_ledger(content: bytes) -> list[Claim]:
    rows = [line.split() for line in content.replace(b"\0", b"").decode().splitlines() if line.strip()]
    claims = {mark: Claim(mark, float(rest[0]), {}, set()) for kind, mark, *rest in rows if kind == "tree"}
    for kind, mark, *rest in rows:
        if kind == "session" and mark in claims:
            claims[mark].sessions[int(rest[0])] = float(rest[1])
        elif kind == "output" and mark in claims:
            claims[mark].outputs.add((int(rest[0]), int(rest[1])))
    return list(claims.values())


def python_argv(module: str) -> list[str]:
    """The command that calls a module's `main` in a new interpreter, whatever its folder and environment hold."""
    package_parent = os.path.abspath(os.path.join(__file__, *[os.pardir] * 4))
    source = f"import sys; sys.path.append(sys.argv[1]); from {module} import main; main()"
    return [sys.executable, "-I", "-c", source, package_parent]


def start_guardian(ledger: Ledger) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        ["/bin/sh", "-c", _SHELL, "guardian", *python_argv(__name__)],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=ledger.descriptor,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env=unmarked(os.environ),
        start_new_session=True,
    )


def dismiss_guardian(guardian: "subprocess.Popen[bytes]", *, sweep: bool) -> None:
    assert guardian.stdin is not None
    with suppress(BrokenPipeError), guardian.stdin as pipe:
        if not sweep:
            pipe.write(b"\n")
    guardian.wait()


def main() -> None:
    end_claims(read_ledger(os.pread(0, os.fstat(0).st_size, 0)))


def _nameless_file() -> int:
    if hasattr(os, "memfd_create"):
        with suppress(OSError):
            return os.memfd_create("wf-trees")  # In memory, so it works on a full disk.
    import tempfile

    descriptor, path = tempfile.mkstemp(prefix="wf-trees-")
    os.unlink(path)
    return descriptor
