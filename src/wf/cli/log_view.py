"""`wf logs` as text: progress lines, with what agents said and commands printed in between."""

from __future__ import annotations

from wf.cli.narration import Line, narrate, tool_title
from wf.cli.printing import harmless, show
from wf.errors import WfError
from wf.records.calls import Estimate, RowEstimates
from wf.records.events import Event, NodePath, path_of
from wf.records.labels import Labels
from wf.runs.context import Context
from wf.runs.logs import Printed, story
from wf.store.rows import RunRow

ENDINGS = {"workflow_completed": "completed", "workflow_failed": "failed", "workflow_cancelled": "cancelled"}


def show_logs(context: Context, row: RunRow, node: str | None, follow: bool) -> None:
    labels, estimates = Labels(), RowEstimates()
    unfinished: dict[NodePath, str] = {}
    """By node: the last line that its agent has begun."""
    is_empty = True

    def write(text: str) -> None:
        show(harmless(text))

    for item in story(context, row, node, follow):
        is_empty = False
        if isinstance(item, Printed):
            write(f"{labels.of(item.path)} | {item.text}")
            continue
        labels.learn(item)
        path, said = path_of(item), item["data"]["event"] if item["event_type"] == "provider_event" else {}
        if said.get("type") == "agent_message_chunk":
            *lines, unfinished[path] = (unfinished.get(path, "") + said["text"]).split("\n")
        else:
            lines = list(filter(None, [unfinished.pop(path, "")]))
        for line in lines:
            write(f"{labels.of(path)} | {line}")
        if told := _told(item, estimates.apply(item)):
            write(str(told._replace(subject=labels.of(told.subject))))
    for path, line in unfinished.items():
        write(f"{labels.of(path)} | {line}")
    if is_empty and node is not None:
        raise WfError(
            "not_found", f"Run {row.id[:8]} has no record of a node {node!r}. `wf get {row.id[:8]}` lists them."
        )


def _told(event: Event, estimate: Estimate) -> Line | None:
    kind, data = event["event_type"], event["data"]
    if kind == "provider_event" and data["event"]["type"] == "tool_call":
        return Line("tool", path_of(event), tool_title(data["event"]))
    if kind in ("workflow_started", "workflow_resumed"):
        return Line("run", data["workflowName"], f"{kind.removeprefix('workflow_')} {event['created_at']}")
    if kind in ENDINGS:
        return Line("run", ENDINGS[kind], data.get("reason") or "")
    return narrate(event, estimate)
