"""How a command that drove or awaited a run leaves off: the result, what to type next, and the exit code."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence

from wf.cli.narration import waiting_for
from wf.cli.printing import print_bytes, print_json, say
from wf.records import wording
from wf.records.clock import epoch_seconds
from wf.runs.context import Context
from wf.runs.documents import Document, choices_of, pending_of, run_document, spend_keys
from wf.runs.holds import is_held
from wf.runs.node_names import label_of
from wf.runs.outputs import read_output
from wf.runs.status import liveness
from wf.store.rows import RunRow

FAILED, PAUSED, OUTCOME_FAILED, TIMED_OUT = 1, 3, 4, 124
MOST_PAUSES_LISTED = 20


def conclude(context: Context, row: RunRow, as_json: bool, signal: int | None = None) -> int:
    pending = pending_of(context, row)
    say(headline(row))
    for line in next_steps(context, row, pending):
        say(line)
    if as_json:
        print_json(run_document(context, row))
    elif row.status == "completed":
        print_bytes(read_output(context, row).chunks(), end_line=True)
    return 128 + signal if signal else exit_code(row, pending)


def exit_code(row: RunRow, pending: Sequence[Document]) -> int:
    if row.status == "completed":
        return OUTCOME_FAILED if row.document["outcome"] == "failed" else 0
    return PAUSED if row.status == "paused" or (pending and liveness(row) == "live") else FAILED


def state_of(row: RunRow) -> str:
    """Its status, but `abandoned` for a run that only seems to be running."""
    return "abandoned" if liveness(row) == "abandoned" else row.status


def elapsed(row: RunRow) -> str:
    document = row.document
    until = document["completed_at"] or row.last_activity_at or document["started_at"]
    return wording.duration((epoch_seconds(until) - epoch_seconds(document["started_at"])) * 1000)


def headline(row: RunRow) -> str:
    outcome = row.document["outcome"] or row.document["metadata"].get("named_outcome")
    facts = (elapsed(row), wording.run_spend(spend_keys(row)), outcome and f"outcome {outcome}")
    return f"Run {row.id[:8]} of {row.document['workflow_name']}: {state_of(row)} ({', '.join(filter(None, facts))})"


def next_steps(context: Context, row: RunRow, pending: Sequence[Document]) -> Iterator[str]:
    run, state, workspace = row.root_id[:8], state_of(row), row.document["workspace"]
    if error := row.document["metadata"].get("error"):
        yield error
    for pause in pending[:MOST_PAUSES_LISTED]:
        label = label_of(context, pause["run_id"], pause["path"])
        yield from _how_to_continue(run, label, pause, pending, row.is_remote)
    if len(pending) > MOST_PAUSES_LISTED:
        yield f"... and {len(pending) - MOST_PAUSES_LISTED} more: wf status {run} --json"
    if is_held(context, row):
        yield held_by_request(run, state)
    elif state == "failed":
        yield f"Next: wf resume {run}   (add --reload after editing the workflow; see also `wf logs {row.id[:8]}`)"
    elif state == "abandoned" or (state == "paused" and not pending):
        yield f"Next: wf resume {run}"
    elif state == "completed" and workspace:
        then = "" if row.document["outcome"] == "failed" else f", then wf merge {row.id[:8]}"
        yield f"The work is on the branch {workspace['branch']}. Next: wf diff {row.id[:8]}{then}"


def held_by_request(run: str, state: str) -> str:
    if state in ("pending", "running"):
        return f"It was asked to pause, and is ending the work in flight. To cut that short: wf pause {run} --now"
    return f"It was paused by request, so it starts nothing. Next: wf resume {run}"


def _how_to_continue(
    run: str, label: str, pause: Document, pending: Sequence[Document], is_remote: bool
) -> Iterator[str]:
    if "form" not in pause:
        yield f"{label} waits {waiting_for(pause)}"
        if "event" in pause:
            yield f"  wf signal {run} {shlex.quote(pause['event'])} [--data JSON]"
        elif not is_remote:
            yield "  wf wake   (once it is due)"
        return
    questions = [each["path"] for each in pending if "form" in each]
    which = "" if len(questions) == 1 else f" --node {shlex.quote(label)}"
    is_own = pause["run_id"].startswith(run)
    # `--node` knows an item's label only in the run that it is given.
    if questions.count(pause["path"]) > 1 or (which and label != pause["path"] and not is_own):
        which = f" --occurrence {pause['occurrence']}"
    where = "" if is_own else f" of the child run {pause['run_id'][:8]}"
    yield f"{label}{where} asks: {pause['message']}"
    if pause["form"] == "approval":
        yield f"  wf approve {run}{which} [TEXT]\n  wf reject {run}{which} [TEXT]"
    elif pause["form"] == "message":
        yield f"  wf answer {run}{which} --text TEXT"
    else:
        yield f"  wf answer {run}{which} --choose {'|'.join(choices_of(pause))} [--text TEXT]"
