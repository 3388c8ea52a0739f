"""Hands a new run to the cluster. Every service is tried before the run is stored, so a fault leaves no half run."""

from __future__ import annotations

import asyncio
import os
from typing import Any

from wf.engine.base.launch import Launch, create_run
from wf.errors import RefusedError, WfError
from wf.host import temporal
from wf.host.files.blobs import Blobs
from wf.host.git import remotes
from wf.host.git.branches import check_can_branch, resolve_base
from wf.host.git.commands import find_root
from wf.language.compiler import Compiled
from wf.language.plan import Plan
from wf.runs.context import Context
from wf.runs.remote.files import send_source
from wf.runs.remote.packing import pack_start
from wf.runs.remote.snapshots import GitTerms
from wf.runs.start import Request, check_notifiers, freeze, plan_launch, run_id_for, run_with_key, wants_worktree
from wf.store.rows import RunRow


def require_shared_database() -> None:
    if not os.environ.get("WF_DATABASE_URL"):
        raise RefusedError("missing_setting", "Set WF_DATABASE_URL to the PostgreSQL database that the cluster shares.")


def submit_run(context: Context, compiled: Compiled, request: Request) -> RunRow:
    """Store a pending run for the workers. Providers and runtimes are theirs to have, so they are not checked here."""
    if earlier := run_with_key(context, compiled, request):
        return earlier
    plan, run_id = compiled.require(), run_id_for(context, compiled, request)
    check_notifiers(context, plan, is_sent_here=False)
    launch = plan_launch(context, compiled, request)._replace(worktree=wants_worktree(context, plan, request))
    try:
        require_shared_database()
        blobs, store = Blobs(), context.store
        asyncio.run(temporal.connect())
        freeze(context, compiled)
        send_source(blobs, context.home, launch.source)
        launch = launch._replace(remote=_send_checkout(blobs, context.home, run_id, plan, launch))
    except WfError as error:
        if earlier := run_with_key(context, compiled, request):
            return earlier  # It pushed the same ref first.
        raise RefusedError(error.code, error.message) from error
    create_run(store, context.home, run_id, plan, launch, context.new_masker(), creator=None)
    return store.runs.get(run_id)


def _send_checkout(blobs: Blobs, home: str, run_id: str, plan: Plan, launch: Launch) -> dict[str, Any]:
    root = find_root(launch.cwd)
    if root is None and not launch.worktree:
        return {"placed": True}
    check_can_branch(launch.cwd)
    assert root is not None
    remote = remotes.find_remote(root, plan.config.remote)
    base = resolve_base(root, launch.worktree_base if launch.worktree else None, plan.config.remote)
    anchor = remotes.Anchor(f"refs/wf/{run_id}/0", base.commit)
    start = pack_start(blobs, root, home, anchor, with_uncommitted=not launch.worktree)
    remotes.push(root, remote, anchor)
    subfolder = "." if launch.worktree else os.path.relpath(launch.cwd, root)
    return GitTerms(remotes.without_credentials(remote), start, subfolder, base.branch).stored()
