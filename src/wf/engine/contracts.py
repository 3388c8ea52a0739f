"""The promises that a node is held to once its work is done."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from stat import S_ISREG
from typing import NamedTuple
from weakref import WeakKeyDictionary

from wf.engine.attempt import Attempt
from wf.engine.failures import NodeError
from wf.engine.outputs import ABSENT, Output, json_output
from wf.errors import WfError
from wf.host.artifacts import resolve_artifact
from wf.host.checkout import Snapshot, changed_paths
from wf.host.git import git_paths
from wf.language.places import is_within
from wf.language.plan import Json, Schema, Template
from wf.language.values import schema_errors
from wf.records.clock import epoch_seconds

NAMED_PATHS = 10


class _Stamp(NamedTuple):
    path: str
    inode: int
    size: int
    changed_at: float
    """The time of the inode's last change, which `cp -p` and `mv` cannot carry over as they do that of the content."""


_old_files: WeakKeyDictionary[Attempt, set[_Stamp]] = WeakKeyDictionary()
"""What a node's `produces` matched before it began."""


def conforming(value: Json, schema: Schema) -> Output:
    if problems := schema_errors(schema.document, value):
        raise NodeError("output_contract", f"The output does not match output_format: {'; '.join(problems[:5])}")
    return json_output(value, schema.paths)


def check_output(attempt: Attempt, output: Output) -> None:
    if attempt.run.driver.stand_in:
        return  # A stub makes no files.
    if attempt.node.produces:
        _check_produces(attempt)
    if attempt.node.schema and output.structured is not ABSENT:
        for pointer in _artifact_pointers(output.structured):
            _check_pointer(attempt, pointer)


def produces_is_all_and_holds(attempt: Attempt) -> bool:
    if not attempt.node.produces or attempt.node.schema:
        return False
    try:
        _check_produces(attempt)
    except NodeError:
        return False
    return True


def note_old_files(attempt: Attempt) -> None:
    """Call before the node works. A promise that cannot be read yet fails afterwards."""
    if attempt.node.produces:
        with suppress(NodeError):
            _old_files[attempt] = {stamp for glob in attempt.node.produces for stamp in _matches(attempt, glob)}


def _check_produces(attempt: Attempt) -> None:
    for template in attempt.node.produces:
        files = list(_matches(attempt, template))
        if not any(attempt.node.dialect == "archon" or _is_of_this_run(attempt, file) for file in files):
            problem = "what matches it was not written during this run" if files else "no non-empty file matches it"
            raise NodeError("output_contract", f"`produces` promises {attempt.reader.text(template)}, but {problem}.")


def _matches(attempt: Attempt, template: Template) -> Iterator[_Stamp]:
    import glob

    cwd, pattern = attempt.run.cwd, attempt.reader.text(template, escape=glob.escape)
    for match in glob.iglob(pattern, root_dir=cwd, recursive=True, include_hidden=True):
        path = os.path.join(cwd, match)
        with suppress(OSError):
            if S_ISREG((status := os.stat(path)).st_mode) and status.st_size:
                yield _Stamp(path, status.st_ino, status.st_size, status.st_ctime)


def _is_of_this_run(attempt: Attempt, file: _Stamp) -> bool:
    """The node's own work shows by comparison, however coarse the clock. Earlier work in the run shows by its time."""
    run = attempt.run
    if attempt in _old_files and file not in _old_files[attempt]:
        return True
    # The baseline is sampled once the worktree is made and set up, and its time is cut to the millisecond.
    baseline = run.journal.document["checkout_baseline"]
    if file.changed_at <= epoch_seconds(baseline["sampledAt"]) + 0.001:
        return False
    if not (run.row.is_remote and baseline.get("commit") and is_within(os.path.normpath(file.path), run.cwd)):
        return True
    # Each worker that takes the run on writes the whole checkout anew, so only git can tell what is old.
    only = (baseline["commit"], "--", os.path.relpath(file.path, run.cwd))
    was_there = git_paths(run.cwd, "ls-tree", "-z", "--name-only", *only)
    return not was_there or bool(git_paths(run.cwd, "diff", "-z", "--name-only", *only))


def _artifact_pointers(value: Json) -> Iterator[dict[str, Json]]:
    unvisited = [value]
    while unvisited:
        value = unvisited.pop()
        if isinstance(value, dict) and value.get("type") == "archon_artifact":
            yield value
        elif isinstance(value, dict | list):
            unvisited.extend(value.values() if isinstance(value, dict) else value)


def _check_pointer(attempt: Attempt, pointer: dict[str, Json]) -> None:
    path = pointer.get("path")
    if pointer.get("run_id") != attempt.run.id:
        raise NodeError("output_contract", f"An artifact pointer names run {pointer.get('run_id')!r}, not this one.")
    if not isinstance(path, str) or os.path.isabs(path) or ".." in path.split("/"):
        raise NodeError("output_contract", f"An artifact pointer's path must be relative, with no '..': {path!r}.")
    try:
        resolve_artifact(attempt.run.folders.artifacts, path)
    except WfError as error:
        raise NodeError("output_contract", f"An artifact pointer leads nowhere: {error.message}") from error


async def snapshot_checkout(attempt: Attempt) -> Snapshot | None:
    return await asyncio.to_thread(attempt.run.sampler.checkout.snapshot)


async def find_trespass(attempt: Attempt) -> NodeError | None:
    """The failure of a `mutates_checkout: false` node that changed the checkout."""
    if (before := attempt.checkout_before) is None:
        return None
    after = await snapshot_checkout(attempt)
    changed = changed_paths(before, after) if after else [".git"]
    if not changed:
        return None
    more = f" and {len(changed) - NAMED_PATHS} more" if len(changed) > NAMED_PATHS else ""
    names = ", ".join(changed[:NAMED_PATHS]) + more
    return NodeError("output_contract", f"The node has `mutates_checkout: false`, but changed {names}.")
