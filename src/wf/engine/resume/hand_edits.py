"""Finds out whether a run's work has been changed from outside while it stood still.

Its work is everything in its own worktree, and in those of its unfinished child runs. In the user's checkout it is the
files that the run changed, and every tracked file once a person has been asked about them. The workflow's own files are
never work, and neither is what a server adds to its log.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from wf.engine.context.run import Run
from wf.errors import RefusedError, WfError
from wf.language.places import find_roots, in_checkout
from wf.language.plan import Child
from wf.language.walk import all_nodes
from wf.records.file_changes import CHECKOUT, State
from wf.records.history import Entry
from wf.records.wording import some_of


class EditedCheckout(NamedTuple):
    run_id: str
    files: list[str]
    nodes: list[str]
    """The completed nodes that ran on those files as they were, by the names that `--from` takes."""
    before: State
    after: State


class HandEdits(NamedTuple):
    checkouts: list[EditedCheckout]

    @property
    def files(self) -> list[str]:
        return sorted({file for each in self.checkouts for file in each.files})

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(node for each in self.checkouts for node in each.nodes))

    def refusal(self, run_id: str) -> RefusedError:
        files, run = some_of(self.files), run_id[:8]
        problem = (
            f"The work of run {run} has been changed from outside: {files}.\n"
            f"These nodes completed before that: {some_of(self.nodes)}."
        )
        return RefusedError(
            "files_changed",
            f"{problem} Say which of them still hold:\n"
            f"  wf resume {run} --from NODE   runs NODE, and all after it, again\n"
            "  --keep                        keeps them all, and goes on with the files as they are",
        ).without_flags(f"{problem} Run again from one of them, or keep them all.")


def find_hand_edits(run: Run) -> HandEdits | None:
    """Blocks. For a top-level run on this machine in which no node is at work."""
    if run.row.is_remote or run.history.files.rewind is not None:
        return None
    found = [edits for host, prefix in _hosts(run, "") if (edits := _edits_in(host, prefix))]
    return HandEdits(found) if found else None


def _hosts(run: Run, prefix: str) -> Iterator[tuple[Run, str]]:
    """The run and the unfinished ones under it that have a checkout, each with what its nodes' names start with."""
    if not prefix or run.history.workspace_ready:
        yield run, prefix
    calls = _open_calls(run)
    # Reading every child's log would slow each answer to a wide fan-out.
    for entry in calls if calls and _gives_worktrees(run) else ():
        for child_id, status, _ in run.store.runs.started_by(entry.invocation_id):
            if status in ("paused", "failed"):
                yield from _hosts(Run(run.services, run.store.runs.get(child_id)), f"{prefix}{entry.path}.")


def _gives_worktrees(run: Run) -> bool:
    nodes = (node for plan in run.compiled.plans for _, node in all_nodes(plan.graph))
    return any(isinstance(node.action, Child) and node.action.own_worktree for node in nodes)


def _edits_in(run: Run, prefix: str) -> EditedCheckout | None:
    if (before := run.history.files.latest.get(CHECKOUT)) is None:
        return None
    after = run.files.checkout.place.sample().state
    if after is None or after["files"] == before["files"]:
        return None
    try:
        work = _edited_work(run, before, after)
    except WfError:
        work = {"(its checkpoints are gone, so there is no telling which files)": 0}
    since = min(work.values(), default=run.history.position)
    entries = ((node_id, run.history.find(node_id, ())) for node_id in run.plan.graph.nodes)
    # A container that has not completed may hold nodes that have, and a loop's test may have passed.
    inside = [each for each in run.history.entries.values() if _passed_at(each) > since]
    nodes = [node_id for node_id, entry in entries if entry and entry.result and entry.settled_at > since]
    nodes = nodes or list(dict.fromkeys(each.path for each in inside))
    nodes = nodes or [each.path for each in _open_calls(run) if each.at > since]
    names = [prefix + each for each in nodes]
    return EditedCheckout(run.id, sorted(work), names, before, after) if work and nodes else None


def _passed_at(entry: Entry) -> int:
    """The position of its result, or of the `until_bash` that passed before its loop asked a person. Otherwise 0."""
    if entry.result:
        return entry.settled_at
    if entry.is_unfinished and entry.progress.check_exits.get(entry.progress.iteration) == 0:
        return entry.progress.verdicts.get(entry.progress.iteration, (False, 0))[1]
    return 0


def _open_calls(run: Run) -> list[Entry]:
    entries = run.history.entries.values()
    return [each for each in entries if each.data["node"]["kind"] == "workflow" and each.is_unfinished]


def _edited_work(run: Run, before: State, after: State) -> dict[str, int]:
    """Each file with the position from which nodes ran on it as the run's work."""
    checkout, changes = run.files.checkout.place, run.history.files.by_nodes(CHECKOUT)
    edited = set(checkout.changed([(before, after)])[0]) - source_files(run)
    edited -= _grown_logs(run, edited, before, after)
    if run.launch.worktree or not edited:
        return dict.fromkeys(edited, 0)
    work: dict[str, int] = {}
    for change, paths in zip(changes, checkout.changed([each.span for each in changes]), strict=True):
        work = dict.fromkeys(edited.intersection(paths), change.at) | work
    if run.history.has_asked or any("form" in pause for pause in run.store.inbox.pending(run.id)):
        work |= dict.fromkeys(edited & checkout.tracked(before), 0)
    return work


def _grown_logs(run: Run, edited: set[str], before: State, after: State) -> set[str]:
    """The untracked files that a step with a `cleanup` wrote, and that have only grown since."""
    checkout, cleanups = run.files.checkout.place, run.history.cleanups
    steps = {*cleanups.due, *cleanups.cleaned}
    changes = run.history.files.by_nodes(CHECKOUT)
    set_ups = [each.span for each in changes if all(lineage[-1] in steps for lineage in each.by)]
    written = edited.intersection(chain(*checkout.changed(set_ups))) if set_ups else set()
    return checkout.appended_to(written - checkout.tracked(before), before, after) if written else set()


def source_files(run: Run) -> set[str]:
    """The workflow's files and the config, by their paths in the checkout, but for those that the run wrote."""
    config = [f"{root.folder}/{name}" for root in find_roots(run.places) for name in ("config.yaml", ".env")]
    files = set(in_checkout([*run.compiled.source.files, *config], run.places, run.cwd))
    written = {os.path.normpath(os.path.join(run.cwd, path)) for path in run.history.files.written_sources}
    return {os.path.relpath(path, run.files.checkout.place.root) for path in files - written}
