"""The promises that a node is held to once its work is done."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator

from wf.engine.attempt import Attempt
from wf.engine.failures import NodeError
from wf.engine.outputs import ABSENT, Output, json_output
from wf.errors import WfError
from wf.host.artifacts import resolve_artifact
from wf.host.checkout import Snapshot, changed_paths
from wf.language.plan import Json, Schema
from wf.language.values import schema_errors

NAMED_PATHS = 10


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


def _check_produces(attempt: Attempt) -> None:
    import glob

    cwd = attempt.run.cwd
    for template in attempt.node.produces:
        pattern = attempt.reader.text(template, escape=glob.escape)
        matches = glob.iglob(pattern, root_dir=cwd, recursive=True, include_hidden=True)
        files = (os.path.join(cwd, match) for match in matches)
        if not any(os.path.isfile(file) and os.path.getsize(file) for file in files):
            promised = attempt.reader.text(template)
            raise NodeError("output_contract", f"`produces` promises {promised}, but no non-empty file matches it.")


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
