"""`wf init`, `graph` and `test`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from wf.cli.options import complete_run, complete_target, json_option
from wf.cli.printing import harmless, print_json, say, show

if TYPE_CHECKING:
    from wf.records.authoring_documents import FixtureResult


@click.command()
def init() -> None:
    """Write a first workflow, its fixture, a config, schemas and a skill for coding agents. Your files are kept."""
    from wf.language.places import display_path
    from wf.runs.authoring.scaffold import STARTER, init_project
    from wf.runs.context import Context

    context = Context()
    done = init_project(context)
    for verb, paths in (("wrote", done.written), ("kept ", done.kept)):
        for path in paths:
            show(harmless(f"{verb} {display_path(path, context.places.cwd)}"))
    no_provider = "The default provider is not ready. `wf doctor` says how to set one up."
    say(f"\nAgents run on {done.provider}." if done.provider else f"\n{no_provider}")
    say(f"Next: wf run {STARTER}\n      wf run {STARTER} --input question='Where do I start?'\n      wf test")


def _complete_target_or_run(ctx: click.Context, param: click.Parameter, start: str) -> list[Any]:
    runs, targets = complete_run(ctx, param, start), complete_target(ctx, param, start)
    return [each for each in targets if each.type != "file" or not runs] + runs


@click.command()
@click.argument("target", metavar="TARGET|RUN", shell_complete=_complete_target_or_run)
@click.option(
    "--format", "style", type=click.Choice(["text", "mermaid"]), default="text", help="How to draw it. [text]"
)
@json_option
def graph(target: str, style: str, as_json: bool) -> None:
    """Draw a workflow in waves of nodes that can run side by side. Given a run, add the state of each node."""
    from wf.cli.graph_view import as_mermaid, as_waves
    from wf.runs.authoring.graphs import graph_document
    from wf.runs.context import Context

    document = graph_document(Context(), target)
    if as_json:
        print_json(document)
    else:
        show("\n".join(as_mermaid(document) if style == "mermaid" else as_waves(document)))


@click.command()
@click.argument("targets", nargs=-1, metavar="[TARGET]...", shell_complete=complete_target)
@click.option("--junit", type=click.Path(dir_okay=False), help="Also write the results to this file, as JUnit XML.")
@click.option("--record", metavar="RUN", shell_complete=complete_run, help="Write a fixture from a run, and test it.")
@json_option
def test(targets: Sequence[str], junit: str | None, record: str | None, as_json: bool) -> int:
    """Run the fixtures of these workflows, or all of the project's. No model is called.

    A TARGET may also be one fixture's file, a folder's path or a pack's name.
    """
    from wf.runs.authoring.testing import Suite
    from wf.runs.context import Context

    context = Context()
    if record is not None:
        if targets:
            raise click.UsageError("--record takes no TARGET: the run says which workflow it is.")
        from wf.runs.authoring.recording import record_fixture

        targets = [record_fixture(context, context.find(record))]
        say(f"Wrote {targets[0]}. It holds what the nodes printed, so read it before you commit it.")
    suite, results = Suite(context), []
    for path, workflow in suite.find(targets).items():
        results.append(suite.run(path, workflow))
        if not as_json:
            _show_result(results[-1])
    failed = sum(not each["passed"] for each in results)
    if junit:
        _write_junit(junit, results)
    if as_json:
        print_json({"ok": not failed, "fixtures": results})
    else:
        show(f"{len(results) - failed} passed, {failed} failed.")
    return 1 if failed else 0


def _show_result(result: FixtureResult) -> None:
    verdict = click.style("pass", fg="green") if result["passed"] else click.style("FAIL", fg="red")
    show(f"{verdict}  {harmless(result['file'])}")
    for text in (*result["problems"], *(f"warning: {each}" for each in result["warnings"])):
        show("\n".join(f"      {line}" for line in harmless(text).split("\n")))


def _write_junit(path: str, results: Sequence[FixtureResult]) -> None:
    from pathlib import Path

    from wf.runs.authoring.junit import junit_xml

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(junit_xml(results))
