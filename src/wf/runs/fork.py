"""Forking: a copy of a run, in a worktree of its own, which is then resumed from a node with a rewind.

The first run is only read. A fork that is refused leaves no run, worktree or branch behind.
"""

from __future__ import annotations

import fcntl
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from wf.engine.base.launch import Launch
from wf.engine.base.masking import learn_given_secrets
from wf.engine.base.ownership import has_live_owner
from wf.engine.context.run import Run
from wf.engine.resume.rewind import plan_rewind
from wf.errors import RefusedError, WfError
from wf.host.git.branches import check_can_branch
from wf.host.git.commands import find_root
from wf.host.processes.identity import this_process
from wf.language.compiler import Compiled, Overrides
from wf.language.plan import NOTHING, Json
from wf.records.clock import now
from wf.records.file_changes import CHECKOUT
from wf.records.traces import AMENDED
from wf.runs.context import Context
from wf.runs.copying import FamilyCopy
from wf.runs.drive import still_live
from wf.runs.periods import LATEST
from wf.runs.rehearsal import rehearse
from wf.runs.relaunch import changes_between, relaunch, require_runnable
from wf.runs.restamping import amendments_for_inputs
from wf.store.copies import insert_copies
from wf.store.ids import derived_id
from wf.store.log import new_event
from wf.store.rows import RunRow, decode

KEY_DIGEST = "fork_key"
"""Where a fork's document has the digest of its key. The key itself is stored masked."""


class Forking(NamedTuple):
    from_node: str
    reload: bool = False
    provider: str | None = None
    model: str | None = None
    inputs: Mapping[str, Json] = NOTHING
    """They replace the first run's. Strings are converted to their inputs' declared types."""
    no_sandbox: bool = False
    key: str | None = None
    """Stored with the fork, where `fork_once` looks for it."""


class Fork(NamedTuple):
    row: RunRow
    compiled: tuple[Compiled, Overrides]


def fork_once(context: Context, first: RunRow, asked: Forking) -> RunRow:
    """As `fork_run`, but a run has only one fork for each key. A repeat gives that fork as it now stands."""
    if asked.key is None:
        return fork_run(context, first, asked).row
    if not asked.key.strip():
        raise RefusedError("bad_usage", "The key is empty.")
    # A fork is stored only once its files are copied, so a repeat that comes meanwhile has to wait for it.
    os.makedirs(f"{context.home}/locks", exist_ok=True)
    with open(f"{context.home}/locks/fork-{first.project}", "ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return _fork_with_key(context, first, asked.key) or fork_run(context, first, asked).row


def _fork_with_key(context: Context, first: RunRow, key: str) -> RunRow | None:
    """It may be `first` itself: by the time of the repeat, that is what `last` names."""
    wanted = {KEY_DIGEST: derived_id(key)}
    for _, run_id, document, _ in context.store.runs.begun_between(first.project, (), 0, LATEST, wanted):
        fork = decode(document)
        if wanted.items() <= fork.items() and first.id in (fork["metadata"]["forked_from"], run_id):
            return context.store.runs.find(run_id)
    return None


def fork_run(context: Context, first: RunRow, asked: Forking) -> Fork:
    """Store a pending run. Whoever drives it is a separate matter. Raises RefusedError if there can be none."""
    vault = context.vault(first)
    earlier = Launch.load(context.store, first.id, vault)
    _check_forkable(first, earlier, asked.from_node)
    launch, compiled = relaunch(context, earlier, asked.reload, asked.provider, asked.model, asked.inputs)
    launch = launch._replace(no_sandbox=launch.no_sandbox or asked.no_sandbox)
    require_runnable(context, launch._replace(worktree=True), compiled)
    learn_given_secrets(vault.masker, compiled.plan, launch.inputs)
    request = {"launch": changes_between(earlier, launch), "from": asked.from_node, "rewind": True}
    rehearse(context, first, _check_checkpoints, request, compiled)
    request |= {"forked_from": first.id, "sender": this_process()._asdict(), "sent_at": now()}
    copy = FamilyCopy(context, first, vault)
    try:
        _store(context, first, copy, request, asked, launch)
        row = context.store.runs.get(copy.id)
        rehearse(context, row, plan_rewind, request, compiled)
    except BaseException as error:
        context.store.runs.delete(copy.run_ids)
        copy.remove_files()
        if isinstance(error, WfError):
            raise RefusedError(error.code, f"Run {first.id[:8]} cannot be forked: {error.message}") from error
        raise
    return Fork(row, (compiled, launch.overrides))


def _store(
    context: Context, first: RunRow, copy: FamilyCopy, request: dict[str, Any], asked: Forking, launch: Launch
) -> None:
    async def amendments(run: Run) -> list[Any]:
        return amendments_for_inputs(run, {name: launch.inputs[name] for name in asked.inputs})

    copy.make_files()
    records = copy.records()
    events = records[0].change.events
    records[0].row.document[KEY_DIGEST] = asked.key and derived_id(asked.key)
    if asked.key is not None:
        records[0].row.document["metadata"]["key"] = asked.key
    if asked.inputs:
        events.append(new_event(copy.id, AMENDED, None, {"nodes": rehearse(context, first, amendments)}))
    request["notices"] = copy.warnings
    if context.store.runs.get(first.id).epoch != first.epoch:
        raise RefusedError("run_is_live", "it went on while it was being copied.")
    insert_copies(context.store.database, *copy.sealed(records, request))


def _check_forkable(row: RunRow, launch: Launch, node: str) -> None:
    name, root = f"Run {row.id[:8]}", row.root_id[:8]
    if not node:
        raise RefusedError("unknown_node", "A fork needs the name of the node to start from.")
    if row.parent_id is not None:
        advice = f"A fork of run {root} has a copy of it (`wf fork {root} --from CALLER.NODE`)"
        raise RefusedError("child_run", f"{name} is a child run. {advice}.")
    if row.is_remote:
        raise RefusedError("not_forkable", f"{name} ran in a cluster, and only a run of this machine can be forked.")
    if has_live_owner(row):
        raise still_live(row)
    if row.status in ("pending", "running"):
        advice = f"First `wf resume {root}` or `wf cancel {root}`"
        raise RefusedError("run_unfinished", f"{name} was abandoned in the middle of its work. {advice}.")
    check_can_branch(launch.cwd)
    if not launch.worktree and not os.path.samefile(find_root(launch.cwd) or launch.cwd, launch.cwd):
        problem = f"{name} worked in the subfolder {launch.cwd}, and a fork would work at the root of its worktree"
        raise RefusedError("not_forkable", f"{problem}. Runs that began at the root, or in a worktree, can be forked.")


async def _check_checkpoints(run: Run) -> None:
    if run.history.files.latest.get(CHECKOUT) is None:
        raise RefusedError("checkpoint_missing", f"Run {run.id[:8]} cannot be forked: it took no checkpoint.")
    if not os.path.isdir(run.folders.checkpoints):
        cause = "`wf clean` has removed its checkpoints"
        raise RefusedError("checkpoint_missing", f"Run {run.id[:8]} cannot be forked: {cause}.")
