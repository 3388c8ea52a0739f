"""Brings a run's files to this worker before it is driven, and sends them off before a result is recorded.

This is the engine's `Placement`, for one drive of one placed run and of the children that share its checkout.
"""

from __future__ import annotations

import asyncio
import glob
import os
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from wf.cluster import copies
from wf.cluster.checkout import WorkerCheckout
from wf.cluster.file_sync import FileSync
from wf.cluster.given_branches import branches_of_children
from wf.cluster.local_files import Stamp
from wf.cluster.waker import Waker
from wf.engine.base.launch import child_base, frozen_plan
from wf.engine.base.outputs import folders_of
from wf.engine.base.tasks import uninterrupted
from wf.engine.context.run import Run, SetUp
from wf.engine.drive.workspace import setup_script
from wf.engine.log.open_attempt import OpenAttempt
from wf.errors import RefusedError, WfError
from wf.host.checkpoints.commits import operation_in_progress
from wf.host.files import blobs
from wf.host.files.folders import worktree_name
from wf.host.git import remotes
from wf.host.git.worktrees import Workspace
from wf.language.plan import Child, Plan
from wf.records.file_changes import ARTIFACTS, CHECKOUT, PRODUCTS_SEEN, REWIND_FINISHED, FileChange, State
from wf.records.history import OPEN
from wf.records.snapshots import SNAPSHOT
from wf.runs.preflight import require_ready
from wf.runs.remote import files
from wf.runs.remote.snapshots import GitTerms, Snapshot, git_terms
from wf.runs.remote.unpacking import past_states
from wf.store.rows import RunRow
from wf.store.store import Store

T = TypeVar("T")
OUTAGE_SECONDS = 60.0
CALLS_AT_ONCE = 8


