"""Samples taken in turns, so that a change in the machine's load falls on every contender alike."""

from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import NamedTuple, TypeVar

T = TypeVar("T")

rounds = 3
"""Set by `--rounds`."""


class Sample(NamedTuple):
    wall: float
    cpu: float
    """Seconds, with the processes that the command waited for."""
    peak_mb: float
    """Of the largest single process."""


def quick_rounds() -> int:
    return rounds * 5


def slow_rounds() -> int:
    return max(1, rounds // 3)


def interleave(contenders: Mapping[str, Callable[[], T]], count: int) -> dict[str, list[T]]:
    samples: dict[str, list[T]] = {name: [] for name in contenders}
    for _ in range(count):
        for name, take in contenders.items():
            samples[name].append(take())
    return samples


def typical(samples: Sequence[Sample]) -> Sample:
    """The median times, and the highest peak."""
    walls, cpus, peaks = zip(*samples, strict=True)
    return Sample(median(walls), median(cpus), max(peaks))


def ratio(samples: Sequence[Sample], baseline: Sequence[Sample]) -> float:
    """The median, over the rounds, of each round's ratio of wall times."""
    return median(sample.wall / base.wall for sample, base in zip(samples, baseline, strict=True))
