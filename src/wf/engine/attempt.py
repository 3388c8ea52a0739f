"""One node under way: its invocation, its current attempt, and the rows that record them."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from wf.engine.budget import admit_work
from wf.engine.crew import uninterrupted
from wf.engine.failures import NodeError, Skip
from wf.engine.outputs import Output
from wf.engine.references import Reader
from wf.engine.scope import Scope
from wf.engine.spending import unreported_spend
from wf.language.plan import Node
from wf.records.clock import epoch_seconds, now
from wf.records.events import GROUPS
from wf.records.file_changes import State
from wf.records.history import Entry
from wf.records.measurements import NO_SPEND
from wf.records.serializer import execution_row
from wf.records.traces import TRACED, Trace
from wf.store.ids import new_id

if TYPE_CHECKING:
    from wf.engine.nodes.kind import Kind
    from wf.host.processes import Ward


class Attempt:
    def __init__(
        self, scope: Scope, node: Node, kind: Kind, earlier: Entry | None = None, trace: Trace | None = None
    ) -> None:
        """It goes on with the invocation of `earlier`, or else begins a new one. Only one that may run has a trace."""
        self.trace = trace
        self.had_result = bool(earlier and earlier.result)
        """Whether it enters a container again that had completed."""
        self.scope, self.node, self.kind, self.run = scope, node, kind, scope.run
        self.path, self.site = scope.path(node.id), scope.site(node.id)
        self.reader = Reader(scope, node.frames)
        self.binding: dict[str, Any] = {}
        self.starting_spend: Mapping[str, Any] = NO_SPEND
        self.spend: Mapping[str, Any] | None = None
        """Set by a kind that measures its own; otherwise it is summed from the log."""
        self.prepared: Any = None
        """What the kind's `prepare` leaves for its `perform`."""
        self.diagnostics: dict[str, Any] = {}
        self.session_id: str | None = None
        self.pause_point = "wait"
        self.checkout_before: State | None = None
        """Of a node that promises not to change it."""
        self.old_products: set[object] | None = None
        """What its `produces` matched before it began."""
        self.shown: dict[str, Any] = {}
        """What `wf status` adds to this attempt's entry."""
        self.streams: tuple[str, ...] = ()
        """The files that its running command writes to."""
        self.commands_run = self.events_seen = 0
        self.scratch_files: list[str] = []
        self.in_files: list[str] = []
        """The variables that were too large for its last environment, which has NAME_FILE in their place."""
        self.deadline: float | None = None
        """When `timeout` runs out, in seconds since the epoch."""
        self.alarm: asyncio.Timeout | None = None
        self.verdict: Output | NodeError | None = None
        self._ward: Ward | None = None
        self.record: dict[str, Any] = {}
        self.state = "new"
        if earlier is not None:
            self.record = {group: (earlier.result or earlier.data)[group] for group in GROUPS}
            self.state = "suspended" if earlier.state == "suspended" else "new"

    @property
    def id(self) -> str:
        return str(self.record["attempt"]["id"])

    @property
    def entry(self) -> Entry:
        return self.run.history.entries[self.path, self.scope.loop_key]

    @property
    def ward(self) -> Ward:
        """Marks the attempt's processes, so that they can be ended whatever becomes of this one."""
        if self._ward is None:
            self._ward = self.run.driver.guardian.watch(self.id)
        return self._ward

    async def start(self) -> None:
        """Write the start row of a new attempt, unless one is under way."""
        if self.state == "started":
            return
        sample = await self.run.files.observation() if self.kind.uses_checkout else None
        if self.run.stop:
            raise asyncio.CancelledError
        if self.kind.is_work:
            admit_work(self.run)
        self._write_start(sample)

    async def checkpoint(self) -> None:
        """Record the files as its work left them. A result is logged only after the files that go with it."""
        await self.run.files.leave(self)
        if self.run.driver.placement:
            await self.run.driver.placement.checkpoint(self.run)

    def record_trace(self) -> None:
        if self.trace is not None and self.trace != self.entry.trace:
            self.log(TRACED, {"trace": self.trace})

    def wake(self) -> None:
        """A suspended node goes on as a new attempt, and so do the containers around it."""
        if self.state == "suspended" and not self.kind.uses_checkout:
            self._write_start(None)

    def note_pause(self, point: str) -> None:
        """Say what this node, and the containers around it, will be suspended at if nothing else is left to do."""
        container: Attempt | None = self
        while container is not None:
            container.pause_point = point
            container = container.scope.container

    def suspend(self, point: str) -> None:
        self.note_pause(point)
        if self.state == "started":
            self._write({"status": "suspended", "point": self.kind.pause_point or point}, self.record["spend"])

    def complete(self, output: Output) -> None:
        self._finish({"status": "completed"}, output=output.to_record())

    def fail(self, error: NodeError) -> None:
        error.message = self.run.mask(error.message)
        if error.provider_failure:
            error.provider_failure["evidence"] = self.run.mask(error.provider_failure["evidence"])
        self._finish(error.lifecycle())
        self.record_trace()

    def skip(self, skip: Skip) -> None:
        if "expr" in skip.cause:
            self.diagnostics["expr"] = skip.cause["expr"]
        self._finish({"status": "skipped", "reason": skip.reason, "cause": skip.cause})

    def amend(self, error: NodeError) -> None:
        """Overturn the completion just written, without counting its spend twice."""
        self._write(error.lifecycle(), self.entry.data["spend"], accounting="amendment")

    def log(self, event_type: str, data: Mapping[str, Any]) -> None:
        """An event about this invocation."""
        self.run.journal.add(event_type, self.path, {**data, "loopPath": self.scope.loop_path})

    def interrupt(self, verdict: Output | NodeError) -> bool:
        """End the attempt from outside with this result. False if it already has one."""
        if self.state != "started" or self.verdict is not None or self.alarm is None:
            return False
        self.verdict = verdict
        self.alarm.reschedule(0)
        return True

    async def end_processes(self) -> None:
        if self._ward is not None:
            await uninterrupted(self._ward.end())

    def release_processes(self) -> None:
        if self._ward is not None:
            self._ward.release()
            self._ward = None
        while self.scratch_files:
            with suppress(OSError):
                os.unlink(self.scratch_files.pop())

    def _mint(self, sample: dict[str, Any] | None) -> None:
        moment = now()
        attempt: dict[str, Any] = {"id": new_id(), "startedAt": moment}
        invocation = self.record.get("invocation") or {
            "id": new_id(),
            "startedAt": moment,
            "loopPath": self.scope.loop_path,
        }
        if sample is not None:
            attempt["checkoutStart"] = sample
            invocation = {**invocation, "checkoutStart": invocation.get("checkoutStart", sample)}
        # A node that was only paused is still the same piece of work, so its clock runs on.
        timing = {"startedAt": self.record["timing"]["startedAt"] if self.state == "suspended" else moment}
        self.record = {
            "node": self.kind.identify(self.node),
            "invocation": invocation,
            "attempt": attempt,
            "binding": dict(self.binding),
            "timing": timing,
            "spend": self.starting_spend,
            "accounting": self.kind.accounting,
        }
        self.spend, self.session_id, self.verdict, self.shown = None, None, None, {}
        self.commands_run = self.events_seen = 0

    def _write_start(self, sample: dict[str, Any] | None) -> None:
        self.run.unpause()
        if self.scope.container is not None:
            self.scope.container.wake()
        self.release_processes()
        self._mint(sample)
        self.deadline = time.time() + self.node.timeout_ms / 1000 if self.node.timeout_ms else None
        self._write({"status": "started"}, self.starting_spend)

    def _finish(self, lifecycle: dict[str, Any], **more: Any) -> None:
        if self.state == "suspended":
            self.wake()
        elif self.state != "started":
            self.starting_spend = NO_SPEND
            self._mint(None)
            self._write(lifecycle, NO_SPEND, **more)
            return
        spend = self.spend or unreported_spend(self.run, self.entry)
        self._write(lifecycle, spend, **more)

    def _write(self, lifecycle: dict[str, Any], spend: Mapping[str, Any], **more: Any) -> None:
        record = {**self.record, "lifecycle": lifecycle, "spend": spend, **more}
        if self.binding:
            record["binding"] = dict(self.binding)
        if lifecycle["status"] != "started":
            record["timing"] = timing_until_now(record["timing"])
        if self.diagnostics:
            record["diagnostics"] = self.diagnostics
        if self.session_id:
            record["sessionId"] = self.session_id
        self.state = lifecycle["status"]
        event_type, data = execution_row(record)
        self.run.journal.add(event_type, self.path, data)


def timing_until_now(timing: Mapping[str, Any]) -> dict[str, Any]:
    elapsed = time.time() - epoch_seconds(timing["startedAt"])
    return {"startedAt": timing["startedAt"], "durationMs": max(round(elapsed * 1000), 0)}
