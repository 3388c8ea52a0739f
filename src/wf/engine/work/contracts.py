"""The promises that a node is held to once its work is done."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from stat import S_ISREG
from typing import NamedTuple

from wf.engine.base.failures import NodeError
from wf.engine.base.outputs import ABSENT, Output, json_output
from wf.engine.context.attempt import Attempt
from wf.engine.context.references import Reader
from wf.engine.context.run import Run
from wf.engine.context.scope import Scope
from wf.errors import WfError
from wf.host.files.artifacts import resolve_artifact
from wf.language.plan import Action, Json, Node, Schema, Template
from wf.language.values import schema_errors
from wf.records.clock import epoch_seconds
from wf.records.file_changes import PRODUCTS_SEEN, State
from wf.records.wording import some_of


class _Stamp(NamedTuple):
    path: str
    inode: int
    size: int
    changed_at: float
    """The time of the inode's last change, which `cp -p` and `mv` cannot carry over as they do that of the content."""


class Contract:
    """What one node promises, with what the files were like before it worked."""

    def __init__(self, attempt: Attempt[Action]) -> None:
        self._attempt = attempt
        self._checkout_before: State | None = None
        self._old_products: set[_Stamp] | None = None
        if attempt.node.produces:
            with suppress(NodeError):  # A promise that cannot be read yet fails afterwards.
                patterns = [_pattern(attempt.reader, each) for each in attempt.node.produces]
                self._old_products = {stamp for pattern in patterns for stamp in _matches(pattern)}

    async def note_checkout(self) -> None:
        """Call as each attempt begins."""
        self._checkout_before = await self._checkout() if self._attempt.node.read_only else None

    def check_output(self, output: Output) -> None:
        attempt = self._attempt
        if attempt.world.makes_files:
            _check_produces(attempt, self._old_products)
            if attempt.node.schema and output.structured is not ABSENT:
                for pointer in _artifact_pointers(output.structured):
                    _check_pointer(attempt, pointer)

    async def forbidden_change(self) -> NodeError | None:
        """The failure of a `mutates_checkout: false` node that changed the checkout. Call once its work has ended."""
        before, self._checkout_before = self._checkout_before, None
        if before is None:
            return None
        if (after := await self._checkout()) is None:
            changed = [".git"]
        elif before["files"] != after["files"]:
            [changed] = await self._attempt.run.files.checkout.use(lambda place: place.changed([(before, after)]))
        else:
            changed = [name for key, name in (("head", "HEAD"), ("index", "the index")) if before[key] != after[key]]
        if not changed:
            return None
        return NodeError("output_contract", f"The node has `mutates_checkout: false`, but changed {some_of(changed)}.")

    async def _checkout(self) -> State | None:
        """None outside git. A repository that cannot be read is an error, so that no check passes unmade."""
        sample = await self._attempt.run.files.checkout.recent()
        if sample.problem:
            raise WfError("git_failed", sample.problem)
        return sample.state


def conforming(value: Json, schema: Schema) -> Output:
    if problems := schema_errors(schema.document, value):
        raise NodeError("output_contract", f"The output does not match output_format: {'; '.join(problems[:5])}")
    return json_output(value, schema.paths)


def produces_is_all_and_holds(attempt: Attempt[Action]) -> bool:
    if not attempt.node.produces or attempt.node.schema:
        return False
    try:
        _check_produces(attempt, None)
    except NodeError:
        return False
    return True


def _check_produces(attempt: Attempt[Action], old: set[_Stamp] | None) -> None:
    for template in attempt.node.produces:
        pattern = _pattern(attempt.reader, template)
        files = list(_matches(pattern))
        # The node's own work shows by comparison, however coarse the clock. Earlier work in the run shows by its time.
        is_fresh = ((old is not None and file not in old) or _is_of_this_run(attempt.run, file) for file in files)
        if not (files if attempt.node.dialect == "archon" else any(is_fresh)):
            problem = "what matches it was not written during this run" if files else "no non-empty file matches it"
            raise NodeError("output_contract", f"`produces` promises {attempt.reader.text(template)}, but {problem}.")
        attempt.run.root.products.add(pattern)


def products_of(scope: Scope, node: Node) -> dict[str, bool]:
    """By pattern: whether a file matches it now."""
    with suppress(NodeError, WfError):
        patterns = [_pattern(Reader(scope, node.frames), each) for each in node.produces]
        return {pattern: any(_matches(pattern)) for pattern in patterns}
    return {}


def lacks_products(scope: Scope, node: Node) -> bool:
    """Whether a file that the node promised is gone, other than by the run's own doing."""
    if not node.produces or (scope.run.is_rehearsal and scope.run.row.is_remote):
        return False  # Only the worker that drives a remote run has its files.
    seen = {**scope.run.history.files.products, **scope.run.root.history.files.products}
    return any(not exists and seen.get(pattern, True) for pattern, exists in products_of(scope, node).items())


def watch_products(run: Run) -> None:
    """Call as a drive begins. Those that are gone at its end, the run has removed."""
    run.products.update(pattern for pattern in run.history.files.products if any(_matches(pattern)))


def record_products(run: Run) -> None:
    seen = {pattern: any(_matches(pattern)) for pattern in run.products}
    if news := dict(seen.items() - run.history.files.products.items()):
        run.journal.add(PRODUCTS_SEEN, None, {"patterns": news})


def _pattern(reader: Reader, template: Template) -> str:
    import glob

    return os.path.join(glob.escape(reader.scope.run.cwd), reader.text(template, escape=glob.escape))


def _matches(pattern: str) -> Iterator[_Stamp]:
    import glob

    for path in glob.iglob(pattern, recursive=True, include_hidden=True):
        with suppress(OSError):
            if S_ISREG((status := os.stat(path)).st_mode) and status.st_size:
                yield _Stamp(path, status.st_ino, status.st_size, status.st_ctime)


def _is_of_this_run(run: Run, file: _Stamp) -> bool:
    # The baseline is sampled once the worktree is made and set up, and its time is cut to the millisecond.
    baseline = run.journal.document["checkout_baseline"]
    if file.changed_at <= epoch_seconds(baseline["sampledAt"]) + 0.001:
        return False
    return not (run.placement and run.placement.has_only_brought(run, file.path, file.changed_at))


def _artifact_pointers(value: Json) -> Iterator[dict[str, Json]]:
    unvisited = [value]
    while unvisited:
        value = unvisited.pop()
        if isinstance(value, dict) and value.get("type") == "archon_artifact":
            yield value
        elif isinstance(value, dict | list):
            unvisited.extend(value.values() if isinstance(value, dict) else value)


def _check_pointer(attempt: Attempt[Action], pointer: dict[str, Json]) -> None:
    path = pointer.get("path")
    if pointer.get("run_id") != attempt.run.id:
        raise NodeError("output_contract", f"An artifact pointer names run {pointer.get('run_id')!r}, not this one.")
    if not isinstance(path, str) or os.path.isabs(path) or ".." in path.split("/"):
        raise NodeError("output_contract", f"An artifact pointer's path must be relative, with no '..': {path!r}.")
    try:
        file = resolve_artifact(attempt.run.folders.artifacts, path)
    except WfError as error:
        raise NodeError("output_contract", f"An artifact pointer leads nowhere: {error.message}") from error
    if attempt.node.dialect == "archon" and not os.path.getsize(file):
        raise NodeError("output_contract", f"An artifact pointer leads to an empty file: {path!r}.")
