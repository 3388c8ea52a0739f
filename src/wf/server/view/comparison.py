"""One run's side of a comparison. A fork's figures leave out what the run that it came from spent."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from wf.language.values import canonical
from wf.records import wording
from wf.records.calls import TERMINAL_ROWS, Estimate, RowEstimates
from wf.records.events import Event, path_of
from wf.records.totals import Tally
from wf.server.view.boxes import Box, Builder
from wf.server.view.library import Library, Reading
from wf.store.rows import RunRow


class NodeFigures(NamedTuple):
    state: str
    spend: str
    is_kept: bool
    """Whether a fork has its result from the run that it came from."""


class Side(NamedTuple):
    row: RunRow
    terms: dict[str, str]
    """What it was given, by a name for people."""
    nodes: dict[str, NodeFigures]
    """The top-level ones."""


def side_of(library: Library, row: RunRow) -> Side:
    """Its terms are masked here, since the other side has other secrets."""
    is_fork = "forked_from" in row.document["metadata"]
    log = library.context.store.log.read(row.id, provider_events=False)
    spent = _spend_by_node(log, since=row.document["started_at"] if is_fork else "")
    with library.lock:
        run = library.read(row)
        nodes = {box.label: _figures(box, spent, is_fork) for box in Builder(library).run(run)}
        return Side(row, {name: library.masker.mask(text) for name, text in _terms(run).items() if text}, nodes)


def _figures(box: Box, spent: Mapping[str, str], is_fork: bool) -> NodeFigures:
    state = "pending" if box.is_stale else box.state
    return NodeFigures(state, spent.get(box.label, ""), is_fork and state == "completed" and box.label not in spent)


def _terms(run: Reading) -> dict[str, str]:
    launch = run.launch.as_rebound()
    return {
        "Workflow version": launch.source[:8],
        "Provider": launch.provider or "",
        "Model": launch.model or "",
        "Message": launch.message,
        **{f"Input {name}": canonical(value) for name, value in launch.inputs.items()},
    }


def _spend_by_node(log: Iterable[Event], since: str) -> dict[str, str]:
    """Over all attempts, for each node that has ended one since then."""
    spent: defaultdict[str, Tally] = defaultdict(Tally)
    estimates: defaultdict[str, Estimate] = defaultdict(Estimate)
    priced = RowEstimates()
    for event in log:
        path, data, estimate = path_of(event), event["data"], priced.apply(event)
        is_counted = event["event_type"] in TERMINAL_ROWS and data.get("accounting", "amendment") != "amendment"
        if is_counted and event["created_at"] >= since:
            spent[path].add_spend(data["spend"])
            estimates[path] = estimates[path].plus(estimate)
    return {path: wording.spend(tally, estimates[path]) for path, tally in spent.items()}
