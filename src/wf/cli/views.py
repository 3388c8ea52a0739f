"""Runs and their nodes as tables for people."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from wf.cli.endings import elapsed, headline, held_by_request, next_steps, state_of
from wf.cli.narration import waiting_for
from wf.cli.printing import harmless, painted, show, show_table
from wf.records import wording
from wf.records.events import Event, path_of
from wf.records.labels import Labels, is_item_row
from wf.records.node_spend import RowSpends, Spend, own_since
from wf.records.node_times import NodeTimes
from wf.records.summaries import node_summaries
from wf.runs.context import Context
from wf.runs.documents import Document, consistent_log, pending_of, spend_keys
from wf.runs.node_names import label_of
from wf.runs.searching import ANY, Wanted, find_runs
from wf.store.rows import RunRow


def show_run(context: Context, row: RunRow, verbose: bool, events: bool) -> None:
    row, log = consistent_log(context, row, provider_events=events)
    show(harmless(headline(row)))
    if first := row.document["metadata"].get("forked_from"):
        show(f"A fork of run {first[:8]}, whose spend is not counted here.")
    show(harmless(f"Started {_local_time(row.document['started_at'])} in {row.document['working_path']}\n"))
    nodes = {
        node_id: {"nodeId": node_id, "state": "pending"}
        for node_id in row.document["metadata"]["terminal_graph"]["node_ids"]
    }
    labels, item_rows = Labels(log), {path_of(event) for event in log if is_item_row(event)}
    nodes |= {node["nodeId"]: node for node in node_summaries(log) if node["nodeId"] not in item_rows}
    spent: defaultdict[str, list[Spend]] = defaultdict(list)
    spends, since, times = RowSpends(), own_since(row.document), NodeTimes(with_pauses=True)
    for event in log:
        times.apply(event)
        if (spend := spends.apply(event)) and event["created_at"] >= since:
            spent[path_of(event)].append(spend)
    rows = [
        _node_row(node, Spend.sum(spent[path]), times.total_ms(path), state_of(row)) for path, node in nodes.items()
    ]
    cells = [[labels.of(cells[0]), *cells[1:-1], wording.first_line(cells[-1], 70)] for cells in rows]
    show_table(["NODE", "STATE", "TIME", "TOKENS", "COST", "RETRIES", "RESULT"], cells, state_column=1)
    for path, node in nodes.items() if verbose else ():
        if text := node.get("error") or node.get("output"):
            show(harmless(f"\n--- {labels.of(path)} ---\n{text}"))
    if events:
        show()
        show_table(["#", "TIME", "EVENT", "NODE", ""], list(map(_event_row, log)))
    if steps := "\n".join(next_steps(context, row, pending_of(context, row))):
        show(harmless(f"\n{steps}"))


def _event_row(event: Event) -> list[str]:
    who = wording.answered_by(event["data"]) if "via" in event["data"] else ""
    return [str(event["event_order"]), event["created_at"], event["event_type"], path_of(event), who]


def _node_row(node: Document, spent: Spend, took_ms: int | None, run_state: str) -> list[str]:
    """The spend and the time cover all the node's attempts and iterations."""
    state = node["state"]
    if node.get("dropped"):
        state = "dropped"
    elif node.get("execution", {}).get("lifecycle", {}).get("status") == "suspended":
        state = "waiting"
    elif state == "running" and run_state in ("abandoned", "cancelled"):
        state = run_state
    took = wording.duration(took_ms) if took_ms is not None and state in ("completed", "failed") else ""
    result = node.get("error") or node.get("output") or wording.skip_cause(node.get("cause", {}))
    return [
        node["nodeId"],
        state,
        took,
        wording.tokens(spent.tally),
        wording.cost(spent.tally, spent.estimate),
        str(node.get("retries") or ""),
        result,
    ]


def show_runs(context: Context, statuses: Sequence[str], limit: int, everywhere: bool, wanted: Wanted) -> None:
    found, total = find_runs(context, statuses, limit, everywhere, wanted)
    if found:
        show_table(
            ["RUN", "WORKFLOW", "STATUS", "STARTED", "TIME", "SPEND", "MESSAGE"], [_run_row(row) for row in found], 2
        )
    if not total and wanted != ANY:
        show("No run matches.")
    elif not total:
        show("No runs." if everywhere else "No runs in this project. --all lists those of every project.")
    elif total > len(found):
        show(f"... and {total - len(found):,} more; see --limit.")


def _run_row(row: RunRow) -> list[str]:
    document = row.document
    spend = wording.run_spend(spend_keys(row))
    when, message = _local_time(document["started_at"]), wording.first_line(document["user_message"], 40)
    return [row.id[:8], document["workflow_name"], state_of(row), when, elapsed(row), spend, message]


def show_status(context: Context, document: Document) -> None:
    for run in document["runs"]:
        state = "abandoned" if run["liveness"] == "abandoned" else run["status"]
        owner = (
            f"  pid {run['owner']['pid']} on {run['owner']['host']}"
            if run["owner"] and run["liveness"] == "live"
            else ""
        )
        advice = (
            f"  continue it with `wf resume {run['id'][:8]}`"
            if state == "abandoned" and not run["parent_run_id"]
            else ""
        )
        show(f"{run['id'][:8]}  {harmless(run['workflow_name'])}  {painted(state)}{harmless(owner)}{advice}")
        if run.get("pause_requested") and not run["parent_run_id"]:
            show(f"  {held_by_request(run['id'][:8], state)}")
        for name in run["queued_for"]:
            show(harmless(f"  queued for the {name}"))
        for entry in run["active"]:
            show(harmless(f"  {label_of(context, run['id'], entry['path'])}  {_at_work(entry)}"))
        for pause in run["pending"]:
            if pause["run_id"] == run["id"]:
                show(harmless(f"  {label_of(context, run['id'], pause['path'])}  waits {waiting_for(pause)}"))
    if not document["runs"]:
        show("Nothing is running or waiting in this project.")


def _at_work(entry: Document) -> str:
    facts = [entry["kind"], wording.duration(entry["elapsed_secs"] * 1000)]
    if "remaining_secs" in entry:
        facts.append(f"{wording.duration(entry['remaining_secs'] * 1000)} left")
    if entry["attempt"]:
        facts.append(f"attempt {entry['attempt'] + 1}")
    if "command" in entry:
        facts.append(f"command {entry['index']} of {entry['total']}: {wording.first_line(entry['command'])}")
    if "tmux" in entry:
        facts.append("in tmux")
    return ", ".join(facts)


def _local_time(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M")
