"""What nodes have spent, from the rows that end their attempts. `wf get` and the console both count this way."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from wf.records import wording
from wf.records.calls import NO_ESTIMATE, TERMINAL_ROWS, Estimate, RowEstimates
from wf.records.totals import Tally

Data = Mapping[str, Any]


class Spend(NamedTuple):
    """What providers reported, and the estimate that goes with it."""

    tally: Tally
    estimate: Estimate = NO_ESTIMATE

    @classmethod
    def sum(cls, parts: Iterable[Spend]) -> Spend:
        tally, estimate = Tally(), NO_ESTIMATE
        for part in parts:
            tally.add(part.tally)
            estimate = estimate.plus(part.estimate)
        return cls(tally, estimate)

    @property
    def in_full(self) -> str:
        return wording.spend(self.tally, self.estimate)

    @property
    def in_brief(self) -> str:
        """The cost, or the tokens where nothing has a price."""
        is_priced = self.tally.cost is not None or self.estimate.usd is not None
        return wording.cost(self.tally, self.estimate) if is_priced else wording.tokens(self.tally)


class RowSpends:
    """Takes a run's events in order, and gives what each adds to the spend of the node that it is about."""

    def __init__(self) -> None:
        self._estimates = RowEstimates()

    def apply(self, event: Data) -> Spend | None:
        """An amendment only restates an earlier row, and adds nothing."""
        estimate, data = self._estimates.apply(event), event["data"]
        if event["event_type"] in TERMINAL_ROWS and data.get("accounting", "amendment") != "amendment":
            return Spend(Tally.of([data["spend"]]), estimate)
        return None


def own_since(run: Data) -> str:
    """From a run's document: when its own spending began. A fork's earlier rows are copies, paid for by another run."""
    return str(run["started_at"]) if "forked_from" in run["metadata"] else ""
