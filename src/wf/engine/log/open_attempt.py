"""A node under way, as its run's owner sees it: the rows that record it, its processes, and the means to end it.

Every attempt gets exactly one start row and one terminal row, except one that is skipped or fails before it starts,
which gets the terminal row alone. An amendment may follow a completion.
"""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from wf.engine.base.failures import NodeError, Skip
from wf.engine.base.outputs import Output
from wf.engine.base.tasks import uninterrupted
from wf.engine.log.estimates import add_row
from wf.engine.log.journal import Journal
from wf.host.processes.process_tree import Guardian, ProcessTree
from wf.language.plan import Node, Retry
from wf.records.clock import epoch_seconds, iso, now
from wf.records.events import GROUPS, EventType, NodePath, RowState, Site
from wf.records.file_changes import Address, Lineage
from wf.records.history import Entry, inner_prefix
from wf.records.measurements import NO_SPEND
from wf.records.node_states import loop_key
from wf.records.serializer import execution_row
from wf.records.totals import Tally
from wf.store.ids import new_id

if TYPE_CHECKING:
    from wf.records.models import Binding, Diagnostics


@dataclass(frozen=True, kw_only=True)
class Traits:
    """How the engine treats the nodes of one kind."""

    is_work: bool = False
    """An attempt takes a seat, costs a unit of the budget, can be retried and can receive a report."""
    uses_checkout: bool = False
    default_retry: Retry | None = None
    accounting: Literal["node", "aggregate", "instance"] = "node"
    pause_point: str | None = None
    """What a suspended row says; by default, the point of the pause inside."""


class Location(NamedTuple):
    path: NodePath
    site: Site
    loop_path: Sequence[Mapping[str, Any]]
    container: OpenAttempt | None
    """The node of the same run that it is inside."""
    caller: OpenAttempt | None
    """The `workflow` node that its run works for, if that is in this process."""


class Processes:
    """What one attempt has started, and the files that only they need."""

    def __init__(self, guardian: Guardian, attempt_id: str) -> None:
        self._guardian, self._attempt_id = guardian, attempt_id
        self._tree: ProcessTree | None = None
        self.commands_run = self.events_seen = 0
        self.streams: tuple[str, ...] = ()
        """The files that its running command writes to."""
        self.shown: dict[str, Any] = {}
        """What `wf status` adds to the attempt's entry."""
        self.scratch_files: list[str] = []
        self.in_files: list[str] = []
        """The variables that were too large for its last environment, which has NAME_FILE in their place."""
        self.hints: dict[str, None] = {}
        """What their sandbox refused, with the key that would allow it. A failure lists them."""

    @property
    def tree(self) -> ProcessTree:
        """Marks them, so that they can be ended whatever becomes of this process."""
        self._tree = self._tree or self._guardian.watch(self._attempt_id)
        return self._tree

    async def end(self) -> None:
        if self._tree is not None:
            await uninterrupted(self._tree.end())

    def release(self) -> None:
        if self._tree is not None:
            self._tree.release()
            self._tree = None
        while self.scratch_files:
            with suppress(OSError):
                os.unlink(self.scratch_files.pop())


