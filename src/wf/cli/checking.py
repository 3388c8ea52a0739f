"""`wf validate`, `list`, `schema` and `doctor`."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

import click

from wf.cli.options import complete_target, json_option
from wf.cli.printing import harmless, print_json, say, show, show_table
from wf.errors import WfError


@click.command()
@click.argument("targets", nargs=-1, metavar="[TARGET]...", shell_complete=complete_target)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@json_option
def validate(targets: Sequence[str], strict: bool, as_json: bool) -> int:
    """Report every mistake in these workflows or folders, or in all of the project's."""
    from wf.runs.context import Context
    from wf.runs.validation import validate_targets

    checked, diagnostics = validate_targets(Context(), targets)
    errors = sum(each.severity == "error" for each in diagnostics)
    ok = not (diagnostics if strict else errors)
    if as_json:
        print_json({"ok": ok, "diagnostics": [each.to_json() for each in diagnostics]})
        return 0 if ok else 1
    for diagnostic in diagnostics:
        say(diagnostic.render())
    counts = ((checked, "workflow"), (errors, "error"), (len(diagnostics) - errors, "warning"))
    show("Checked {}: {}, {}.".format(*(f"{count} {noun}{'' if count == 1 else 's'}" for count, noun in counts)))
    return 0 if ok else 1


@click.command("list")
@json_option
def list_command(as_json: bool) -> None:
    """List the workflows that can be run by name: the project's, your own, and the bundled ones."""
    from wf.language.discovery import list_workflows
    from wf.language.places import find_places
    from wf.records.wording import first_line

    found = list_workflows(find_places())
    if as_json:
        print_json({"workflows": [each._asdict() for each in found]})
    elif found:
        about = [first_line(f"broken: {each.error}" if each.error else each.description or "", 90) for each in found]
        show_table(
            ["WORKFLOW", "FROM", "DESCRIPTION"],
            [[each.name, each.scope, text] for each, text in zip(found, about, strict=True)],
        )
    else:
        show("No workflows. `wf init` writes one.")


@click.command()
@click.argument("name", default="workflow")
@json_option
def schema(name: str, as_json: bool) -> None:
    """Print the JSON Schema of a workflow, or of NAME: config, run, event, status and others."""
    from wf.language.json_schemas import config_schema, workflow_schema

    if name in ("workflow", "config"):
        print_json(workflow_schema() if name == "workflow" else config_schema())
        return
    from wf.records.json_schemas import record_schemas

    schemas = record_schemas()
    if name not in schemas:
        raise WfError("not_found", f"There is no schema {name!r}. There are: workflow, config, {', '.join(schemas)}.")
    print_json(schemas[name])


@click.command()
@click.option("--notify", is_flag=True, help="Also send a test to each notifier, and exit 1 if one fails.")
@json_option
def doctor(notify: bool, as_json: bool) -> int:
    """Say which providers, runtimes, sandbox and stores are ready, and how to fix the others.

    Exits 1 only if something that every run needs is missing. It calls no model, and so cannot tell a wrong key.
    """
    from wf.runs.checkup import check_everything
    from wf.runs.context import Context

    context = Context()
    checks = list(check_everything(context))
    if notify:
        from wf.runs.notifying.checking import try_notifiers

        checks += try_notifiers(context.places)
    ok = all(check.ready for check in checks if check.required)
    if as_json:
        print_json({"ok": ok, "checks": [check._asdict() for check in checks]})
        return 0 if ok else 1
    for group, members in groupby(checks, lambda check: check.group):
        show(click.style(group.capitalize(), bold=True))
        for check in members:
            state = click.style("ready    ", fg="green") if check.ready else click.style("not ready", fg="yellow")
            detail = f"\n{'':<26}".join(map(harmless, check.detail.split("\n")))
            show(f"  {harmless(check.name):<12} {state}  {detail}")
            if check.fix and not check.ready:
                show(f"  {'':<23} fix: {harmless(check.fix)}")
    return 0 if ok else 1
