"""What must hold of a run that was killed, next to one that was not."""

from collections import Counter
from collections.abc import Iterator, Sequence

from campaign.trial import Snapshot, Trial
from tests.support.random_flows import PRICE, TOKENS, Work, ledger, results
from wf.records.events import Event


def faults(trial: Trial, after_kills: Sequence[Snapshot], undisturbed: Trial) -> Iterator[str]:
    final, expected = trial.snapshot(), undisturbed.snapshot()
    work, expected_work = ledger(trial.folder), ledger(undisturbed.folder)
    assert final.root and expected.root
    if (final.root.status, expected.root.status) != ("completed", "completed"):
        yield f"the run is {final.root.status}, and the undisturbed one {expected.root.status}"
    if results(final.logs.values()) != results(expected.logs.values()):
        yield "the nodes' results differ"
    if {each.key for each in work} != {each.key for each in expected_work}:
        yield "other work was done"
    if len({each.key for each in work}) != len({(each.key, each.invocation) for each in work}):
        yield "work was repeated under another WF_INVOCATION_ID"
    for snapshot in after_kills:
        yield from _repeats(snapshot, work)
    yield from _losses(trial, after_kills, final)
    yield from _wrong_totals(final, _calls(work), _calls(expected_work))


def _events(snapshot: Snapshot) -> Iterator[Event]:
    return (event for log in snapshot.logs.values() for event in log)


def _calls(work: Sequence[Work]) -> int:
    return sum(each.kind == "agent" for each in work)


def _repeats(snapshot: Snapshot, work: Sequence[Work]) -> Iterator[str]:
    recorded = set()
    for event in _events(snapshot):
        if event["event_type"] == "node_completed":
            recorded.add(event["data"]["invocation"]["id"])
        elif event["event_type"] == "loop_turn_answered":
            recorded.add(event["data"]["output"].partition("<")[0])
    for each in work[snapshot.work_done :]:
        if each.invocation in recorded or each.key in recorded:
            yield f"recorded work was repeated: {each}"


def _losses(trial: Trial, after_kills: Sequence[Snapshot], final: Snapshot) -> Iterator[str]:
    stored = Counter(event["id"] for event in _events(final))
    if trial.acknowledged() - stored.keys() or max(stored.values()) > 1:
        yield "an acknowledged event was lost or doubled"
    if any(log != final.logs[run_id][: len(log)] for each in after_kills for run_id, log in each.logs.items()):
        yield "the log was rewritten"
    if any([event["event_order"] for event in log] != list(range(1, len(log) + 1)) for log in final.logs.values()):
        yield "the log has a gap"
    if not trial.is_sound():
        yield "the database is damaged"


def _wrong_totals(final: Snapshot, calls: int, needed: int) -> Iterator[str]:
    """A call that died with its runner has no known cost, and must make the tokens unknown."""
    totals = (final.root and final.root.totals) or {}
    if totals.get("total_cost_usd", 0) != PRICE * needed:
        yield f"the cost is {totals.get('total_cost_usd')} for {needed} finished calls"
    rows = [event["data"] for event in _events(final) if event["event_type"] == "node_failed"]
    if totals.get("total_tokens_unknown"):
        if not any(row["type"] in ("agent", "loop") for row in rows):
            yield "the tokens are unknown, though no agent was cut short"
    elif [totals.get(f"total_tokens_{way}", 0) for way in ("in", "out")] != [each * calls for each in TOKENS.values()]:
        yield f"the tokens are {totals} for {calls} calls"
