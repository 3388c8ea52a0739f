"""The engine's `Placement` on a worker, for one drive of one placed run and of the children that share its checkout."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable
from typing import Any, TypeVar

from wf.cluster import copies
from wf.cluster.checkout import TravellingCheckout
from wf.cluster.child_branches import branches_of_children
from wf.cluster.luggage import Luggage
from wf.cluster.visits import Visit
from wf.cluster.waker import Waker
from wf.engine.attempt import Attempt
from wf.engine.crew import uninterrupted
from wf.engine.launch import child_base, frozen_plan
from wf.engine.placement import SetUp
from wf.engine.results import folders_of
from wf.engine.run import Run
from wf.engine.workspace import setup_script
from wf.errors import RefusedError, WfError
from wf.host import blobs, snapshots
from wf.host.folders import worktree_name
from wf.host.worktrees import Workspace
from wf.language.plan import Child, Plan
from wf.records.history import OPEN
from wf.records.snapshots import SNAPSHOT
from wf.runs.preflight import require_ready
from wf.runs.remote import files
from wf.runs.remote.terms import GitTerms, git_terms
from wf.store.rows import RunRow
from wf.store.store import Store

T = TypeVar("T")
OUTAGE_SECONDS = 60.0
CALLS_AT_ONCE = 8


class WorkerPlacement:
    def __init__(self, store: Store, home: str, shelf: blobs.Blobs, waker: Waker) -> None:
        self._store, self._home, self._blobs, self._waker = store, home, shelf, waker
        self._checkout: TravellingCheckout | None = None
        self._luggage: dict[str, Luggage] = {}
        self._sources_sent: set[str] = set()
        self._child_terms: dict[bool, dict[str, Any]] = {}
        """By whether the child has a branch of its own. They hold until the next checkpoint."""
        self._turn = asyncio.Lock()
        self._calls = asyncio.Semaphore(CALLS_AT_ONCE)

    async def fetch_source(self, digest: str) -> None:
        await _patiently(files.fetch_source, self._blobs, self._home, digest)

    async def send_source(self, digest: str) -> None:
        if digest not in self._sources_sent:
            await _patiently(files.send_source, self._blobs, self._home, digest)
            self._sources_sent.add(digest)

    async def fetch_files(self, row: RunRow) -> None:
        folders, listed = folders_of(self._home, row), files.snapshots_of(self._store, row.id).files
        await _patiently(files.fetch_artifacts, self._blobs, folders, listed, folders.spills)

    async def place(self, row: RunRow) -> None:
        async with self._calls:
            await self._waker.place(row.id)

    async def arrive(self, run: Run, set_up: SetUp) -> None:
        visit = Visit(self._home, run.row)
        luggage = self._luggage[run.id] = Luggage(self._blobs, run.folders, run.sessions_folder)
        is_outdated = await self._update_copy(run, visit)
        self._find_working_directory(run)
        checkout = self._checkout if run.row.is_placed else None
        # What was left here before another worker had the run is out of date, ignored files included.
        is_new = is_outdated or not visit.is_unbroken or (checkout is not None and not checkout.exists)
        if is_new:
            visit.note(in_order=False)
            if run.row.parent_id is None:
                require_ready(frozen_plan(run.launch, self._home), run.launch.inputs, run.surroundings.env)
            await _patiently(luggage.drop_what_never_travels)
            await _patiently(luggage.unpack, dict(run.history.snapshots.files))
            if checkout:
                await _restore(run, checkout)
            elif run.row.is_placed:
                await self._fill_plain_folder(run)
            for entry in list(run.history.entries.values()):
                if entry.data["node"]["kind"] == "workflow" and entry.is_settled:
                    await self._fetch_branches(entry.invocation_id)
        self._record_place(run)
        if is_new and checkout:
            await self._set_up(run, checkout, set_up)
        visit.note(in_order=True)

    async def checkpoint(self, run: Run) -> None:
        if run.parent is not None:
            # The checkout is the parent's, and its snapshot must be in the log before this run's result is.
            await self.checkpoint(run.parent)
            run.parent.journal.flush_if_pending()
        async with self._turn:
            self._child_terms.clear()
            # If this worker has been superseded, it finds out here, before it sends anything.
            run.journal.flush()
            checkout, data = self._checkout if run.row.is_placed else None, dict[str, Any]()
            known = dict(run.history.snapshots.files)
            if changed := await _patiently(self._luggage[run.id].pack, known, _finished_logs(run)):
                data["files"] = changed
            if checkout and (state := await _patiently(checkout.change)):
                checkout.latest = await _patiently(checkout.publish, state)
            if checkout and checkout.latest != _logged(run, checkout.terms):
                data["checkout"] = checkout.latest._asdict()
            if data:
                run.journal.add(SNAPSHOT, None, data)
            for attempt in list(run.attempts):
                is_due = _has_worktrees(attempt) and attempt.state in OPEN
                if is_due and (diverged := await self._fetch_branches(attempt.entry.invocation_id)):
                    problem = f"This run and its child have each added commits to {diverged[0]} that the other lacks"
                    raise WfError("branch_diverged", f"{problem}. `--from {attempt.path}` starts new children.")

    async def terms_for_child(self, run: Run, plan: Plan, source: str, own_worktree: bool) -> dict[str, Any]:
        async with self._turn:
            await asyncio.sleep(0)  # Thousands of children are created in a row, and heartbeats must get between.
            await self.send_source(source)
            if plan.mutates_checkout and not own_worktree:
                return {"placed": False, "host_id": run.row.host_id}
            if own_worktree not in self._child_terms:
                self._child_terms[own_worktree] = await self._terms_for_placed_child(run, own_worktree)
            return self._child_terms[own_worktree]

    async def _terms_for_placed_child(self, run: Run, own_worktree: bool) -> dict[str, Any]:
        if self._checkout and own_worktree:
            base = child_base(run.plan, run.launch)
            return (await _patiently(self._checkout.terms_for_branch, base)).stored()
        if self._checkout:
            return self._checkout.terms_for_copy().stored()
        if own_worktree:
            raise RefusedError("not_a_repository", "a worktree needs a git repository, and the run began outside one")
        host = run.driver.runs[run.row.host_id]
        listing = copies.plain_files(host.folders, host.history.snapshots.files)
        return await _patiently(copies.plain_terms, self._blobs, listing)

    async def _set_up(self, run: Run, checkout: TravellingCheckout, set_up: SetUp) -> None:
        """On one machine it runs once, in a new worktree. Anywhere else it is only there to make the ignored files."""
        script = await self._setup_script(run)
        if script:
            await set_up(script)
        if run.launch.worktree and not (run.history.workspace_ready or run.history.snapshots.checkout):
            if script:
                await self.checkpoint(run)
            run.journal.add("workspace_ready", None, {})
        elif script:
            await _patiently(checkout.undo_changes)
            await _patiently(self._luggage[run.id].unpack, dict(run.history.snapshots.files))

    async def _setup_script(self, run: Run) -> str | None:
        """A read-only child's files were set up by the run that they are a copy of."""
        *above, _ = await _patiently(copies.lineage_of, self._store, copies.Holder(run.row, run.launch))
        for holder in above:
            await self.fetch_source(holder.launch.source)
            if script := setup_script(run.driver.plan(holder.launch)):
                return script
        return setup_script(run.plan)

    async def _update_copy(self, run: Run, visit: Visit) -> bool:
        """Whether the run is a read-only child whose parent's files have changed since it was given them."""
        holder = copies.Holder(run.row, run.launch)
        # On its first drive it has just been given them, and thousands of children need not read their parent's log.
        if not (run.row.is_placed and holder.is_copy) or run.row.epoch == 1:
            return False
        update = await _patiently(copies.update_for, self._store, self._home, self._blobs, holder)
        if update is None:
            return False
        visit.note(in_order=False)
        run.amend_launch({"remote": update.remote})
        run.journal.add(SNAPSHOT, None, update.snapshot)
        return True

    async def _fetch_branches(self, invocation_id: str) -> list[str]:
        """Returns those that could not be brought up to date, since this run has moved them too."""
        # In a thread, since heartbeats must go on while the logs of thousands of children are read.
        if self._checkout and (branches := await _patiently(branches_of_children, self._store, invocation_id)):
            return await _patiently(self._checkout.add_branches, branches)
        return []

    def _find_working_directory(self, run: Run) -> None:
        if run.parent is not None:
            run.cwd_on_worker = run.parent.cwd
        elif terms := git_terms(run.launch.remote):
            self._checkout = TravellingCheckout(self._home, run.id, run.row.epoch, terms, _logged(run, terms))
            run.cwd_on_worker = self._checkout.cwd
        else:
            run.cwd_on_worker = copies.plain_folder(run.folders)

    async def _fill_plain_folder(self, run: Run) -> None:
        os.makedirs(run.cwd, exist_ok=True)
        if run.row.parent_id is not None and not run.history.snapshots.files:
            listed = await _patiently(copies.first_plain_files, self._blobs, run.launch)
            await _patiently(files.fetch_all, self._blobs, run.cwd, listed)
        elif run.row.parent_id is None and run.journal.document["checkout_baseline"] is None:
            run.notice(None, "The run began outside a git repository, so its working directory starts empty.")

    def _record_place(self, run: Run) -> None:
        run.journal.update_document(working_path=run.cwd, output_root=run.folders.root)
        if run.launch.worktree and self._checkout and run.row.is_placed:
            terms = self._checkout.terms
            workspace = Workspace(run.cwd, _branch_of(run), terms.start.head, terms.source_branch, run.launch.project)
            if run.journal.document["workspace"] is None:
                run.journal.add("workspace_created", None, workspace._asdict())
            run.journal.update_document(workspace=workspace._asdict())


