"""A failure as a reply: an error document for programs, a page for browsers."""

from __future__ import annotations

from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, JSONResponse, Response

from wf.errors import RefusedError, WfError
from wf.server.rendering import render
from wf.store.database import StoreError

STATUS_OF_CODE = {
    "ambiguous_run": 400,
    "not_running": 400,
    "unauthorized": 401,
    "wrong_host": 403,
    "wrong_origin": 403,
    "outside_artifacts": 403,
    "not_found": 404,
    "no_output": 404,
    "wrong_method": 405,
    "nothing_pending": 409,
    "stale_answer": 409,
    "agent_refused": 403,
    "no_agent": 409,
    "too_late": 409,
    "run_is_live": 409,
    "files_changed": 409,
    "upgrade_required": 409,
    "output_lost": 410,
    "body_too_large": 413,
    "not_json": 415,
}


def status_of(error: WfError) -> int:
    if error.code in STATUS_OF_CODE:
        return STATUS_OF_CODE[error.code]
    return 400 if isinstance(error, RefusedError) else 503 if isinstance(error, StoreError) else 500


def failure_reply(request: HTTPConnection, error: WfError) -> Response:
    status = status_of(error)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    message = error.message.encode(errors="replace").decode()
    # The sign-in page is how a browser opens any address, an artifact's too.
    signs_in = status == 401 and "text/html" in request.headers.get("accept", "")
    if request.scope["path"].startswith("/api/") and not signs_in:
        return JSONResponse({"ok": False, "error": error.code, "message": message}, status, headers)
    return HTMLResponse(render("failure.html", status=status, message=message), status, headers)
