"""`wf init`, `graph` and `test`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from wf.cli.options import complete_target, json_option
from wf.cli.printing import harmless, print_json, show

if TYPE_CHECKING:
    from wf.records.authoring_documents import FixtureResult


@click.command()
@click.argument("targets", nargs=-1, metavar="[TARGET]...", shell_complete=complete_target)
@click.option("--junit", type=click.Path(dir_okay=False), help="Also write the results to this file, as JUnit XML.")
@json_option
def test(targets: Sequence[str], junit: str | None, as_json: bool) -> int:
    """Run the fixtures of these workflows, or all of the project's. No model is called.

    A TARGET may also be one fixture's file, or a folder's path.
    """
    from wf.runs.authoring.testing import Suite
    from wf.runs.context import Context

    suite, results = Suite(Context()), []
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
