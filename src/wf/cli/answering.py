"""`wf approve`, `reject`, `answer`, `signal` and `wake`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import click

from wf.cli.options import (
    detach_option,
    find_or_refuse,
    json_option,
    keep_option,
    parsed_data,
    run_argument,
    stay_option,
)
from wf.cli.printing import print_json, show
from wf.errors import RefusedError

if TYPE_CHECKING:
    from wf.runs.answers import Which
    from wf.runs.context import Context
    from wf.store.rows import RunRow

Command = TypeVar("Command", bound=Callable[..., Any])


def _continues_a_run(command: Command) -> Command:
    node = click.option("--node", metavar="NODE", help="Which node is meant, if several are waiting.")
    occurrence = click.option(
        "--occurrence", metavar="ID", help="Which pause is meant, as `wf status --json` names it."
    )
    return node(occurrence(keep_option(stay_option(detach_option(json_option(command))))))


def _send(
    deliver: Callable[[Context, RunRow, Which, bool], object],
    reference: str,
    node: str | None,
    occurrence: str | None,
    keep: bool,
    as_json: bool,
    **how: Any,
) -> int:
    from wf.cli.driving import drive_and_report
    from wf.cli.hand_edits import send_or_ask
    from wf.runs.answers import Which
    from wf.runs.context import Context
    from wf.runs.node_names import path_named

    context = Context()
    row = find_or_refuse(context, reference)
    which = Which(node and path_named(context, row, node), occurrence)
    compiled = send_or_ask(context, partial(deliver, context, row, which), keep, as_json)
    return drive_and_report(context, context.store.runs.get(row.root_id), as_json, compiled=compiled, **how)


def _answer(choices: Sequence[str], text: str, **options: Any) -> int:
    from wf.runs.answers import send_answer

    return _send(
        lambda context, row, which, keep: send_answer(context, row, which, choices, text, "cli", keep), **options
    )


@click.command()
@run_argument
@click.argument("text", default="")
@_continues_a_run
def approve(**options: Any) -> int:
    """Pass a gate, with TEXT as the comment, and continue the run."""
    return _answer(["approve"], **options)


@click.command()
@run_argument
@click.argument("text", default="")
@_continues_a_run
def reject(**options: Any) -> int:
    """Turn a gate down, with TEXT as the reason. A plain gate then cancels its run."""
    return _answer(["reject"], **options)


@click.command()
@run_argument
@click.option("--choose", "choices", multiple=True, metavar="ID", help="An option. Repeat it for a multi_select.")
@click.option("--text", default="", help="The answer's text.")
@_continues_a_run
def answer(choices: Sequence[str], **options: Any) -> int:
    """Answer a question, and continue the run."""
    return _answer([part for choice in choices for part in choice.split(",")], **options)


@click.command()
@run_argument
@click.argument("event")
@click.option("--data", metavar="JSON", help="The event's payload.")
@_continues_a_run
def signal(event: str, data: str | None, **options: Any) -> int:
    """Deliver EVENT to every node that waits for it, and continue the run."""
    from wf.runs.answers import send_signal

    payload = parsed_data(data, "payload")
    return _send(
        lambda context, row, which, keep: send_signal(context, row, which, event, payload, "cli", keep), **options
    )


@click.command()
@keep_option
@detach_option
@json_option
def wake(keep: bool, detach: bool, as_json: bool) -> int:
    """Continue every run, in any project, whose timer is due, and send the notices that are owed. Suits cron."""
    from wf.cli.endings import headline
    from wf.cli.printing import harmless, say
    from wf.runs.context import Context
    from wf.runs.documents import run_row
    from wf.runs.notifying.sending import send_owed
    from wf.runs.wake import once_stopped, wake_due_runs

    context = Context()
    woken, left = wake_due_runs(context, keep)
    send_owed(context, say)
    woken = woken if detach else once_stopped(context, woken)
    headlines = [harmless(headline(row)) for row in woken]
    if errors := list(left.values()):
        raise RefusedError(errors[0].code, "\n".join([*(each.message for each in errors), *headlines]))
    if as_json:
        print_json({"runs": [run_row(row) for row in woken], "total": len(woken)})
    else:
        show("\n".join(headlines) or "No run is due.")
    return 0
