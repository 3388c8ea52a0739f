"""Asks Temporal to drive runs. A sweep repeats any request that was stored but never reached Temporal."""

from __future__ import annotations

import asyncio
import logging
import time

from temporalio.client import Client

from wf.engine.base.ownership import is_responsive
from wf.errors import WfError
from wf.host import temporal
from wf.store.rows import RunRow
from wf.store.store import Store

SWEEP_SECONDS = 2.0
MEMORY_SECONDS = 60.0
log = logging.getLogger(__name__)


class Waker:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._woken_at: dict[tuple[str, int], float] = {}

    async def place(self, run_id: str) -> None:
        """Returns once Temporal has the run, however long Temporal is away."""
        while not await self._try(run_id):
            await asyncio.sleep(1)

    async def remind(self, row: RunRow) -> None:
        """Wake a run that has mail and no owner to read it.

        One wake lasts until the next claim, so 10,000 children that end do not send their parent 10,000 signals.
        """
        key = (row.id, row.epoch)
        if row.is_remote and key not in self._woken_at and not is_responsive(row) and await self._try(row.id):
            self._woken_at[key] = time.monotonic()

    async def sweep_for_ever(self, store: Store) -> None:
        while True:
            horizon = time.monotonic() - MEMORY_SECONDS
            self._woken_at = {key: moment for key, moment in self._woken_at.copy().items() if moment > horizon}
            try:
                for row in await asyncio.to_thread(_runs_to_wake, store):
                    await self.remind(row)
            except WfError as error:
                log.warning(error.message)
            await asyncio.sleep(SWEEP_SECONDS)

    async def _try(self, run_id: str) -> bool:
        try:
            await temporal.wake(self._client, run_id)
        except WfError as error:
            log.warning(error.message)
            return False
        return True


def _runs_to_wake(store: Store) -> list[RunRow]:
    rows = store.runs.newest(None, ["pending"])
    for run_id in store.inbox.addressees():
        try:
            rows.append(store.runs.get(store.runs.get(run_id).host_id))
        except WfError as error:
            if error.code not in ("not_found", "upgrade_required"):
                raise
    return rows
