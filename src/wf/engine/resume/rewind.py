"""Puts a run's files back as they were before the nodes that run again.

A change is undone if a node that made it does not keep its result, or if it came on top of one that is undone. The
nodes that made it then have to run again, which may undo more. The plan is logged first, so a kill loses nothing.

What the cleanup of a step that stands has changed stays as the cleanup left it, ready for the step to set up again.

A child run that goes on has its own artifacts and worktree rewound in the same way. One that cannot starts anew.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

from wf.engine.context.run import Run
from wf.engine.log.watching import Watcher
from wf.engine.resume.forecast import Outlook, forecast
from wf.engine.resume.hand_edits import source_files
from wf.engine.resume.passes import discard_traces, rehearsal_of
from wf.engine.resume.setting_up import take_down_discarded
from wf.errors import RefusedError
from wf.host.checkpoints.checkout import same_commits
from wf.records.file_changes import CHECKOUT, CHILDREN_OF, REWIND_FINISHED, REWIND_STARTED, FileChange, State
from wf.records.traces import REWIND, is_check
from wf.records.wording import some_of
from wf.store.ids import new_id

COMMITS = ""
"""Stands among the paths for HEAD, the branch and the index."""


class _Target(NamedTuple):
    watcher: Watcher[Any]
    files: dict[str, State]
    commits: State | None


async def plan_rewind(run: Run) -> dict[str, Any]:
    """Discards the traces of the nodes whose changes are to be undone. Raises RefusedError if they cannot be."""
    for watcher in (run.files.artifacts, run.files.checkout):
        sample = await watcher.look()
    if sample.state is None:
        cause = sample.problem or f"{run.cwd} is outside git, where wf keeps no checkpoints"
        raise RefusedError("not_a_repository", f"The files cannot be rewound: {cause}.")
    undone: dict[str, Run] = {}
    outlooks = await forecast(run)
    # A loop's test sees the files as they were in each iteration only if the loop starts over.
    discard_traces(run, (each.lineage for each in outlooks if any(map(is_check, each.reasons))), REWIND)
    while more := [(host, each) for host, each in _all_to_undo(run, await forecast(run)) if each.id not in undone]:
        undone.update((change.id, host) for host, change in more)
        discard_traces(run, (lineage for _, change in more for lineage in change.by), REWIND, mark=new_id())
    hosts = dict.fromkeys(undone.values())
    for watcher, files, commits in (target for host in hosts for target in _targets(host, undone)):
        watcher.place.require_restorable(files, commits)
    return {"changes": list(undone), "children": [host.id for host in hosts if host is not run]}


async def rewind(run: Run) -> None:
    """Finish the rewind that was under way, and make the one that is due."""
    await finish_rewind(run)
    if run.history.files.is_rewind_due:
        plan = await plan_rewind(run)
        # A cleanup may need its step's files, such as one with a process id, and may change files itself.
        hosts = [run] if run.row.is_remote else [*run.rehearsals.values(), run]
        if any([await take_down_discarded(host) for host in hosts]):
            plan = await plan_rewind(run)
        saved_to = f"{run.folders.checkpoints}/overwritten/{run.history.passes}"
        run.journal.add(REWIND_STARTED, None, {**plan, "saved_to": saved_to})
        run.journal.make_durable()
        run.journal.commit()
        await finish_rewind(run)


async def finish_rewind(run: Run) -> None:
    if (plan := run.history.files.rewind) is None:
        return
    for child_id in plan.get("children", ()):
        finished = await _undo(run, rehearsal_of(run, child_id), plan["changes"], f"{plan['saved_to']}/{child_id}")
        run.store.log.note(child_id, REWIND_FINISHED, None, finished)
    run.journal.add(REWIND_FINISHED, None, await _undo(run, run, plan["changes"], plan["saved_to"]))
    run.journal.commit()


async def _undo(run: Run, host: Run, ids: list[str], folder: str) -> dict[str, Any]:
    """In the places of `host`. Returns what its log has to say of that."""
    states = {}
    for target in _targets(host, set(ids)):
        before, saved_to = host.history.files.latest[target.watcher.name], f"{folder}/{target.watcher.name}"
        states[target.watcher.name] = await _restore(target, saved_to)
        if not run.history.is_forks_first_pass:
            _say_how_to_undo(run, target, saved_to, before or {})
    if run.placement:
        await run.placement.checkpoint(run, states)
    return {"changes": ids, "states": states}


async def _restore(target: _Target, saved_to: str) -> State | None:
    await target.watcher.use(lambda place: place.restore(target.files, target.commits, saved_to))
    state: State | None = await target.watcher.use(lambda place: place.scan().state)
    return state


def _say_how_to_undo(run: Run, target: _Target, saved_to: str, before: State) -> None:
    root, host = target.watcher.place.root, target.watcher.host
    where = target.watcher.name + ("" if host is run.files else f" of child run {host.journal.row.id[:8]}")
    told = [f"Rewound in the {where}: {some_of(sorted(target.files))}."]
    if target.commits and before.get("head") not in (None, target.commits["head"]):
        told.append(f"To get the commits back: {shlex.join(['git', '-C', root, 'reset', '--hard', before['head']])}")
    if os.path.isdir(saved_to):
        told.append(f"To get back what was overwritten: {shlex.join(['cp', '-RP', f'{saved_to}/.', root])}")
    run.journal.notice(None, "\n".join(told if target.files else told[1:] or ["Rewound git's index."]))


def _all_to_undo(run: Run, outlooks: Sequence[Outlook]) -> Iterator[tuple[Run, FileChange]]:
    """Each change with the run whose place it was made in. A remote run's children have theirs elsewhere."""
    below = [] if run.row.is_remote else [each.lineage for each in outlooks if each.lineage[-1].run_id != run.id]
    entered = {address for lineage in below for address in lineage[:-1]}
    for host in (run, *(rehearsal_of(run, each) for each in dict.fromkeys(lineage[-1].run_id for lineage in below))):
        places = {watcher.name for watcher in _own_watchers(host)}
        changes = [
            change
            for change in host.history.files.changes
            if change.place in places
            or (change.by[0][-1] not in entered if change.place.startswith(CHILDREN_OF) else host is run)
        ]
        yield from ((host, change) for change in _to_undo(host, changes, outlooks))


