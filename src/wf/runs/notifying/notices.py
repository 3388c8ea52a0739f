"""What a top-level run has to tell, worked out from the store alone, and in which words."""

from __future__ import annotations

import math
from collections.abc import Iterator

from wf.records.events import ENDING_EVENTS
from wf.runs.context import Context
from wf.runs.documents import Document, pending_of
from wf.runs.node_names import label_of
from wf.runs.notifiers import Notice
from wf.runs.status import liveness
from wf.store.rows import RunRow

STATUS_OF_ENDING = {event_type: status for status, event_type in ENDING_EVENTS.items()}
MOST_LOOKED_BACK = 20
LONGEST_QUOTE = 1000
"""Chat services cut a long message off, and what to type comes last."""


def notices_of(context: Context, row: RunRow) -> list[tuple[float, Notice]]:
    """Oldest first, sent or not, each after its order in the log. What holds at present comes after all of that."""
    return [*_past(context, row), *((math.inf, notice) for notice in _present(context, row))]


def _past(context: Context, row: RunRow) -> Iterator[tuple[int, Notice]]:
    events = context.store.log.newest(row.id, [*STATUS_OF_ENDING, "run_taken_over"], None, MOST_LOOKED_BACK)
    for event in reversed(events):
        order, data = event["event_order"], event["data"]
        if status := STATUS_OF_ENDING.get(event["event_type"]):
            yield order, _ended(row, event["id"], status, data.get("error") or data.get("reason"))
        elif data["previous_owner"]:
            yield order, _abandoned(row, data["epoch"] - 1, "Another has taken it over.")


def _present(context: Context, row: RunRow) -> Iterator[Notice]:
    """A death that the log does not hold yet, and the open questions."""
    # Read again, since an owner that has left in good order meanwhile is not alive either.
    if row.status == "running" and liveness(row) == "abandoned" and context.store.runs.get(row.id) == row:
        then = "A worker will take it over." if row.is_remote else f"Next: wf resume {row.id[:8]}"
        yield _abandoned(row, row.epoch, then)
    for pause in pending_of(context, row):
        if "form" in pause:
            yield _waiting(row, label_of(context, pause["run_id"], pause["path"]), pause)


def _title(row: RunRow, happened: str) -> str:
    return f"Run {row.id[:8]} of {row.document['workflow_name']} {happened}"


def _quoted(text: str) -> str:
    return text if len(text) <= LONGEST_QUOTE else f"{text[:LONGEST_QUOTE]}..."


def _ended(row: RunRow, notice_id: str, status: str, why: str | None) -> Notice:
    run, workspace = row.id[:8], row.document["workspace"]
    happened, then = {
        "failed": ("failed", f"Next: wf logs {run}, then wf resume {run}"),
        "cancelled": ("was cancelled", f"See: wf get {run}"),
        "completed": (
            "completed",
            f"Next: wf diff {run}, then wf merge {run}" if workspace else f"See: wf output {run}",
        ),
    }[status]
    if status == "completed" and row.document["outcome"] == "failed":
        happened, then = "completed, but its outcome is failed", f"See: wf output {run}"
    if row.status != status:
        then = f"It has been resumed since. See: wf get {run}"
    return Notice(notice_id, status, _title(row, happened), f"{_quoted(why)}\n{then}" if why else then)


def _abandoned(row: RunRow, epoch: int, then: str) -> Notice:
    return Notice(f"abandoned {epoch}", "abandoned", _title(row, "was abandoned"), f"Its process is gone. {then}")


def _waiting(row: RunRow, label: str, question: Document) -> Notice:
    asked = f"{label} asks: {_quoted(question['message'])}"
    body = "\n".join([asked, *_answers(row, question)])
    return Notice(question["occurrence"], "waiting", _title(row, "waits for an answer"), body)


def _answers(row: RunRow, question: Document) -> Iterator[str]:
    """A notice may be read long after, so its commands name the one question that it showed."""
    meant = f"{row.id[:8]} --occurrence {question['occurrence']}"
    if question["form"] == "approval":
        yield f"wf approve {meant}"
        yield f"wf reject {meant} [TEXT]"
    elif question["form"] == "message":
        yield f"wf answer {meant} --text TEXT"
    else:
        yield f"wf answer {meant} --choose {'|'.join(each['id'] for each in question['options'])}"
