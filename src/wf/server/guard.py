"""What every request has to pass. The server can start shell commands, so no route is left out."""

from __future__ import annotations

import hmac
import ipaddress
import re
import secrets
from collections.abc import Sequence
from typing import NamedTuple

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wf.errors import RefusedError
from wf.runs.answerers import CLIENT
from wf.server.failures import failure_reply
from wf.server.rendering import content_policy

HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Access(NamedTuple):
    token: str
    host_names: Sequence[str]

    def takes(self, offered: str) -> bool:
        return hmac.compare_digest(offered.encode(errors="replace"), self.token.encode())

    def answers_to(self, host_header: str) -> bool:
        """Any address, but only the names given: a stranger's name may have been pointed at this machine."""
        match = re.fullmatch(r"(?:\[([0-9a-f:.]+)\]|([^:]+))(?::[0-9]+)?", host_header.lower())
        name = (match[1] or match[2]) if match else ""
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return bool(name) and name in ("localhost", *map(str.lower, self.host_names))
        return True


def token_from(setting: str) -> str:
    """The token that WF_TOKEN sets, or a new one."""
    token = setting.strip()
    if not re.fullmatch("[!-~]*", token):
        raise RefusedError("invalid_token", "WF_TOKEN must be printable ASCII without spaces, to fit in a header.")
    return token or secrets.token_urlsafe(32)


class Guard:
    def __init__(self, app: ASGIApp, access: Access, takes_hooks: bool) -> None:
        self._app, self._access, self._takes_hooks = app, access, takes_hooks

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                headers.setdefault("Content-Security-Policy", content_policy())
            await send(message)

        request = Request(scope)
        CLIENT.set(request.client)
        try:
            self._admit(request)
            handler: ASGIApp = self._app
        except RefusedError as error:
            handler = failure_reply(request, error)
        await handler(scope, receive, send_with_headers)

    def _admit(self, request: Request) -> None:
        """Raises RefusedError, or lets the request through."""
        if self._takes_hooks and request.method == "POST" and request.scope["path"].startswith("/hooks/"):
            return  # Its route asks for a signature, which no page can forge, whatever name it calls us by.
        access, host = self._access, request.headers.get("host", "")
        if not access.answers_to(host):
            raise RefusedError("wrong_host", f"This server does not answer to {host!r}. --allow-host adds a name.")
        origin = request.headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host.lower()}", f"https://{host.lower()}"):
            raise RefusedError("wrong_origin", f"A page from {origin!r} may not call this server.")
        offered = _token_of(request)
        if not access.takes(offered):
            advice = "Open the link that `wf serve` printed, or send its token as `Authorization: Bearer`"
            raise RefusedError("unauthorized", f"The token is {'wrong' if offered else 'missing'}. {advice}.")


def _token_of(request: Request) -> str:
    """From the header, or from the link that signs a browser in. Never a cookie, which other ports would get too."""
    if request.method == "GET" and "token" in request.query_params and not request.scope["path"].startswith("/api/"):
        return request.query_params["token"].strip()
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""
