"""`wf serve` and `wf triggers`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import click

from wf.cli.options import Number, json_option
from wf.cli.printing import harmless, print_json, say, show, show_table
from wf.errors import missing_extra

if TYPE_CHECKING:
    from wf.runs.context import Context
    from wf.runs.triggers.starting import Starter


@click.command()
@click.option("--host", metavar="ADDRESS", default="127.0.0.1", help="The address to listen on. [127.0.0.1]")
@click.option("--port", type=Number(0, 65535), default=3090, help="0 picks a free one. [3090]")
@click.option(
    "--allow-host", "names", multiple=True, metavar="NAME", help="A DNS name that it is reached by. May be repeated."
)
@click.option("--triggers", "with_triggers", is_flag=True, help="Also start runs from schedules, webhooks and polls.")
@click.option("--remote", is_flag=True, help="Have the cluster's workers run what the triggers start.")
def serve(host: str, port: int, names: Sequence[str], with_triggers: bool, remote: bool) -> None:
    """Serve the console and the HTTP API for this project, and wake runs whose timer is due.

    Prints the link that signs a browser in. The token is WF_TOKEN, or else a new one at each start.
    """
    if remote and not with_triggers:
        raise click.UsageError("--remote is for the runs that triggers start, so it needs --triggers.")
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise missing_extra("`wf serve`", "fastapi", "uvicorn")
    from wf.runs.context import Context
    from wf.server.guard import Access, token_from
    from wf.server.hosting import is_private, link_to, listen, serve_until_stopped

    # Runs inherit this environment, and their agents have no business with the token.
    token = token_from(os.environ.pop("WF_TOKEN", ""))
    context = Context()
    context.store  # noqa: B018  A database that cannot be opened should stop the start, not the first request.
    with listen(host, port) as listener:
        starter = _ready_triggers(context, remote) if with_triggers else None
        if not is_private(listener):
            say("Other machines can reach this address, and HTTP carries the token in the clear. Put TLS in front.")
        say(f"Serving {context.places.project}. Ctrl-C stops the server; its runs go on.")
        show(link_to(listener, token))
        serve_until_stopped(context, listener, Access(token, (host, *names)), starter)


def _ready_triggers(context: Context, remote: bool) -> Starter:
    from wf.runs.remote.submit import require_shared_database
    from wf.runs.triggers.starting import Starter

    if remote:
        require_shared_database()
    starter = Starter(context, remote)
    starter.refresh()
    catalog, branch = starter.catalog, starter.base.branch
    say(f"Triggers{f' on {branch}' if branch else ''}: {len(catalog.triggers)}. `wf triggers` lists them.")
    for name in (*catalog.broken, *(catalog.triggers[each].workflow for each in catalog.without_secret(starter.env))):
        say(f"warning: a trigger of {name} cannot start anything. `wf triggers` says why.")
    return starter


@click.command()
@json_option
def triggers(as_json: bool) -> None:
    """List this project's schedules, webhooks and polls, each with its next time, last run and last error.

    In git they come from the base branch's last commit.
    """
    from wf.runs.context import Context
    from wf.runs.triggers.listing import triggers_document

    document = triggers_document(Context())
    if as_json:
        print_json(document)
        return
    entries, branch = document["triggers"], document["branch"]
    if entries:
        show_table(("WORKFLOW", "TRIGGER", "WHEN", "NEXT", "LAST RUN", "STATUS"), list(map(_cells, entries)), 5)
    else:
        say(f"No workflow{f' that is committed on {branch}' if branch else ''} has an `on`.")
    for entry in (each for each in entries if each["error"]):
        name = " ".join(filter(None, (entry["workflow"], entry["kind"])))
        since = f" (since {_local(entry['error_at'])})" if entry["error_at"] else ""
        show(harmless(f"\n{name}{since}: {entry['error']}"))
    if document["error"]:
        show(harmless(f"\n{document['error']}"))
    if entries and not document["served"]:
        say("Nothing serves these now. `wf serve --triggers` does.")


def _cells(entry: dict[str, Any]) -> list[str]:
    run = entry["last_run"] or {"id": "", "status": ""}
    trigger = [entry["workflow"], entry["kind"] or "invalid", entry["when"] or ""]
    return [*trigger, _local(entry["next_at"]), run["id"][:8], run["status"]]


def _local(timestamp: str | None) -> str:
    from datetime import datetime

    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M %Z}" if timestamp else ""