async def _restore(run: Run, checkout: TravellingCheckout) -> None:
    how = (run.row.parent_id is None, run.launch.base_branch, run.plan.config.init_submodules)
    for path in await _patiently(checkout.create, *how):
        run.notice(None, f"The checkout has moved without the commit that {path} was at, which was never pushed.")
    if command := checkout.latest.unfinished:
        loss = "Its files are here, with any conflict markers, but git no longer knows of it"
        run.notice(None, f"The checkout has moved in the middle of a git {command}. {loss}.")


def _has_worktrees(attempt: Attempt) -> bool:
    return isinstance(attempt.node.action, Child) and attempt.node.action.own_worktree


def _branch_of(run: Run) -> str:
    workspace = run.journal.document["workspace"]
    return str(workspace["branch"]) if workspace else f"wf/{worktree_name(run.plan.name, run.id)}"


def _logged(run: Run, terms: GitTerms) -> snapshots.Snapshot:
    if logged := run.history.snapshots.checkout:
        return snapshots.Snapshot(**logged)
    return terms.start._replace(branch=_branch_of(run)) if run.launch.worktree else terms.start


def _finished_logs(run: Run) -> list[str]:
    """An empty log says nothing, but for a later command's stdout, which tells a reader that the command ran."""
    logs = []
    for attempt in run.attempts:
        for number in range(1, attempt.commands_run + (not attempt.streams)):
            stdout, stderr = run.folders.streams(attempt.id, number)
            logs += [path for path in (stdout, stderr) if _has_content(path) or (number > 1 and path == stdout)]
    return logs


def _has_content(path: str) -> bool:
    return os.path.exists(path) and os.path.getsize(path) > 0


async def _patiently(work: Callable[..., T], *arguments: Any) -> T:
    """Do blocking work, again and again through a short outage of the git remote or of the file store."""
    give_up_at = time.monotonic() + OUTAGE_SECONDS
    while True:
        try:
            return await uninterrupted(asyncio.to_thread(work, *arguments))
        except WfError as error:
            if error.code not in (blobs.UNAVAILABLE, snapshots.UNREACHABLE) or time.monotonic() > give_up_at:
                raise
        await asyncio.sleep(2)
