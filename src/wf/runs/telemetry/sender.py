"""Posts spans to the collector from a thread of its own, which also imports the SDK, so that no node waits for either.

The SDK's own batch processor is not used: at exit it waits up to 30 s for a collector that is away.
"""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence

from wf.records.clock import epoch_seconds
from wf.runs.telemetry.spans import Span

BATCH_SECONDS = 0.5
BATCH_SPANS = 512
MOST_QUEUED = 50_000
PATIENCE_SECONDS = 1.0
"""The longest that the end of a drive waits for the collector."""
EXPORTERS_LOGGER = "opentelemetry.exporter.otlp.proto.http.trace_exporter"
Batch = Sequence[tuple[str, Span]]
"""Each with the id of its trace."""


class Sender(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="wf-spans", daemon=True)
        self._queue: deque[tuple[str, Span]] = deque()
        self._loaded, self._closing = threading.Event(), threading.Event()
        self._not_worth_waiting = threading.Event()
        """All has been sent, or the last request failed."""
        self._complaint: str | None = None
        self._loss: str | None = None
        self.start()

    def send(self, trace_id: str, span: Span) -> None:
        if len(self._queue) < MOST_QUEUED:
            self._queue.append((trace_id, span))
        else:
            self._loss = "the collector fell too far behind"

    def close(self) -> str | None:
        """Why spans may be lost, if any may. In a process that lives on, the thread goes on with the rest."""
        self._closing.set()
        self._loaded.wait()
        if not self._not_worth_waiting.wait(PATIENCE_SECONDS):
            return "the collector is slow to answer"
        return self._loss or self._complaint

    def note_complaint(self, record: logging.LogRecord) -> None:
        """The exporter logs a failed request before it tries again, and has no other way to tell of one."""
        if record.funcName == "export":
            # Not its text, which can quote a header.
            status = next((each for each in record.args or () if isinstance(each, int)), None)
            self._complaint = f"the collector answered {status}" if status else "the collector is not available"
            self._not_worth_waiting.set()

    def run(self) -> None:
        try:
            post = _load_exporter()
            self._loaded.set()
            self._send_all(post)
        except Exception as error:
            self._loss = f"the exporter failed with {type(error).__name__}; check the OTEL_ variables"
        finally:
            self._not_worth_waiting.set()
            self._loaded.set()

    def _send_all(self, post: Callable[[Batch], bool]) -> None:
        is_last_round = False
        while not is_last_round:
            is_last_round = self._closing.wait(BATCH_SECONDS)
            while self._queue:
                if post([self._queue.popleft() for _ in range(min(len(self._queue), BATCH_SPANS))]):
                    self._complaint = None
                    self._not_worth_waiting.clear()
                    continue
                self._loss = self._complaint or "the collector is not available"
                if self._closing.is_set():
                    return


def _divert(record: logging.LogRecord) -> bool:
    """Keeps the exporter's complaints off the terminal, unless they are about a host program's own spans."""
    sender = threading.current_thread()
    if isinstance(sender, Sender):
        sender.note_complaint(record)
    return not isinstance(sender, Sender)


def _load_exporter() -> Callable[[Batch], bool]:
    """The exporter and the resource read the standard variables themselves."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.sdk.trace.export import SpanExportResult
    from opentelemetry.sdk.util.instrumentation import InstrumentationScope
    from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

    logging.getLogger(EXPORTERS_LOGGER).addFilter(_divert)
    resource = Resource.create({SERVICE_NAME: "wf", **OTELResourceDetector().detect().attributes})
    exporter, scope = OTLPSpanExporter(), InstrumentationScope("wf")

    def context(trace_id: str, span_id: str) -> SpanContext:
        return SpanContext(int(trace_id, 16), int(span_id, 16), False, TraceFlags(TraceFlags.SAMPLED))

    def readable(trace_id: str, span: Span) -> ReadableSpan:
        attributes = {
            key: value for key, value in {**span.attributes, "error.type": span.error}.items() if value is not None
        }
        return ReadableSpan(
            _encodable(span.name),
            context(trace_id, span.id),
            context(trace_id, span.parent_id) if span.parent_id else None,
            resource,
            {key: _encodable(value) if isinstance(value, str) else value for key, value in attributes.items()},
            status=Status(StatusCode.ERROR if span.error else StatusCode.UNSET),
            start_time=_nanoseconds(span.started_at),
            end_time=_nanoseconds(span.ended_at),
            instrumentation_scope=scope,
        )

    return lambda batch: exporter.export([readable(*each) for each in batch]) is SpanExportResult.SUCCESS


def _encodable(text: str) -> str:
    """A model can name a tool with half a surrogate pair, which would cost the whole batch."""
    return text.encode(errors="replace").decode()


def _nanoseconds(timestamp: str) -> int:
    return round(epoch_seconds(timestamp) * 1000) * 1_000_000
