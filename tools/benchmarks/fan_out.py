"""Child runs, fan-out items and loop iterations by the thousand."""

import json
from functools import partial
from pathlib import Path

from benchmarks.support import peers, shapes, timing
from benchmarks.support.rows import Row, compared, figures, judged, peak_memory
from benchmarks.support.scratch import Scratch, scratch_project

CHILDREN = 1000
DISK_LIMIT_KB = 20
FAN_OUT = """\
nodes:
  - id: items
    bash: cat items.json
  - id: each
    depends_on: [items]
    {work}
    fan_out: {{items: $items.output, max_parallel: {width}}}
"""
LOOP = """\
nodes:
  - id: again
    loop_group:
      max_iterations: {count}
      until: DONE
      nodes:
        - id: count
          bash: |
            previous=$LOOP_PREV.count.output
            next=$((${{previous:-0}} + 1))
            if [ $next = {count} ]; then echo DONE; else echo $next; fi
"""


def measure() -> list[Row]:
    with scratch_project() as scratch:
        scratch.write("child.yaml", "mutates_checkout: false\n" + shapes.workflow(shapes.chain(1)))
        scratch.write("children.yaml", FAN_OUT.format(work="workflow: child.yaml", width=shapes.WIDTH))
        scratch.write("items.yaml", FAN_OUT.format(work="bash: 'true'", width=shapes.WIDTH))
        rows = child_runs(scratch)
        for case, run in (("fan-out items", run_items), ("loop iterations", run_loop)):
            sizes = {"small": partial(run, scratch, 1000), "large": partial(run, scratch, 10_000)}
            taken = timing.interleave(sizes, timing.slow_rounds())
            rows.append((f"1,000 {case}", "", figures(taken["small"])))
            rows.append(compared(f"10,000 {case}", taken["large"], taken["small"], "the same at 1,000", 11))
    return rows


def child_runs(scratch: Scratch) -> list[Row]:
    scratch.write("Makefile", shapes.makefile(shapes.independent(CHILDREN)))
    scratch.write("items.json", json.dumps(list(range(CHILDREN))))
    contenders = {"make": partial(scratch.time, *peers.MAKE), "wf": partial(scratch.first_wf, "run", "children.yaml")}
    taken = timing.interleave(contenders, timing.rounds)
    case, disk_kb = f"{CHILDREN:,} one-node child runs", disk_bytes(scratch.wf_home) / CHILDREN / 1000
    return [
        (f"make, {CHILDREN:,} jobs, {shapes.WIDTH} at a time", "", figures(taken["make"])),
        compared(case, taken["wf"], taken["make"], "make", 4),
        peak_memory(case, taken["wf"], 150),
        judged(case, f"under {DISK_LIMIT_KB} KB of disk a child", f"{disk_kb:.1f} KB", disk_kb < DISK_LIMIT_KB),
    ]


def run_items(scratch: Scratch, count: int) -> timing.Sample:
    scratch.write("items.json", json.dumps(list(range(count))))
    return scratch.first_wf("run", "items.yaml")


def run_loop(scratch: Scratch, count: int) -> timing.Sample:
    scratch.write("loop.yaml", LOOP.format(count=count))
    return scratch.first_wf("run", "loop.yaml")


def disk_bytes(folder: Path) -> int:
    """In allocated blocks, since a small file or a folder takes a whole one."""
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*"))
