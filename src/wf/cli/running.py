"""`wf run`, `resume` and `fork`."""

from __future__ import annotations

import gc
from collections.abc import Sequence
from typing import Any

import click

from wf.cli.options import (
    Number,
    complete_target,
    detach_option,
    find_or_refuse,
    json_option,
    keep_option,
    run_argument,
    stay_option,
)
from wf.errors import RefusedError

_no_sandbox_option = click.option("--no-sandbox", is_flag=True, help="Confine none of the run's agents and steps.")


@click.command()
@click.argument("target", shell_complete=complete_target)
@click.argument("message", default="")
@click.option("--input", "pairs", multiple=True, metavar="NAME=VALUE", help="An input. May be repeated.")
@click.option("--input-file", "file_pairs", multiple=True, metavar="NAME=PATH", help="An input, read from a file.")
@click.option("--provider", metavar="NAME", help="Replace the workflow's default provider.")
@click.option("--model", metavar="NAME", help="Replace the workflow's default model.")
@click.option("--worktree/--no-worktree", default=None, help="Run in a new git worktree, or in this directory.")
@click.option("--base", metavar="BRANCH", help="The base branch, from which a worktree is cut.")
@click.option("--max-parallel", type=Number(1), help="Agents and commands at work at once. [16]")
@click.option("--conversation", metavar="NAME", help="Runs with the same name share their `persist_session` sessions.")
@_no_sandbox_option
@stay_option
@detach_option
@click.option("--key", metavar="KEY", help="Start it only once for this key. A second start follows the first run.")
@click.option("--approve", multiple=True, metavar="NODE", help="Approve this gate in advance. May be repeated.")
@click.option("--remote", is_flag=True, help="Have the cluster's workers run it.")
@click.option("--dry-run", is_flag=True, help="Walk the graph with stubs: nothing runs, and nothing is stored.")
@click.option("--stubs", "stubs_file", type=click.Path(dir_okay=False), help="Stubs for --dry-run.")
@click.option("--default-stubs", is_flag=True, help="With --dry-run, make up the stubs that are missing.")
@json_option
def run(
    target: str,
    pairs: Sequence[str],
    file_pairs: Sequence[str],
    stay: float | None,
    detach: bool,
    remote: bool,
    dry_run: bool,
    stubs_file: str | None,
    default_stubs: bool,
    as_json: bool,
    **settings: Any,
) -> int:
    """Start a new run of TARGET, and print its result. MESSAGE becomes $ARGUMENTS."""
    if (stubs_file or default_stubs) and not dry_run:
        raise click.UsageError("--stubs and --default-stubs need --dry-run.")
    if dry_run and (detach or remote):
        raise click.UsageError("--dry-run cannot be combined with --detach or --remote.")
    from wf.runs.context import Context
    from wf.runs.start import Request, compile_request, start_run

    context = Context()
    request = Request(inputs=_inputs(pairs, file_pairs), **settings)
    compiled = compile_request(context, target, request)
    if dry_run:
        from wf.cli.dry_run import show_dry_run

        return show_dry_run(context, compiled, request, stubs_file, default_stubs, as_json)
    from wf.cli.driving import drive_and_report
    from wf.store.rows import ENDED

    if remote:
        from wf.runs.remote.submit import submit_run

        row = submit_run(context, compiled, request)
    else:
        row = start_run(context, compiled, request)
    # With a key, another start may claim the run first, even if this one made it.
    ours = (compiled, request.overrides) if request.key is None else None
    detach &= row.status not in ENDED
    return drive_and_report(context, row, as_json, detach, stay, ours)


def _inputs(pairs: Sequence[str], file_pairs: Sequence[str]) -> dict[str, str]:
    inputs: dict[str, str] = {}
    for option, given in (("--input", pairs), ("--input-file", file_pairs)):
        for pair in given:
            name, separator, value = pair.partition("=")
            if not separator or not name:
                raise RefusedError("invalid_inputs", f"{option} takes NAME=VALUE, not {pair[:60]!r}.")
            if name in inputs:
                raise RefusedError("invalid_inputs", f"The input {name!r} is given twice.")
            inputs[name] = value if option == "--input" else _read_input(name, value)
    return inputs


