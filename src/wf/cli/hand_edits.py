"""Asks the person at a terminal what to do about work that was edited by hand. Anywhere else the refusal stands."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import NamedTuple

import click

from wf.cli.printing import say
from wf.language.compiler import Compiled, Overrides
from wf.records.wording import some_of
from wf.runs.context import Context
from wf.runs.resume import EditedByHandError, Resumption, request_resume


class Choice(NamedTuple):
    keep: bool = False
    from_node: str | None = None

    def applied_to(self, asked: Resumption) -> Resumption:
        return asked._replace(keep=self.keep, from_node=self.from_node)


def send_or_ask(
    context: Context, send: Callable[[bool], object], keep: bool, as_json: bool
) -> tuple[Compiled, Overrides] | None:
    """`send` takes `keep`, and posts an answer. If they would rather redo a node, returns what that resume runs."""
    try:
        send(keep)
    except EditedByHandError as refusal:
        choice = choose(refusal, as_json)
        if not choice.keep:
            say("Your answer is not sent, since the run first has work to do again.")
            return request_resume(context, context.store.runs.get(refusal.run_id), choice.applied_to(Resumption()))
        send(True)
    return None


def choose(refusal: EditedByHandError, as_json: bool) -> Choice:
    """Raises `refusal` if nobody can be asked, or if they would rather stop."""
    if as_json or not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise refusal
    files, nodes = refusal.edits.files, refusal.edits.nodes
    say(f"The work of run {refusal.run_id[:8]} has been changed from outside: {some_of(files)}.")
    say(f"These nodes completed before that: {some_of(nodes)}.")
    say("  keep       keeps their results, and goes on with the files as they are")
    say("  from NODE  runs NODE, and all after it, again")
    say("  stop       leaves the run as it is")
    while True:
        match click.prompt("Which", default="stop", err=True).split():
            case ["stop"]:
                raise refusal
            case ["keep"]:
                return Choice(keep=True)
            case ["from", node]:
                return Choice(from_node=node)
            case [node] if node in nodes:
                return Choice(from_node=node)
        say(f"Type keep, stop, or from and a node's name, such as: from {nodes[-1]}")
