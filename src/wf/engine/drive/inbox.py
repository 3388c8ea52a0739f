"""Brings the inbox to the nodes that wait for it: answers, signals, deadlines, reports and cancels."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wf.engine.base.failures import InterruptedWorkError, Stop
from wf.engine.base.masking import sealed, unsealed
from wf.engine.context.run import Run
from wf.engine.resume.hand_edits import find_hand_edits
from wf.engine.work.reports import take_report
from wf.records.conversations import STEER_RECEIVED
from wf.store.inbox import ACCEPTED, CANCEL, CHILDREN_MOVED, HOLD, IGNORED, REPORT, SIGNAL, STEER
from wf.store.rows import Message


def deliver(runs: Mapping[str, Run]) -> list[tuple[Run, Message]]:
    """Act on every message that can be acted on. Returns the others, each with the nearest run being driven."""
    top = next(iter(runs.values()))
    inbox, root_id = top.store.inbox, top.row.root_id
    due = [each for each in inbox.due(root_id, top.services.clock.time()) if _nearest_driven(runs, each[0])[0]]
    if due and not _stops_for_hand_edits(top):
        for run_id, occurrence in due:
            # A deadline competes with a signal for the same subject, so whichever came first stands.
            inbox.post(root_id, Message(run_id, occurrence, {"expired": True}))
    undelivered = []
    for message in inbox.waiting(root_id):
        run, child_id = _nearest_driven(runs, message.run_id)
        if run is None or run.stop:
            continue
        if child_id is not None and run.activity.is_parked(child_id):
            run.activity.wake(child_id)
        elif child_id is not None or not _act_on(run, message._replace(data=unsealed(message.data, run.vault))):
            undelivered.append((run, message))
    return undelivered


def _stops_for_hand_edits(run: Run) -> bool:
    """An owner that has sat out a timer must no more guess than `wf wake` does."""
    if run.journal.status == "paused" and not run.stop and (edits := find_hand_edits(run)):
        run.journal.notice(None, edits.refusal(run.id).message)
        run.halt(Stop("pause"))
    return run.stop is not None and run.stop.kind == "pause"


def wakes(run: Run, runs: Mapping[str, Run]) -> bool:
    """Whether the inbox has anything for a run in which only pauses remain."""
    run.journal.commit()
    undelivered = deliver(runs)
    notice_ended_children(run)
    if run.activity.tokens or run.stop:
        return True
    for nearest, message in undelivered:
        # Every pause that the run still has is being waited for by now, so nothing will ever want this.
        if nearest is run:
            run.store.inbox.dismiss(message)
    return False


def notice_ended_children(run: Run) -> None:
    """Wake the nodes whose child run has come to its end in another process."""
    if run.awaited_children:
        for child_id in run.awaited_children - run.store.runs.unsettled_children(run.id).keys():
            run.activity.wake(child_id)


def _nearest_driven(runs: Mapping[str, Run], run_id: str | None) -> tuple[Run | None, str | None]:
    """That run or the nearest above it that is being driven; if above, also its child on the way down."""
    below = None
    while run_id is not None and run_id not in runs:
        row = next(iter(runs.values())).store.runs.get(run_id)
        below, run_id = run_id, None if row.is_placed else row.parent_id
    return runs.get(run_id or ""), below


def _act_on(run: Run, message: Message) -> bool:
    subject = message.subject
    if subject == CANCEL:
        run.halt(Stop("cancel", message.data["reason"]))
    elif subject == HOLD:
        take_hold(run, message.data)
    elif subject.startswith(SIGNAL):
        _keep_signal(run, subject, message.data)
    elif subject.startswith(STEER):
        _take_steering(run, subject, message.data)
    elif subject.startswith(REPORT):
        _take_report(run, subject, message.data)
    elif subject == CHILDREN_MOVED:
        # Taken before the children are looked at, so that a child which moves meanwhile sends it again.
        run.unpause()
        run.journal.settle_messages([subject])
        run.journal.commit()
        notice_ended_children(run)
        run.activity.stirred.set()
    elif run.activity.is_parked(subject):
        run.activity.wake(subject, message.data)
    else:
        return False
    return True


def take_hold(run: Run, request: Mapping[str, Any]) -> None:
    """Pause the run, and pass the request on to its children; or lift the pause, as each of them is asked to."""
    if request.get("lift"):
        run.hold.lift()
    else:
        run.hold.place(request["now"])
        for child_id in run.store.runs.unsettled_children(run.id):
            run.store.inbox.post(run.row.root_id, Message(child_id, HOLD, dict(request)), replace=True)
        for attempt in run.attempts if request["now"] else ():
            if attempt.kind.uses_checkout or attempt.processes.streams:
                attempt.interrupt(InterruptedWorkError())
    run.journal.settle_messages([HOLD])
    run.journal.commit()
    run.activity.stirred.set()


def _keep_signal(run: Run, subject: str, signal: Mapping[str, Any]) -> None:
    """Its wait may have opened since it was sent."""
    run.journal.commit()
    waits = [pause for pause in run.store.inbox.pending(run.id) if pause.get("event") == signal["event"]]
    messages = [Message(pause["run_id"], pause["occurrence"], sealed(signal["message"], run.vault)) for pause in waits]
    if not sum(run.store.inbox.post(run.id, message) for message in messages):
        run.journal.add("signal_kept", None, {**signal, "id": subject})
    run.journal.settle_messages([subject])
    run.journal.commit()
    run.activity.stirred.set()


def _take_steering(run: Run, subject: str, message: Mapping[str, Any]) -> None:
    """It is too late once the node has its result. Until then the message waits for the agent's next request."""
    path = message["path"]
    is_closing = any(each.path == path and each.is_closing for each in run.attempts)
    entry = run.history.latest_at(path) if path in run.history.states else None
    is_to_come = message["may_wait"] and not (entry and entry.result)
    is_late = is_closing or not (is_to_come or (entry and entry.is_unfinished))
    if not is_late:
        run.journal.add(STEER_RECEIVED, path, {"id": message["id"], "text": message["text"]})
    run.journal.settle_messages([subject], IGNORED if is_late else ACCEPTED)
    run.journal.commit()


def _take_report(run: Run, subject: str, report: dict[str, Any]) -> None:
    run.journal.settle_messages([subject], ACCEPTED if take_report(run, report) else IGNORED)
    run.journal.commit()
