"""Ten thousand trivial child runs on two workers. It takes minutes, so it runs only when named."""

from benchmarks.cluster import SLOTS, cluster_of, fan_out, peak_mb
from benchmarks.support.rows import Row, seconds

CHILDREN = 10_000


def measure() -> list[Row]:
    with cluster_of(2) as (scratch, workers):
        took = fan_out(scratch, CHILDREN, "true")
        memory = max(map(peak_mb, workers))
    case = f"{CHILDREN:,} trivial children, two workers of {SLOTS} slots"
    return [(case, "", f"{seconds(took)}; the larger worker peaked at {memory:.0f} MB")]
