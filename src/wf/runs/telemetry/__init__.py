"""Exports runs as OpenTelemetry traces. Spans are read from the log, and nothing here can fail a run.

`spans` turns one run's events into spans, `tracer` does that for every run of a drive, and `sender` posts them.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from wf.engine.context.services import Services
from wf.errors import missing_extra
from wf.records.span_ids import exports_spans

PACKAGES = ("opentelemetry-sdk>=1.46,<2", "opentelemetry-exporter-otlp-proto-http>=1.46,<2")


@contextmanager
def traced(services: Services, waits: bool = True) -> Iterator[None]:
    """Enter it around a drive. If the environment asks for spans, it stands before the observer of `services`.

    A worker has more to do for the run and lives on, so it need not wait for the last spans. Its exit does.
    """
    if not exports_spans():
        yield
    elif obstacle := _obstacle():
        services.observer.warn(obstacle)
        yield
    else:
        from wf.runs.telemetry.tracer import Tracer

        tracer = services.observer = Tracer(services.store, services.observer)
        try:
            yield
        finally:
            if waits:
                tracer.close()
            else:
                threading.Thread(target=tracer.close, daemon=False).start()


def _obstacle() -> str | None:
    from importlib.util import find_spec

    protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    if protocol == "grpc":
        advice = "Set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf, and name the collector's HTTP port"
        return f"No spans are sent, since wf does not speak OTLP over gRPC. {advice}."
    try:
        if find_spec("opentelemetry.exporter.otlp.proto.http"):
            return None
    except ImportError:
        pass
    return missing_extra("No spans are sent: OpenTelemetry", *PACKAGES).message
