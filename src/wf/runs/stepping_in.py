"""`wf pause` and `wf steer`: a person steps in without ending the run. Each returns once its request is safe."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

from wf.engine.base.launch import Launch
from wf.engine.base.masking import sealed
from wf.engine.base.ownership import is_owned
from wf.engine.log.journal import fold_history
from wf.errors import RefusedError
from wf.language.plan import Agent, Loop
from wf.records.conversations import STEER_RECEIVED
from wf.records.events import NodePath
from wf.records.labels import Labels
from wf.records.wording import some_of
from wf.runs.context import Context
from wf.runs.remote.waking import wake_workers
from wf.runs.review import plan_of
from wf.store.ids import child_id_of, new_id
from wf.store.inbox import ACCEPTED, HOLD, STEER
from wf.store.rows import ENDED, Message, RunRow

POLL_SECONDS = 0.03


class Listener(NamedTuple):
    """An agent that can be given a message."""

    run: RunRow
    path: NodePath
    label: str
    has_begun: bool

    def to_document(self) -> dict[str, Any]:
        return {"ok": True, "run_id": self.run.id, "path": self.path}


def pause_run(context: Context, row: RunRow, now: bool = False) -> RunRow:
    """With `now`, it waits until the run's work has stopped. If nobody drives it, its next owner is held."""
    runs = context.store.runs
    if row.parent_id is not None:
        raise RefusedError("child_run", f"Run {row.id[:8]} is a child run. `wf pause {row.root_id[:8]}` pauses it too.")
    if row.status not in ENDED:
        message = Message(row.id, HOLD, {"now": now})
        # Children on other workers are told directly, since their parent may have no owner to pass it on.
        for each in (row, *(child for child in context.unfinished_under(row) if child.is_placed)):
            context.store.inbox.post(row.id, message._replace(run_id=each.id), replace=True)
        if row.is_remote:
            wake_workers(context.store, row)
        outcome_of(context, row, message)
        while now and runs.get(row.id).status == "running" and _is_driven(context, row):
            time.sleep(POLL_SECONDS)
        row = runs.get(row.id)
    if row.status in ENDED:
        context.store.inbox.dismiss(Message(row.id, HOLD, {}))
        raise RefusedError("not_running", f"Run {row.id[:8]} has ended ({row.status}), so there is nothing to pause.")
    return row


def steer_run(context: Context, row: RunRow, text: str, node: str | None = None) -> Listener:
    """Raises RefusedError unless exactly one agent is meant, and the message is in time for it."""
    if not text.strip():
        raise RefusedError("bad_usage", "The message is empty.")
    if "\0" in text or text != text.encode(errors="replace").decode():
        raise RefusedError("bad_usage", "The message holds a NUL, or bytes that are not UTF-8.")
    listener = _listener(context, row, node)
    run, said = listener.run, sealed({"id": new_id(), "text": text}, context.vault(listener.run))
    message = Message(run.id, STEER + said["id"], {**said, "path": listener.path, "may_wait": not listener.has_begun})
    while True:
        before = context.store.runs.get(run.id)
        if before.status in ("completed", "cancelled"):
            outcome = None
        elif is_owned(before):
            context.store.inbox.post(run.root_id, message, replace=True)
            if (outcome := outcome_of(context, run, message)) is None:
                context.store.inbox.dismiss(message)
                continue
        else:
            context.store.log.note(run.id, STEER_RECEIVED, listener.path, said)
            if context.store.runs.get(run.id).epoch != before.epoch:
                continue  # The new owner may have read the log before that, and must be told itself.
            outcome = ACCEPTED
        if outcome != ACCEPTED:
            raise RefusedError("too_late", f"'{listener.label}' has finished, so it did not get the message.")
        return listener


def outcome_of(context: Context, row: RunRow, message: Message) -> str | None:
    """What the run's owner made of a message. None if it has no owner, or loses it first."""
    while True:
        is_attended = is_owned(context.store.runs.get(row.id))
        if (outcome := context.store.inbox.outcome(message)) is not None or not is_attended:
            return outcome
        time.sleep(POLL_SECONDS)


def _is_driven(context: Context, row: RunRow) -> bool:
    return any(map(is_owned, (context.store.runs.get(row.id), *context.unfinished_under(row))))


def _listener(context: Context, row: RunRow, node: str | None) -> Listener:
    """Without `node`, the one agent that has begun and not finished. A name may also mean one that has yet to begin."""
    listeners = _listeners(context, row, "")
    begun = [each for each in listeners if each.has_begun]
    meant = [each for each in listeners if node in (each.path, each.label)] if node else begun
    if len(meant) == 1:
        return meant[0]
    choices = some_of([each.label for each in meant or listeners], 20)
    if meant:
        raise RefusedError("ambiguous_node", f"Run {row.id[:8]} has several agents at work. Name the node: {choices}.")
    problem = f"no unfinished agent {node!r}" if node else "no agent at work"
    advice = f" If you name its node, a message waits for one of these: {choices}." if listeners else ""
    raise RefusedError("no_agent", f"Run {row.id[:8]} is {row.status}, and has {problem}.{advice}")


def _listeners(context: Context, row: RunRow, prefix: str) -> list[Listener]:
    if row.status in ("completed", "cancelled"):
        return []
    store, found = context.store, []
    history, labels = fold_history(store, row.id), Labels(store.log.read(row.id, provider_events=False))
    for entry in history.entries.values():
        # While the run works on, a node that has failed for good will not be heard from again.
        is_open = entry.is_unfinished and not (row.status == "running" and history.has_settled_in_this_pass(entry))
        if not (is_open and entry.path in history.states and history.is_latest(entry)):
            continue
        label, node = prefix + labels.of(entry.path), entry.data["node"]
        if node["kind"] in ("agent", "loop"):
            found.append(Listener(row, entry.path, label, True))
        elif node["kind"] == "workflow":
            for index, instance in enumerate(entry.progress.instances or [{}]):
                if child := store.runs.find(child_id_of(entry.invocation_id, instance, index)):
                    found += _listeners(context, child, f"{label}[{index}]." if "fanOut" in node else f"{label}.")
    for each in plan_of(context, row, Launch.load(store, row.id)).graph.nodes.values():
        entry_of = history.find(each.id, ())
        is_to_come = entry_of is None or (
            entry_of.state == "skipped" and row.status == "failed" and not entry_of.result
        )
        if isinstance(each.action, Agent | Loop) and is_to_come and all(one.path != each.id for one in found):
            found.append(Listener(row, NodePath(each.id), prefix + each.id, False))
    return found
