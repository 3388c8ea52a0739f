"""Answers and signals. Each is checked against one open pause, and stored for whoever drives the run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from wf.engine.base.launch import Launch, frozen_plan
from wf.engine.base.masking import sealed
from wf.engine.log.journal import fold_history
from wf.errors import RefusedError
from wf.language.plan import Child, Template, TimeWait
from wf.language.walk import all_nodes
from wf.records.clock import epoch_seconds
from wf.records.history import History
from wf.records.labels import Labels
from wf.records.wording import first_line
from wf.runs.answerers import answerer
from wf.runs.context import Context
from wf.runs.documents import choices_of, pending_of
from wf.store.ids import new_id
from wf.store.inbox import SIGNAL
from wf.store.rows import ENDED, Message, RunRow

Pause = dict[str, Any]


class Which(NamedTuple):
    """Picks among open pauses."""

    node: str | None = None
    occurrence: str | None = None

    def among(self, pauses: Sequence[Pause]) -> list[Pause]:
        return [
            each
            for each in pauses
            if self.node in (None, each["path"]) and self.occurrence in (None, each["occurrence"])
        ]


def send_answer(
    context: Context, row: RunRow, which: Which, choices: Sequence[str], text: str, via: str, keep: bool = False
) -> Pause:
    """Raises RefusedError unless exactly one open question is meant and the answer fits it. Returns that question.

    `keep` goes on although the run's work has been edited by hand.
    """
    by = answerer(context, "answer a question")
    questions = [each for each in pending_of(context, row) if "form" in each]
    meant = which.among(questions)
    if not questions:
        raise RefusedError("nothing_pending", f"Run {row.id[:8]} is {row.status}, and has no open question.")
    if len(meant) != 1:
        problem = (
            "has several open questions; say which with --node or --occurrence"
            if meant
            else "has no such open question. It has these"
        )
        listing = "".join(
            f"\n  --occurrence {each['occurrence']}  {Labels().of(each['path'])}: {first_line(each['message'], 60)}"
            for each in (meant or questions)[:20]
        )
        said = f"Run {row.id[:8]} {problem}:{listing}"
        refusal = RefusedError("ambiguous_answer" if meant else "stale_answer", said)
        raise refusal.without_flags(said.replace("--node", "node").replace("--occurrence", "occurrence"))
    answer = {**_decided(meant[0], choices), "text": text, "via": via, "by": by}
    _settle_hand_edits(context, row, keep)
    message = Message(meant[0]["run_id"], meant[0]["occurrence"], sealed(answer, context.vault(row)))
    if not context.store.inbox.post(row.root_id, message):
        raise RefusedError("stale_answer", f"'{meant[0]['path']}' has just been answered by someone else.")
    return meant[0]


def _settle_hand_edits(context: Context, row: RunRow, keep: bool) -> None:
    from wf.runs.resume import settle_hand_edits  # Commands that only list the questions need none of the engine.

    settle_hand_edits(context, row, keep)


def _decided(question: Pause, choices: Sequence[str]) -> dict[str, Any]:
    form, offered = question["form"], choices_of(question)
    if form == "message":
        if list(choices) not in ([], ["approve"]):
            problem = f"'{question['path']}' has no options."
            raise RefusedError("invalid_answer", f"{problem} Answer it with --text alone.").without_flags(problem)
        return {}
    is_multiple = form == "multi_select"
    fits = choices and set(choices) <= set(offered) and len(choices) == (len(set(choices)) if is_multiple else 1)
    if not fits:
        wanted = "one or more of" if is_multiple else "exactly one of"
        problem = f"'{question['path']}' takes {wanted}: {', '.join(offered)}"
        raise RefusedError("invalid_answer", f"{problem} (--choose ID).").without_flags(f"{problem}.")
    return {"decisions": list(choices)} if is_multiple else {"decision": choices[0]}


def send_signal(
    context: Context, row: RunRow, which: Which, event: str, payload: dict[str, Any], via: str, keep: bool = False
) -> None:
    """Ends every open wait for this event. `payload` holds the key `payload` if the signal carries data."""
    by = answerer(context, "send a signal")
    waits = [each for each in pending_of(context, row) if "event" in each]
    meant = [each for each in which.among(waits) if each["event"] == event]
    if not meant and which == Which() and _will_wait_for(context, row, event):
        _settle_hand_edits(context, row, keep)
        early = sealed({"event": event, "message": {**payload, "via": via, "by": by}}, context.vault(row))
        context.store.inbox.post(row.root_id, Message(row.root_id, SIGNAL + new_id(), early))
        return
    if not meant:
        events = ", ".join(dict.fromkeys(each["event"] for each in waits))
        instead = f"It waits for: {events}." if waits else f"It is {row.status}, and waits for no event."
        raise RefusedError("nothing_pending", f"Run {row.id[:8]} has no such wait for {event!r}. {instead}")
    in_time = [each for each in meant if epoch_seconds(each["resume_at"]) > context.clock.time()]
    if in_time:
        _settle_hand_edits(context, row, keep)
    signal = sealed({**payload, "via": via, "by": by}, context.vault(row))
    messages = (Message(each["run_id"], each["occurrence"], signal) for each in in_time)
    if not sum(context.store.inbox.post(row.root_id, message) for message in messages):
        advice = f"`wf resume {row.root_id[:8]}` continues the run"
        raise RefusedError("stale_answer", f"The wait for {event!r} is already over. {advice}.")


def _is_past(history: History, node_id: str, event: str) -> bool:
    """Whether this pass has settled that top-level node, or has already opened its wait for the event."""
    if (entry := history.find(node_id, ())) is None or entry.at < history.pass_start:
        return False
    return entry.is_settled or (entry.state == "suspended" and (entry.progress.pause or {}).get("event") == event)


def _will_wait_for(context: Context, row: RunRow, event: str) -> bool:
    """Whether the workflow, or one that it calls, names the event in a wait that may still open."""
    root = context.store.runs.get(row.root_id)
    if root.status in ENDED:
        return False
    if root.is_remote:
        from wf.runs.remote.rehearsal import fetch_sources

        fetch_sources(context, root)
    compiled = frozen_plan(Launch.load(context.store, root.id), context.home)
    history = fold_history(context.store, root.id)
    to_come = [
        (site, node)
        for site, node in all_nodes(compiled.require().graph)
        if not _is_past(history, site.partition(".")[0], event)
    ]
    if any(isinstance(node.action, Child) for _, node in to_come):
        to_come += [each for plan in compiled.source.children for each in all_nodes(plan.graph)]
    return any(isinstance(node.action, TimeWait) and node.action.event == Template((event,)) for _, node in to_come)
