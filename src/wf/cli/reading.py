"""`wf get`, `output`, `runs`, `status`, `logs` and `artifacts`. None of them changes a run."""

from __future__ import annotations

from collections.abc import Sequence

import click

from wf.cli.options import Number, json_option, optional_run_argument, run_argument
from wf.cli.printing import print_bytes, print_json, show, show_table

STATUSES = ("pending", "running", "paused", "completed", "failed", "cancelled")


@click.command()
@run_argument
@json_option
@click.option("--verbose", is_flag=True, help="Add each node's state, output and execution record.")
@click.option("--events", is_flag=True, help="Add the whole log.")
@click.option("--html", "as_html", is_flag=True, help="Print the run as one self-contained web page.")
def get(reference: str, as_json: bool, verbose: bool, events: bool, as_html: bool) -> None:
    """Show what a run did. Exits 0 whatever the run's status."""
    from wf.runs.context import Context
    from wf.runs.documents import run_document

    if as_html and as_json:
        raise click.UsageError("--html and --json cannot be combined.")
    context = Context()
    row = context.find(reference)
    if as_html:
        from wf.server.export import run_page

        print_bytes([run_page(context, row).encode(errors="replace")])
    elif as_json:
        print_json(run_document(context, row, verbose, events))
    else:
        from wf.cli.views import show_run

        show_run(context, row, verbose, events)


@click.command()
@run_argument
@click.argument("node", required=False)
@json_option
def output(reference: str, node: str | None, as_json: bool) -> None:
    """Print the whole output of NODE, or the run's result."""
    from wf.engine.base.outputs import ABSENT
    from wf.runs.context import Context
    from wf.runs.outputs import read_output

    context = Context()
    found = read_output(context, context.find(reference), node)
    if as_json:
        structured = {} if found.structured is ABSENT else {"structured_output": found.structured}
        print_json({"output": found.whole_text(), **structured})
    else:
        print_bytes(found.chunks(), end_line=True)


@click.command()
@click.option("--status", "statuses", type=click.Choice(STATUSES), multiple=True, help="Only runs with this status.")
@click.option("--workflow", metavar="NAME", help="Only runs of this workflow.")
@click.option("--since", metavar="PERIOD", help="Only runs begun within this time, such as 7d, or since this date.")
@click.option("--search", metavar="TEXT", help="Only runs with this in their message or inputs, in any case.")
@click.option("--limit", type=Number(0, 2**31 - 1), default=20, help="How many to list. [20]")
@click.option("--all", "everywhere", is_flag=True, help="Of every project, not only this one.")
@json_option
def runs(statuses: Sequence[str], limit: int, everywhere: bool, as_json: bool, **filters: str | None) -> None:
    """List top-level runs, newest first."""
    from wf.runs.context import Context
    from wf.runs.documents import runs_document
    from wf.runs.searching import Wanted

    if as_json:
        print_json(runs_document(Context(), statuses, limit, everywhere, Wanted(**filters)))
    else:
        from wf.cli.views import show_runs

        show_runs(Context(), statuses, limit, everywhere, Wanted(**filters))


@click.command()
@optional_run_argument
@json_option
def status(reference: str | None, as_json: bool) -> None:
    """Show what is running or waiting now: in one run, or in all of this project's."""
    from wf.runs.context import Context
    from wf.runs.status import status_document

    context = Context()
    document = status_document(context, context.find(reference) if reference else None)
    if as_json:
        print_json(document)
    else:
        from wf.cli.views import show_status

        show_status(context, document)


@click.command()
@run_argument
@click.option("--follow", "-f", is_flag=True, help="Keep reading for as long as a process drives the run.")
@click.option("--node", metavar="NODE", help="Only this node, and the nodes inside it.")
@click.option(
    "--format", "form", type=click.Choice(["text", "jsonl"]), default="text", help="jsonl is the transcript. [text]"
)
def logs(reference: str, follow: bool, node: str | None, form: str) -> None:
    """Show what a run's agents said and its commands printed."""
    from wf.cli.log_view import show_logs
    from wf.runs.context import Context
    from wf.runs.logs import transcript
    from wf.runs.node_names import path_named

    context = Context()
    row = context.find(reference)
    node = node and path_named(context, row, node, whole_item=True)
    if form == "text":
        show_logs(context, row, node, follow)
        return
    for line in transcript(context, row, node, follow):
        print_bytes([line])


@click.command()
@run_argument
@click.argument("path", required=False)
@json_option
def artifacts(reference: str, path: str | None, as_json: bool) -> None:
    """List the files in a run's $ARTIFACTS_DIR, or print the one at PATH."""
    from wf.host.files.artifacts import list_artifacts, resolve_artifact
    from wf.runs.context import Context
    from wf.runs.run_files import artifacts_folder

    context = Context()
    root = artifacts_folder(context, context.find(reference))
    if path is not None and not as_json:
        with open(resolve_artifact(root, path), "rb") as file:
            print_bytes(iter(lambda: file.read(1 << 20), b""))
        return
    files = list_artifacts(root)
    if path is not None:
        resolve_artifact(root, path)
        files = [each for each in files if each["path"] == path]
    if as_json:
        print_json({"root": root, "files": files})
    elif files:
        show_table(["PATH", "BYTES"], [[each["path"], f"{each['size']:,}"] for each in files])
    else:
        show(f"The run has no files in {root}.")