class OpenAttempt:
    def __init__(
        self,
        journal: Journal,
        guardian: Guardian,
        node: Node,
        kind: Traits,
        identity: Mapping[str, Any],
        location: Location,
        earlier: Entry | None,
    ) -> None:
        """It goes on with the invocation of `earlier`, or else begins a new one."""
        self.journal, self.node, self.kind, self.location = journal, node, kind, location
        self._guardian, self._identity = guardian, identity
        self.had_result = bool(earlier and earlier.result)
        """Whether it enters a container again that had completed."""
        self.state: RowState | Literal["new"] = "suspended" if earlier and earlier.state == "suspended" else "new"
        self.record: dict[str, Any] = {key: (earlier.result or earlier.data)[key] for key in GROUPS} if earlier else {}
        self.binding: Binding = {}
        self.diagnostics: Diagnostics = {}
        self.starting_spend: Mapping[str, Any] = NO_SPEND
        self.spend: Mapping[str, Any] | None = None
        """Set by a kind that measures its own; otherwise it is summed from the log."""
        self.session_id: str | None = None
        self.pause_point = "wait"
        self.processes = Processes(guardian, self.id if earlier else "")
        self.deadline: float | None = None
        """When `timeout` runs out, in seconds since the epoch."""
        self.alarm: asyncio.Timeout | None = None
        self.verdict: Output | NodeError | None = None
        self.is_closing = False
        """Its result is being recorded, so a message for its agent comes too late."""

    @property
    def id(self) -> str:
        return str(self.record["attempt"]["id"])

    @property
    def path(self) -> NodePath:
        return self.location.path

    @property
    def entry(self) -> Entry:
        return self.journal.history.entries[self.path, loop_key(self.location.loop_path)]

    @property
    def outer(self) -> OpenAttempt | None:
        return self.location.container or self.location.caller

    @property
    def lineage(self) -> Lineage:
        own = Address(self.journal.row.id, self.path, loop_key(self.location.loop_path))
        return (*self.outer.lineage, own) if self.outer else (own,)

    def log(self, event_type: EventType, data: Mapping[str, Any]) -> None:
        """An event about this invocation."""
        self.journal.add(event_type, self.path, {**data, "loopPath": self.location.loop_path})

    @property
    def steering(self) -> Mapping[str, str]:
        """By id: the messages that wait for its agent."""
        return self.journal.history.steering.get(self.path, {})

    def notice(self, message: str) -> None:
        self.journal.notice(self.path, message)

    def wake(self) -> None:
        """A suspended node goes on as a new attempt, and so do the containers around it."""
        if self.state == "suspended" and not self.kind.uses_checkout:
            self._write_start(None)

    def note_pause(self, point: str) -> None:
        """Say what this node, and the containers around it, will be suspended at if nothing else is left to do."""
        self.pause_point = point
        if self.location.container:
            self.location.container.note_pause(point)

    def suspend(self, point: str) -> None:
        self.note_pause(point)
        if self.state == "started":
            self._write({"status": "suspended", "point": self.kind.pause_point or point}, self.record["spend"])

    def complete(self, output: Output) -> None:
        self._finish({"status": "completed"}, output=output.to_record())

    def fail(self, error: NodeError) -> None:
        hints = [hint for hint in self.processes.hints if hint not in error.message and error.kind != "cancelled"]
        error.message = "\n".join([error.message, *hints])
        self._finish(error.lifecycle())

    def skip(self, skip: Skip) -> None:
        if "expr" in skip.cause:
            self.diagnostics["expr"] = skip.cause["expr"]
        self._finish({"status": "skipped", "reason": skip.reason, "cause": skip.cause})

    def amend(self, error: NodeError) -> None:
        """Overturn the completion just written, without counting its spend twice."""
        self._write(error.lifecycle(), self.entry.data["spend"], accounting="amendment")

    def interrupt(self, verdict: Output | NodeError) -> bool:
        """End the attempt from outside with this result. False if it already has one."""
        if self.state != "started" or self.verdict is not None or self.alarm is None:
            return False
        self.verdict = verdict
        self.alarm.reschedule(0)
        return True

    def status_entry(self) -> dict[str, Any] | None:
        """What `wf status` shows of it. A group or a fan-out is shown by the nodes inside it."""
        if self.state != "started" or (self.kind.accounting != "node" and not self.processes.streams):
            return None
        entry = {
            "path": self.path,
            "kind": self.record["node"]["kind"],
            "attempt": self.entry.starts - 1,
            "attempt_id": self.id,
            "started_at": self.record["attempt"]["startedAt"],
            **self.processes.shown,
        }
        if self.deadline is not None and self.node.timeout_ms:
            entry |= {"timeout_secs": self.node.timeout_ms / 1000, "deadline_at": iso(self.deadline)}
        return entry

    def _mint(self, sample: dict[str, Any] | None) -> None:
        moment = now()
        attempt: dict[str, Any] = {"id": new_id(), "startedAt": moment}
        invocation = self.record.get("invocation") or {
            "id": new_id(),
            "startedAt": moment,
            "loopPath": self.location.loop_path,
        }
        if sample is not None:
            attempt["checkoutStart"] = sample
            invocation = {**invocation, "checkoutStart": invocation.get("checkoutStart", sample)}
        # A node that was only paused is still the same piece of work, so its clock runs on.
        timing = {"startedAt": self.record["timing"]["startedAt"] if self.state == "suspended" else moment}
        self.record = {
            "node": self._identity,
            "invocation": invocation,
            "attempt": attempt,
            "binding": dict(self.binding),
            "timing": timing,
            "spend": self.starting_spend,
            "accounting": self.kind.accounting,
        }
        self.spend, self.session_id, self.verdict, self.is_closing = None, None, None, False
        self.processes.release()
        self.processes = Processes(self._guardian, self.id)

    def _write_start(self, sample: dict[str, Any] | None) -> None:
        if self.location.container is not None:
            self.location.container.wake()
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
        self._write(lifecycle, self.spend or unreported_spend(self.journal, self.entry), **more)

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
        add_row(self.journal, event_type, self.path, data)


def timing_until_now(timing: Mapping[str, Any]) -> dict[str, Any]:
    elapsed = time.time() - epoch_seconds(timing["startedAt"])
    return {"startedAt": timing["startedAt"], "durationMs": max(round(elapsed * 1000), 0)}


def unreported_spend(journal: Journal, entry: Entry) -> Mapping[str, Any]:
    """The spend of an open attempt that no earlier row of its node has reported."""
    row = entry.data
    kind = row["node"]["kind"]
    if row["accounting"] != "node":
        return journal.history.take_spent_under(inner_prefix(entry.path, row)).to_spend()
    if kind in ("loop", "agent"):
        progress = entry.progress
        return NO_SPEND if progress.unreported is None else progress.unreported.to_spend(row["spend"])
    if kind == "workflow":
        children = Tally()
        for _, _, totals in journal.store.runs.started_by(entry.invocation_id):
            children.add(Tally.from_metadata(totals))
        return (children.minus(entry.reported) if entry.reported else children).to_spend()
    return NO_SPEND
