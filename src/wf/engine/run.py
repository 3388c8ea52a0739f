"""One run while this process owns it."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from wf.engine.budget import publish_budget
from wf.engine.checkout_claim import CheckoutClaim
from wf.engine.crew import Activity
from wf.engine.failures import Stop
from wf.engine.journal import Journal, Rehearsal
from wf.engine.launch import Launch
from wf.engine.slots import Seat, Slots
from wf.engine.transcript import Transcript
from wf.engine.watching import RunFiles
from wf.host.folders import run_folders
from wf.host.typed_artifacts import TypedArtifacts
from wf.language.compiler import Compiled
from wf.language.definitions import Definitions
from wf.language.places import Places
from wf.language.plan import Agent, Loop, ModelChoice, Plan
from wf.language.walk import all_nodes
from wf.store.inbox import CHILDREN_MOVED, PARENTS_RESUME, resume_subject
from wf.store.rows import Message, RunRow

if TYPE_CHECKING:
    from wf.engine.attempt import Attempt
    from wf.engine.driver import Driver

DEFAULT_MAX_PARALLEL = 16


class Run:
    def __init__(self, driver: Driver, row: RunRow, caller: Attempt | None, is_rehearsal: bool = False) -> None:
        """`caller` is the `workflow` node that this run works for, if that is in this process.

        A rehearsal needs no ownership, and what it logs never reaches the store.
        """
        self.is_rehearsal = is_rehearsal
        self.driver, self.row, self.id = driver, row, row.id
        self.store = driver.store
        self.caller = caller
        self.parent = caller.run if caller else None
        self.root: Run = caller.run.root if caller else self
        """The outermost run above it in this process."""
        self.rehearsals: dict[str, Run] = {}
        """Of the runs under a root, while a new pass is being prepared."""
        self.products: set[str] = set()
        """Of a root: the `produces` patterns that have had a match during this drive."""
        self.launch = Launch.load(self.store, row.id)
        self.places = Places(self.launch.cwd, self.launch.project, driver.home)
        self.folders = run_folders(driver.home, row.project, row.id, row.root_id)
        self.surroundings = driver.surroundings(self.places)
        self.mask = self.surroundings.masker.mask
        self.stop: Stop | None = None
        self.stirred = asyncio.Event()
        """Set when the driver should look at the run: it went idle, ended or must stop."""
        self.activity = Activity(self.stirred.set)
        self.attempts: dict[Attempt, None] = {}
        """Those under way, outermost first."""
        self.awaited_children: set[str] = set()
        self.is_budgeted = self.was_interrupted = False
        self.cwd_on_worker: str | None = None
        self.scratch_files: set[str] = set()
        """Deleted when this process stops driving the run."""
        self.checkout_claim = CheckoutClaim(self)
        self.published: list[dict[str, Any]] = []
        """The attempts as `wf status` last had them."""
        transcript = Transcript(self.folders.transcript, self.surroundings.masker)
        pen = Rehearsal if is_rehearsal else Journal
        self.journal = pen(self.store, row, self.launch.ancestors, transcript, driver.observer, self._on_broken)
        self.history = self.journal.history

    def halt(self, stop: Stop) -> None:
        """Stop driving. The first reason stands, unless the log can no longer be written."""
        if self.stop is None or stop.kind == "broken":
            self.stop = stop
            self.stirred.set()

    def notice(self, path: str | None, message: str) -> None:
        self.journal.add("run_notice", path, {"message": self.mask(message)})

    def and_callers(self) -> Iterator[Run]:
        yield self
        if self.parent:
            yield from self.parent.and_callers()

    @property
    def is_resumed(self) -> bool:
        return any(run.history.passes for run in self.and_callers())

    def amend_launch(self, changes: Mapping[str, Any]) -> None:
        self.launch = self.launch._replace(**changes)
        self.journal.change.launch = {**self.store.runs.launch(self.id), **self.launch._asdict()}
        for derived in ("compiled", "plan", "definitions", "rebound_models", "variables", "env"):
            self.__dict__.pop(derived, None)

    @cached_property
    def compiled(self) -> Compiled:
        """On first use, so that a run whose source is damaged can still be cancelled."""
        return self.driver.compiled(self.launch)

    @cached_property
    def plan(self) -> Plan:
        return self.compiled.require()

    @cached_property
    def definitions(self) -> Definitions:
        return self.driver.definitions(self.compiled.source)

    @cached_property
    def rebound_models(self) -> dict[str, ModelChoice]:
        """By site: what the agents run on since a resume gave a provider or a model. No trace sees it."""
        if not self.launch.rebound:
            return {}
        nodes = all_nodes(self.driver.plan(self.launch.as_rebound()).graph)
        return {site: node.action.settings.model for site, node in nodes if isinstance(node.action, Agent | Loop)}

    @property
    def cwd(self) -> str:
        workspace = self.journal.document["workspace"]
        return self.cwd_on_worker or (str(workspace["path"]) if workspace else self.launch.cwd)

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
        return RunFiles(self)

    @cached_property
    def typed_artifacts(self) -> TypedArtifacts:
        return TypedArtifacts(self.folders.artifacts, self.id)

    def typed_artifacts_file(self) -> str:
        file = self.typed_artifacts.snapshot_file(self.folders.node_logs)
        self.scratch_files.add(file)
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

    async def seat(self, read_only: bool) -> Seat:
        # The lock comes first: a run that waited for it in a seat could starve the run that holds it.
        await self.checkout_claim.hold()
        return Seat(self._checkout_turns, read_only, self._slots)

    @cached_property
    def _checkout_turns(self) -> Slots:
        if self.parent and self.parent.cwd == self.cwd:
            return self.parent._checkout_turns
        return Slots(math.inf)

    @cached_property
    def _slots(self) -> list[Slots]:
        limit = self.launch.max_parallel or self.plan.max_parallel
        if self.parent is None:
            return [Slots(limit or DEFAULT_MAX_PARALLEL)]
        return [Slots(limit), *self.parent._slots] if limit else self.parent._slots

    def update_metadata(self, **keys: Any) -> None:
        """Set keys of the run's metadata; None removes one."""
        merged = {**self.journal.document["metadata"], **keys}
        self.journal.update_document(metadata={key: value for key, value in merged.items() if value is not None})

    def unpause(self) -> None:
        if self.journal.status == "paused":
            if self.parent:
                self.parent.unpause()
            self.tell_parent()
            self.journal.set_status("running")
            self.journal.add("workflow_unpaused", None, {})
            if self.is_budgeted:
                # The pause did not count against `max_duration`, and child runs read the deadline from the store.
                publish_budget(self)
                self.journal.flush()

    def tell_parent(self) -> None:
        """Call before a change of status, if the parent is not here to see it."""
        if self.row.parent_id is not None and self.caller is None:
            # Usage locks the ancestors' rows and this locks their inbox. One transaction with both could deadlock.
            if self.journal.change.usage:
                self.journal.flush()
            self.journal.change.for_parent = Message(self.row.parent_id, CHILDREN_MOVED, {})

    def _on_broken(self, error: Exception) -> None:
        self.halt(Stop("broken", error=error))
