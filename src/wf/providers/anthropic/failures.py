"""Classes a failed request by its status, error type and error code."""

import ssl
from collections.abc import Iterator, Mapping

import httpx2
from anthropic import APIStatusError

from wf.language.plan import NOTHING, Json
from wf.providers.protocol import FailureClass, ProviderError
from wf.providers.statuses import class_of_status, end_of_spend_limit, is_spend_limit, retry_after_ms

_BY_TYPE: Mapping[str, FailureClass] = {
    "authentication_error": "auth",
    "permission_error": "auth",
    "billing_error": "quota_exhausted",
    "rate_limit_error": "rate_limited",
    "overloaded_error": "overloaded",
    "invalid_request_error": "misconfigured",
    "not_found_error": "misconfigured",
    "api_error": "transient",
    "timeout_error": "transient",
}


class ApiError(ProviderError):
    """An error that the server sent: with an HTTP `status`, or as an event in a stream that had begun."""

    def __init__(self, body: Json, status: int | None = None, headers: Mapping[str, str] = NOTHING) -> None:
        error = body.get("error") if isinstance(body, dict) else None
        if not isinstance(error, dict):
            error = {"message": body}
        kind = str(error.get("type") or "error")
        message = str(error.get("message") or "no detail given")[:1000]
        details = error["details"] if isinstance(error.get("details"), dict) else {}
        where = f"HTTP {status}" if status else "mid-stream"
        evidence = f"{where} {kind}: {message}"
        if request_id := headers.get("request-id"):
            evidence += f" (request {request_id})"
        super().__init__(_classify(status, kind, details, message), evidence, retry_after_ms(headers))
        if self.failure_class == "quota_exhausted":
            self.reset_at = end_of_spend_limit(message)
        side = details.get("max_side_length_pixels")
        self.max_image_side = side if isinstance(side, int) and side > 0 else None
        self.status = status
        self.model_unavailable = self.failure_class == "overloaded" or kind == "not_found_error"

    @classmethod
    def of(cls, error: APIStatusError) -> "ApiError":
        return cls(error.body, error.status_code, error.response.headers)


def connection_failure(error: Exception, host: str) -> ProviderError:
    causes = list(_causes(error))
    untrusted = any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes)
    detail = next((str(cause) for cause in reversed(causes) if str(cause)), type(error).__name__)
    what = f"cannot connect to {host}" if never_sent(error) else f"the connection to {host} broke"
    return ProviderError("misconfigured" if untrusted else "transient", f"{what}: {detail}")


def never_sent(error: Exception) -> bool:
    unsent = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.LocalProtocolError)
    return any(isinstance(cause, unsent) for cause in _causes(error))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _classify(status: int | None, kind: str, details: Mapping[str, Json], message: str) -> FailureClass:
    code = str(details.get("error_code"))
    # A spent limit shares its status with errors that waiting would cure.
    if kind == "billing_error" or code.endswith("spend_limit_reached") or is_spend_limit(message):
        return "quota_exhausted"
    if status is None or kind == "overloaded_error":
        return _BY_TYPE.get(kind, "transient")
    return class_of_status(status)
