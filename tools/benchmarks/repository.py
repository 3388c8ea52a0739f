"""A chain in a git repository, where wf records the state of the checkout for each node."""

import os
import time
from functools import partial

from benchmarks.support import peers, shapes, timing
from benchmarks.support.rows import Row, compared, figures
from benchmarks.support.scratch import Scratch, scratch_project

FILES = 2000
CASE = f"Chain of 1,000 among {FILES:,} files"


def measure() -> list[Row]:
    with scratch_project() as scratch:
        scratch.write("flow.yaml", shapes.workflow(shapes.chain(1000)))
        scratch.write("Makefile", shapes.makefile(shapes.chain(1000), before_each="git status --porcelain"))
        make_repository(scratch)
        contenders = {
            "make": partial(scratch.time, *peers.MAKE),
            "first run": partial(scratch.first_wf, "run", "flow.yaml"),
            "later runs": partial(scratch.wf, "run", "flow.yaml"),
        }
        taken = timing.interleave(contenders, timing.slow_rounds())
    make = taken.pop("make")
    return [
        (f"{CASE}: make, with `git status` before each step", "", figures(make)),
        *(compared(f"{CASE}: wf, {name}", samples, make, "make", 1.3) for name, samples in taken.items()),
    ]


def make_repository(scratch: Scratch) -> None:
    for number in range(FILES):
        scratch.write(f"src/part{number % 50}/file{number}.txt", f"file {number}\n")
    # Git reads every file that is as new as its index, which no checkout in use makes it do.
    earlier = time.time() - 60
    for path in scratch.project.rglob("*"):
        os.utime(path, (earlier, earlier))
    scratch.time("git", "init", "--quiet")
    scratch.time("git", "add", "--all")
    scratch.time("git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "commit", "-qm", "files")
