"""Turns a real run into a fixture that replays it."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from wf.engine.base.launch import Launch
from wf.engine.base.outputs import ABSENT, Output, output_of_row, result_of
from wf.engine.log.journal import fold_history
from wf.engine.work.pauses import REJECT, text_of
from wf.errors import WfError
from wf.language import limits
from wf.language.fixtures import CALLS, EXIT_CODE, FAILS, ITEMS, PAUSE, TIMEOUT, is_plain, is_reserved
from wf.language.places import bundled_folder, is_within
from wf.language.plan import (
    Agent,
    Child,
    Exec,
    Gate,
    Halt,
    Json,
    Loop,
    LoopGroup,
    Plan,
    PollingWait,
    Question,
    TimeWait,
)
from wf.language.values import canonical
from wf.language.walk import all_nodes
from wf.language.yaml_text import yaml_text
from wf.records.node_states import LoopKey, loop_key
from wf.runs.authoring.executions import Execution, executions
from wf.runs.authoring.stubs import CHECK, GATE
from wf.runs.authoring.testing import FOLDER
from wf.runs.context import Context
from wf.runs.masking import vault_for_reading
from wf.runs.review import plan_of
from wf.runs.run_files import fetch_spills
from wf.store.ids import child_id_of
from wf.store.rows import ENDED, RunRow

Data = Mapping[str, Any]
ByItem = dict[tuple[int, ...], list[Json]]
"""For each item of the enclosing fan-outs, the stub of each call."""
_READ_FROM_THE_LOG = ("node_completed", "loop_turn_answered", "loop_iteration_completed")


def record_fixture(context: Context, row: RunRow) -> str:
    """Write the fixture, and return its path."""
    if row.status not in (*ENDED, "paused"):
        raise WfError("run_is_live", f"Run {row.id[:8]} is {row.status}. Record it once it has ended or paused.")
    launch = Launch.load(context.store, row.id)
    plan = plan_of(context, row, launch)
    fetch_spills(context, row)
    folder, workflow = _place(context, plan)
    content = vault_for_reading(context, row).masker.mask_value(_Recorder(context, row, plan).fixture(workflow, launch))
    data = f"# Recorded from run {row.id[:8]}.\n{yaml_text(content)}".encode()
    if len(data) > limits.FILE_BYTES:
        largest = max(content, key=lambda key: len(canonical(content[key])))
        problem = f"The fixture would be over the limit of {limits.FILE_BYTES >> 20} MiB"
        raise WfError("limit", f"{problem}; its largest part is '{largest}'. Record a run with less output.")
    path = os.path.join(folder, FOLDER, f"run-{row.id[:8]}.stubs.yaml")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        with open(path, "xb") as file:
            file.write(data)
    except FileExistsError:
        raise WfError("file_exists", f"{path} exists already. Rename or delete it first.") from None
    return path


def _place(context: Context, plan: Plan) -> tuple[str, str]:
    """The folder whose `fixtures/` takes it, and how it names its workflow from there."""
    if not os.path.isfile(plan.file):
        raise WfError(
            "not_found", f"The run's workflow is not at {plan.file}, so a fixture would have nothing to test."
        )
    if is_within(plan.file, bundled_folder()) or is_within(plan.file, context.home):
        return os.path.join(context.places.project, ".wf", "workflows"), plan.name
    return os.path.split(plan.file)


class _Recorder:
    def __init__(self, context: Context, row: RunRow, plan: Plan) -> None:
        self._context, self._row, self._folders = context, row, context.folders(row)
        self._ran = executions(plan.graph, fold_history(context.store, row.id))
        self._sites_by_id: defaultdict[str, list[str]] = defaultdict(list)
        for site, node in all_nodes(plan.graph):
            self._sites_by_id[node.id].append(site)
        self._events: defaultdict[tuple[str, str, LoopKey], list[Data]] = defaultdict(list)
        for event in context.store.log.read(row.id, provider_events=False):
            if event["event_type"] in _READ_FROM_THE_LOG:
                key = loop_key(event["data"].get("invocation", event["data"]).get("loopPath", ()))
                self._events[event["event_type"], event["step_name"] or "", key].append(event["data"])

    def fixture(self, workflow: str, launch: Launch) -> dict[str, Json]:
        row = self._row
        if obstacle := self._obstacle():
            problem = f"Run {row.id[:8]} {obstacle}, which no stub can replay"
            raise WfError("not_replayable", f"{problem}. Record one that came to its own end.")
        started = self._names("completed", "failed", "paused", "cancelled", "running")
        expectations = {
            "workflow": workflow,
            "message": launch.message,
            "inputs": dict(launch.inputs),
            "expect": row.status,
            "outcome": row.document["outcome"] or row.document["metadata"].get("named_outcome"),
            "fail-node": [] if row.status == "cancelled" else list(self._names("failed")),
            "reached": list(self._names("completed")),
            "not-reached": [name for name in self._names("skipped") if name not in started],
        }
        needed = "fail-node" if row.status == "failed" else None
        return {
            "fixture": {key: value for key, value in expectations.items() if value or key == needed},
            **self._stubs(),
        }

    def _obstacle(self) -> str | None:
        if any(isinstance(each.node.action, Child) and each.state == "paused" for each in self._ran):
            return "waits inside a child run"
        if "stop_reason" in self._row.document["metadata"]:
            return "was stopped by a signal or a budget"
        if self._row.status == "cancelled" and not any(map(_ended_the_run, self._ran)):
            return "was cancelled from outside"
        is_explained = any(each.state == "failed" and not each.node.allow_failure for each in self._ran)
        if self._row.status == "failed" and not is_explained and self._names("completed"):
            return "failed although none of its nodes did"
        return None

    def _names(self, *states: str) -> dict[str, None]:
        return {self._name(each): None for each in self._ran if each.state in states}

    def _name(self, execution: Execution) -> str:
        """The shortest that means no other node. A node that fans out shares its id with the copy for each item."""
        node_id, site = execution.node.id, execution.site
        sites = self._sites_by_id[node_id]
        if not is_reserved(node_id) and sites[1:] in ([], [f"{sites[0]}.{node_id}"]):
            return node_id
        return f".{site}" if site == node_id else site

    def _stubs(self) -> dict[str, Json]:
        found: defaultdict[str, ByItem] = defaultdict(dict)
        for execution in self._ran:
            for part, item, stub in self._calls(execution):
                found[self._name(execution) + part].setdefault(execution.items + item, []).append(stub)
        return {key: _by_item(calls) for key, calls in found.items()}

    def _calls(self, execution: Execution) -> Iterator[tuple[str, tuple[int, ...], Json]]:
        """Each with the part of the node that made it, and its position if the node starts a child for each item."""
        action, entry = execution.node.action, execution.entry
        if execution.state == "skipped" and entry.data["cause"]["kind"] != "timeout":
            return
        if isinstance(action, Loop | LoopGroup):
            yield from ((part, (), stub) for part, stub in self._of_loop(execution, action))
        elif isinstance(action, Gate | Question | TimeWait):
            # Without rework, an earlier answer is one that failed an earlier pass.
            stubs, has_rework = list(_answers(execution)), isinstance(action, Gate) and action.rework
            yield from (("", (), stub) for stub in (stubs if has_rework else stubs[-1:]))
        elif isinstance(action, PollingWait):
            has_verdict = execution.state == "completed" or entry.data.get("failure_kind") == "timeout"
            yield CHECK, (), execution.state == "completed" if has_verdict else _failure(execution)
        elif isinstance(action, Child) and action.fan_out and entry.progress.instances:
            yield from (("", (index,), stub) for index, stub in enumerate(self._of_children(execution)))
        elif isinstance(action, Agent) and execution.node.id.endswith(":on_reject"):
            yield from (
                ("", (), _stub(output_of_row(row, self._folders))) for row in self._logged("node_completed", execution)
            )
            yield from [("", (), _failure(execution))] * (execution.state != "completed")
        elif isinstance(action, Agent | Exec | Child):
            done = execution.state == "completed"
            stub = _stub(output_of_row(entry.data, self._folders), isinstance(action, Exec)) if done else None
            yield "", (), stub if done else _failure(execution)

    def _logged(self, event_type: str, execution: Execution) -> list[Data]:
        return self._events[event_type, execution.entry.path, execution.iterations]

    def _of_loop(self, execution: Execution, action: Loop | LoopGroup) -> Iterator[tuple[str, Json]]:
        """A loop that was resumed may have logged an iteration twice, or once have gone further."""
        last = execution.entry.progress.iteration or execution.entry.data.get(
            "iteration", action.control.max_iterations
        )
        turns = {each["iteration"]: each for each in self._logged("loop_turn_answered", execution)}
        checks = {each["iteration"]: each for each in self._logged("loop_iteration_completed", execution)}
        for number in range(1, int(last) + 1):
            if number in turns:
                yield "", _stub(Output(turns[number]["output"], turns[number].get("structured_output", ABSENT)))
            if "checkExitCode" in checks.get(number, ()):
                yield CHECK, checks[number]["completionDetected"]
        if execution.state == "failed" and execution.entry.data["failure_kind"] not in (
            "max_iterations",
            "child_failed",
        ):
            yield "" if isinstance(action, Loop) and last not in turns else CHECK, _failure(execution)
        if action.control.gate_message:
            yield from ((GATE, stub) for stub in _answers(execution))

    def _of_children(self, execution: Execution) -> Iterator[Json]:
        store, entry = self._context.store, execution.entry
        for index, instance in enumerate(entry.progress.instances or ()):
            child = store.runs.find(child_id_of(entry.invocation_id, instance, index))
            if child is None or child.status != "completed":
                yield {FAILS: (child and child.document["metadata"].get("error")) or "The child run did not start."}
            else:
                fetch_spills(self._context, child)
                yield _stub(result_of(store, self._context.home, child))


def _ended_the_run(execution: Execution) -> bool:
    """Whether it is a `cancel` node that ran, or a gate whose rejection was its last word."""
    progress = execution.entry.progress
    if isinstance(execution.node.action, Halt):
        return execution.state == "completed"
    last_answer = progress.answers[max(progress.answers)][0] if progress.answers else {}
    return execution.state == "cancelled" and progress.pause is None and last_answer.get("decision") == REJECT


def _stub(output: Output, is_command: bool = False) -> Json:
    if output.structured is not ABSENT and is_plain(output.structured):
        return output.structured
    text = output.whole_text()
    return text + "\n" if is_command and text.endswith("\n") else text


def _failure(execution: Execution) -> Json:
    entry = execution.entry
    if execution.state == "skipped" or entry.data.get("failure_kind") == "timeout":
        return {TIMEOUT: True}
    has_exit_code = entry.exit_code is not None and 1 < entry.exit_code < 256
    return {FAILS: entry.data.get("error") or "It failed.", **({EXIT_CODE: entry.exit_code} if has_exit_code else {})}


def _answers(execution: Execution) -> Iterator[Json]:
    progress = execution.entry.progress
    for _, (answer, _) in sorted(progress.answers.items()):
        kept = {key: answer[key] for key in ("status", "payload", "decision", "decisions") if key in answer}
        text = answer.get("text") or text_of(answer)
        if text or not kept:
            kept["text"] = text
        yield next(iter(kept.values())) if len(kept) == 1 else kept
    if progress.pause is not None:
        yield {PAUSE: True}


def _by_item(calls: ByItem) -> Json:
    if () in calls:
        return _shortest(CALLS, calls[()])
    items: defaultdict[int, ByItem] = defaultdict(dict)
    for (position, *rest), stubs in calls.items():
        items[position][tuple(rest)] = stubs
    stubs_of = {position: _by_item(inner) for position, inner in items.items()}
    # An item in which the node was skipped never reads its stub.
    listed = [stubs_of.get(position, stubs_of[max(stubs_of)]) for position in range(max(stubs_of) + 1)]
    is_nested = any(len(positions) > 1 for positions in calls)
    return {ITEMS: listed} if is_nested else _shortest(ITEMS, listed)


def _shortest(directive: str, stubs: Sequence[Json]) -> Json:
    """The last entry of a list repeats, so its copies can go."""
    kept = list(stubs)
    while len(kept) > 1 and canonical([kept[-1]]) == canonical([kept[-2]]):
        kept.pop()
    return kept[0] if len(kept) == 1 else {directive: kept}
