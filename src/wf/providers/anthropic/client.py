"""The SDK client for one call, configured from the call's environment rather than the runner's."""

from collections.abc import Mapping

import httpx2
from anthropic import AsyncAnthropic, DefaultAsyncHttpxClient

from wf.providers.protocol import ProviderError

_DEFAULT_BASE_URL = "https://api.anthropic.com"
# How long silence may last is the node's `idle_timeout`; the SDK's own read timeouts would cut a longer one short.
_TIMEOUT = httpx2.Timeout(None, connect=15)
# Loading certificates costs more than the rest of a call. Connections belong to one event loop, so only this is shared.
_TLS = httpx2.create_ssl_context()


def open_client(env: Mapping[str, str]) -> AsyncAnthropic:
    key, base_url = _key(env), _base_url(env)
    return AsyncAnthropic(
        api_key=key,
        base_url=base_url,
        max_retries=0,
        timeout=_TIMEOUT,
        http_client=DefaultAsyncHttpxClient(verify=_TLS),
    )


def _key(env: Mapping[str, str]) -> str:
    # The SDK sends either one as a bearer token.
    for variable in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        if key := env.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise ProviderError("auth", f"{variable} holds a character that no key has")
            return key
    raise ProviderError("auth", "ANTHROPIC_API_KEY is not set")


def _base_url(env: Mapping[str, str]) -> httpx2.URL:
    try:
        url = httpx2.URL(env.get("ANTHROPIC_BASE_URL", "").strip() or _DEFAULT_BASE_URL)
    except httpx2.InvalidURL as error:
        raise ProviderError("misconfigured", f"ANTHROPIC_BASE_URL is not a URL: {error}") from error
    if url.scheme not in ("http", "https") or not url.host:
        raise ProviderError("misconfigured", "ANTHROPIC_BASE_URL must start with http:// or https:// and name a host")
    return url
