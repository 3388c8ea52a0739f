"""Whether a failure is retried, and after how long. Pure but for the jitter."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from wf.engine.base.failures import NodeError
from wf.language.config_types import QuotaPolicy
from wf.language.plan import Retry

BUSY_PROVIDER_RETRIES = 5
BUSY_PROVIDER_DELAY_MS = 45_000
OVERLOAD_DELAY_CAP_MS = 300_000
REPEATS = {"transient": 5, "rate_limited": 9, "overloaded": 9}
"""By failure class: how often in a row a model request is repeated, unless the node has a `retry`."""
REPEATS_BEFORE_FALLBACK = 2
FIRST_REPEAT_MS, LONGEST_REPEAT_MS = 1000, 60_000


class Wait(NamedTuple):
    retry_class: str
    retry_attempt: int
    max_retries: int
    delay_ms: int

    def to_event(self, node_id: str) -> dict[str, Any]:
        return {"nodeId": node_id, **self._asdict()}


def next_retry(policy: Retry | None, error: NodeError, used: int, is_agent: bool) -> Wait | None:
    """`used` counts the retries already made."""
    if policy is None or error.is_final:
        return None
    limit, delay = policy.retries, policy.delay_ms * 2**used
    if error.kind in ("rate_limited", "overloaded"):
        limit = max(limit, BUSY_PROVIDER_RETRIES)
        growth = 2**used if error.kind == "overloaded" else 1
        delay = min(BUSY_PROVIDER_DELAY_MS * growth, OVERLOAD_DELAY_CAP_MS) * _jitter()
    elif error.kind not in ("transient", "timeout"):
        optional = ("unknown", "exec_failed", "output_contract") if is_agent else ("unknown", "exec_failed")
        if not (policy.on_any_error and error.kind in optional):
            return None
    if used >= limit:
        return None
    asked = (error.provider_failure or {}).get("retryAfterMs")
    return Wait(error.kind, used + 1, limit, round(delay if asked is None else asked))


def next_repeat(
    policy: Retry | None, failure_class: str, asked_ms: float | None, in_a_row: int, has_fallback: bool
) -> Wait | None:
    """Whether one refused model request is repeated. `in_a_row` counts the repeats since the last answer."""
    if failure_class not in REPEATS:
        return None
    limit = REPEATS[failure_class]
    if policy is not None:
        limit = policy.retries if failure_class == "transient" else max(policy.retries, BUSY_PROVIDER_RETRIES)
    if has_fallback and failure_class == "overloaded":
        limit = min(limit, REPEATS_BEFORE_FALLBACK)
    is_away_for_long = failure_class != "transient" and (asked_ms or 0) > LONGEST_REPEAT_MS
    if in_a_row >= limit or (has_fallback and is_away_for_long):
        return None
    first = policy.delay_ms if policy else FIRST_REPEAT_MS
    delay = min(first * 2**in_a_row, max(first, LONGEST_REPEAT_MS)) * _jitter()
    return Wait(failure_class, in_a_row + 1, limit, round(delay if asked_ms is None else asked_ms))


def end_of_quota_wait(
    policy: QuotaPolicy, dialect: str, reset_at: float | None, now: float, earlier: Sequence[float]
) -> float | None:
    """When an agent whose quota is spent goes on, or None if it fails. `earlier` has when its other waits began."""
    is_on = dialect == "wf" if policy.auto_resume is None else policy.auto_resume
    most = policy.max_attempts or (5 if dialect == "wf" else 1)
    if reset_at is None and policy.fallback_delay_ms is not None:
        reset_at = now + policy.fallback_delay_ms / 1000
    if not is_on or reset_at is None or len(earlier) >= most:
        return None
    return max(reset_at, now + 1) if reset_at - min(earlier, default=now) <= policy.deadline_ms / 1000 else None


def _jitter() -> float:
    """It keeps a fan-out's agents from all coming back at the same moment."""
    return 0.5 + os.urandom(1)[0] / 255
