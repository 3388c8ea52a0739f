"""An attempt's measurements in words. One that is unavailable gives its reason, and never reads as zero."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from wf.records import wording
from wf.records.calls import NO_ESTIMATE, Estimate
from wf.records.measurements import NO_SPEND
from wf.records.node_spend import Spend
from wf.records.totals import Tally
from wf.runs.documents import spend_keys
from wf.server.view.boxes import Box
from wf.store.rows import RunRow

REASONS = {
    "not_applicable": "no provider was called",
    "unsupported": "this provider does not report it",
    "not_reported": "the provider has not reported it",
    "unknown": "the provider does not say whether it reports it",
    "invalid": "the provider reported an invalid value",
    "inside": "nothing inside it reported this",
    "incomplete": "part of the count was lost",
}


class Measurement(NamedTuple):
    name: str
    text: str
    is_available: bool = True


def measurements_of(data: Mapping[str, Any], estimate: Estimate = NO_ESTIMATE) -> Iterator[Measurement]:
    """From a node's row, or from a loop's turn. Nothing for a node that has no use for a provider."""
    spend, binding = data.get("spend"), data.get("binding", {})
    if not spend or (
        "provider" not in binding and all(each.get("reason") == "not_applicable" for each in spend.values())
    ):
        return
    if "provider" in binding:
        yield Measurement("Provider", ", ".join(filter(None, (binding["provider"], binding["model"].get("requested")))))
        yield _measured("Answered by", binding["model"]["resolved"], str)
    elif "node" in data:  # A container adds up what is inside it, and keeps no reason for what is missing.
        spend = {key: {"reason": "inside"} if each == NO_SPEND[key] else each for key, each in spend.items()}
    yield _measured("Tokens", spend["tokens"], _tokens)
    yield _measured("Cost", spend["costUsd"], lambda _: wording.cost(wording.tally_of(spend)))
    if (estimated := wording.cost(tally := wording.tally_of(spend), estimate)) != wording.cost(tally):
        yield Measurement("Estimate", estimated)
    yield _measured("Turns", spend["numTurns"], str)
    yield _measured("Stop reason", spend["stopReason"], str)


def _measured(name: str, measurement: Mapping[str, Any], spell: Callable[[Any], str]) -> Measurement:
    if "value" in measurement:
        return Measurement(name, spell(measurement["value"]))
    return Measurement(name, REASONS.get(measurement["reason"], measurement["reason"]), is_available=False)


def _tokens(counts: Mapping[str, Any]) -> str:
    at_least = "at least " * bool(counts.get("cachePartial"))
    cache = (("cacheRead", "read from"), ("cacheWrite", "written to"))
    cached = [f"{at_least}{counts[axis]:,} {verb} the cache" for axis, verb in cache if counts.get(axis)]
    return ", ".join((f"{counts['input']:,} in", f"{counts['output']:,} out", *cached))


def spend_of_box(box: Box) -> Spend:
    """Over all its attempts that have ended, as `wf get` counts it."""
    if box.kind == "run" and box.child:
        keys = spend_keys(box.child)
        return Spend(Tally.from_metadata(keys), Estimate.from_keys(keys))
    if box.entry is None and box.fill:  # A group's iteration has no row of its own.
        return Spend.sum(map(spend_of_box, box.inside))
    return Spend.sum(spend for attempt in box.own_attempts for spend in attempt.spends)


def spend_of_run(row: RunRow) -> str:
    """Empty if nothing was reported."""
    keys = spend_keys(row)
    if "spent_so_far" in keys:
        return wording.run_spend(keys)
    tally = Tally.from_metadata(keys)
    tokens = wording.tokens(tally).replace(" in,", " tokens in,")
    return " · ".join(filter(None, (wording.cost(tally, Estimate.from_keys(keys)), tokens)))
