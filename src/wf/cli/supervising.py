"""`wf wait`, `pause`, `steer`, `cancel` and `report`."""

from __future__ import annotations

import click

from wf.cli.options import Duration, find_or_refuse, json_option, parsed_data, run_argument
from wf.cli.printing import print_json, say


@click.command()
@run_argument
@click.option("--timeout", type=Duration(), help="Give up after this long, with exit code 124.")
@json_option
def wait(reference: str, timeout: float | None, as_json: bool) -> int:
    """Block until a run ends, needs an answer or has no process to drive it."""
    from wf.cli.endings import TIMED_OUT, conclude
    from wf.runs.context import Context
    from wf.runs.status import wait_for_run

    context = Context()
    row, timed_out = wait_for_run(context, find_or_refuse(context, reference), timeout)
    exit_code = conclude(context, row, as_json)
    return TIMED_OUT if timed_out else exit_code


@click.command()
@run_argument
@click.option("--now", is_flag=True, help="End the commands and tool calls in flight, and return once they have ended.")
@json_option
def pause(reference: str, now: bool, as_json: bool) -> None:
    """Start nothing new in a run, and leave it paused once the work in flight has ended. `wf resume` goes on."""
    from wf.runs.context import Context
    from wf.runs.documents import run_document
    from wf.runs.status import liveness
    from wf.runs.stepping_in import pause_run

    context = Context()
    row = pause_run(context, find_or_refuse(context, reference), now)
    run = row.id[:8]
    if liveness(row) == "live":
        say(f"Run {run} pauses once the work in flight has ended. Next: wf wait {run}, then wf resume {run}")
    else:
        say(f"Run {run} is paused. Next: wf resume {run}")
    if as_json:
        print_json(run_document(context, row))


@click.command()
@run_argument
@click.argument("text")
@click.option("--node", metavar="NODE", help="Which agent is meant, if several are at work or it has yet to begin.")
@json_option
def steer(reference: str, text: str, node: str | None, as_json: bool) -> None:
    """Give TEXT to an agent in mid-turn. On a paused or failed run, it waits for that node's next attempt."""
    from wf.runs.context import Context
    from wf.runs.stepping_in import steer_run

    context = Context()
    listener = steer_run(context, find_or_refuse(context, reference), text, node)
    say(f"'{listener.label}' gets the message with its next request.")
    if as_json:
        print_json(listener.to_document())


@click.command()
@run_argument
@click.option("--reason", default="Cancelled by `wf cancel`.", help="Recorded with the run.")
@json_option
def cancel(reference: str, reason: str, as_json: bool) -> None:
    """Stop a run and its child runs for good. Returns once their processes have ended. Worktrees stay."""
    from wf.runs.cancel import cancel_run
    from wf.runs.context import Context
    from wf.runs.documents import run_document

    context = Context()
    row = cancel_run(context, context.find(reference), reason)
    say(f"Run {row.id[:8]} is cancelled.")
    if as_json:
        print_json(run_document(context, row))


@click.command()
@run_argument
@click.argument("node")
@click.option("--status", type=click.Choice(["done", "failed"]), required=True, help="How the node ended.")
@click.option("--data", metavar="JSON", help="Becomes the node's structured output.")
@json_option
def report(reference: str, node: str, status: str, data: str | None, as_json: bool) -> None:
    """End a running agent or exec NODE with this result. The first result stands; a later report exits 1."""
    from wf.runs.context import Context
    from wf.runs.report import report_from_here

    given = {"status": status, **parsed_data(data, "data")}
    report_from_here(Context(), reference, node, given)
    if as_json:
        print_json({"ok": True})
