"""Results as rows of case, target and measured."""

from collections.abc import Sequence
from typing import TypeAlias

from benchmarks.support.timing import Sample, ratio, typical

Row: TypeAlias = tuple[str, str, str]


def seconds(value: float) -> str:
    return f"{value * 1000:.0f} ms" if value < 1 else f"{value:.2f} s"


def figures(samples: Sequence[Sample]) -> str:
    wall, cpu, peak_mb = typical(samples)
    return f"{seconds(wall)}, CPU {seconds(cpu)}, {peak_mb:.0f} MB"


def judged(case: str, target: str, measured: str, met: bool) -> Row:
    return case, target, measured if met else f"{measured}: **missed**"


def compared(
    case: str, samples: Sequence[Sample], baseline: Sequence[Sample], name: str, limit: float | None = None
) -> Row:
    """`name` is the baseline's, and `limit` the ratio to stay within."""
    times = ratio(samples, baseline)
    if limit is None:
        return case, "", f"{times:.2f}x {name} ({figures(samples)})"
    return judged(case, f"{limit:g}x {name}", f"{times:.2f}x ({figures(samples)})", times <= limit)


def peak_memory(case: str, samples: Sequence[Sample], limit_mb: int) -> Row:
    peak_mb = typical(samples).peak_mb
    return judged(case, f"under {limit_mb} MB", f"{peak_mb:.0f} MB", peak_mb < limit_mb)