class WorkerPlacement:
    def __init__(self, store: Store, home: str, blob_store: blobs.Blobs, waker: Waker) -> None:
        self._store, self._home, self._blobs, self._waker = store, home, blob_store, waker
        self._checkout: WorkerCheckout | None = None
        self._syncs: dict[str, FileSync] = {}
        self._sources_sent: set[str] = set()
        self._child_terms: dict[tuple[bool, str | None], dict[str, Any]] = {}
        """By whether the child has a branch of its own, and its base. They hold until the next checkpoint."""
        self._sending = asyncio.Lock()
        self._calls = asyncio.Semaphore(CALLS_AT_ONCE)

    async def fetch_source(self, digest: str) -> None:
        await _retrying(files.fetch_source, self._blobs, self._home, digest)

    async def send_source(self, digest: str) -> None:
        if digest not in self._sources_sent:
            await _retrying(files.send_source, self._blobs, self._home, digest)
            self._sources_sent.add(digest)

    async def fetch_files(self, row: RunRow) -> None:
        folders, listed = folders_of(self._home, row), files.snapshots_of(self._store, row.id).files
        await _retrying(files.fetch_artifacts, self._blobs, folders, listed, folders.spills)

    async def place(self, row: RunRow) -> None:
        async with self._calls:
            await self._waker.place(row.id)

    async def arrive(self, run: Run, set_up: SetUp) -> None:
        stamp = Stamp(self._home, run.row)
        sync = self._syncs[run.id] = FileSync(self._blobs, run.folders, run.sessions_folder, run.masker)
        is_outdated = await self._update_copy(run, stamp)
        self._find_working_directory(run)
        checkout = self._checkout if run.row.is_placed else None
        # What was left here before another worker had the run is out of date, ignored files included.
        # So is what a worker left when it died, since no node was charged with it.
        is_whole = stamp.is_from_previous_drive and not run.was_interrupted and (checkout is None or checkout.exists)
        is_new = is_outdated or not is_whole
        if is_new:
            stamp.revoke()
            if run.row.parent_id is None:
                require_ready(frozen_plan(run.launch, self._home), run.launch, self._home, run.surroundings.env)
            await _retrying(sync.drop_links_and_empty_folders)
            await _retrying(sync.fetch, dict(run.history.snapshots.files))
            if checkout:
                _forget_what_was_never_sent(run)
                await _restore(run, checkout)
            elif run.row.is_placed:
                await self._fill_plain_folder(run)
            for entry in list(run.history.entries.values()):
                if entry.data["node"]["kind"] == "workflow" and entry.is_settled:
                    await self._fetch_branches(entry.invocation_id)
        self._record_place(run)
        if is_new and checkout:
            await self._set_up(run, checkout, set_up)
            checkout.note_arrival()
        stamp.renew()
        if run.history.files.is_rewind_due and run.history.files.rewind is None:
            await self.checkpoint(run)  # Another worker may have to finish the rewind.

    async def checkpoint(self, run: Run, rewound: Mapping[str, State | None] | None = None) -> None:
        if run.parent is not None:
            # The checkout is the parent's, and its snapshot must be in the log before this run's result is.
            await self.checkpoint(run.parent)
            run.parent.journal.commit()
        async with self._sending:
            self._child_terms.clear()
            # If this worker has been superseded, it finds out here, before it sends anything.
            run.journal.heartbeat()
            checkout = self._checkout if run.row.is_placed else None
            data = await _send_checkpoints(run, checkout, rewound) if checkout else {}
            known = dict(run.history.snapshots.files)
            if changed := await _retrying(self._syncs[run.id].send_changes, known, _finished_logs(run)):
                data["files"] = changed
            if data:
                run.journal.add(SNAPSHOT, None, data)
            for attempt in list(run.attempts):
                is_due = _has_worktrees(attempt) and attempt.state in OPEN
                if is_due and (diverged := await self._fetch_branches(attempt.entry.invocation_id)):
                    problem = f"This run and its child have each added commits to {diverged[0]} that the other lacks"
                    advice = f"Running that node again starts new children (`wf resume RUN --from {attempt.path}`)"
                    raise WfError("branch_diverged", f"{problem}. {advice}.")

    def has_only_brought(self, run: Run, path: str, written_at: float) -> bool:
        work = _work_of(run.root)
        return self._checkout is not None and self._checkout.was_brought(path, written_at, work)

    async def terms_for_child(self, run: Run, plan: Plan, source: str, own_worktree: bool) -> dict[str, Any]:
        async with self._sending:
            await asyncio.sleep(0)  # Thousands of children are created in a row, and heartbeats must get between.
            await self.send_source(source)
            if plan.mutates_checkout and not own_worktree:
                return {"placed": False, "host_id": run.row.host_id}
            kind = (own_worktree, child_base(run.plan, run.launch))
            if kind not in self._child_terms:
                self._child_terms[kind] = await self._terms_for_placed_child(run, *kind)
            return self._child_terms[kind]

    async def _terms_for_placed_child(self, run: Run, own_worktree: bool, base: str | None) -> dict[str, Any]:
        host = run.root
        if self._checkout and own_worktree:
            # As on one machine: all of a parent's own worktree, but of the user's files only those that it changed.
            work = None if host.launch.worktree else _work_of(host)
            return (await _retrying(self._checkout.terms_for_branch, base, work)).stored()
        if self._checkout:
            return self._checkout.terms_for_copy().stored()
        if own_worktree:
            raise RefusedError("not_a_repository", "a worktree needs a git repository, and the run began outside one")
        listing = copies.plain_files(host.folders, host.history.snapshots.files)
        return await _retrying(copies.plain_terms, self._blobs, listing)

    async def _set_up(self, run: Run, checkout: WorkerCheckout, set_up: SetUp) -> None:
        """On one machine it runs once, in a new worktree. Anywhere else it is only there to make the ignored files."""
        script = await self._setup_script(run)
        if run.launch.worktree and not (run.history.workspace_ready or run.history.snapshots.checkout):
            if script:
                await set_up(script)
                await self.checkpoint(run)
            run.journal.add("workspace_ready", None, {})
        elif script:
            before = await _retrying(checkout.state)
            await set_up(script)
            await _retrying(checkout.put_back, before)
            await _retrying(self._syncs[run.id].fetch, dict(run.history.snapshots.files))

    async def _setup_script(self, run: Run) -> str | None:
        """A read-only child's files were set up by the run that they are a copy of."""
        *above, _ = await _retrying(copies.lineage_of, self._store, copies.PlacedRun(run.row, run.launch))
        for placed in above:
            await self.fetch_source(placed.launch.source)
            if script := setup_script(run.services.plan(placed.launch)):
                return script
        return setup_script(run.plan)

    async def _update_copy(self, run: Run, stamp: Stamp) -> bool:
        """Whether the run is a read-only child whose parent's files have changed since it was given them."""
        placed = copies.PlacedRun(run.row, run.launch)
        # On its first drive it has just been given them, and thousands of children need not read their parent's log.
        if not (run.row.is_placed and placed.is_copy) or run.row.epoch == 1:
            return False
        update = await _retrying(copies.update_for, self._store, self._home, self._blobs, placed)
        if update is None:
            return False
        stamp.revoke()
        run.amend_launch({"remote": update.remote})
        run.journal.add(SNAPSHOT, None, update.snapshot)
        return True

    async def _fetch_branches(self, invocation_id: str) -> list[str]:
        """Returns those that could not be brought up to date, since this run has moved them too."""
        # In a thread, since heartbeats must go on while the logs of thousands of children are read.
        if self._checkout and (branches := await _retrying(branches_of_children, self._store, invocation_id)):
            return await _retrying(self._checkout.add_branches, branches)
        return []

    def _find_working_directory(self, run: Run) -> None:
        if run.parent is not None:
            run.cwd_on_worker = run.parent.cwd
        elif terms := git_terms(run.launch.remote):
            store, latest = run.folders.checkpoints, _logged(run, terms)
            self._checkout = WorkerCheckout(self._blobs, self._home, run.id, store, terms, latest)
            run.cwd_on_worker = self._checkout.cwd
        else:
            run.cwd_on_worker = copies.plain_folder(run.folders)

    async def _fill_plain_folder(self, run: Run) -> None:
        os.makedirs(run.cwd, exist_ok=True)
        if run.row.parent_id is not None and not run.history.snapshots.files:
            listed = await _retrying(copies.first_plain_files, self._blobs, run.launch)
            await _retrying(files.fetch_all, self._blobs, run.cwd, listed)
        elif run.row.parent_id is None and run.journal.document["checkout_baseline"] is None:
            run.journal.notice(None, "The run began outside a git repository, so its working directory starts empty.")

    def _record_place(self, run: Run) -> None:
        _follow_products(run, self._home)
        run.journal.update_document(working_path=run.cwd, output_root=run.folders.root)
        if run.launch.worktree and self._checkout and run.row.is_placed:
            terms = self._checkout.terms
            workspace = Workspace(run.cwd, _branch_of(run), terms.start.head, terms.source_branch, run.launch.project)
            if run.journal.document["workspace"] is None:
                run.journal.add("workspace_created", None, workspace._asdict())
            run.journal.update_document(workspace=workspace._asdict())


