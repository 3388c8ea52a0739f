"""One run while this process owns it, and what it asks of the driver and the cluster above it."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

from wf.engine.base.failures import Stop
from wf.engine.base.launch import Launch
from wf.engine.base.masking import unsealed
from wf.engine.base.outputs import Spills
from wf.engine.base.tasks import Activity
from wf.engine.context.deadlocks import DeadlockWatch
from wf.engine.context.seats import Claims, Hold, Seats, SharedSlot, Slots
from wf.engine.context.services import Services, Surroundings
from wf.engine.log.budgets import Budgets
from wf.engine.log.journal import Journal, Rehearsal
from wf.engine.log.open_attempt import OpenAttempt
from wf.engine.log.readers import Transcript
from wf.engine.log.watching import RunFiles
from wf.host.files.checkout_lock import CheckoutLock
from wf.host.files.folders import run_folders
from wf.host.files.typed_artifacts import TypedArtifacts
from wf.host.git.commands import find_root
from wf.language.compiler import Compiled
from wf.language.definitions import Definitions
from wf.language.places import Places
from wf.language.plan import Agent, Loop, ModelChoice, Plan
from wf.language.walk import all_nodes
from wf.records.events import Site
from wf.records.file_changes import State
from wf.store.inbox import PARENTS_RESUME, resume_subject
from wf.store.queues import Place
from wf.store.rows import RunRow
from wf.store.store import Store

DEFAULT_MAX_PARALLEL = 16
SetUp = Callable[[str], Awaitable[None]]
"""Runs a `worktree.setup` script in the run's working directory."""


class Placement(Protocol):
    """What a cluster adds: a run's files follow it between machines, and some children run elsewhere."""

    async def fetch_source(self, digest: str) -> None: ...

    async def send_source(self, digest: str) -> None: ...

    async def fetch_files(self, row: RunRow) -> None:
        """Of another run, which may have been driven anywhere."""

    async def arrive(self, run: Run, set_up: SetUp) -> None:
        """Put the run's checkout and files on this machine as the log last had them, and set a new checkout up."""

    async def checkpoint(self, run: Run, rewound: Mapping[str, State | None] | None = None) -> None:
        """Send off what has changed, and log it. A result is recorded only after the files that go with it.

        So is the end of a rewind, which gives the states that it has left, by place.
        """

    def has_only_brought(self, run: Run, path: str, written_at: float) -> bool:
        """Whether a file is new only because the checkout was made on this machine, and no node had written it."""

    async def terms_for_child(self, run: Run, plan: Plan, source: str, own_worktree: bool) -> dict[str, Any]:
        """A new child's `Launch.remote`. Its key `placed` says whether any worker may take the child."""

    async def place(self, row: RunRow) -> None:
        """Have some worker drive that run. Asking twice is harmless."""


class RunDriver(Protocol):
    """What a run asks of the driver above it."""

    placement: Placement | None

    async def drive(self, row: RunRow, called_by: CalledBy | None = None) -> Stop | None: ...

    async def cancel_children(self, parent: Run, child_ids: Sequence[str], reason: str) -> None: ...

    async def stop_paused_children(self, parent: Run, stop: Stop) -> None: ...

    def hold_if_edited(self) -> None: ...


class CalledBy(NamedTuple):
    """The `workflow` node that a child run works for, if that is in this process."""

    run: Run
    attempt: OpenAttempt
    reads: Callable[[str, bool], bool]
    """Whether the caller's workflow reads this field of the child's result, as `is_read` has it."""


