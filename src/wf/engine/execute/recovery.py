"""Closes what nobody will finish: after a crash or a cancel, or when a node starts over or leaves the workflow."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from wf.engine.base.failures import NodeError
from wf.engine.context.run import Run
from wf.engine.decide.retries import Wait
from wf.engine.log.estimates import add_row
from wf.engine.log.journal import fold_history
from wf.engine.log.open_attempt import timing_until_now, unreported_spend
from wf.host.processes.process_tree import end_marked
from wf.language.plan import Composed, Graph, LoopGroup
from wf.language.walk import inner_graph
from wf.records.conversations import SESSION_BEGAN, STEER_RECEIVED
from wf.records.events import GROUPS, NodePath
from wf.records.file_changes import Address, Lineage
from wf.records.history import OPEN, TAKEOVER, Entry, History, inner_prefix
from wf.records.labels import ANY_ITEM, in_any_item
from wf.records.measurements import unavailable
from wf.records.node_states import DROPPED, loop_key
from wf.records.serializer import execution_row


async def take_over(run: Run) -> None:
    """End what the dead owner left running, and mark its attempts to be run again."""
    orphans = _innermost_first(each for each in run.history.entries.values() if each.state == "started")
    previous = run.row.owner and {key: run.row.owner[key] for key in ("host", "pid", "started_at")}
    run.journal.add("run_taken_over", None, {"previous_owner": previous, "epoch": run.row.epoch})
    if orphans:
        await end_marked([each.data["attempt"]["id"] for each in orphans])
        if not run.row.is_remote:  # There, the files go back to the last checkpoint.
            await run.files.charge_orphans(_lineages(run, orphans))
    for entry in orphans:
        error = NodeError("transient", "The process that ran this attempt died.")
        _close(run, entry, error, tokens_lost=_was_calling_a_provider(entry))
        schedule_takeover_retry(run, entry)
        if run.row.is_remote and entry.progress.session:
            # The conversation would tell the agent of work that is no longer in the files.
            forgotten = {"session": None, "loopPath": entry.data["invocation"]["loopPath"]}
            run.journal.add(SESSION_BEGAN, entry.path, forgotten)


def _lineages(run: Run, orphans: list[Entry]) -> list[Lineage]:
    """The lineage of each orphan that was itself at work, leaving out the containers around one."""
    containers = {inner_prefix(each.path, each.data): each for each in orphans if each.data["accounting"] != "node"}
    containers |= {f"{each.path}:": each for each in orphans if each.data["node"]["kind"] == "gate"}
    lineages = []
    for entry in orphans:
        prefixes = (entry.path[:end] for end in range(len(entry.path)))
        members = [*(containers[each] for each in prefixes if each in containers), entry]
        lineages.append(tuple(Address(run.id, m.path, loop_key(m.data["invocation"]["loopPath"])) for m in members))
    outer = {address for lineage in lineages for address in lineage[:-1]}
    return [lineage for lineage in lineages if lineage[-1] not in outer]


def schedule_takeover_retry(run: Run, entry: Entry) -> None:
    wait = Wait(TAKEOVER, entry.retries, entry.retries, 0).to_event(entry.data["node"]["id"])
    run.journal.add("node_retry_scheduled", entry.path, {**wait, "loopPath": entry.data["invocation"]["loopPath"]})


def close_started(run: Run, error: NodeError) -> None:
    """Fail what was under way. Pauses stay as they are, to be found again by a resume."""
    for entry in _innermost_first(each for each in run.history.entries.values() if each.state == "started"):
        _close(run, entry, error, tokens_lost=_was_calling_a_provider(entry))


async def close_for_good(run: Run, entries: Iterable[Entry], error: NodeError, reason: str) -> None:
    """Fail these nodes if they are open, pauses included, and cancel their child runs."""
    for entry in _innermost_first(each for each in entries if each.is_unfinished):
        calls_children = entry.data["node"]["kind"] == "workflow"
        children = run.store.runs.started_by(entry.invocation_id) if calls_children else []
        unsettled = run.store.runs.unsettled_children(run.id) if children else {}
        unfinished = [child_id for child_id, _, _ in children if child_id in unsettled]
        await run.cancel_children(unfinished, reason)
        for child_id in (child_id for child_id, status, _ in children if status == "failed"):
            if child_id not in unfinished and run.store.log.last(child_id, [STEER_RECEIVED]):
                tell_of_lost_steering(run, fold_history(run.store, child_id), entry.path)
        if entry.progress.pause is not None:
            run.journal.close_pause(entry.progress.pause["occurrence"])
        # A `cancel` node has done its job: it keeps its start row, and gets no other.
        if (entry.state in OPEN or unfinished) and entry.data["node"]["kind"] != "halt":
            _close(run, entry, error, tokens_lost=False)


def tell_of_lost_steering(run: Run, history: History, caller: NodePath | None = None) -> None:
    """Quote the messages that no agent will get any more. With `caller`, `history` is that of its child run."""
    for path, messages in history.steering.items():
        if messages:
            said = " ".join(messages.values())
            run.journal.notice(caller or path, f"Its agent did not run, so it never got this: {said}")


def set_aside(run: Run, entry: Entry) -> None:
    """End a paused attempt that this pass cannot reach. Its progress stays, as after Ctrl-C."""
    if entry.progress.pause is not None:
        run.journal.close_pause(entry.progress.pause["occurrence"])
    if entry.state in OPEN:
        _close(run, entry, NodeError("cancelled", "Set aside, because it cannot go on for now."), tokens_lost=False)


async def discard(run: Run, entry: Entry) -> None:
    """Give up an unfinished invocation and everything inside it."""
    inside = []
    if entry.data["accounting"] != "node":
        prefix = inner_prefix(entry.path, entry.data)
        inside = [each for each in run.history.entries.values() if each.path.startswith(prefix)]
    reason = "what it was started with has changed"
    await close_for_good(run, [entry, *inside], NodeError("cancelled", f"Given up, because {reason}."), reason)


def _innermost_first(entries: Iterable[Entry]) -> list[Entry]:
    """A container's row restates the spend of the rows inside it, so those come first."""
    return sorted(entries, key=lambda entry: -entry.began_at)


