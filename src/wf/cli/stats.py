"""`wf stats`, as a table for people or as CSV for a spreadsheet."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from wf.cli.options import json_option
from wf.cli.printing import harmless, print_bytes, print_json, say, show, show_table
from wf.records import wording

Row = Mapping[str, Any]

GROUPINGS = ("workflow", "model", "node", "version", "day")
BAR_WIDTH = 10
FORMULA_STARTS = ("=", "+", "-", "@")


@click.command()
@click.argument("workflow", required=False)
@click.option("--since", metavar="PERIOD", help="Only runs begun within this time, such as 7d, or since this date.")
@click.option("--by", type=click.Choice(GROUPINGS), default="workflow", help="What a row is. [workflow]")
@click.option("--all", "everywhere", is_flag=True, help="Of every project, not only this one.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print the rows as CSV.")
def stats(workflow: str | None, since: str | None, by: str, everywhere: bool, as_json: bool, as_csv: bool) -> None:
    """Show what runs cost, how long they took and how often they worked. WORKFLOW is a name, as `wf runs` shows it."""
    from wf.runs.context import Context
    from wf.runs.stats import stats_document

    if as_csv and as_json:
        raise click.UsageError("--csv and --json cannot be combined.")
    document = stats_document(Context(), workflow, since, by, everywhere)
    if unreadable := [run_id[:8] for run_id in document["unreadable"]]:
        say(f"Left out, since they cannot be read: {wording.some_of(unreadable)}. `wf get RUN` says why.")
    if as_json:
        print_json(document)
    elif as_csv:
        print_bytes([_csv(document["rows"]).encode(errors="replace")])
    elif document["rows"]:
        _show(document["rows"], by)
    else:
        what = "calls to a model" if by == "model" else "runs"
        which = "".join((f" of {workflow}" if workflow else "", f" since {since}" if since else ""))
        show(harmless(f"No {what}{which}" + ("." if everywhere else " in this project. --all counts every project.")))


def _show(rows: Sequence[Row], by: str) -> None:
    most = {key: max(row[key] or 0 for row in rows) for key in ("estimated_cost_usd", "median_ms")}
    lines = [dict(_cells(row, most)) for row in rows]
    show_table(list(lines[0]), [list(line.values()) for line in lines])
    if len(rows) > 1 and (total := wording.summed_cost(rows)):
        show(f"Total: {total}")
    if by == "version" and any(row["success"] for row in rows):
        show("In brackets: 95% confidence intervals.")


def _cells(row: Row, most: Mapping[str, float]) -> Iterator[tuple[str, str]]:
    yield from ((key.upper(), row[key]) for key in GROUPINGS if key in row)
    yield "RUNS", f"{row['runs']:,}"
    if "version" in row:
        yield from (("SUCCESS", wording.rate(row["success"])), ("OUTCOME", wording.rate(row["outcome"])))
        yield "COST A RUN", wording.summed_cost([row], row["runs"])
    else:
        yield from (("COMPLETED", f"{row['completed']:,}"), ("FAILED", f"{row['failed']:,}"))
        yield "FLAKY", f"{row['flaky']:,}" if row.get("flaky") else ""
        yield "TOKENS", _tokens(row)
        yield "COST", _bar(row["estimated_cost_usd"], most["estimated_cost_usd"]) + wording.summed_cost([row])
    if row["median_ms"] is None:
        yield from (("MEDIAN", ""), ("P95", ""))
    else:
        yield "MEDIAN", _bar(row["median_ms"], most["median_ms"]) + wording.duration(row["median_ms"])
        yield "P95", wording.duration(row["p95_ms"])
    yield "AGAINST THE ONE BEFORE", row.get("verdict") or ""


def _tokens(row: Row) -> str:
    if not (row["tokens_in"] or row["tokens_out"]):
        return "unknown" if row["tokens_partial"] else ""
    counts = f"{wording.count(row['tokens_in'])} in, {wording.count(row['tokens_out'])} out"
    return f"at least {counts}" if row["tokens_partial"] else counts


def _bar(amount: float | None, most: float) -> str:
    if amount is None or not most:
        return ""
    block = "■" if sys.stdout.encoding.lower().startswith("utf") else "#"
    return (block * max(round(amount / most * BAR_WIDTH), amount > 0)).ljust(BAR_WIDTH + 1)


def _csv(rows: Sequence[Row]) -> str:
    import csv
    import io

    flat, text = [dict(_flattened(row)) for row in rows], io.StringIO()
    if flat:
        # Quotes keep a text in one cell where a spreadsheet splits at semicolons too.
        writer = csv.DictWriter(text, list(flat[0]), quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        writer.writerows(flat)
    return text.getvalue()


def _flattened(row: Row) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if key in ("success", "outcome"):
            yield from ((f"{key}_{part}", value and value[part]) for part in ("rate", "low", "high"))
        else:
            yield key, _as_text(value) if isinstance(value, str) and key not in ("day", "first_run_at") else value


def _as_text(text: str) -> str:
    """A spreadsheet would run a formula, and turn a name such as `1e5` or `007` into a number."""
    text = harmless(text)
    is_number = text[:1].isdigit() and not text.strip("0123456789.,eE+-/:% ")
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) or is_number else text