async def _restore(run: Run, checkout: WorkerCheckout) -> None:
    how = (run.row.parent_id is None, run.launch.base_branch, run.plan.config.init_submodules)
    for path in await _retrying(checkout.create, *how, past_states(run.history.files)):
        run.journal.notice(
            None, f"The checkout has moved without the commit that {path} was at, which was never pushed."
        )
    pending = checkout.latest.state.get("operation", {}).keys() - operation_in_progress(f"{checkout.root}/.git").keys()
    if pending:
        loss = "Its files are here, with any conflict markers, but git cannot continue it"
        run.journal.notice(None, f"The checkout has moved in the middle of a git operation ({min(pending)}). {loss}.")


async def _send_checkpoints(
    run: Run, checkout: WorkerCheckout, rewound: Mapping[str, State | None] | None
) -> dict[str, Any]:
    """The part of a `run_snapshot` event that tells of them."""
    if rewound is None and (sample := await run.files.checkout.recent()).state is None:
        raise WfError("git_failed", sample.problem or f"{checkout.root} is no longer a git repository.")
    unsent, now = _unsent(run), {**run.history.files.latest, **(rewound or {})}
    passed = [state for each in unsent for state in (each.before, each.after)] + list((rewound or {}).values())
    await _retrying(checkout.send, now[CHECKOUT], list(filter(None, passed)))
    data: dict[str, Any] = {"changes": [each.id for each in unsent]} if unsent else {}
    if checkout.latest != _logged(run, checkout.terms):
        data["checkout"] = checkout.latest.stored()
    return data


