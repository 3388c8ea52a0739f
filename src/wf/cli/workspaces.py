"""`wf diff`, `merge`, `clean` and `attach`."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from wf.cli.options import Duration, json_option, optional_run_argument, run_argument
from wf.cli.printing import harmless, print_bytes, print_json, say, show
from wf.errors import WfError

if TYPE_CHECKING:
    from wf.records.workspace_documents import CleanDocument, MergeDocument

PATCH_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


class Age(Duration):
    """Needs a unit: whoever types `30` means days, and thirty seconds would delete nearly everything."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if str(value).strip()[-1:].isdigit():
            self.fail(f"{value!r} needs a unit, as in 30d or 12h", param, ctx)
        return super().convert(value, param, ctx)


@click.command()
@run_argument
@click.argument("node", required=False)
def diff(reference: str, node: str | None) -> None:
    """Print what a run, or one NODE of it, has changed, untracked files included, as a patch for `git apply`."""
    from wf.runs.context import Context
    from wf.runs.workspaces import diff_of

    context = Context()
    row = context.find(reference)
    patch = diff_of(context, row, node, tell=lambda note: say(harmless(note)))
    if not patch:
        say(harmless(f"{f'Run {row.id[:8]}' if node is None else repr(node)} has changed nothing."))
    elif sys.stdout.isatty():
        for line in patch.decode(errors="replace").removesuffix("\n").split("\n"):
            show(click.style(harmless(line), fg=PATCH_COLOURS.get(line[:1]), bold=line.startswith("diff ")))
    else:
        print_bytes([patch])


@click.command()
@run_argument
@click.option(
    "--force", is_flag=True, help="Also merge a run that failed, was rejected or cancelled, or is unfinished."
)
@json_option
def merge(reference: str, force: bool, as_json: bool) -> None:
    """Commit what a run left uncommitted, and merge its branch into the branch that it came from.

    On a conflict, or if that branch has uncommitted changes, it stays as it is.
    """
    from wf.runs.context import Context
    from wf.runs.workspaces import merge_run

    context = Context()
    row = context.find(reference)
    workspace, commit = merge_run(context, row, force)
    branch, source = workspace.branch, workspace.source_branch
    if as_json:
        document: MergeDocument = {"run_id": row.id, "branch": branch, "source_branch": source, "commit": commit}
        print_json(document)
    elif commit:
        show(harmless(f"Merged {branch} into {source}, which is now at {commit[:12]}."))
    else:
        show(harmless(f"{source} already holds the changes on {branch}."))


@click.command()
@optional_run_argument
@click.option(
    "--force", is_flag=True, help="Also remove worktrees with unlanded work, or of failed runs. Commits are kept."
)
@click.option("--older-than", type=Age(), help="Also delete the runs that ended this long ago, with their files.")
@json_option
def clean(reference: str | None, force: bool, older_than: float | None, as_json: bool) -> int:
    """Remove the worktrees of ended runs whose work has landed, or that changed nothing.

    It covers RUN and its child runs, or else every run of this project. A failed run's worktree stays, so that the
    run can be resumed. A live run's is never removed. Checkpoints go once their run cannot be resumed.
    """
    from wf.runs import cleaning
    from wf.runs.context import Context

    context = Context()
    named = context.find(reference) if reference is not None else None
    report, checkpoint_bytes = cleaning.clean(context, named, force, older_than)
    if as_json:
        print_json(report)
    else:
        _show_cleaning(report, checkpoint_bytes)
    return 1 if reference and report["kept"] else 0


def _show_cleaning(report: CleanDocument, checkpoint_bytes: int) -> None:
    lines = [f"removed  {each['run_id'][:8]}  {each['path']}" for each in report["removed"]]
    lines += [f"kept     {each['run_id'][:8]}  {each['reason']}" for each in report["kept"]]
    lines += [f"deleted  {run_id[:8]}  the run and its files" for run_id in report["deleted_runs"]]
    if checkpoint_bytes:
        lines.append(f"removed  {max(checkpoint_bytes / 1e6, 0.1):,.1f} MB of checkpoints")
    show(harmless("\n".join(lines)) or "There is nothing to clean.")


@click.command()
@run_argument
@click.argument("node", required=False)
def attach(reference: str, node: str | None) -> None:
    """Step into the window of a running `host: tmux` NODE. Ctrl-b d leaves it running."""
    from wf.host.processes.tmux import attach_argv
    from wf.runs.context import Context
    from wf.runs.windows import window_of

    context = Context()
    argv = attach_argv(window_of(context, context.find(reference), node))
    context.close()
    if not sys.stdin.isatty():
        raise WfError("no_terminal", "`wf attach` needs a terminal. `wf status --json` gives the window's address.")
    try:
        os.execvp(argv[0], argv)
    except FileNotFoundError:
        raise WfError("tmux_missing", "`wf attach` needs tmux, which is not installed or is not on PATH.") from None