def _to_undo(run: Run, changes: Sequence[FileChange], outlooks: Sequence[Outlook]) -> list[FileChange]:
    standing = {each.lineage[-1] for each in outlooks if each.stands}
    own = (each for each in outlooks if each.lineage[-1].run_id == run.id and not each.stands)
    again = [each.entry.began_at for each in own if each.entry and each.lineage[-1].path in run.plan.graph.nodes]
    found, touched = [], set[tuple[str, str]]()
    for change, paths in zip(changes, _paths_of(run, changes), strict=True):
        keys = {(change.place, path) for path in paths}
        if change.by:
            is_undone = any(map(standing.isdisjoint, change.by)) or not touched.isdisjoint(keys)
        elif change.is_cleanup:
            is_undone = any(map(standing.isdisjoint, change.cleanups))
        else:
            # Edits by hand are the user's own affair, except in the run's own worktree.
            is_later = bool(touched) or change.at > min(again, default=change.at)
            is_undone = is_later and run.launch.worktree and change.place == CHECKOUT and change.is_recorded
        if is_undone and change.place == CHECKOUT and not change.is_recorded:
            nodes = some_of([lineage[-1].path for lineage in change.by if standing.isdisjoint(lineage)])
            raise RefusedError("checkpoint_missing", f"The files cannot be rewound: {nodes} left no checkpoint.")
        if is_undone:
            found.append(change)
            touched |= keys
        elif change.is_cleanup:
            touched -= keys - {(change.place, COMMITS)}
    return found


def _own_watchers(run: Run) -> list[Watcher[Any]]:
    return [run.files.checkout, run.files.artifacts] if run.has_own_checkout else [run.files.artifacts]


def _targets(run: Run, ids: Container[str]) -> list[_Target]:
    """For each of its places, every path as it was before the first of these changes that touched it."""
    changes = [change for change in run.history.files.changes if change.id in ids or change.is_cleanup]
    wanted: dict[str, dict[str, State]] = {}
    for change, paths in zip(changes, _paths_of(run, changes), strict=True):
        for path in paths:
            if change.id in ids:
                wanted.setdefault(change.place, {}).setdefault(path, change.span[0])
            elif path != COMMITS:
                wanted.get(change.place, {}).pop(path, None)
    watchers = (watcher for watcher in _own_watchers(run) if wanted.get(watcher.name))
    return [_Target(each, wanted[each.name], wanted[each.name].pop(COMMITS, None)) for each in watchers]


def _paths_of(run: Run, changes: Sequence[FileChange]) -> list[list[str]]:
    """What undoing each would touch. In the user's checkout that is neither commits nor the workflow's own files."""
    paths: dict[str, list[str]] = {}
    for watcher in _own_watchers(run):
        own = [change for change in changes if change.place == watcher.name and change.is_recorded]
        paths.update(zip((each.id for each in own), watcher.place.changed([each.span for each in own]), strict=True))
    spared = source_files(run)
    for change in (each for each in changes if each.place == CHECKOUT and each.id in paths):
        if not run.launch.worktree:
            paths[change.id] = [path for path in paths[change.id] if path not in spared]
        elif not same_commits(*change.span):
            paths[change.id].append(COMMITS)
    return [paths.get(change.id, []) for change in changes]