class Run:
    def __init__(
        self, services: Services, row: RunRow, driver: RunDriver | None = None, called_by: CalledBy | None = None
    ) -> None:
        """Without a driver it is a rehearsal: it needs no ownership, and what it logs never reaches the store."""
        self.services, self.row, self.called_by, self._driver = services, row, called_by, driver
        self.root: Run = called_by.run.root if called_by else self
        """The outermost run above it in this process."""
        stored = services.store.runs.launch(row.id)
        self.places = Places(stored["cwd"], stored["project"], services.home)
        self.vault = services.vault(row, self.places)
        self.masker = self.vault.masker
        self.launch = Launch.of(unsealed(stored, self.vault))
        self.folders = run_folders(services.home, row.project, row.id, row.root_id)
        self.spills = Spills(self.folders, self.vault)
        transcript = Transcript(self.folders.transcript)
        self.journal = (Journal if driver else Rehearsal)(
            services.store, row, self.launch.ancestors, self.vault, transcript, services.observer, self._on_broken
        )
        self.history = self.journal.history
        self.budgets: Budgets = Budgets(self.journal, called_by.run.budgets if called_by else None)
        self.stop: Stop | None = None
        self.activity = Activity()
        self.hold = Hold(self.journal, self.activity, services.clock)
        self.attempts: dict[OpenAttempt, None] = {}
        """Those under way, outermost first."""
        self.awaited_children: set[str] = set()
        self.cwd_on_worker: str | None = None
        self.products: set[str] = set()
        """Of a root: the `produces` patterns that have had a match during this drive."""
        self.rehearsals: dict[str, Run] = {}
        """Of the runs under a root, while a new pass is being prepared."""
        self._scratch_files: set[str] = set()
        # A parent that waits for children on other machines is `running` too, but it left in good order.
        has_open_attempts = any(entry.state == "started" for entry in self.history.entries.values())
        self.was_interrupted = row.status == "running" and (row.owner is not None or has_open_attempts)

    @property
    def id(self) -> str:
        return self.row.id

    @property
    def store(self) -> Store:
        return self.services.store

    @property
    def parent(self) -> Run | None:
        return self.called_by.run if self.called_by else None

    @property
    def is_rehearsal(self) -> bool:
        return self._driver is None

    @property
    def placement(self) -> Placement | None:
        return self._driver.placement if self._driver else None

    @cached_property
    def surroundings(self) -> Surroundings:
        return self.services.surroundings(self.places)

    def halt(self, stop: Stop) -> None:
        """Stop driving. The first reason stands, unless the log can no longer be written."""
        if self.stop is None or stop.kind == "broken":
            self.stop = stop
            self.activity.stirred.set()

    async def drive_child(self, row: RunRow, called_by: CalledBy) -> None:
        assert self._driver is not None
        await self._driver.drive(row, called_by)

    async def cancel_children(self, child_ids: Sequence[str], reason: str) -> None:
        """Returns once they have all ended, whoever had them."""
        assert self._driver is not None
        await self._driver.cancel_children(self, child_ids, reason)

    async def stop_paused_children(self, stop: Stop) -> None:
        assert self._driver is not None
        await self._driver.stop_paused_children(self, stop)

    def show_attempts(self) -> None:
        self.journal.show_attempts([entry for attempt in self.attempts if (entry := attempt.status_entry())])

    def amend_launch(self, changes: Mapping[str, Any]) -> None:
        self.launch = self.launch._replace(**changes)
        self.journal.update_launch(self.launch._asdict())
        for derived in ("compiled", "plan", "definitions", "rebound_models", "variables", "env"):
            self.__dict__.pop(derived, None)

    @cached_property
    def compiled(self) -> Compiled:
        """On first use, so that a run whose source is damaged can still be cancelled."""
        return self.services.compiled(self.launch)

    @cached_property
    def plan(self) -> Plan:
        return self.compiled.require()

    @cached_property
    def definitions(self) -> Definitions:
        return self.services.definitions(self.compiled.source)

    @cached_property
    def rebound_models(self) -> dict[Site, ModelChoice]:
        """By site: what the agents run on since a resume gave a provider or a model. No trace sees it."""
        if not self.launch.rebound:
            return {}
        nodes = all_nodes(self.services.plan(self.launch.as_rebound()).graph)
        return {Site(site): node.action.settings.model for site, node in nodes if isinstance(node.action, Agent | Loop)}

    @property
    def cwd(self) -> str:
        workspace = self.journal.document["workspace"]
        return self.cwd_on_worker or (str(workspace["path"]) if workspace else self.launch.cwd)

    @property
    def has_own_checkout(self) -> bool:
        """False for a child run that works in its caller's."""
        return self.row.parent_id is None or self.launch.worktree

    @property
    def resume_subjects(self) -> tuple[str, str]:
        """Where a request for this owner to begin a new pass would be."""
        return resume_subject(self.row.epoch - 1), PARENTS_RESUME

    @property
    def sessions_folder(self) -> str:
        """A run in a cluster has one of its own, which travels with it."""
        return f"{self.folders.sessions}/{self.id}" if self.row.is_remote else self.folders.sessions

    @cached_property
    def files(self) -> RunFiles:
        """Not before the run has its working directory."""
        return RunFiles(
            self.journal, self.folders, self.cwd, self.services.home, self.parent.files if self.parent else None
        )

    async def observe_checkout(self) -> dict[str, Any]:
        """As the run's records have it."""
        sample, workspace = await self.files.checkout.recent(), self.journal.document["workspace"]
        return sample.observation(self.folders.artifacts, self.id, workspace and workspace["base_sha"])

    @cached_property
    def typed_artifacts(self) -> TypedArtifacts:
        return TypedArtifacts(self.folders.artifacts, self.id)

    def typed_artifacts_file(self) -> str:
        file = self.typed_artifacts.snapshot_file(self.folders.node_logs)
        self._scratch_files.add(file)
        return file

    @cached_property
    def variables(self) -> dict[str, str]:
        """The engine's variables that hold for the whole run."""
        empty = ("ADOPTED_RUN_DIR", "LOOP_USER_INPUT", "LOOP_PREV_OUTPUT", "REJECTION_REASON", "CONTEXT")
        return {
            **dict.fromkeys((*empty, "EXTERNAL_CONTEXT", "ISSUE_CONTEXT"), ""),
            "WORKFLOW_ID": self.id,
            "ARTIFACTS_DIR": self.folders.artifacts,
            "STATE_DIR": self.folders.state,
            "LOG_DIR": self.folders.logs,
            "BASE_BRANCH": self.launch.base_branch or "",
            "DOCS_DIR": self.plan.config.docs_dir,
            "ARGUMENTS": self.launch.message,
            "USER_MESSAGE": self.launch.message,
        }

    @cached_property
    def env(self) -> dict[str, str]:
        """What every process of the run starts from."""
        return {**self.surroundings.env, **self.plan.config.env, "PWD": self.cwd, "WF_RUN_ID": self.id}

    @cached_property
    def seats(self) -> Seats:
        limit = self.launch.max_parallel or self.plan.max_parallel or (None if self.parent else DEFAULT_MAX_PARALLEL)
        slots = [*([Slots(limit)] if limit else []), *(self.parent.seats.slots if self.parent else ())]
        turns = self.parent.seats.turns if self.parent and self.parent.cwd == self.cwd else None
        waiting = f"Waiting for the checkout: another run has agents at work in {self.cwd}."
        locks = [(lock, partial(self.journal.notice, None, waiting)) for lock in filter(None, [self._checkout_lock])]
        watch = DeadlockWatch(self.store, self.id) if self.resources.wanted else None
        claims = (self.resources, Claims(locks, self.budgets, watch))
        return Seats(self.hold, self.budgets, claims, slots, turns, self._after_queueing)

    def _after_queueing(self) -> None:
        if self._driver:
            self._driver.hold_if_edited()

    @cached_property
    def resources(self) -> Claims:
        """Its callers', which it shares, and then its own."""
        wanted = list(self.parent.resources.wanted) if self.parent else []
        if resource := self.plan.resource:
            place = Place(f"resource {resource.name}", self.id, self.id, self.row.epoch)
            if all(isinstance(slot, SharedSlot) and slot.place.name != place.name for slot, _ in wanted):
                say = partial(self.journal.notice, None, f"Waiting for the {place.name}.")
                wanted.append((SharedSlot(self.store, place, resource.capacity), say))
        return Claims(wanted, self.budgets, DeadlockWatch(self.store, self.id) if len(wanted) > 1 else None, self.hold)

    @cached_property
    def _checkout_lock(self) -> CheckoutLock | None:
        """Only a run whose agents may write needs one. It shares its callers', or that of its fan-out's other items."""
        writers = (node for _, node in all_nodes(self.plan.graph) if not node.read_only)
        has_agents = any(isinstance(node.action, Agent | Loop) for node in writers)
        if self.row.is_placed or not (self.plan.mutates_checkout and has_agents):
            return None
        sharers, called_by = self.id, self.called_by
        while called_by and called_by.run.cwd == self.cwd:
            if called_by.run._checkout_lock is not None:
                return called_by.run._checkout_lock
            if called_by.attempt.record["node"].get("fanOut"):
                sharers = called_by.attempt.entry.invocation_id
            called_by = called_by.run.called_by
        lock = CheckoutLock(self.services.home, find_root(self.cwd) or self.cwd, self.id)
        return self.services.checkout_locks.setdefault(sharers, lock)

    async def record_unfinished_work(self) -> None:
        """Take a checkpoint of what the nodes that were cut short have left."""
        if "files" in vars(self):
            await self.files.leave_all()

    def release_claims(self) -> None:
        """Its resources and its checkout."""
        for name in ("seats", "resources"):
            if name in vars(self):
                vars(self)[name].release()

    def delete_scratch_files(self) -> None:
        for file in self._scratch_files:
            with suppress(OSError):
                os.unlink(file)

    def unpause(self) -> None:
        if self.journal.status == "paused":
            if self.parent:
                self.parent.unpause()
            self.tell_parent()
            self.journal.set_status("running")
            self.journal.add("workflow_unpaused", None, {})
            self.budgets.go_on_after_pause()

    def tell_parent(self) -> None:
        """Call before a change of status, if the parent is not here to see it."""
        if self.row.parent_id is not None and self.called_by is None:
            self.journal.tell_parent(self.row.parent_id)

    def _on_broken(self, error: Exception) -> None:
        self.halt(Stop("broken", error=error))
