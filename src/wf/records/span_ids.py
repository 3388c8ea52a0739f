"""OpenTelemetry ids, derived from a run's own. Any process works out the same ones, with nothing stored."""

import hashlib
import os
import re
from collections.abc import Mapping
from typing import Any


def exports_spans() -> bool:
    """It goes by this process's environment alone, so a repository's files cannot say where spans are sent."""
    env = os.environ
    return (
        bool(env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or env.get("OTEL_EXPORTER_OTLP_ENDPOINT"))
        and env.get("OTEL_SDK_DISABLED", "").strip().lower() != "true"
        and env.get("OTEL_TRACES_EXPORTER", "").strip().lower() != "none"
    )


def inherited_traceparent() -> str | None:
    """This process's. One that is malformed is ignored, as W3C Trace Context asks."""
    given = os.environ.get("TRACEPARENT", "").strip()
    return given if re.fullmatch(r"00-(?!0+-)[0-9a-f]{32}-(?!0+-)[0-9a-f]{16}-[0-9a-f]{2}", given) else None


def trace_id(root_id: str, started_under: str | None) -> str:
    """Unless it joins a trace, the top-level run's id without its dashes, so that either finds the other."""
    return started_under.split("-")[1] if started_under else root_id.replace("-", "")


def outer_span_id(started_under: str | None) -> str | None:
    return started_under.split("-")[2] if started_under else None


def span_id(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:16]


def node_span_id(run_id: str, record: Mapping[str, Any]) -> str:
    """Of one try at a node. A pause changes the attempt's id but not `timing.startedAt`, and a retry changes both."""
    return span_id(run_id, record["invocation"]["id"], record["timing"]["startedAt"])


def trace_variables(root_id: str, started_under: str | None, run_id: str, record: Mapping[str, Any]) -> dict[str, str]:
    """What makes the spans of a node's processes children of the node's."""
    if not exports_spans():
        return {}
    return {"TRACEPARENT": f"00-{trace_id(root_id, started_under)}-{node_span_id(run_id, record)}-01"}