def _read_input(name: str, path: str) -> str:
    try:
        with click.open_file(path, encoding="utf-8-sig") as file:
            text: str = file.read()
    except OSError as error:
        raise RefusedError("invalid_inputs", f"Cannot read {path} for the input {name!r}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise RefusedError("invalid_inputs", f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if "\0" in text:
        raise RefusedError("invalid_inputs", f"{path} holds NUL bytes: it is binary, or UTF-16. Save it as UTF-8.")
    return text


@click.command()
@run_argument
@click.option("--from", "from_node", metavar="NODE", help="Run this node and its descendants again.")
@click.option("--reload", is_flag=True, help="Take the edited workflow, and run again what the edit changed.")
@click.option("--rewind", is_flag=True, help="First put the files back as they were before the nodes that run again.")
@keep_option
@click.option("--provider", metavar="NAME", help="Replace the default provider, for the nodes that run from now on.")
@click.option("--model", metavar="NAME", help="Replace the default model, for the nodes that run from now on.")
@click.option("--dry-run", is_flag=True, help="Only say what would run, and why.")
@_no_sandbox_option
@stay_option
@detach_option
@json_option
def resume(reference: str, dry_run: bool, stay: float | None, detach: bool, as_json: bool, **terms: Any) -> int:
    """Continue a failed, paused or abandoned run. A result is kept while all that it came from is unchanged."""
    from wf.cli.driving import drive_and_report
    from wf.cli.hand_edits import choose
    from wf.runs.context import Context
    from wf.runs.resume import EditedByHandError, Resumption, request_resume

    context, asked = Context(), Resumption(**terms)
    row = find_or_refuse(context, reference)
    if dry_run:
        from wf.cli.outlook import show_outlook

        return show_outlook(context, row, asked, as_json)
    try:
        compiled = request_resume(context, row, asked)
    except EditedByHandError as refusal:
        asked, row = choose(refusal, as_json).applied_to(asked), context.store.runs.get(row.id)
        compiled = request_resume(context, row, asked)
    gc.collect()  # The request was tried on a copy of the run's history, which would otherwise double the memory.
    return drive_and_report(context, row, as_json, detach, stay, compiled)


@click.command()
@run_argument
@click.option("--from", "from_node", metavar="NODE", required=True, help="Run this node and its descendants again.")
@click.option("--provider", metavar="NAME", help="Replace the default provider, for the nodes that run in the fork.")
@click.option("--model", metavar="NAME", help="Replace the default model, for the nodes that run in the fork.")
@click.option("--input", "pairs", multiple=True, metavar="NAME=VALUE", help="Replace an input. May be repeated.")
@click.option("--input-file", "file_pairs", multiple=True, metavar="NAME=PATH", help="The same, read from a file.")
@click.option("--reload", is_flag=True, help="Take the edited workflow, and also run again what the edit changed.")
@_no_sandbox_option
@stay_option
@detach_option
@json_option
def fork(
    reference: str,
    pairs: Sequence[str],
    file_pairs: Sequence[str],
    stay: float | None,
    detach: bool,
    as_json: bool,
    **terms: Any,
) -> int:
    """Start a new run in a new worktree, with RUN's results and files as they were before NODE. RUN is untouched."""
    from wf.cli.driving import drive_and_report
    from wf.runs.context import Context
    from wf.runs.fork import Forking, fork_run

    context, asked = Context(), Forking(inputs=_inputs(pairs, file_pairs), **terms)
    row, compiled = fork_run(context, find_or_refuse(context, reference), asked)
    return drive_and_report(context, row, as_json, detach, stay, compiled)
