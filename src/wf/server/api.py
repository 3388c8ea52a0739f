"""The HTTP API. Each route names a run, calls one operation, and leaves the driving to a process of its own."""

# FastAPI takes a default body to mean that a request may have none.
# ruff: noqa: B008

import json
import mimetypes
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, BinaryIO

from fastapi import APIRouter, Depends, Header, Path, Query, Request
from starlette.responses import Response, StreamingResponse

from wf.engine.base.ownership import is_owned
from wf.host.files.artifacts import list_artifacts, resolve_artifact
from wf.language.discovery import list_workflows
from wf.records.documents import ErrorDocument, OutlookDocument, RunsDocument, SteerDocument
from wf.records.listing_documents import ListDocument
from wf.records.parts.terminal import RunStatus
from wf.records.stats_documents import StatsDocument
from wf.runs import start
from wf.runs.answers import Which, send_answer, send_signal
from wf.runs.cancel import cancel_run
from wf.runs.context import Context
from wf.runs.detach import detach
from wf.runs.discovered import compile_discovered
from wf.runs.documents import Document, run_row, runs_document
from wf.runs.fork import Forking, fork_once
from wf.runs.remote.submit import submit_run
from wf.runs.resume import Resumption, outlook_document, request_resume
from wf.runs.run_files import artifacts_folder
from wf.runs.searching import Wanted
from wf.runs.stats import Grouping, stats_document
from wf.runs.stepping_in import pause_run, steer_run
from wf.runs.workspaces import diff_of
from wf.server import bodies, documents
from wf.server.streams import Streams
from wf.server.view.files import PICTURES
from wf.store.rows import RunRow

RUN = "/workflows/runs/{run_id}"
LARGEST_NUMBER = 2**31 - 1
INERT = {"Content-Security-Policy": "sandbox; default-src 'none'"}

router = APIRouter(
    prefix="/api",
    route_class=bodies.JsonRoute,
    responses={"4XX": {"model": ErrorDocument, "description": "Refused, and nothing changed."}},
    generate_unique_id_function=lambda route: route.name,
)


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Here = Annotated[Context, Depends(_context)]


def _run(context: Here, run_id: Annotated[str, Path(description="A run id, a unique prefix, or `last`.")]) -> RunRow:
    return context.find(run_id)


Run = Annotated[RunRow, Depends(_run)]
Everywhere = Annotated[bool, Query(alias="all", description="Of every project, not only this one.")]
Key = Annotated[str | None, Header(description="A repeat with the same key gives the run that the first one made.")]
OfWorkflow = Annotated[str | None, Query(description="Only runs of the workflow with this name.")]
Since = Annotated[str | None, Query(description="Only runs begun within this time, such as `7d`, or since this date.")]


def _json(document: Document) -> Response:
    """Stored records need no second validation, which would cost more than reading them."""
    return Response(json.dumps(document, separators=(",", ":")), media_type="application/json")


def _accepted(row: RunRow) -> Response:
    return _json({"ok": True, "run": run_row(row)})


def _continued(context: Context, row: RunRow) -> Response:
    detach(context, context.store.runs.get(row.root_id))
    return _accepted(context.store.runs.get(row.id))


def _started(context: Context, row: RunRow) -> Response:
    """With a key, the run may be under way or over already."""
    needs_a_process = row.status in ("pending", "running") and not is_owned(row)
    return _continued(context, row) if needs_a_process else _accepted(row)


def _answer(context: Context, row: RunRow, body: bodies.ToPause, choices: Sequence[str], text: str) -> Response:
    send_answer(context, row, Which(body.node, body.occurrence), choices, text, "http", body.keep)
    return _continued(context, row)


def _gives(media_type: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}


@router.get("/workflows", response_model=ListDocument)
def list_discovered_workflows(context: Here) -> Response:
    """The workflows that can be started: the project's, the user's, and the bundled ones."""
    return _json({"workflows": [each._asdict() for each in list_workflows(context.places)]})


@router.post("/workflows/{name:path}/run", response_model=documents.Accepted)
def start_run(context: Here, name: str, body: bodies.Start = bodies.Start(), idempotency_key: Key = None) -> Response:
    """Start the workflow with exactly this name. The run outlives the server."""
    request = start.Request(**body.model_dump(exclude={"remote"}), key=idempotency_key)
    compiled = compile_discovered(context, name, request)
    return _started(context, (submit_run if body.remote else start.start_run)(context, compiled, request))


@router.get("/workflows/runs", response_model=RunsDocument)
def list_runs(
    context: Here,
    status: Annotated[list[RunStatus] | None, Query(description="May be repeated.")] = None,
    limit: Annotated[int, Query(ge=0, le=LARGEST_NUMBER)] = 20,
    everywhere: Everywhere = False,
    workflow: OfWorkflow = None,
    since: Since = None,
    search: Annotated[str | None, Query(description="Text in the message or the inputs, in any case.")] = None,
) -> Response:
    """Top-level runs, newest first."""
    return _json(runs_document(context, status or (), limit, everywhere, Wanted(workflow, since, search)))


@router.get("/stats", response_model=StatsDocument)
def get_stats(
    context: Here,
    workflow: OfWorkflow = None,
    since: Since = None,
    by: Grouping = "workflow",
    everywhere: Everywhere = False,
) -> Response:
    """What runs cost, how long they took and how often they worked."""
    return _json(stats_document(context, workflow, since, by, everywhere))


