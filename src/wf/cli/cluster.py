"""`wf worker`."""

from __future__ import annotations

import click

from wf.cli.options import Duration, Number

SHORTEST_HEARTBEAT_TIMEOUT = 5


@click.command()
@click.option("--slots", type=Number(1, 1000), default=4, help="Runs to drive at once. [4]")
@click.option(
    "--heartbeat-timeout",
    type=Duration(),
    default="60s",
    help="How long a worker may be silent before its runs are offered to another. [60s]",
)
def worker(slots: int, heartbeat_timeout: float) -> None:
    """Drive the runs that `wf run --remote` starts, until stopped.

    Needs WF_DATABASE_URL, WF_TEMPORAL_ADDRESS and WF_ARTIFACTS_URL.
    """
    if heartbeat_timeout < SHORTEST_HEARTBEAT_TIMEOUT:
        raise click.UsageError(f"--heartbeat-timeout must be at least {SHORTEST_HEARTBEAT_TIMEOUT}s.")
    import asyncio
    import logging

    from wf.host import temporal
    from wf.host.files.blobs import Blobs
    from wf.runs.context import Context
    from wf.runs.remote.submit import require_shared_database

    require_shared_database()
    context, blobs = Context(), Blobs()
    context.store.runs.count(None, ["pending"])
    blobs.check()
    client = asyncio.run(temporal.connect())
    from wf.cluster.worker import work

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("wf").setLevel(logging.INFO)
    asyncio.run(work(context, client, blobs, slots, heartbeat_timeout))
