"""`wf run --dry-run`: each node in turn, with what it would have been given."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from wf.cli.endings import FAILED, OUTCOME_FAILED, PAUSED
from wf.cli.printing import harmless, painted, print_json, say, show
from wf.language.compiler import Compiled
from wf.language.fixtures import Fixture, read_fixture
from wf.records.wording import first_line
from wf.runs.authoring.dry_run import dry_run
from wf.runs.authoring.verdicts import stub_problems, stub_warnings
from wf.runs.context import Context
from wf.runs.start import Request

if TYPE_CHECKING:
    from wf.records.authoring_documents import DryRunDocument, Step


def show_dry_run(
    context: Context, compiled: Compiled, request: Request, stubs_file: str | None, default_stubs: bool, as_json: bool
) -> int:
    plan, cwd = compiled.require(), context.places.cwd
    fixture = read_fixture(os.path.normpath(os.path.join(cwd, stubs_file)), cwd) if stubs_file else Fixture()
    request = request._replace(message=request.message or fixture.message, inputs={**fixture.inputs, **request.inputs})
    run = dry_run(context, compiled, request, fixture, default_stubs)
    if as_json:
        print_json(run)
    else:
        for step in run["trace"]:
            show("\n".join(_lines(step)))
    for warning in (*plan.warnings, *stub_warnings(plan, run)):
        say(f"warning: {warning}")
    say("\n".join(_ending(run)))
    return _exit_code(run)


def _lines(step: Step) -> Iterator[str]:
    where = [f"iteration {number}" for number in step["iterations"]] + [f"item {index}" for index in step["items"]]
    facts = [step["kind"], *where]
    if "provider" in step:
        facts += [f"provider {step['provider']}", f"model {step['model'] or 'left to the provider'}"]
    yield f"{click.style(harmless(step['site']), bold=True)}  {painted(step['state'])}  ({harmless(', '.join(facts))})"
    for call in step["calls"]:
        if call["text"] or not call["bindings"]:
            yield _block(call["kind"], call["text"])
        yield from (_block(f"with {name}", value) for name, value in call["bindings"].items())
    if "reason" in step:
        yield _block("reason", step["reason"])
    elif step.get("output"):
        yield _block("output", first_line(step["output"], 100))


def _block(label: str, text: str) -> str:
    lines = harmless(text).rstrip("\n").split("\n")
    head = click.style(f"  {harmless(label)}:", dim=True)
    return f"{head} {lines[0]}" if len(lines) == 1 else "\n".join([head, *(f"    | {line}".rstrip() for line in lines)])


def _ending(run: DryRunDocument) -> Iterator[str]:
    outcome = f", outcome {name}" if (name := run["authoredOutcome"] or run["namedOutcome"]) else ""
    yield f"Dry run of {run['workflow']}: {run['outcome']}{outcome}. No model was called, and no run was stored."
    yield from stub_problems(run) or filter(None, [run["error"]])
    if run["missingStubs"] or run["outcome"] == "paused":
        yield "Next: give stubs with --stubs FILE, or have them made up with --default-stubs."


def _exit_code(run: DryRunDocument) -> int:
    """As for a real run. But a stub that is missing or wrong fails it, even where the workflow forgives the failure."""
    if stub_problems(run) or run["outcome"] in ("failed", "cancelled"):
        return FAILED
    return PAUSED if run["outcome"] == "paused" else OUTCOME_FAILED if run["authoredOutcome"] == "failed" else 0
