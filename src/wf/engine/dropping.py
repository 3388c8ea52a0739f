"""Lets go of nodes that a resumed run no longer has, so that their failures and questions are not the run's."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from wf.engine.failures import NodeError
from wf.engine.recovery import close_for_good, schedule_takeover_retry, set_aside
from wf.engine.run import Run
from wf.language.plan import Composed, Graph, LoopGroup
from wf.language.walk import inner_graph
from wf.records.history import OPEN, Entry, loop_key
from wf.records.labels import ANY_ITEM, in_any_item
from wf.records.terminal import DROPPED


async def drop_removed_nodes(run: Run) -> None:
    """Those that an edit has removed or renamed."""
    present = set(_paths(run.plan.graph))
    removed = [entry for entry in _current(run) if in_any_item(entry.path) not in present]
    await _drop(run, removed, "its node is no longer in the workflow")


def set_aside_inside(run: Run, group: Entry) -> None:
    """Until the group is back in the iteration that they are in, its pauses would take answers that nothing reads."""
    for entry in reversed(_inside(run, group)):
        if entry.state in OPEN:
            set_aside(run, entry)
            schedule_takeover_retry(run, entry)  # That failure is not its result in this pass.


async def drop_later_iterations(run: Run, group: Entry) -> None:
    """What only the iterations past the one in which a group has now ended had."""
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
    """The nodes of the items that a fan-out had before its list became these."""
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
