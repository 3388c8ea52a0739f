"""Puts a graph's boxes in rows. The browser then measures them and draws the edges."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

MOST_LANES = 300


class Layout(NamedTuple):
    rows: list[list[int]]
    """Positions of boxes. A number past the last box is a *lane*: a gap that lets an edge through the row."""
    edges: list[list[int]]
    """Each from a box, through lanes, to a box."""


def lay_out(after: Sequence[Sequence[int]]) -> Layout:
    """`after` gives, for each box, the earlier boxes that it depends on."""
    depths: list[int] = []
    for sources in after:
        depths.append(max((depths[source] + 1 for source in sources), default=0))
    rows: list[list[int]] = [[] for _ in range(max(depths, default=-1) + 1)]
    for position, depth in enumerate(depths):
        rows[depth].append(position)
    lanes: dict[tuple[int, int], int] = {}
    """By source and row: the edges that leave one box share their lanes."""
    edges = []
    for source, target in _essential_edges(after):
        crossed = range(depths[source] + 1, depths[target]) if len(lanes) < MOST_LANES else range(0)
        for depth in crossed:
            if (source, depth) not in lanes:
                lanes[source, depth] = len(after) + len(lanes)
                rows[depth].append(lanes[source, depth])
        edges.append([source, *(lanes[source, depth] for depth in crossed), target])
    _untangle(rows, edges)
    return Layout(rows, edges)


def _essential_edges(after: Sequence[Sequence[int]]) -> list[tuple[int, int]]:
    """Without those that a longer way already implies: they add lines, and say nothing about order."""
    ancestors: list[set[int]] = []
    edges = []
    for target, sources in enumerate(after):
        implied = set().union(*(ancestors[source] for source in sources))
        edges += [(source, target) for source in sources if source not in implied]
        ancestors.append(implied.union(sources))
    return edges


def _untangle(rows: list[list[int]], edges: Sequence[Sequence[int]]) -> None:
    """Moves each box towards the middle of its neighbours, going down, up and down again."""
    above: dict[int, set[int]] = {}
    below: dict[int, set[int]] = {}
    for upper, lower in (step for edge in edges for step in pairwise(edge)):
        above.setdefault(lower, set()).add(upper)
        below.setdefault(upper, set()).add(lower)
    offsets = {each: offset for row in rows for each, offset in _centred(row).items()}
    for ordered, neighbours in [(rows[1:], above), (rows[-2::-1], below), (rows[1:], above)]:
        for row in ordered:
            pull = {each: fmean(offsets[other] for other in neighbours.get(each, [each])) for each in row}
            row.sort(key=pull.__getitem__)
            offsets.update(_centred(row))


def _centred(row: Sequence[int]) -> dict[int, float]:
    return {each: place - (len(row) - 1) / 2 for place, each in enumerate(row)}
