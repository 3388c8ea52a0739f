"""What a person reads to judge a run: its open questions, its plan, its changes, and what its commands printed."""

from __future__ import annotations

import os
from itertools import count
from typing import NamedTuple

from wf.engine.base.launch import Launch, frozen_plan
from wf.engine.context.run import Run
from wf.engine.resume.hand_edits import find_hand_edits
from wf.errors import WfError
from wf.host.files.blobs import Blobs
from wf.host.git.commands import find_root
from wf.host.git.projects import project_keys
from wf.host.patches import patch_of_checkout
from wf.language.plan import Plan
from wf.runs.context import Context
from wf.runs.diffs import host_of, predates_checkpoints
from wf.runs.documents import Document
from wf.runs.rehearsal import rehearse
from wf.runs.remote.files import fetch_source, snapshots_of
from wf.runs.run_files import fetch_logs
from wf.runs.workspaces import diff_of
from wf.store.rows import ENDED, RunRow


class Changes(NamedTuple):
    patch: bytes
    shared_since: str | None = None
    """Set, to the commit that it starts from, if the patch is of the user's own checkout and may hold their edits."""
    by_hand: bytes = b""
    """A second patch, of the edits in the user's own checkout that the run will ask about before it goes on."""


class Printed(NamedTuple):
    """The end of what an attempt's commands wrote to one stream."""

    tail: bytes
    size: int


def open_questions(context: Context) -> list[tuple[RunRow, list[Document]]]:
    """The project's top-level runs that wait for a person, longest first, with their children's questions too."""
    runs = context.store.runs
    roots: dict[str, str] = {}
    by_root: dict[str, list[Document]] = {}
    for pause in context.store.inbox.pending():
        if "form" in pause:
            if pause["run_id"] not in roots:
                roots[pause["run_id"]] = runs.get(pause["run_id"]).root_id
            by_root.setdefault(roots[pause["run_id"]], []).append(pause)
    asking = ((runs.get(root_id), questions) for root_id, questions in by_root.items())
    keys = project_keys(context.places.project)
    return [(row, questions) for row, questions in asking if row.project in keys]


def plan_of(context: Context, row: RunRow, launch: Launch) -> Plan:
    """The workflow as the run froze it."""
    if row.is_remote:
        fetch_source(Blobs(), context.home, launch.source)
    return frozen_plan(launch, context.home).require()


def is_shared(host: RunRow) -> bool:
    """Whether the run's checkout is the user's own."""
    return not (host.is_remote or host.document["workspace"])


def changes_of(context: Context, row: RunRow, with_shared: bool) -> Changes:
    """The changes in the checkout that the run works in. Raises WfError, saying where the work is, if it cannot tell.

    Those in the user's own checkout are given only `with_shared`. Without checkpoints, they can be read only until the
    run ends: what is there later says nothing about the run.
    """
    host = host_of(context, row)
    if is_shared(host):
        if not with_shared:
            raise WfError(
                "no_worktree", f"Run {host.id[:8]} has no worktree. `wf diff {host.id[:8]}` shows its changes."
            )
        base_sha = (host.document["checkout_baseline"] or {}).get("commit")
        if base_sha and row.status not in ENDED and predates_checkpoints(context, host):
            checkout = find_root(host.document["working_path"]) or host.document["working_path"]
            return Changes(patch_of_checkout(checkout, base_sha), base_sha)
        if host.status == "paused":
            return Changes(diff_of(context, host), by_hand=rehearse(context, host, _patch_of_hand_edits))
    return Changes(diff_of(context, host))


async def _patch_of_hand_edits(run: Run) -> bytes:
    edits = find_hand_edits(run)
    own = (each for each in (edits.checkouts if edits else ()) if each.run_id == run.id)
    return run.files.checkout.place.patch({file: (each.before, each.after) for each in own for file in each.files})


def printed_by(context: Context, row: RunRow, attempt_id: str, most: int) -> tuple[Printed, Printed]:
    """The last `most` bytes of an attempt's stdout, and of its stderr."""
    if row.is_remote:
        files = snapshots_of(context.store, row.id).files
        fetch_logs(context, row, {"files": {path: content for path, content in files.items() if attempt_id in path}})
    folders = context.folders(row)
    stdout = stderr = Printed(b"", 0)
    for command in count(1):
        out_file, err_file = folders.streams(attempt_id, command)
        if not (os.path.exists(out_file) or os.path.exists(err_file)):
            break
        stdout, stderr = _extended(stdout, out_file, most), _extended(stderr, err_file, most)
    return stdout, stderr


def _extended(printed: Printed, path: str, most: int) -> Printed:
    try:
        with open(path, "rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - most, 0))
            return Printed((printed.tail + file.read(most))[-most:], printed.size + size)
    except FileNotFoundError:
        return printed
