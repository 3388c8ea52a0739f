"""`wf stats` over many runs of 20 nodes must cost little more than a run of one, and grow no faster than the store."""

import json
from functools import partial

from benchmarks.scale import COPIED_COLUMNS, COPY_ID, copy_rows
from benchmarks.support import shapes, timing
from benchmarks.support.rows import Row, compared, peak_memory
from benchmarks.support.scratch import Scratch, scratch_project

GROUPINGS = ("workflow", "node", "version")
# No events are copied: each ended run has its summary, and `wf stats` then reads nothing else.
TABLES = {name: COPIED_COLUMNS[name] for name in ("runs", "heads")} | {
    "summaries": {"run_id": COPY_ID.format("run_id")}
}


def measure() -> list[Row]:
    rows = []
    with scratch_project() as one, scratch_project() as some, scratch_project() as many:
        one.write("flow.yaml", shapes.workflow(shapes.chain(1)))
        store_runs(some, 10_000)
        store_runs(many, 100_000)
        for by in GROUPINGS:
            contenders = {
                "run": partial(one.wf, "run", "flow.yaml"),
                "some": partial(some.wf, "stats", "--by", by),
                "many": partial(many.wf, "stats", "--by", by),
            }
            taken, case = timing.interleave(contenders, timing.slow_rounds()), f"`wf stats --by {by}`"
            rows.append(compared(f"{case}, 10,000 runs", taken["some"], taken["run"], "a one-node run", 3))
            rows.append(peak_memory(f"{case}, 10,000 runs: memory", taken["some"], 150))
            rows.append(compared(f"{case}, 100,000 runs", taken["many"], taken["some"], "the same at 10,000", 11))
    return rows


def store_runs(scratch: Scratch, count: int) -> None:
    """One real run, and copies of its rows."""
    scratch.write("flow.yaml", shapes.workflow(shapes.chain(20)))
    scratch.wf("run", "flow.yaml")
    copy_rows(scratch, count, TABLES)
    scratch.wf("stats", "--by", "node", "--json")
    if (found := [row["runs"] for row in json.loads(scratch.stdout)["rows"]]) != [count] * 20:
        raise RuntimeError(f"wf counts {found} runs for its nodes, not {count} for each of 20")