@router.get(RUN, response_model=documents.RunWithEvents)
def get_run(context: Here, row: Run) -> Response:
    """The run and its events."""
    return _json(documents.run_with_events(context, row))


@router.get(f"{RUN}/stream", **_gives("text/event-stream"))
def stream_events(
    request: Request,
    row: Run,
    after: Annotated[int, Query(ge=0, le=LARGEST_NUMBER, description="The last `event_order` to leave out.")] = 0,
    last_event_id: Annotated[int | None, Header(ge=0, le=LARGEST_NUMBER, description="Wins over `after`.")] = None,
) -> Response:
    """Every event, provider events included, until the run ends. 204 if it has ended and nothing is left to send."""
    streams: Streams = request.app.state.streams
    after = after if last_event_id is None else last_event_id
    if streams.is_over(row.id, after):
        return Response(status_code=204)
    frames = streams.follow(row.id, after)
    return StreamingResponse(frames, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


@router.post(f"{RUN}/approve", response_model=documents.Accepted)
def approve(context: Here, row: Run, body: bodies.Approval = bodies.Approval()) -> Response:
    """Pass a gate, and continue the run."""
    return _answer(context, row, body, ["approve"], body.comment)


@router.post(f"{RUN}/reject", response_model=documents.Accepted)
def reject(context: Here, row: Run, body: bodies.Rejection = bodies.Rejection()) -> Response:
    """Turn a gate down. A plain gate then cancels its run."""
    return _answer(context, row, body, ["reject"], body.reason)


@router.post(f"{RUN}/answer", response_model=documents.Accepted)
def answer(context: Here, row: Run, body: bodies.Answer) -> Response:
    """Answer a question, and continue the run."""
    return _answer(context, row, body, [body.choose] if isinstance(body.choose, str) else body.choose, body.text)


@router.post(f"{RUN}/signal", response_model=documents.Accepted)
def signal(context: Here, row: Run, body: bodies.Signal) -> Response:
    """Deliver an event to every node that waits for it, and continue the run."""
    payload = body.model_dump(include={"payload"}, exclude_unset=True)
    send_signal(context, row, Which(body.node, body.occurrence), body.event, payload, "http", body.keep)
    return _continued(context, row)


@router.post(f"{RUN}/resume", response_model=documents.Accepted | OutlookDocument)
def resume(context: Here, row: Run, body: bodies.Resume = bodies.Resume()) -> Response:
    """Continue a failed, paused or abandoned run; with `from` or `reload`, a completed one too."""
    asked = Resumption(**body.model_dump(exclude={"dry_run"}))
    if body.dry_run:
        return _json(outlook_document(context, row, asked))
    request_resume(context, row, asked)
    return _accepted(detach(context, row))


@router.post(f"{RUN}/fork", response_model=documents.Accepted)
def fork(context: Here, row: Run, body: bodies.Fork, idempotency_key: Key = None) -> Response:
    """Start a new run, in a new worktree, with this one's results up to a node. The reply has the new run."""
    return _started(context, fork_once(context, row, Forking(**body.model_dump(), key=idempotency_key)))


@router.get(f"{RUN}/diff", **_gives("text/plain"))
def get_diff(
    context: Here, row: Run, node: Annotated[str | None, Query(description="Only what this node changed.")] = None
) -> Response:
    """The run's changes, as a patch for `git apply`."""
    return Response(diff_of(context, row, node), headers=INERT, media_type="text/plain")


@router.post(f"{RUN}/pause", response_model=documents.Accepted)
def pause(context: Here, row: Run, body: bodies.Pause = bodies.Pause()) -> Response:
    """Start nothing new until the run is resumed. With `now`, it replies once the run's work has stopped."""
    return _accepted(pause_run(context, row, body.now))


@router.post(f"{RUN}/steer", response_model=SteerDocument)
def steer(context: Here, row: Run, body: bodies.Steer) -> Response:
    """Give an agent a message, which it sees in its next request."""
    return _json(steer_run(context, row, body.text, body.node).to_document())


@router.post(f"{RUN}/cancel", response_model=documents.Accepted)
def cancel(context: Here, row: Run, body: bodies.Cancel = bodies.Cancel()) -> Response:
    """Stop a run for good. Replies once its processes have stopped."""
    return _accepted(cancel_run(context, row, body.reason))


@router.get("/runs/{run_id}/artifacts", response_model=documents.Artifacts)
def list_run_artifacts(context: Here, row: Run) -> Response:
    """The files in the run's `$ARTIFACTS_DIR`."""
    return _json({"files": list_artifacts(artifacts_folder(context, row))})


@router.get("/artifacts/{run_id}/{path:path}", **_gives("text/plain"))
def get_artifact(context: Here, row: Run, path: str) -> Response:
    """One file, byte for byte. A path or a link that leaves the folder is refused."""
    file = open(resolve_artifact(artifacts_folder(context, row), path), "rb")  # noqa: SIM115
    media_type = mimetypes.guess_type(f"/{path}")[0]
    return StreamingResponse(_chunks(file), 200, INERT, media_type if media_type in PICTURES else "text/plain")


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    """With no length promised: a live run may still be writing the file."""
    with file:
        yield from iter(lambda: file.read(1 << 20), b"")
