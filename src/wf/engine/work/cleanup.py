"""`cleanup`: once a step has started, its cleanup runs when the run ends, however that comes about.

What it needs is logged before the step starts, so any later owner can run it.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import partial
from itertools import chain
from typing import Any

from wf.engine.base.outputs import as_text
from wf.engine.context.attempt import Attempt
from wf.engine.context.run import Run
from wf.engine.work.commands import ERREXIT, run_script, slot_value
from wf.engine.work.contracts import record_products
from wf.engine.work.environment import LARGEST_VARIABLE
from wf.errors import WorkflowError
from wf.host.checkpoints.checkout import Checkout
from wf.host.checkpoints.places import Watched
from wf.language.inputs import input_variable
from wf.language.plan import Code, Exec, Slot, VariableRef
from wf.language.quoting.program import Filled, program
from wf.records.cleanups import CLEANUP_DUE, CLEANUP_FINISHED, SETUP_CHANGED_WORK
from wf.records.events import NodePath, RunStatus
from wf.records.file_changes import CHECKOUT, Address, FileChange, Lineage, State, lineage_of
from wf.store.ids import derived_id

DEFAULT_TIMEOUT_MS = 120_000
REMOVED = Code("bash", ":", ":", ())


async def register_cleanup(attempt: Attempt[Exec]) -> None:
    """Call before its commands run. In a fork, this also undoes what the step wrote in the first run.

    The first run's cleanup cannot do that, since it would take down what that run still uses.
    """
    run, inherited = attempt.run, attempt.run.history.cleanups.inherited
    watchers = (run.files.checkout, run.files.artifacts) if attempt.lineage[-1] in inherited else ()
    places = {each: each.host.history.recorded(each.name) for each in watchers}
    # Of steps that worked together, the first to start undoes it for all, and the others wait for that.
    leftovers = {
        change.id
        for change in chain(*places.values())
        if attempt.lineage in change.by and _are_all_setting_up(run, change.by)
        if inherited.issuperset(lineage[-1] for lineage in change.by)
    }
    if attempt.action.cleanup:
        _log_due(attempt, attempt.action.cleanup)
    for watcher, changes in places.items():
        await watcher.use(partial(_undo, changes, leftovers))


def _undo(changes: Sequence[FileChange], ids: Container[str], place: Watched) -> None:
    """A file that another change has touched since is later work, and stays."""
    wanted: dict[str, State] = {}
    for change, paths in zip(changes, place.changed([each.span for each in changes]), strict=True):
        for path in paths:
            if change.id in ids:
                wanted.setdefault(path, change.span[0])
            else:
                wanted.pop(path, None)
    if wanted:
        place.restore(wanted)


def renew_cleanup(attempt: Attempt[Exec]) -> None:
    """If the step's cleanup is due, and has been edited or removed since it was logged."""
    due, code = attempt.run.history.cleanups.due.get(attempt.lineage[-1]), attempt.action.cleanup or REMOVED
    if due and due["written"] != code.written:
        _log_due(attempt, code, edited=True)


