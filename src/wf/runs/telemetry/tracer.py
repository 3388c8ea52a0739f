"""Hears the events of one drive, and has the spans that they end sent.

Whatever a run's log held before is folded in silence. So a span that began in another process ends in this one, and
nothing is sent again after a resume or from the events that a fork copied.
"""

from __future__ import annotations

from itertools import takewhile
from typing import NamedTuple

from wf.engine.base.launch import Launch
from wf.engine.log.readers import Observer, Relay
from wf.records.events import Event
from wf.records.span_ids import outer_span_id, trace_id
from wf.runs.telemetry.sender import Sender
from wf.runs.telemetry.spans import RUN_ENDINGS, RunSpans
from wf.store.rows import RunRow
from wf.store.store import Store


class _Followed(NamedTuple):
    row: RunRow
    started_under: str | None
    spans: RunSpans


class Tracer(Relay):
    def __init__(self, store: Store, inner: Observer) -> None:
        super().__init__(inner)
        self._store, self._sender = store, Sender()
        self._runs: dict[str, _Followed] = {}
        self._calling_invocations: dict[str, str] = {}
        """By child run."""
        self._fault: str | None = None

    def event(self, event: Event) -> None:
        super().event(event)
        try:
            self._export(event)
        except Exception as error:  # The engine is the caller, and no fault here may fail its run.
            self._fault = f"{type(error).__name__} at event {event['event_order']}"

    def close(self) -> None:
        if trouble := self._sender.close() or self._fault:
            self.warn(f"Some OpenTelemetry spans may not have been delivered ({trouble}).")

    def _export(self, event: Event) -> None:
        run_id = event["workflow_run_id"]
        row, started_under, spans = self._runs[run_id] = self._runs.get(run_id) or self._unread(run_id)
        if spans.seen < event["event_order"] - 1:
            log = self._store.log.read(run_id, spans.seen)
            for earlier in takewhile(lambda each: each["event_order"] < event["event_order"], log):
                spans.apply(earlier)
        ended = spans.apply(event)
        if event["event_type"] in RUN_ENDINGS:
            del self._runs[run_id]
            if row.parent_id is not None:
                ended = [ended[0]._replace(parent_id=self._caller(row.parent_id, run_id))]
            elif ended[0].parent_id is None:
                ended = [ended[0]._replace(parent_id=outer_span_id(started_under))]
        for span in ended:
            self._sender.send(trace_id(row.root_id, started_under), span)

    def _unread(self, run_id: str) -> _Followed:
        row, launch = self._store.runs.get(run_id), Launch.load(self._store, run_id)
        return _Followed(row, launch.traceparent, RunSpans(run_id, row.document["workflow_name"]))

    def _caller(self, parent_id: str, child_id: str) -> str | None:
        """The span of the `workflow` node that a child run works for."""
        parent = (self._runs.get(parent_id) or self._unread(parent_id)).spans
        if parent_id not in self._runs:  # Another worker has it.
            for event in self._store.log.read(parent_id, provider_events=False):
                parent.apply(event)
        for invocation in reversed(parent.callers):
            if child_id in self._calling_invocations:
                break
            self._calling_invocations |= {each: invocation for each, _, _ in self._store.runs.started_by(invocation)}
        return parent.callers.get(self._calling_invocations.get(child_id, ""))
