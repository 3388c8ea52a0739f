"""`cleanup`: once a step has started, its cleanup runs when the run ends, however that comes about.

What it needs is logged before the step starts, so any later owner can run it.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from wf.engine.base.outputs import as_text
from wf.engine.context.attempt import Attempt
from wf.engine.context.run import Run
from wf.engine.work.commands import ERREXIT, run_script, slot_value
from wf.engine.work.contracts import record_products
from wf.engine.work.environment import LARGEST_VARIABLE
from wf.errors import WfError, WorkflowError
from wf.language.inputs import input_variable
from wf.language.plan import Code, Exec, Slot, VariableRef
from wf.language.quoting.program import Filled, program
from wf.records.cleanups import CLEANUP_DUE, CLEANUP_FINISHED
from wf.records.events import NodePath, RunStatus
from wf.records.file_changes import Address
from wf.store.ids import derived_id

DEFAULT_TIMEOUT_MS = 120_000


def register_cleanup(attempt: Attempt[Exec]) -> None:
    if attempt.action.cleanup is not None:
        attempt.journal.add(CLEANUP_DUE, attempt.path, _terms(attempt, attempt.action.cleanup))


def follow_edit(attempt: Attempt[Exec], due: Mapping[str, Any]) -> None:
    """For a step that is kept. If its cleanup stayed as first logged, a mistake in it could never be mended."""
    if (code := attempt.action.cleanup) and code.written != due["written"]:
        attempt.journal.add(CLEANUP_DUE, attempt.path, {**_terms(attempt, code), "edited": True})


def _terms(attempt: Attempt[Exec], code: Code) -> dict[str, Any]:
    reader, node = attempt.reader, attempt.node
    given = {input_variable(name): as_text(value) for name, value in reader.inputs().items()}
    given |= {name: reader.text(template) for name, template in node.env.items()}
    return {
        "lineage": attempt.lineage,
        "written": code.written,
        "text": code.text,
        "values": [slot_value(code, slot, reader.value(slot.ref)).whole_text() for slot in code.slots],
        "env": {name: value for name, value in given.items() if len(value) < LARGEST_VARIABLE // 4},
        "stops_at_error": node.dialect == "wf",
        "timeout_ms": max(node.timeout_ms or 0, DEFAULT_TIMEOUT_MS),
    }


async def clean_up(run: Run, status: RunStatus) -> str | None:
    """Run all that are due, the latest first. Returns the first failure, which has stopped none of the others."""
    errors = [await clean_up_after(run, address, status) for address in reversed(list(run.history.cleanups.due))]
    if errors:
        await record_what_is_left(run)
    return next(filter(None, errors), None)


async def record_what_is_left(run: Run) -> None:
    """What a cleanup removes is neither an edit by hand nor a broken promise, so it makes no result stale."""
    if not run.row.is_remote or run.cwd_on_worker:
        with suppress(WfError, OSError):  # It may have removed the checkout itself.
            await run.files.look_again()
            record_products(run)


async def clean_up_after(run: Run, address: Address, status: RunStatus) -> str | None:
    due = run.history.cleanups.due[address]
    try:
        problem = await _run(run, address, due, status)
    except OSError as error:
        problem = f"could not start: {error}"
    outcome = {"error": f"The cleanup of '{address.path}' {problem}"} if problem else {}
    run.journal.add(CLEANUP_FINISHED, NodePath(address.path), {"lineage": due["lineage"], **outcome})
    run.journal.commit()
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