def _was_calling_a_provider(entry: Entry) -> bool:
    kind = entry.data["node"]["kind"]
    return kind == "agent" or (kind == "loop" and entry.progress.iteration not in (0, *entry.progress.turns))


def _close(run: Run, entry: Entry, error: NodeError, tokens_lost: bool) -> None:
    spend: Mapping[str, Any] = unreported_spend(run.journal, entry)
    if tokens_lost:
        known = entry.data["spend"] if spend["costUsd"].get("reason") == "not_applicable" else spend
        cost = {**known["costUsd"], "partial": True} if "value" in known["costUsd"] else known["costUsd"]
        spend = {**known, "tokens": unavailable("incomplete"), "costUsd": cost}
    record = {group: entry.data[group] for group in GROUPS}
    timing = timing_until_now(entry.data["timing"])
    event_type, data = execution_row({**record, "spend": spend, "timing": timing, "lifecycle": error.lifecycle()})
    add_row(run.journal, event_type, entry.path, data)


async def drop_removed_nodes(run: Run) -> None:
    """Close and forget the nodes that an edit has removed or renamed."""
    present = set(_paths(run.plan.graph))
    removed = [entry for entry in _current(run) if in_any_item(entry.path) not in present]
    await _drop(run, removed, "its node is no longer in the workflow")


def set_aside_inside(run: Run, group: Entry) -> None:
    """Withdraw the open pauses of a group that goes through its iterations again from the first.

    They belong to a later iteration, which may not be reached again, so an answer to one might never be read.
    """
    for entry in reversed(_inside(run, group)):
        if entry.state in OPEN:
            set_aside(run, entry)
            schedule_takeover_retry(run, entry)  # That failure is not its result in this pass.


async def drop_later_iterations(run: Run, group: Entry) -> None:
    """A group has now ended in an earlier iteration than before. Forget the nodes that only later ones had."""
    depth = len(group.data["invocation"]["loopPath"])
    last = (entry for entry in _inside(run, group) if run.history.is_latest(entry))
    later = [
        each for each in last if each.data["invocation"]["loopPath"][depth]["iteration"] > group.progress.iteration
    ]
    await _drop(run, later, "its group now ends in an earlier iteration")


def _inside(run: Run, group: Entry) -> list[Entry]:
    prefix, outer = f"{group.path}.", loop_key(group.data["invocation"]["loopPath"])
    entries = run.history.entries.items()
    return [entry for (path, key), entry in entries if path.startswith(prefix) and key[: len(outer)] == outer]


async def drop_former_items(run: Run, prefix: str, identities: Collection[str]) -> None:
    """Forget the nodes of the items that are no longer in a fan-out's list. `identities` are those that are."""
    inside = (entry for entry in _current(run) if entry.path.startswith(prefix))
    former = [entry for entry in inside if entry.path.removeprefix(prefix).partition("__")[0] not in identities]
    await _drop(run, former, "its item is no longer in the list")


def _current(run: Run) -> Iterator[Entry]:
    return (entry for entry in run.history.entries.values() if entry.path in run.history.states)


async def _drop(run: Run, entries: list[Entry], reason: str) -> None:
    if entries:
        await close_for_good(run, entries, NodeError("cancelled", f"Given up, because {reason}."), reason)
        run.journal.add(DROPPED, None, {"paths": list(dict.fromkeys(entry.path for entry in entries))})


def _paths(graph: Graph, prefix: str = "") -> Iterator[str]:
    """Every path that the graph can give a row, as `in_any_item` spells it."""
    for node in graph.nodes.values():
        path, inner = prefix + node.id, inner_graph(node)
        yield path
        if isinstance(node.action, Composed):
            yield path + ANY_ITEM
            yield from _paths(node.action.block, f"{path}{ANY_ITEM}.")
        elif inner:
            # A gate's rework stands beside the gate.
            yield from _paths(inner, f"{path}." if isinstance(node.action, LoopGroup) else prefix)
