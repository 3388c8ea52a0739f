"""A dry run: the real engine, with stubs for the outside world, a store in memory and a folder that is thrown away."""

from __future__ import annotations

import asyncio
import os
from contextlib import closing
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from wf.engine.base.launch import Launch, create_run
from wf.engine.base.outputs import folders_of, output_of_row, result_of
from wf.engine.base.ownership import claim
from wf.engine.context.services import Services, Surroundings, surroundings_of
from wf.engine.drive.driver import Driver
from wf.engine.log.journal import fold_history
from wf.host.files.folders import RunFolders, sources_folder
from wf.host.git.commands import commit_of, find_root, git, git_environment
from wf.host.secrets import Masker
from wf.language.compiler import Compiled
from wf.language.fixtures import Fixture
from wf.language.plan import Plan
from wf.records import wording
from wf.records.clock import Clock
from wf.runs.authoring.executions import Execution, executions
from wf.runs.authoring.stand_in import StubbedWorld
from wf.runs.context import Context
from wf.runs.start import Request, plan_launch
from wf.store.ids import new_id
from wf.store.rows import RunRow
from wf.store.sqlite import IN_MEMORY, SqliteDatabase
from wf.store.store import Store

if TYPE_CHECKING:
    from wf.records.authoring_documents import DryRunDocument, Step

USUAL_BASE = "main"


class _Impatient(Clock):
    async def sleep(self, seconds: float) -> None:
        """A dry run retries at once."""


def dry_run(
    context: Context, compiled: Compiled, request: Request, fixture: Fixture, default_stubs: bool = False
) -> DryRunDocument:
    """Raises RefusedError for an invalid workflow or invalid inputs."""
    launch, plan = plan_launch(context, compiled, request), compiled.require()
    if default_stubs and not launch.base_branch:
        launch = launch._replace(base_branch=USUAL_BASE)
    world = StubbedWorld(plan, fixture, default_stubs)
    with (
        TemporaryDirectory(prefix="wf-dry-run-", ignore_cleanup_errors=True) as scratch,
        closing(Store(SqliteDatabase(IN_MEMORY))) as store,
    ):
        home, checkout = f"{os.path.realpath(scratch)}/home", f"{os.path.realpath(scratch)}/checkout"
        launch = launch._replace(cwd=_scratch_checkout(launch, checkout, with_files=fixture.exec_code))
        compiled.source.freeze(sources_folder(home))
        surroundings = _surroundings(context, home)
        driver = Driver(Services(store, home, clock=_Impatient(), surroundings=surroundings), world)
        driver.services.plans[launch.source, launch.overrides] = compiled
        row = claim(store, create_run(store, home, new_id(), plan, launch, surroundings.masker, None))
        assert row is not None
        asyncio.run(driver.drive_top(row, stay=-1))
        return _document(driver, store.runs.get(row.id), plan, world, surroundings.masker)


def _scratch_checkout(launch: Launch, folder: str, with_files: bool) -> str:
    """The working directory. A clone, unlike a worktree, keeps a command's branches and stashes to itself."""
    root = find_root(launch.cwd) if with_files else None
    if root and (head := commit_of(root, "HEAD")):
        git(root, "clone", "--quiet", "--shared", "--no-checkout", "--origin=origin", "--", root, folder)
        git(folder, "checkout", "--quiet", "-B", launch.base_branch or USUAL_BASE, head, "--")
        git(folder, "remote", "remove", "origin")
        folder = os.path.normpath(os.path.join(folder, os.path.relpath(launch.cwd, root)))
    os.makedirs(folder, exist_ok=True)
    return folder


def _surroundings(context: Context, home: str) -> Surroundings:
    """Without what would lead a command back to the real repository, as in a git hook, or to the real store."""
    env, masker = surroundings_of(context.places)
    redirecting = {*(os.environ.keys() - git_environment().keys()), "WF_DATABASE_URL"}
    return Surroundings({**{name: env[name] for name in env.keys() - redirecting}, "WF_HOME": home}, masker)


def _document(driver: Driver, row: RunRow, plan: Plan, world: StubbedWorld, masker: Masker) -> DryRunDocument:
    stubs, folders = world.stubs, folders_of(driver.services.home, row)
    ran = executions(plan.graph, fold_history(driver.store, row.id))
    document: DryRunDocument = masker.mask_value(
        {
            "workflow": plan.name,
            "outcome": row.status,
            "authoredOutcome": row.document["outcome"],
            "namedOutcome": row.document["metadata"].get("named_outcome"),
            "error": row.document["metadata"].get("error"),
            "result": result_of(driver.store, driver.services.home, row).whole_text()
            if row.status == "completed"
            else None,
            "trace": [_step(each, world, folders) for each in ran],
            "missingStubs": list(stubs.missing),
            "toleratedMissingStubs": list(stubs.tolerated),
            "unusedStubs": stubs.unused,
            "stubErrors": list(stubs.misfits),
        }
    )
    return document


def _step(execution: Execution, world: StubbedWorld, folders: RunFolders) -> Step:
    data, key = execution.entry.data, (execution.entry.path, execution.iterations)
    is_stubbed = execution.state == "completed" and key in world.stubbed
    step: Step = {
        "nodeId": execution.node.id,
        "site": execution.site,
        "kind": data["node"]["kind"],
        "state": "stubbed" if is_stubbed else execution.state,
        "iterations": list(execution.iterations),
        "items": list(execution.items),
        "calls": [{"kind": each.kind, "text": each.text, "bindings": dict(each.bindings)} for each in world.calls[key]],
    }
    if "provider" in (binding := data["binding"]):
        step["provider"], step["model"] = binding["provider"], binding["model"].get("requested")
    if execution.entry.state == "completed":
        step["output"] = output_of_row(data, folders).whole_text()
    elif reason := data.get("error") or wording.skip_cause(data.get("cause", {})):
        step["reason"] = reason
    return step
