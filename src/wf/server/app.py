"""Puts the routes, the guard and the replies to failures together."""

from __future__ import annotations

from importlib.metadata import version

from fastapi import FastAPI, Request, Security
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp

from wf.errors import WfError
from wf.runs.context import Context
from wf.runs.triggers.starting import Starter
from wf.server import api, compare, console, hooks, overview
from wf.server.bodies import invalid_request
from wf.server.failures import failure_reply
from wf.server.guard import Access, Guard
from wf.server.streams import Streams
from wf.server.view.library import Libraries


def create_app(context: Context, access: Access, streams: Streams, starter: Starter | None = None) -> ASGIApp:
    """With a `starter`, it takes webhooks."""
    # FastAPI's own pages for the schema load their scripts from the internet.
    app = FastAPI(
        title="wf", version=version("wf-runner"), openapi_url="/api/openapi.json", docs_url=None, redoc_url=None
    )
    app.state.context, app.state.streams, app.state.libraries = context, streams, Libraries(context)
    app.state.starter = starter
    if starter:
        app.include_router(hooks.hook_router, include_in_schema=False)
    # The guard checks the token. This only declares it in the schema.
    for router in (api.router, hooks.api_router):
        app.include_router(router, dependencies=[Security(HTTPBearer(auto_error=False))])
    app.include_router(compare.router, include_in_schema=False)
    app.include_router(console.router, include_in_schema=False)
    app.include_router(overview.router, include_in_schema=False)
    for kind in (WfError, OSError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _reply_to)
    return Guard(app, access, takes_hooks=starter is not None)


async def _reply_to(request: Request, error: Exception) -> Response:
    reply = failure_reply(request, _explained(request, error))
    if isinstance(error, HTTPException):
        reply.headers.update(error.headers or {})
    return reply


def _explained(request: Request, error: Exception) -> WfError:
    if isinstance(error, WfError):
        return error
    if isinstance(error, RequestValidationError):
        return invalid_request(error.errors())
    if isinstance(error, HTTPException) and error.status_code == 405:
        return WfError("wrong_method", f"{request.scope['path']} does not take {request.method}.")
    if isinstance(error, HTTPException) and error.status_code == 404:
        return WfError("not_found", f"There is nothing at {request.scope['path']}.")
    if isinstance(error, OSError):
        return WfError("system_error", f"The system refused: {error}")
    return WfError("internal_error", f"Internal error: {error!r}. The server's stderr has the details.")
