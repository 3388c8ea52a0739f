"""Ends an attempt with the result that `wf report` gave."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wf.engine.base.failures import NodeError
from wf.engine.base.outputs import ABSENT, EMPTY, Output, json_output
from wf.engine.context.run import Run
from wf.engine.log.open_attempt import OpenAttempt
from wf.engine.work.contracts import conforming


def take_report(run: Run, report: Mapping[str, Any]) -> bool:
    """Logs it, with whether it was in time. `report` has `path`, `attempt_id`, `status` and perhaps `data`."""
    working = (each for each in run.attempts if each.kind.is_work and each.state == "started")
    attempt = next((each for each in working if each.id == report["attempt_id"]), None)
    taken = attempt is not None and attempt.interrupt(_verdict(attempt, report))
    data = {key: value for key, value in report.items() if key != "path"}
    run.journal.add("node_report_received" if taken else "node_report_ignored", report["path"], data)
    return taken


def _verdict(attempt: OpenAttempt, report: Mapping[str, Any]) -> Output | NodeError:
    data = report.get("data", ABSENT)
    if report["status"] == "failed":
        return NodeError(
            "exec_failed", "Reported as failed" + ("." if data is ABSENT else f": {json_output(data).text}")
        )
    if attempt.node.schema is None:
        return EMPTY if data is ABSENT else json_output(data)
    try:
        return conforming(None if data is ABSENT else data, attempt.node.schema)
    except NodeError as error:
        return error
