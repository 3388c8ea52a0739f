"""Puts a run's question to the person at the terminal. A comment that they have typed is sent, or else shown again."""

from __future__ import annotations

import re
from difflib import get_close_matches
from functools import partial

import click

from wf.cli.printing import harmless, say
from wf.errors import RefusedError
from wf.runs.answers import Which, send_answer
from wf.runs.context import Context
from wf.runs.documents import Document, choices_of, pending_of
from wf.runs.node_names import label_of
from wf.store.rows import RunRow

LATER = "Ctrl-C answers later"
LETTERS = {"y": "approve", "n": "reject"}
WORDS = {"yes": "approve", "no": "reject"}
"""These count only alone: "no objections" must not cancel a run."""


def ask_in_place(context: Context, row: RunRow) -> bool:
    """Ask the oldest open question. False if there is none, or the person puts it off."""
    from wf.cli.hand_edits import send_or_ask
    from wf.runs.resume import EditedByHandError

    question = next((pause for pause in pending_of(context, row) if "form" in pause), None)
    if question is None:
        return False
    click.secho(f"\n{harmless(label_of(context, question['run_id'], question['path']))} asks:", bold=True, err=True)
    say(question["message"])
    for option in question.get("options", ()):
        say(f"  {option['id']}  {option.get('label', '')}")
    comments: list[str] = []
    which = Which(occurrence=question["occurrence"])
    try:
        choices = _prompt(question, comments)
        send = partial(send_answer, context, row, which, choices, "\n".join(comments), "terminal")
        send_or_ask(context, send, False, False)
    except (click.Abort, EditedByHandError):
        _give_back("", comments)
        return False
    except RefusedError as error:
        _give_back(error.message, comments)
    return True


def _give_back(why: str, comments: list[str]) -> None:
    say(why)
    if comments:
        say("This was not sent: " + "\n".join(comments))


def _prompt(question: Document, comments: list[str]) -> list[str]:
    """The choices, once they fit. All else that is typed goes into `comments`."""
    if question["form"] == "message":
        comments += _optional(f"Your answer ({LATER})")
        return []
    offered, is_multiple = choices_of(question), question["form"] == "multi_select"
    wanted = "approve (y) or reject (n)" if question["form"] == "approval" else ", ".join(offered)
    while True:
        typed = click.prompt(f"Type {'one or more of ' * is_multiple}{wanted} ({LATER})", err=True)
        choices, comment = read_answer(typed, offered, is_multiple)
        comments += filter(None, [comment])
        if choices:
            comments += [] if comments else _optional("Comment, if any")
            return choices
        say("That does not start with a choice." + (" It is kept as your comment." if comment else ""))


def _optional(label: str) -> list[str]:
    typed = click.prompt(label, default="", show_default=False, err=True)
    return [typed] if typed else []


def read_answer(typed: str, offered: list[str], is_multiple: bool) -> tuple[list[str], str]:
    """The choices with which a line starts, and the comment after them."""
    rest = typed.strip()
    short = {name: full for name, full in (LETTERS if " " in rest else LETTERS | WORDS).items() if full in offered}
    names = short | {each.lower(): each for each in offered}
    choices: list[str] = []
    while (is_multiple or not choices) and (word := re.match(r"([^\s,]+)[\s,]*", rest)):
        choice = word[1] if word[1] in offered else names.get(word[1].lower().rstrip(":.!"))
        if choice is None:
            break
        choices.append(choice)
        rest = rest[word.end() :]
    is_slip = (is_multiple or not choices) and " " not in rest and get_close_matches(rest, offered)
    return ([], "") if is_slip else (list(dict.fromkeys(choices)), rest)
