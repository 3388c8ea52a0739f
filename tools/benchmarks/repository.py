"""Chains in a git repository, where wf takes a checkpoint after each node."""

import os
import sys
import time
from functools import partial

from benchmarks.support import peers, shapes, timing
from benchmarks.support.rows import Row, compared, figures, judged
from benchmarks.support.scratch import PROGRAMS, Scratch, scratch_project
from benchmarks.support.timing import Sample

FILES, NODES = 2000, 1000
UNTRACKED, NODES_AMONG_UNTRACKED = 50_000, 20
CASE = f"Chain of {NODES:,} among {FILES:,} files"


def measure() -> list[Row]:
    with scratch_project() as scratch:
        scratch.write("flow.yaml", shapes.workflow(shapes.chain(NODES)))
        scratch.write("Makefile", shapes.makefile(shapes.chain(NODES), before_each="git status --porcelain"))
        for length in (NODES, NODES // 10, NODES_AMONG_UNTRACKED):
            edits = [f"echo edited >> {name_of(number)}" for number in range(length)]
            scratch.write(f"edits-{length}.yaml", shapes.workflow([edits]))
        make_repository(scratch)
        return [*speed(scratch), *disk(scratch), untracked(scratch)]


def speed(scratch: Scratch) -> list[Row]:
    contenders = {
        "make": partial(scratch.time, *peers.MAKE),
        "first run": partial(scratch.first_wf, "run", "flow.yaml"),
        "later runs": partial(scratch.wf, "run", "flow.yaml"),
        "edits": partial(edit, scratch, NODES),
    }
    taken = timing.interleave(contenders, timing.slow_rounds())
    make, edits = taken.pop("make"), taken.pop("edits")
    return [
        (f"{CASE}: make, with `git status` before each step", "", figures(make)),
        *(compared(f"{CASE}: wf, {name}", samples, make, "make", 1.3) for name, samples in taken.items()),
        compared(f"{CASE}: each node edits another file", edits, taken["first run"], "a chain that edits none", 2),
    ]


def disk(scratch: Scratch) -> list[Row]:
    """`speed` has just left the files of its longest chain of edits."""
    many, manifests = kilobytes(scratch)
    edit(scratch, NODES // 10)
    few = kilobytes(scratch)[0]
    measured = f"{many / few:.1f}x ({many:,.0f} KB against {few:,.0f} KB)"
    return [
        judged(f"Checkpoints of {NODES:,} edits", f"11x those of {NODES // 10}", measured, many <= 11 * few),
        (f"Manifests of the uncommitted files, over {NODES:,} edits", "", f"{manifests:,.0f} KB"),
    ]


def untracked(scratch: Scratch) -> Row:
    for number in range(UNTRACKED):
        scratch.write(f"data/part{number % 500}/{number}.untracked", f"untracked {number}\n")
    scratch.forget()
    workflow = f"edits-{NODES_AMONG_UNTRACKED}.yaml"
    sample = scratch.time(sys.executable, PROGRAMS / "count_opens.py", ".untracked", "run", workflow)
    reads = int(scratch.stdout.split()[-1])
    case = f"{NODES_AMONG_UNTRACKED} edits among {UNTRACKED:,} untracked files"
    return judged(case, "Each is read once", f"{reads:,} reads ({figures([sample])})", reads == UNTRACKED)


def edit(scratch: Scratch, length: int) -> Sample:
    """A first run, after which the files are put back."""
    sample = scratch.first_wf("run", f"edits-{length}.yaml")
    scratch.time("git", "checkout", "--quiet", ".")
    time.sleep(1)  # Git trusts a file's time only once that second is over.
    scratch.time("git", "status")
    return sample


def kilobytes(scratch: Scratch) -> list[float]:
    """The sizes of the files in the checkpoints, and of the manifests."""
    patterns = ("projects/*/checkpoints/**/*", "projects/*/artifacts/*/.wf/checkout/*")
    return [
        sum(path.stat().st_size for path in scratch.wf_home.glob(each) if path.is_file()) / 1e3 for each in patterns
    ]


def name_of(number: int) -> str:
    return f"src/part{number % 50}/file{number}.txt"


def make_repository(scratch: Scratch) -> None:
    for number in range(FILES):
        scratch.write(name_of(number), f"file {number}\n")
    # Git reads every file that is as new as its index, which no checkout in use makes it do.
    earlier = time.time() - 60
    for path in scratch.project.rglob("*"):
        os.utime(path, (earlier, earlier))
    scratch.time("git", "init", "--quiet")
    scratch.time("git", "add", "--all")
    scratch.time("git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "commit", "-qm", "files")
