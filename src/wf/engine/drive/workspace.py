"""Gives a run a worktree of its own, once, and finds it again on resume."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable

from wf.engine.base.launch import Launch
from wf.engine.base.tasks import uninterrupted
from wf.engine.context.run import Run
from wf.engine.work.commands import ERREXIT, run_script
from wf.errors import WfError
from wf.host.checkpoints.checkout import Checkout
from wf.host.files.folders import RunFolders, worktree_name
from wf.host.git.fetching import fetch_base
from wf.host.git.worktrees import Workspace, create_worktree, require_present
from wf.language.plan import Plan
from wf.records.file_changes import CHECKOUT, State
from wf.store.ids import derived_id

FETCH_SECONDS = 60


async def ready_workspace(run: Run) -> None:
    if run.placement:
        # What the set-up makes is mostly ignored by git, and so does not travel: each machine needs its own.
        await run.placement.arrive(run, lambda script: _set_up(run, script))
        return
    if run.journal.document["workspace"] is None:
        await _fetch_base(run)
        await uninterrupted(_create(run))
    require_present(Workspace(**run.journal.document["workspace"]))
    if not run.history.workspace_ready:
        if "forked_from" in run.journal.document["metadata"] and run.history.files.latest.get(CHECKOUT):
            await _ready_copy(run)
        else:
            await _ready_new(run)
        run.journal.add("workspace_ready", None, {})


async def _ready_new(run: Run) -> None:
    if run.parent and run.launch.worktree_base is None:
        await _take_uncommitted_work(run, run.parent)
    if script := setup_script(run.plan):
        await _set_up(run, script)


async def _ready_copy(run: Run) -> None:
    """The set-up sees the files as the fork starts from them, and keeps only those of its own that git ignores."""
    from wf.engine.resume.rewind import rewind

    async def restore() -> None:
        state = run.history.files.latest[CHECKOUT]
        await run.files.checkout.use(lambda checkout: restore_checkpoint(checkout, state or {}))

    for notice in run.store.inbox.resume_request(run.id, run.row.epoch - 1).get("notices", ()):
        run.journal.notice(None, notice)
    await run.seats.lock_checkout()
    await restore()  # An earlier set-up may have been cut short.
    await uninterrupted(rewind(run))
    if script := setup_script(run.plan):
        await _set_up(run, script)
        await restore()


def restore_checkpoint(checkout: Checkout, state: State) -> None:
    """Blocks. Puts a whole worktree as `state` has it, commits included, moving no branch but its own."""
    if (present := checkout.scan().state) is not None and present != state:
        checkout.restore(dict.fromkeys(checkout.changed([(present, state)])[0], state), state)


def setup_script(plan: Plan) -> str | None:
    """It carries its plan's dialect with it, since a child run on another machine may be the one to run it."""
    script = plan.worktree_setup or plan.config.worktree_setup
    return ERREXIT + script if script and plan.dialect == "wf" else script


def worktree_place(plan: Plan, launch: Launch, folders: RunFolders, run_id: str) -> tuple[str, str]:
    """The path and the branch of a run's worktree."""
    name, configured = worktree_name(plan.name, run_id), plan.config.worktree_path
    folder = os.path.join(launch.project, configured) if configured else folders.worktrees
    return os.path.realpath(os.path.join(launch.cwd, folder, name)), f"wf/{name}"


def make_worktree(
    plan: Plan, launch: Launch, folders: RunFolders, run_id: str, warn: Callable[[str], None]
) -> Workspace:
    """Blocks, and is safe to repeat."""
    return create_worktree(
        launch.cwd,
        *worktree_place(plan, launch, folders, run_id),
        launch.worktree_base,
        remote=plan.config.remote,
        copy_files=plan.config.copy_files,
        submodules=plan.config.init_submodules,
        warn=warn,
    )


async def _fetch_base(run: Run) -> None:
    """A child run does not fetch, so that all the items of a fan-out start from one commit."""
    if run.plan.dialect == "archon" and (base := run.launch.worktree_base) and not run.parent:
        run.journal.commit()
        try:
            await asyncio.to_thread(fetch_base, run.launch.cwd, base, run.plan.config.remote, FETCH_SECONDS)
        except WfError as error:
            run.journal.notice(None, error.message)


async def _create(run: Run) -> None:
    run.journal.commit()
    warnings: list[str] = []  # The journal is not for other threads.
    workspace = await asyncio.to_thread(make_worktree, run.plan, run.launch, run.folders, run.id, warnings.append)
    run.journal.update_document(workspace=workspace._asdict(), working_path=workspace.path)
    run.journal.add("workspace_created", None, workspace._asdict())
    for warning in warnings:
        run.journal.notice(None, warning)


async def _take_uncommitted_work(run: Run, parent: Run) -> None:
    """Everything, from a parent's own worktree. From the user's checkout, only the files that the run changed."""
    source = parent.files.checkout
    theirs, ours = (await source.recent()).state, await run.files.checkout.use(lambda checkout: checkout.scan().state)
    if theirs is None or ours is None:
        return
    changes = source.host.history.by_nodes(CHECKOUT)
    spans = [(ours, theirs)] if source.host.journal.document["workspace"] else [change.span for change in changes]

    def take(checkout: Checkout) -> None:
        if wanted := {path: theirs for paths in checkout.changed(spans) for path in paths}:
            checkout.restore(wanted)

    await run.files.checkout.use(take)


async def _set_up(run: Run, script: str) -> None:
    env = {**run.env, "ARTIFACTS_DIR": run.folders.artifacts, "STATE_DIR": run.folders.state}
    if problem := await run_script(
        run, derived_id(run.id, "worktree.setup"), script, script.removeprefix(ERREXIT), env
    ):
        raise WfError("setup_failed", f"worktree.setup {problem}")
