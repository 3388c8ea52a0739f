"""Many runs at once, a flood of output, and how quickly what is past a limit is refused."""

import json

from benchmarks.support import shapes
from benchmarks.support.rows import Row, figures, judged, peak_memory, seconds
from benchmarks.support.scratch import Scratch, scratch_project

RUNS = 50
LINE = "x" * 99
FLOOD = f"yes {LINE} | head -c {{size}}"
TOO_MANY_ITEMS = """\
nodes:
  - id: items
    bash: printf '[0'; seq -f ',%g' 100000; printf ']'
  - id: each
    depends_on: [items]
    bash: 'true'
    fan_out: {items: $items.output}
"""


def measure() -> list[Row]:
    with scratch_project() as scratch:
        return [runs_at_once(scratch), flood(scratch), *refusals(scratch)]


def runs_at_once(scratch: Scratch) -> Row:
    scratch.write("flow.yaml", shapes.workflow(shapes.chain(3)))
    scratch.forget()
    sample = scratch.time("bash", "-c", f"for _ in $(seq {RUNS}); do wf run flow.yaml & done; wait")
    scratch.wf("runs", "--status", "completed", "--json")
    completed = json.loads(scratch.stdout)["total"]
    measured = f"{completed} complete in {seconds(sample.wall)}"
    return judged(f"{RUNS} runs started at once on a new database", "all complete", measured, completed == RUNS)


def flood(scratch: Scratch) -> Row:
    scratch.write("flow.yaml", shapes.workflow([[FLOOD.format(size=200_000_000)]]))
    return peak_memory("200 MB of output from one node", [scratch.first_wf("run", "flow.yaml")], 120)


def refusals(scratch: Scratch) -> list[Row]:
    scratch.write("part.yaml", shapes.workflow(shapes.independent(300)))
    one_node = shapes.workflow(shapes.chain(1))
    aliases = "".join(f"x-{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 10)}]\n" for level in range(1, 9))
    includes = "".join(f"  - id: i{number}\n    include: part.yaml\n" for number in range(200))
    # Each with the exit code of its refusal, and the limit as the message names it.
    cases = {
        "a file over 5 MiB": (one_node + f"#{LINE}\n" * 60_000, 2, "5 MiB"),
        "YAML nested 10,000 deep": (f"{one_node}x-deep: {'[' * 10_000}{']' * 10_000}\n", 2, "100"),
        "aliases that expand to 100 million values": (f"{one_node}x-0: &a0 x\n{aliases}", 2, "1,000,000"),
        "60,000 nodes after includes": (f"nodes:\n{includes}", 2, "50,000"),
        "100,001 fan-out items": (TOO_MANY_ITEMS, 1, "100,000"),
        "300 MB of output": (shapes.workflow([[FLOOD.format(size=300_000_000)]]), 1, "256 MiB"),
    }
    rows = []
    for case, (text, code, limit) in cases.items():
        scratch.write("flow.yaml", text)
        sample = scratch.first_wf("run", "flow.yaml", code=code)
        if limit not in scratch.stderr:
            raise RuntimeError(f"{case} was not refused for its limit:\n{scratch.stderr[-2000:]}")
        met = sample.wall < 2 and sample.peak_mb < 200
        rows.append(judged(f"Refusing {case}", "under 2 s and 200 MB", figures([sample]), met))
    return rows
