"""Whether a failure is retried, and after how long. Pure but for the jitter."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from wf.engine.base.failures import NodeError
from wf.language.plan import Retry

BUSY_PROVIDER_RETRIES = 5
BUSY_PROVIDER_DELAY_MS = 45_000
OVERLOAD_DELAY_CAP_MS = 300_000


class Wait(NamedTuple):
    retry_class: str
    retry_attempt: int
    max_retries: int
    delay_ms: int

    def to_event(self, node_id: str) -> dict[str, Any]:
        return {"nodeId": node_id, **self._asdict()}


def next_retry(policy: Retry | None, error: NodeError, used: int, is_agent: bool) -> Wait | None:
    """`used` counts the retries already made."""
    if policy is None:
        return None
    limit, delay = policy.retries, policy.delay_ms * 2**used
    if error.kind in ("rate_limited", "overloaded"):
        limit = max(limit, BUSY_PROVIDER_RETRIES)
        growth = 2**used if error.kind == "overloaded" else 1
        # The jitter keeps a fan-out's agents from all coming back at the same moment.
        delay = min(BUSY_PROVIDER_DELAY_MS * growth, OVERLOAD_DELAY_CAP_MS) * (0.5 + os.urandom(1)[0] / 255)
    elif error.kind not in ("transient", "timeout"):
        optional = ("unknown", "exec_failed", "output_contract") if is_agent else ("unknown", "exec_failed")
        if not (policy.on_any_error and error.kind in optional):
            return None
    if used >= limit:
        return None
    asked = (error.provider_failure or {}).get("retryAfterMs")
    return Wait(error.kind, used + 1, limit, round(delay if asked is None else asked))
