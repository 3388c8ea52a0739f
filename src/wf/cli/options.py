"""Arguments and options that several commands share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from wf.errors import RefusedError, WfError

if TYPE_CHECKING:
    from wf.runs.context import Context
    from wf.store.rows import RunRow


def complete_run(ctx: click.Context, param: click.Parameter, start: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    from wf.runs.context import Context

    try:
        context = Context()
        rows = context.newest(limit=50)
    except WfError:
        return []
    items = [CompletionItem(row.id[:8], help=f"{row.document['workflow_name']}, {row.status}") for row in rows]
    return [item for item in (CompletionItem("last"), *items) if item.value.startswith(start)]


def complete_target(ctx: click.Context, param: click.Parameter, start: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    from wf.language.discovery import list_workflows
    from wf.language.places import find_places

    try:
        found = [each for each in list_workflows(find_places()) if each.name.startswith(start)]
    except WfError:
        found = []
    names = [CompletionItem(each.name, help=(each.description or "").partition("\n")[0]) for each in found]
    return names or [CompletionItem(start, type="file")]


class Duration(click.ParamType):  # type: ignore[type-arg]
    """In seconds. A bare number is seconds too."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        from wf.language.durations import parse_duration

        text = str(value).strip()
        try:
            return parse_duration(f"{text}s" if text[-1:].isdigit() else text) / 1000
        except ValueError:
            self.fail(f"{value!r} is not a duration such as 90s, 5m, 2h or 3d", param, ctx)


class Number(click.ParamType):  # type: ignore[type-arg]
    """A whole number. Its bounds show only in the error, where click's own range would clutter the help."""

    name = "n"

    def __init__(self, least: int, most: int | None = None) -> None:
        self._range = click.IntRange(least, most)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        return int(self._range.convert(value, param, ctx))


def parsed_data(text: str | None, key: str) -> dict[str, Any]:
    """`{key: value}` for a `--data` option; empty if it was not given, since null is a value."""
    from wf.language.values import parse_json

    try:
        return {} if text is None else {key: parse_json(text)}
    except ValueError as error:
        raise RefusedError("invalid_data", f"--data is not JSON: {error}.") from error


def find_or_refuse(context: Context, reference: str) -> RunRow:
    """For the commands whose exit code 1 means that the run failed."""
    try:
        return context.find(reference)
    except WfError as error:
        if error.code in ("not_found", "ambiguous_run", "upgrade_required"):
            error.exit_code = RefusedError.exit_code
        raise


run_argument = click.argument("reference", metavar="RUN", shell_complete=complete_run)
optional_run_argument = click.argument("reference", metavar="[RUN]", required=False, shell_complete=complete_run)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
detach_option = click.option("--detach", is_flag=True, help="Go on in the background, and return at once.")
stay_option = click.option(
    "--stay", type=Duration(), help="Wait here for a timer that is due within this time. [10m; no limit with --detach]"
)


keep_option = click.option("--keep", is_flag=True, help="Keep all results, although the work was edited by hand.")
