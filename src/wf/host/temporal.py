"""The Temporal service, as its clients see it. A run is the workflow whose id is the run's, and only ids are sent."""

from __future__ import annotations

import os
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from wf.errors import RefusedError, WfError, missing_extra

if TYPE_CHECKING:
    from temporalio.client import Client
    from temporalio.service import TLSConfig

QUEUE, WORKFLOW, WAKE = "wf", "wf-run", "wake"
UNREACHABLE = "temporal_unreachable"
PATIENCE = timedelta(seconds=5)


async def connect() -> Client:
    """Raises WfError within seconds unless the namespace answers."""
    address = os.environ.get("WF_TEMPORAL_ADDRESS")
    if not address:
        raise RefusedError("missing_setting", "Set WF_TEMPORAL_ADDRESS to the Temporal service's HOST:PORT.")
    try:
        from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
        from temporalio.client import Client
        from temporalio.service import RPCError
    except ImportError as error:
        raise missing_extra("A cluster", "temporalio", "fsspec") from error
    namespace, api_key = os.environ.get("WF_TEMPORAL_NAMESPACE") or "default", os.environ.get("WF_TEMPORAL_API_KEY")
    try:
        client = await Client.connect(
            address, namespace=namespace, api_key=api_key or None, tls=_tls(), connect_timeout=PATIENCE
        )
        await client.workflow_service.describe_namespace(
            DescribeNamespaceRequest(namespace=namespace), timeout=PATIENCE
        )
    except (RuntimeError, ValueError, RPCError) as error:
        advice = "Check the service, and the WF_TEMPORAL_* settings"
        raise WfError(UNREACHABLE, f"Cannot use Temporal at {address}: {error}. {advice}.") from error
    return client


async def wake(client: Client, run_id: str) -> None:
    """Have a worker look at the run, after any that has it now. Asking twice is harmless."""
    from temporalio.service import RPCError

    try:
        await client.start_workflow(
            WORKFLOW, run_id, id=run_id, task_queue=QUEUE, start_signal=WAKE, rpc_timeout=PATIENCE
        )
    except RPCError as error:
        raise WfError(UNREACHABLE, f"Temporal did not take run {run_id[:8]}: {error}.") from error


def _tls() -> TLSConfig | bool | None:
    """None leaves it to the client, which uses TLS if there is an API key."""
    from temporalio.service import TLSConfig

    files = [_read(f"WF_TEMPORAL_TLS_{part}") for part in ("CA", "CERT", "KEY")]
    server_name = os.environ.get("WF_TEMPORAL_TLS_SERVER_NAME") or None
    if any(files) or server_name:
        return TLSConfig(files[0], server_name, files[1], files[2])
    switch = os.environ.get("WF_TEMPORAL_TLS", "").lower()
    if switch not in ("", "true", "false", "1", "0"):
        raise RefusedError("bad_setting", f"WF_TEMPORAL_TLS is `true` or `false`, not {switch!r}.")
    return switch in ("true", "1") if switch else None


def _read(variable: str) -> bytes | None:
    path = os.environ.get(variable)
    try:
        return Path(path).read_bytes() if path else None
    except OSError as error:
        raise RefusedError("bad_setting", f"{variable} names a file that cannot be read: {error.strerror}.") from error