def _unsent(run: Run) -> list[FileChange]:
    """Artifacts travel as plain files. Their checkpoints serve only a rewind, which a child run never makes."""
    places, sent = (CHECKOUT,) if run.row.parent_id else (CHECKOUT, ARTIFACTS), run.history.snapshots.changes
    seen = (each for each in run.history.files.changes if each.place in places and each.after is not None)
    return [each for each in seen if each.id not in sent]


def _forget_what_was_never_sent(run: Run) -> None:
    """No result depends on such a change, and the files are about to be as they were before it."""
    if (lost := _unsent(run)) and run.history.files.rewind is None:
        states = {each.place: each.before for each in reversed(lost)}
        run.journal.add(REWIND_FINISHED, None, {"changes": [each.id for each in lost], "states": states})


def _work_of(run: Run) -> list[tuple[State, State]]:
    return [each.span for each in run.history.files.by_nodes(CHECKOUT)]


def _follow_products(run: Run, home: str) -> None:
    """What nodes promised is recorded by absolute patterns, and the last worker may have had another home."""
    earlier = run.journal.document["output_root"].removesuffix(run.folders.root.removeprefix(home))
    old, new = (glob.escape(f"{folder}/") for folder in (earlier, home))
    seen = run.history.files.products.items()
    if old != new and (moved := {new + key.removeprefix(old): value for key, value in seen if key.startswith(old)}):
        run.journal.add(PRODUCTS_SEEN, None, {"patterns": moved})


def _has_worktrees(attempt: OpenAttempt) -> bool:
    return isinstance(attempt.node.action, Child) and attempt.node.action.own_worktree


def _branch_of(run: Run) -> str:
    workspace = run.journal.document["workspace"]
    return str(workspace["branch"]) if workspace else f"wf/{worktree_name(run.plan.name, run.id)}"


def _logged(run: Run, terms: GitTerms) -> Snapshot:
    return terms.latest(run.history.snapshots, _branch_of(run) if run.launch.worktree else None)


def _finished_logs(run: Run) -> list[str]:
    """An empty log says nothing, but for a later command's stdout, which tells a reader that the command ran."""
    logs = []
    for attempt in run.attempts:
        for number in range(1, attempt.processes.commands_run + (not attempt.processes.streams)):
            stdout, stderr = run.folders.streams(attempt.id, number)
            logs += [path for path in (stdout, stderr) if _has_content(path) or (number > 1 and path == stdout)]
    return logs


def _has_content(path: str) -> bool:
    return os.path.exists(path) and os.path.getsize(path) > 0


async def _retrying(work: Callable[..., T], *arguments: Any) -> T:
    """Do blocking work, again and again through a short outage of the git remote or of the file store."""
    give_up_at = time.monotonic() + OUTAGE_SECONDS
    while True:
        try:
            return await uninterrupted(asyncio.to_thread(work, *arguments))
        except WfError as error:
            if error.code not in (blobs.UNAVAILABLE, remotes.UNREACHABLE) or time.monotonic() > give_up_at:
                raise
        await asyncio.sleep(2)