def _log_due(attempt: Attempt[Exec], code: Code, **more: bool) -> None:
    reader, node = attempt.reader, attempt.node
    given = {input_variable(name): as_text(value) for name, value in reader.inputs().items()}
    given |= {name: reader.text(template) for name, template in node.env.items()}
    due = {
        "lineage": attempt.lineage,
        "written": code.written,
        "text": code.text,
        "values": [slot_value(code, slot, reader.value(slot.ref)).whole_text() for slot in code.slots],
        "env": {name: value for name, value in given.items() if len(value) < LARGEST_VARIABLE // 4},
        "stops_at_error": node.dialect == "wf",
        "timeout_ms": max(node.timeout_ms or 0, DEFAULT_TIMEOUT_MS),
    }
    attempt.journal.add(CLEANUP_DUE, attempt.path, due | more)


async def check_set_up(attempt: Attempt[Exec]) -> None:
    """Setting up again makes nothing stale, unless it rewrites tracked files that no cleanup had changed.

    Those are the work that the tests after it saw, where a process id or a log is not. Call once its commands have run.
    """
    run, entry, checkout = attempt.run, attempt.entry, attempt.run.files.checkout
    if entry.traced_as is None:
        return
    await run.files.leave(attempt)
    changes = (each for each in run.history.files.by_nodes(CHECKOUT) if each.at > entry.began_at)
    own = [each.span for each in changes if attempt.lineage in each.by and _are_all_setting_up(run, each.by)]
    cleaned = [each.span for each in checkout.host.history.changes if each.place == CHECKOUT and each.cleanups]

    def rewritten(place: Checkout) -> set[str]:
        written = set[str]().union(*place.changed(own)).difference(*place.changed(cleaned))
        return written & place.tracked(own[-1][1])

    if own and (files := await checkout.use(rewritten)):
        attempt.log(SETUP_CHANGED_WORK, {"files": sorted(files)})


def _are_all_setting_up(run: Run, writers: Iterable[Lineage]) -> bool:
    """Otherwise the change is taken for that of a node which was really at work."""
    entries = (last.run_id == run.id and run.history.find(last.path, last.iterations) for *_, last in writers)
    return all(entry and entry.traced_as for entry in entries)


async def clean_up(run: Run, status: RunStatus) -> str | None:
    """Run all that are due, the latest first. Returns the first failure, which has stopped none of the others."""
    errors = [await clean_up_after(run, address, status) for address in reversed(list(run.history.cleanups.due))]
    if errors:
        record_products(run)  # What a cleanup removes is no broken promise.
    return next(filter(None, errors), None)


def recording_files(run: Run, *steps: Lineage) -> AbstractAsyncContextManager[None]:
    """Around the cleanups of these steps. Only an owner that has the run's files can record what they change."""
    has_files = not run.is_rehearsal and (not run.row.is_remote or run.cwd_on_worker)
    return run.files.cleaning_up(*steps) if has_files else nullcontext()


async def clean_up_after(run: Run, address: Address, status: RunStatus) -> str | None:
    due = run.history.cleanups.due[address]
    try:
        async with recording_files(run, lineage_of(due["lineage"])):
            problem = await _run(run, address, due, status)
    except OSError as error:
        problem = f"could not start: {error}"
    outcome = {"error": f"The cleanup of '{address.path}' {run.masker.mask(problem)}"} if problem else {}
    finished = {"lineage": due["lineage"], **outcome}
    run.journal.add(CLEANUP_FINISHED, NodePath(address.path), finished)
    run.journal.commit()
    if run.is_rehearsal:  # A paused child run, whose files its parent is about to rewind.
        run.store.log.note(run.id, CLEANUP_FINISHED, NodePath(address.path), finished)
    return outcome.get("error")


async def _run(run: Run, address: Address, due: Mapping[str, Any], status: RunStatus) -> str | None:
    if run.row.is_remote and run.cwd_on_worker is None:
        return "was not run, since no worker has the run."
    mark = derived_id(*address, "cleanup")
    files = [f"{run.folders.node_logs}/{mark}.{index}.value" for index in range(len(due["values"]))]
    env = {**_run_environment(run), **due["env"], "WF_RUN_STATUS": status}
    entry = run.history.find(address.path, address.iterations)
    env["WF_STEP_OUTPUT"] = entry.result.get("node_output", "").replace("\0", "") if entry and entry.result else ""
    # Only how many slots there are matters here: the values were checked when they were logged.
    code = Code("bash", due["written"], due["text"], tuple(Slot(VariableRef("")) for _ in files))
    script = (ERREXIT if due["stops_at_error"] else "") + program(code, [Filled(file, "string") for file in files])
    try:
        for file, value in zip(files, due["values"], strict=True):
            with open(file, "w", encoding="utf-8", errors="replace", newline="") as written:
                written.write(value)
        async with asyncio.timeout(due["timeout_ms"] / 1000):
            return await run_script(run, mark, script, code.written, env)
    except TimeoutError:
        return f"timed out after {due['timeout_ms'] / 1000:g} s."
    finally:
        for file in files:
            with suppress(OSError):
                os.unlink(file)


def _run_environment(run: Run) -> dict[str, str]:
    """A run whose frozen source is damaged still cleans up."""
    try:
        return {**run.env, **run.variables}
    except WorkflowError:
        return {**run.surroundings.env, "ARTIFACTS_DIR": run.folders.artifacts, "STATE_DIR": run.folders.state}
