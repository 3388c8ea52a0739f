"""What an HTTP status from a model's service means, for back ends that pass it on."""

from wf.providers.protocol import FailureClass

_CLASSES: dict[int, FailureClass] = {
    401: "auth",
    402: "quota_exhausted",
    403: "auth",
    408: "transient",
    409: "transient",
    429: "rate_limited",
    503: "overloaded",
    529: "overloaded",
}


def class_of_status(status: int) -> FailureClass:
    if status in _CLASSES:
        return _CLASSES[status]
    if 400 <= status < 500:
        return "misconfigured"
    return "transient" if 500 <= status < 600 else "unknown"
