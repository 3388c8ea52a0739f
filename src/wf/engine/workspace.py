"""Gives a run a worktree of its own, once, and finds it again on resume."""

from __future__ import annotations

import asyncio
import os

from wf.engine.commands import tail_of
from wf.engine.crew import uninterrupted
from wf.engine.errexit import ERREXIT, failing_line, noting_the_line
from wf.engine.run import Run
from wf.errors import WfError
from wf.host.checkout import Checkout
from wf.host.folders import worktree_name
from wf.host.processes import end_marked
from wf.host.worktrees import Workspace, create_worktree, require_present
from wf.language.plan import Plan
from wf.records.file_changes import CHECKOUT
from wf.store.ids import derived_id


async def ready_workspace(run: Run) -> None:
    if run.driver.placement:
        # What the set-up makes is mostly ignored by git, and so does not travel: each machine needs its own.
        await run.driver.placement.arrive(run, lambda script: _set_up(run, script))
        return
    if run.journal.document["workspace"] is None:
        await uninterrupted(_create(run))
    require_present(Workspace(**run.journal.document["workspace"]))
    if not run.history.workspace_ready:
        if run.parent and run.launch.worktree_base is None:
            await _take_uncommitted_work(run, run.parent)
        if script := setup_script(run.plan):
            await _set_up(run, script)
        run.journal.add("workspace_ready", None, {})


def setup_script(plan: Plan) -> str | None:
    """It carries its plan's dialect with it, since a child run on another machine may be the one to run it."""
    script = plan.worktree_setup or plan.config.worktree_setup
    return ERREXIT + script if script and plan.dialect == "wf" else script


async def _create(run: Run) -> None:
    config, launch = run.plan.config, run.launch
    name = worktree_name(run.plan.name, run.id)
    folder = os.path.join(launch.project, config.worktree_path) if config.worktree_path else run.folders.worktrees
    run.journal.flush()
    warnings: list[str] = []  # The journal is not for other threads.
    workspace = await asyncio.to_thread(
        create_worktree,
        launch.cwd,
        os.path.join(folder, name),
        f"wf/{name}",
        launch.worktree_base,
        remote=config.remote,
        copy_files=config.copy_files,
        submodules=config.init_submodules,
        warn=warnings.append,
    )
    run.journal.update_document(workspace=workspace._asdict(), working_path=workspace.path)
    run.journal.add("workspace_created", None, workspace._asdict())
    for warning in warnings:
        run.notice(None, warning)


async def _take_uncommitted_work(run: Run, parent: Run) -> None:
    """Everything, from a parent's own worktree. From the user's checkout, only the files that the run changed."""
    source = parent.files.checkout
    theirs, ours = (await source.recent()).state, await run.files.checkout.use(lambda checkout: checkout.scan().state)
    if theirs is None or ours is None:
        return
    changes = source.host.history.files.by_nodes(CHECKOUT)
    spans = [(ours, theirs)] if source.host.launch.worktree else [change.span for change in changes]

    def take(checkout: Checkout) -> None:
        if wanted := {path: theirs for paths in checkout.changed(spans) for path in paths}:
            checkout.restore(wanted)

    await run.files.checkout.use(take)


async def _set_up(run: Run, script: str) -> None:
    mark = derived_id(run.id, "worktree.setup")
    if run.row.epoch > 1:
        await end_marked([mark])
    log = run.folders.streams(mark, run.row.epoch)[0]
    note, masker = f"{log}.line", run.surroundings.masker
    run.journal.flush()
    ward = run.driver.guardian.watch(mark)
    try:
        env = {**run.env, "ARTIFACTS_DIR": run.folders.artifacts, "STATE_DIR": run.folders.state, **ward.env}
        argv = ["bash", "-c", noting_the_line(script, note) + script]
        if exit_code := await ward.spawn(argv, run.cwd, env, log, log).wait():
            at_line = failing_line(script.removeprefix(ERREXIT), note, masker)
            message = f"worktree.setup exited with code {exit_code}{at_line}.\n{tail_of(log, masker)}"
            raise WfError("setup_failed", message.rstrip())
    except BaseException:
        await uninterrupted(ward.end())
        raise
    finally:
        ward.release()
