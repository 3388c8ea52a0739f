"""The routes of triggers. `POST /hooks/NAME` is the one route without a token: a signature stands in for it."""

import asyncio
from contextlib import suppress

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from wf.errors import RefusedError, WfError
from wf.records.trigger_documents import TriggersDocument
from wf.runs.triggers.listing import triggers_document
from wf.runs.triggers.webhooks import deliver
from wf.server.bodies import BODY_LIMIT
from wf.server.failures import status_of

BODY_SECONDS = 30
LINGER_SECONDS = 2

hook_router = APIRouter()
api_router = APIRouter(prefix="/api", generate_unique_id_function=lambda route: route.name)


@api_router.get("/triggers", response_model=TriggersDocument)
def list_triggers(request: Request) -> Response:
    """Each trigger of the base branch, with its next time, its last run and its last error."""
    return JSONResponse(triggers_document(request.app.state.context))


@hook_router.post("/hooks/{name:path}")
async def receive_delivery(request: Request, name: str) -> Response:
    starter = request.app.state.starter
    try:
        receipt = await run_in_threadpool(deliver, starter, name, request.headers, await _body(request))
    except WfError as error:
        message = starter.masker.mask(error.message).encode(errors="replace").decode()
        reply = _EarlyReply if error.code == "body_too_large" else JSONResponse
        return reply({"ok": False, "error": error.code, "message": message}, status_of(error))
    return JSONResponse({"ok": True, **receipt._asdict()}, 202 if receipt.result == "started" else 200)


async def _body(request: Request) -> bytes:
    too_large = RefusedError("body_too_large", f"The body is over the limit of {BODY_LIMIT >> 20} MiB.")
    if int(request.headers.get("content-length", 0)) > BODY_LIMIT:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > BODY_LIMIT:
                    raise too_large
    except (ClientDisconnect, TimeoutError):
        raise RefusedError("invalid_body", "The body was cut short.") from None
    return bytes(body)


class _EarlyReply(JSONResponse):
    """Sent at once. The connection stays for a moment, or a client that is still sending would see only a reset."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.headers["Connection"] = "close"
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(LINGER_SECONDS):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})
