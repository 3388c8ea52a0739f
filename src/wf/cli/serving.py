"""`wf serve`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from importlib.util import find_spec

import click

from wf.cli.printing import say, show
from wf.errors import missing_extra


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=3090, show_default=True, help="0 picks a free one.")
@click.option(
    "--allow-host", "names", multiple=True, metavar="NAME", help="A DNS name that it is reached by. May be repeated."
)
def serve(host: str, port: int, names: Sequence[str]) -> None:
    """Serve the console and the HTTP API for this project, and wake runs whose timer is due.

    Prints the link that signs a browser in. The token is WF_TOKEN, or else a new one at each start.
    """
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
        if not is_private(listener):
            say("Other machines can reach this address, and HTTP carries the token in the clear. Put TLS in front.")
        say(f"Serving {context.places.project}. Ctrl-C stops the server; its runs go on.")
        show(link_to(listener, token))
        serve_until_stopped(context, listener, Access(token, (host, *names), listener.getsockname()[1]))
