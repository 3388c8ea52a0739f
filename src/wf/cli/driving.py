"""What `run`, `resume`, the answers and `signal` all end with: see the run on, here or in the background."""

from __future__ import annotations

import math
import sys
from functools import partial

import click

from wf.cli.endings import conclude
from wf.cli.printing import harmless, print_json, say, show
from wf.cli.progress import Progress
from wf.engine.context.services import surroundings_of
from wf.errors import RefusedError
from wf.host.secrets import Masker
from wf.language.compiler import Compiled, Overrides
from wf.runs.answers import Which, choices_of, send_answer
from wf.runs.context import Context
from wf.runs.documents import Document, pending_of, run_document
from wf.runs.drive import DEFAULT_STAY_SECONDS, drive, follow
from wf.store.rows import RunRow


def drive_and_report(
    context: Context,
    row: RunRow,
    as_json: bool,
    detach: bool,
    stay: float | None,
    compiled: tuple[Compiled, Overrides] | None = None,
) -> int:
    """With `compiled`, this command must become the owner; without, it may find one and follow it."""
    if detach:
        return _detach(context, row, as_json, math.inf if stay is None else stay)
    stay = DEFAULT_STAY_SECONDS if stay is None else stay
    progress = _progress(row.id, surroundings_of(context.places).masker)
    progress.asks_questions &= not as_json
    if row.is_remote:
        say(
            f"Run {row.id[:8]} is with the cluster's workers. Ctrl-C stops watching; `wf cancel {row.id[:8]}` stops it."
        )
    with progress:
        ending = drive(context, row, progress, stay, compiled) if compiled else follow(context, row.id, progress, stay)
    while ending.row.status == "paused" and progress.asks_questions and _ask_in_place(context, ending.row):
        with progress:
            ending = follow(context, row.id, progress, stay)
    return conclude(context, ending.row, as_json, ending.signal)


def _progress(root_id: str, masker: Masker) -> Progress:
    if not sys.stderr.isatty():
        return Progress(root_id, masker)
    from wf.cli.live import LiveProgress

    return LiveProgress(root_id, masker)


def _detach(context: Context, row: RunRow, as_json: bool, stay: float) -> int:
    from wf.runs.detach import detach

    row = detach(context, row, stay)
    say(f"Run {row.id[:8]} goes on in the background. Follow it: wf logs {row.id[:8]} --follow")
    if as_json:
        print_json(run_document(context, row))
    else:
        show(row.id)
    return 0


def _ask_in_place(context: Context, row: RunRow) -> bool:
    """Put the oldest open question to the person at the terminal. False if there is none, or they put it off."""
    from wf.cli.hand_edits import send_or_ask
    from wf.runs.resume import EditedByHandError

    question = next((pause for pause in pending_of(context, row) if "form" in pause), None)
    if question is None:
        return False
    click.secho(f"\n{harmless(question['path'])} asks:", bold=True, err=True)
    say(question["message"])
    for option in question.get("options", ()):
        say(f"  {option['id']}  {option.get('label', '')}")
    while True:
        try:
            choices, text = _prompt(question)
            which = Which(occurrence=question["occurrence"])
            send_or_ask(context, partial(send_answer, context, row, which, choices, text, "terminal"), False, False)
        except (click.Abort, EditedByHandError):
            say("")
            return False
        except RefusedError as error:
            say(error.message)
            if error.code == "invalid_answer":
                continue
        return True


def _prompt(question: Document) -> tuple[list[str], str]:
    later = "Ctrl-C answers later"
    if question["form"] == "message":
        return [], click.prompt(f"Your answer ({later})", default="", show_default=False, err=True)
    several = "one or more of " if question["form"] == "multi_select" else ""
    typed = click.prompt(f"Type {several}{', '.join(choices_of(question))} ({later})", err=True)
    return typed.replace(",", " ").split(), click.prompt("Comment, if any", default="", show_default=False, err=True)
