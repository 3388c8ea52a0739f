"""What the status and headers from a model's service mean."""

import math
import re
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from wf.providers.protocol import FailureClass

GO_ON = "The last request to the model failed. Go on with the task. If your reply was cut off, give all of it again."
"""For an agent whose turn a failed request has ended."""

_CLASSES: dict[int, FailureClass] = {
    401: "auth",
    402: "quota_exhausted",
    403: "auth",
    408: "transient",
    409: "transient",
    429: "rate_limited",
    499: "transient",
    501: "misconfigured",
    503: "overloaded",
    529: "overloaded",
}
_SPENT = re.compile(r"You have reached your specified (\w+ )?API usage limits|Your credit balance is too low")
_RESET = re.compile(r"regain access on (\d{4}-\d\d-\d\d) at (\d\d:\d\d) UTC")


def class_of_status(status: int) -> FailureClass:
    if status in _CLASSES:
        return _CLASSES[status]
    if 400 <= status < 500:
        return "misconfigured"
    return "transient" if 500 <= status < 600 else "unknown"


def is_spend_limit(message: str) -> bool:
    """Anthropic's API reports one as a bad request, so only the wording tells."""
    return bool(_SPENT.search(message))


def end_of_spend_limit(message: str) -> str | None:
    return f"{reset[1]}T{reset[2]}:00.000Z" if (reset := _RESET.search(message)) else None


def reset_at(epoch_seconds: float | None) -> str | None:
    return datetime.fromtimestamp(epoch_seconds, UTC).isoformat(timespec="milliseconds") if epoch_seconds else None


def retry_after_ms(headers: Mapping[str, str]) -> int | None:
    value = headers.get("retry-after", "")
    readers: tuple[Callable[[], float], ...] = (
        lambda: float(headers.get("retry-after-ms", "")),
        lambda: float(value) * 1000,
        lambda: (parsedate_to_datetime(value).timestamp() - time.time()) * 1000,
    )
    for read in readers:
        try:
            return max(0, math.ceil(read()))
        except (ValueError, OverflowError):
            continue
    return None
