"""What a terminal row has to carry, for the kinds whose spend is made of other records."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from wf.records.history import Entry, inner_prefix
from wf.records.measurements import NO_SPEND
from wf.records.totals import Tally

if TYPE_CHECKING:
    from wf.engine.run import Run


def unreported_spend(run: Run, entry: Entry) -> Mapping[str, Any]:
    """The spend of an open attempt that no earlier row of its node has reported."""
    row = entry.data
    kind = row["node"]["kind"]
    if row["accounting"] != "node":
        return run.history.take_spent_under(inner_prefix(entry.path, row)).to_spend()
    if kind == "loop":
        progress = entry.progress
        return NO_SPEND if progress.unreported is None else progress.unreported.to_spend(row["spend"])
    if kind == "workflow":
        children = Tally()
        for _, _, totals in run.store.runs.started_by(entry.invocation_id):
            children.add(Tally.from_metadata(totals))
        return (children.minus(entry.reported) if entry.reported else children).to_spend()
    return NO_SPEND
