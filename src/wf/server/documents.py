"""Runs and events as HTTP shows them. The TypedDicts describe the replies in the OpenAPI document."""

from typing import Annotated, Any, Literal, NotRequired

from typing_extensions import TypedDict

from wf.records.documents import Pause, RunRow
from wf.records.events import Event, cost_scope
from wf.records.listing_documents import ArtifactFile
from wf.records.measurements import is_number
from wf.records.models import EventEnvelope
from wf.records.node_states import NodeStates, Standing
from wf.records.parts.scalars import doc
from wf.records.parts.terminal import NodeState, TerminalRecord
from wf.runs.context import Context
from wf.runs.documents import Document, consistent_log, pending_of, run_row
from wf.runs.status import liveness
from wf.store import rows


class NodeStanding(TypedDict):
    node_id: str
    state: NodeState
    error: NotRequired[str]
    reason: NotRequired[str]
    cause: NotRequired[dict[str, Any]]


class Run(RunRow):
    """A run, with where each node stands."""

    liveness: Annotated[Literal["live", "abandoned"] | None, doc("Whether its owner is alive; null unless running.")]
    terminal_record: TerminalRecord | None
    nodes: list[NodeStanding]
    children: Annotated[list[str], doc("The ids of its child runs.")]
    pending: Annotated[list[Pause], doc("What it and its child runs are waiting for.")]


class PublicEvent(EventEnvelope):
    """An event, without its session id."""

    cost_scope: NotRequired[Annotated[Literal["own", "total"], doc("`total` if `data.cost_usd` restates others.")]]


class RunWithEvents(TypedDict):
    run: Run
    events: Annotated[list[PublicEvent], doc("All but the provider events, which the stream has.")]


class Accepted(TypedDict):
    """The request is stored, and a process has taken the run up."""

    ok: Literal[True]
    run: RunRow


class Artifacts(TypedDict):
    files: list[ArtifactFile]


def public_event(event: Event) -> dict[str, Any]:
    data = {key: value for key, value in event["data"].items() if key not in ("session_id", "session")}
    public = {**event, "data": data}
    if is_number(data.get("cost_usd")):
        # The event that ends a run carries the whole run's cost.
        public["cost_scope"] = "total" if event["step_name"] is None else cost_scope(data)
    return public


def run_with_events(context: Context, row: rows.RunRow) -> Document:
    row, log = consistent_log(context, row, provider_events=False)
    states, record = NodeStates(Standing), None
    for event in log:
        states.apply(event)
        if event["event_type"] == f"workflow_{row.status}":
            record = event["data"].get("terminal_record")
    seeds = row.document["metadata"]["terminal_graph"]["node_ids"]
    run = {
        **run_row(row),
        "liveness": liveness(row),
        "terminal_record": record,
        "nodes": record["nodes"] if record else states.nodes(seeds),
        "children": context.store.runs.child_ids(row.id),
        "pending": pending_of(context, row),
    }
    return {"run": run, "events": [public_event(event) for event in log]}
