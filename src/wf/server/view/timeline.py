"""Time as the timeline draws it, and the chain of boxes that decided how long a run took."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from wf.server.view.boxes import Box
from wf.server.view.ledger import Attempt, Ledger

Span = tuple[float, float]
WORKING_KINDS = ("agent", "exec", "loop", "workflow")
FOLDED_SHARE = 0.12
"""The width of a folded gap, as a share of all the time spent working."""
SHORTEST_FOLDED_SECONDS = 5.0


class Bar(NamedTuple):
    """In percent of the axis."""

    left: float
    width: float
    state: str


class Axis:
    """Time from left to right. A long stretch in which nothing worked is folded, or a night spent waiting for a
    person would squeeze every attempt to a line."""

    def __init__(self, ledger: Ledger, began: float, now: float) -> None:
        self.began, self.now = began, max(now, began + 0.001)
        work = sorted(span for attempt in _working(ledger) for span, waits in self._spans(attempt) if not waits)
        gaps = list(_gaps(work, began, self.now))
        busy = self.now - began - sum(end - start for start, end in gaps)
        self.folded = [gap for gap in gaps if gap[1] - gap[0] > max(busy / 2, SHORTEST_FOLDED_SECONDS)]
        self._moments = [began, *(moment for gap in self.folded for moment in gap), self.now]
        unfolded = self.now - began - sum(end - start for start, end in self.folded)
        self._offsets = [0.0]
        for step in range(1, len(self._moments)):
            length = self._moments[step] - self._moments[step - 1]
            self._offsets.append(self._offsets[-1] + (length if step % 2 else max(unfolded * FOLDED_SHARE, 0.001)))

    def percent(self, moment: float) -> float:
        return 100 * _interpolated(moment, self._moments, self._offsets) / self._offsets[-1]

    def elapsed_at(self, percent: float) -> float:
        return _interpolated(self._offsets[-1] * percent / 100, self._offsets, self._moments) - self.began

    def bar(self, span: Span, state: str) -> Bar:
        left = self.percent(span[0])
        return Bar(round(left, 2), round(self.percent(span[1]) - left, 2), state)

    def bars(self, box: Box) -> Iterator[Bar]:
        for attempt in box.attempts:
            state = box.state if attempt.ended is None else attempt.state
            for span, waits in self._spans(attempt):
                yield self.bar(span, "waiting" if waits else state)

    def _spans(self, attempt: Attempt) -> Iterator[tuple[Span, bool]]:
        """The attempt in pieces, each with whether it was a wait."""
        moment = attempt.began
        for start, end in attempt.waits:
            yield (moment, start), False
            moment = end or self.now
            yield (start, moment), True
        if attempt.state != "waiting":
            yield (moment, attempt.ended or self.now), False


def _working(ledger: Ledger) -> Iterator[Attempt]:
    attempts = (attempt for entry in ledger.states.entries.values() for attempt in entry.attempts)
    return (attempt for attempt in attempts if attempt.data["node"]["kind"] in WORKING_KINDS)


def _gaps(ordered: Iterable[Span], began: float, ended: float) -> Iterator[Span]:
    for start, end in (*ordered, (ended, ended)):
        if min(start, ended) > began:
            yield began, min(start, ended)
        began = max(began, end)


def _interpolated(value: float, knots: Sequence[float], images: Sequence[float]) -> float:
    step = bisect_right(knots, value)
    if step in (0, len(knots)):
        return images[0 if step == 0 else -1]
    share = (value - knots[step - 1]) / (knots[step] - knots[step - 1])
    return images[step - 1] + share * (images[step] - images[step - 1])


def critical_path(boxes: Sequence[Box]) -> set[str]:
    """The keys of the box that ended last, of the last to end of those that it waited for, and so on back."""
    ends = {at: box.attempts[-1].ended or float("inf") for at, box in enumerate(boxes) if box.attempts}
    earlier = _waited_for(boxes)
    candidates: Iterable[int] = (at for at in ends if boxes[at].state != "skipped")
    chain = set()
    while (
        last := max((at for at in candidates if at in ends), key=lambda at: (ends[at], at), default=None)
    ) is not None:
        if boxes[last].state != "skipped":
            chain.add(boxes[last].key)
        candidates = earlier[last]
    return chain


def _waited_for(boxes: Sequence[Box]) -> list[Sequence[int]]:
    """Under `scheduling: layers` a node waits for the whole layer before its own, and not only for its dependencies."""
    plan = boxes[0].run.plan if boxes else None
    if plan is None or plan.scheduling != "layers":
        return [box.after for box in boxes]
    depths: list[int] = []
    layers: dict[int, list[int]] = {}
    for at, box in enumerate(boxes):
        depths.append(max((depths[source] + 1 for source in box.after), default=0))
        layers.setdefault(depths[-1], []).append(at)
    return [layers.get(depth - 1, ()) for depth in depths]
