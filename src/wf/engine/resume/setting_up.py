"""What a new pass does about the steps that have a `cleanup`.

A step that is still set up is taken down before it starts over. One that was taken down sets up again if a node after
it has to run, and the nodes after it go on being judged by its earlier result.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import cast

from wf.engine.base.failures import NodeError
from wf.engine.context.attempt import Attempt
from wf.engine.context.run import Run
from wf.engine.context.scope import top_scope
from wf.engine.resume.forecast import Outlook, forecast
from wf.engine.resume.passes import discard_traces
from wf.engine.resume.walking import traced_nodes
from wf.engine.work.cleanup import clean_up_after, renew_cleanup
from wf.errors import WfError
from wf.language.plan import Exec, PollingWait
from wf.records.file_changes import Address, Lineage, lineage_of
from wf.records.traces import CLEANED, DEFINITION, DISCARDS


def take_edited_cleanups(run: Run) -> None:
    """A step that is itself edited keeps its old cleanup, which is the one that fits what it has set up."""
    for attempt in traced_nodes(top_scope(run)) if run.history.cleanups.due else ():
        recorded, present = attempt.entry.trace or {}, run.definitions.of(attempt.node).digests
        if isinstance(attempt.action, Exec) and recorded.get(DEFINITION) == present[DEFINITION]:
            with suppress(NodeError, WfError):
                renew_cleanup(cast("Attempt[Exec]", attempt))


async def take_down_discarded(run: Run) -> bool:
    """Clean up after the steps that `--from` or `--rewind` starts over, the latest first. False if there are none."""
    due = reversed(run.history.cleanups.due.items())
    steps = [step for step, cleanup in due if _is_discarded(run, lineage_of(cleanup["lineage"]))]
    for step in steps:
        await clean_up_after(run, step, "running")
    return bool(steps)


async def set_up_again(run: Run) -> None:
    """Have each step that was cleaned up run again, if a node after it has to. So do the polls that wait for it."""
    if not run.history.cleanups.cleaned:
        return
    outlooks = {each.lineage[-1]: each for each in await forecast(run)}
    lineages = (_within(run, lineage) for lineage in run.history.cleanups.cleaned.values())
    steps = [step for step in lineages if _is_needed(run, step, outlooks)]
    # These containers, and all inside them, are entered for nothing else, so they too make nothing stale.
    kept = {address for address, each in outlooks.items() if each.verdict != "run"}
    around = (each for step in steps for depth, each in enumerate(step[:-1], 1) if kept.intersection(step[:depth]))
    only_set_up = [[each.path, each.iterations] for each in dict.fromkeys(around)]
    discard_traces(run, [*steps, *_polls_after(run, {step[-1] for step in steps})], CLEANED, only_set_up=only_set_up)


async def foresee_with_set_ups(run: Run) -> list[Outlook]:
    """The forecast once the run, and each child run that it goes on with, knows what it has to set up again."""
    await set_up_again(run)
    outlooks = await forecast(run)
    children = [child for child in run.rehearsals.values() if child.history.cleanups.cleaned]
    for child in children:
        await set_up_again(child)
    return await forecast(run) if children else outlooks


def _is_needed(run: Run, step: Lineage, outlooks: Mapping[Address, Outlook]) -> bool:
    entry = run.history.find(step[-1].path, step[-1].iterations)
    foreseen = [outlooks[address] for address in step if address in outlooks]
    if not (entry and entry.result and foreseen) or _is_discarded(run, step):
        return False
    if step[-1] not in outlooks and foreseen[-1].verdict == "run" and run.history.is_latest(entry):
        return True  # The forecast does not look into a container that waits for another node.
    # In a loop, what a step sets up is for its own iteration.
    return any(each.has_work_after for each in foreseen if not step[-1].iterations or each.lineage[-1] == step[-1])


def _polls_after(run: Run, steps: set[Address]) -> list[Lineage]:
    """What they found was true of what has since been taken down."""
    return [
        _within(run, poll.lineage)
        for poll in (traced_nodes(top_scope(run)) if steps else ())
        if isinstance(poll.action, PollingWait) and poll.entry.result
        if any(Address(run.id, poll.scope.path(each), poll.scope.loop_key) in steps for each in poll.node.depends_on)
    ]


def _is_discarded(run: Run, lineage: Lineage) -> bool:
    entries = (run.history.find(each.path, each.iterations) for each in _within(run, lineage))
    return any(entry and not DISCARDS.isdisjoint(entry.trace or ()) for entry in entries)


def _within(run: Run, lineage: Lineage) -> Lineage:
    """Without the callers of a child run."""
    return tuple(address for address in lineage if address.run_id == run.id)
