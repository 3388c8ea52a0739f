"""A run as Python sees it: a handle that reads the store each time it is asked."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, Literal, cast

from wf.api.arguments import check_path, check_text
from wf.errors import RefusedError
from wf.language.places import Places, find_places
from wf.runs.context import Context
from wf.runs.documents import run_document
from wf.runs.outputs import read_output
from wf.store.rows import RunRow

Status = Literal["pending", "running", "paused", "completed", "failed", "cancelled"]


class Run:
    """It holds no connection, so it needs no closing and any thread can use it."""

    def __init__(self, id: str, places: Places) -> None:
        self.id = id
        self._places = places

    @property
    def status(self) -> Status:
        with self._open() as (_, row):
            return row.status

    @property
    def outcome(self) -> Literal["succeeded", "failed"] | None:
        """The workflow's own verdict, if it has an `outcome_field`. A completed run can have the outcome `failed`."""
        with self._open() as (_, row):
            return cast("Literal['succeeded', 'failed'] | None", row.document["outcome"])

    @property
    def error(self) -> str | None:
        """Why the run failed."""
        with self._open() as (_, row):
            return cast("str | None", row.document["metadata"].get("error"))

    def output(self, node: str | None = None) -> str:
        """The whole output of a node, or the run's result. Raises WfError if that did not complete."""
        check_text("node", node, optional=True)
        with self._open() as (context, row):
            return read_output(context, row, node).whole_text()

    def diff(self, node: str | None = None) -> bytes:
        """What the run, or one node, changed: a patch for `git apply`, in bytes because files need not be text."""
        from wf.runs.workspaces import diff_of

        check_text("node", node, optional=True)
        with self._open() as (context, row):
            return diff_of(context, row, node)

    def events(self) -> list[dict[str, Any]]:
        """The run's log, in order."""
        with self._open() as (context, row):
            return [dict(event) for event in context.store.log.read(row.id)]

    def to_dict(self) -> dict[str, Any]:
        """What `wf get --json --verbose` prints: nodes, spend, open questions, child runs and the worktree."""
        with self._open() as (context, row):
            return run_document(context, row, verbose=True)

    def __repr__(self) -> str:
        return f"<wf.Run {self.id}>"

    @contextmanager
    def _open(self) -> Iterator[tuple[Context, RunRow]]:
        with closing(Context(self._places)) as context:
            yield context, context.store.runs.get(self.id)


def get(run: str, *, cwd: str | os.PathLike[str] | None = None) -> Run:
    """Find a run by its id, a unique prefix, or `last`: the newest of the project that `cwd` is in."""
    check_text("run", run)
    with closing(Context(places_at(cwd))) as context:
        return Run(context.find(run).id, context.places)


def places_at(cwd: str | os.PathLike[str] | None) -> Places:
    if cwd is None:
        return find_places()
    check_path("cwd", cwd)
    if not os.path.isdir(cwd):
        raise RefusedError("not_found", f"There is no folder {os.fspath(cwd)}.")
    return find_places(os.fspath(cwd))
