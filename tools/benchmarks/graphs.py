"""The same graphs in wf, make, Task, LangGraph and DBOS. Every node is a `bash -c`, and a time is the whole process's.

The peers always find their database made. For wf, a first run has a new WF_HOME: no database, and no cached parse.
"""

from functools import partial
from statistics import median

from benchmarks.support import peers, shapes, timing
from benchmarks.support.rows import Row, compared, figures, judged, peak_memory, seconds
from benchmarks.support.scratch import Scratch, scratch_project
from benchmarks.support.timing import Sample

WF_RUNS = ("wf, first run", "wf, later runs")
# A tool that waits for each layer needs 4 s.
UNEVEN = [["sleep 1", "sleep 0.1"] * 2, ["sleep 0.1", "sleep 1"] * 2]
CRITICAL_PATH_SECONDS = 2.2


def measure() -> list[Row]:
    versions = peers.install()
    with scratch_project() as scratch:
        peers.warm_up(scratch)
        one, chain, wide, uneven = (
            race(scratch, chains) for chains in (shapes.chain(1), shapes.chain(1000), shapes.independent(1000), UNEVEN)
        )
    return [
        *against_make("1 node", one),
        *against_make("Chain of 1,000", chain, 1.75),
        *(peak_memory(f"Chain of 1,000: {name}", chain[name], 80) for name in WF_RUNS),
        *against_make("1,000 independent", wide, 2.5),
        *against_make("Uneven chains", uneven),
        *(against_critical_path(name, uneven[name], one[name]) for name in WF_RUNS),
        ("Versions", "", versions),
    ]


def race(scratch: Scratch, chains: shapes.Chains) -> dict[str, list[Sample]]:
    scratch.write("flow.yaml", shapes.workflow(chains))
    first, later = (partial(run, "run", "flow.yaml") for run in (scratch.first_wf, scratch.wf))
    return timing.interleave({WF_RUNS[0]: first, WF_RUNS[1]: later, **peers.contenders(scratch, chains)}, timing.rounds)


def against_make(case: str, taken: dict[str, list[Sample]], limit: float | None = None) -> list[Row]:
    others = (name for name in taken if name != "make")
    return [
        (f"{case}: make", "", figures(taken["make"])),
        *(
            compared(f"{case}: {name}", taken[name], taken["make"], "make", limit if name in WF_RUNS else None)
            for name in others
        ),
    ]


def against_critical_path(name: str, uneven: list[Sample], one_node: list[Sample]) -> Row:
    ideal = CRITICAL_PATH_SECONDS + median(sample.wall for sample in one_node)
    over = timing.typical(uneven).wall / ideal - 1
    target = "within 5% of the critical path plus a one-node run"
    return judged(f"Uneven chains: {name}", target, f"{over:+.1%} on {seconds(ideal)}", over <= 0.05)
