"""The console's pages. They only read: their forms call the API."""

import os
import re
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response, StreamingResponse

from wf.errors import RefusedError
from wf.host.secrets import Masker
from wf.records.labels import Labels
from wf.records.parts.terminal import RunStatus
from wf.runs.context import Context
from wf.runs.discovered import compile_discovered
from wf.runs.node_names import label_of
from wf.runs.outputs import read_output
from wf.runs.resume import Resumption, hand_edits_of
from wf.runs.review import open_questions
from wf.runs.searching import Wanted
from wf.runs.start import Request as StartRequest
from wf.server.api import INERT, Here, Run
from wf.server.export import run_page
from wf.server.rendering import NO_SECRETS, render
from wf.server.view.files import files_of, files_of_node
from wf.server.view.library import Libraries, Library
from wf.server.view.offers import offer_of
from wf.server.view.run_list import listed_runs, queues_of, workflow_choices
from wf.server.view.run_view import Choice, RunView, version_of
from wf.server.view.start_form import fields_of
from wf.server.view.workflow_list import offered_workflows
from wf.store.rows import ENDED, RunRow

RUNS_A_PAGE = 30
MOST_RUNS_LISTED = 3000

router = APIRouter()
Refresh = Annotated[str | None, Header(alias="wf-refresh")]
"""Sent by an open page that wants its changing part again, with the version that it has."""
Keys = Annotated[list[str] | None, Query()]


def page(
    context: Context, template: str, masker: Masker = NO_SECRETS, refresh: str | None = None, **values: Any
) -> Response:
    project = os.path.basename(context.places.project)
    return HTMLResponse(render(template, masker, refresh is not None, project=project, **values))


def library_of(request: Request, row: RunRow) -> Library:
    libraries: Libraries = request.app.state.libraries
    return libraries.of(row)


@router.get("/")
def runs(
    context: Here,
    status: RunStatus | None = None,
    search: str = "",
    workflow: str = "",
    since: str = "",
    until: str = "",
    limit: Annotated[int, Query(ge=1, le=MOST_RUNS_LISTED)] = RUNS_A_PAGE,
    refresh: Refresh = None,
) -> Response:
    filters = {"search": search.strip(), "workflow": workflow, "since": since, "until": until}
    wanted = Wanted(workflow or None, since or None, search.strip() or None, until or None)
    rows = listed_runs(context, status, wanted, limit + 1)
    names = (
        []
        if refresh is not None
        else workflow_choices(context, [workflow, *(row.document["workflow_name"] for row in rows)])
    )
    listed = {
        "rows": rows[:limit],
        "status": status,
        "filters": {name: value for name, value in filters.items() if value},
        "workflows": names,
        "more": min(limit * 2, MOST_RUNS_LISTED) if len(rows) > limit < MOST_RUNS_LISTED else None,
        "asking": open_questions(context),
        "queued": {row.root_id: name for name, queue in queues_of(context).items() for row in queue},
    }
    return page(context, "runs.html", NO_SECRETS, refresh, label_of=partial(label_of, context), **listed)


@router.get("/runs/{run_id}")
def run(
    request: Request,
    context: Here,
    run_id: str,
    row: Run,
    view: Literal["graph", "timeline", "files"] = "graph",
    node: str | None = None,
    open: Keys = None,
    shut: Keys = None,
    seen: Annotated[str, Header(alias="wf-seen")] = "",
    refresh: Refresh = None,
) -> Response:
    if run_id != row.id:  # `last` would turn into another run under its reader's eyes.
        return RedirectResponse(f"/runs/{row.id}?{request.url.query}".removesuffix("?"), 303)
    if row.status in ENDED and refresh == version_of(context, row, context.store.log.length(row.id)):
        return Response(status_code=204)
    library = library_of(request, row)
    with library.lock:
        shown = RunView(library, row, Choice(view, node, set(open or ()), set(shut or ()), seen.split()))
        return page(context, "run.html", library.masker, refresh, view=shown)


@router.get("/runs/{run_id}/files")
def files(request: Request, context: Here, row: Run, node: str | None = None) -> Response:
    """Apart from the run's page, which is fetched far more often than a diff is worth making."""
    found = files_of(context, row) if node is None else files_of_node(context, row, node)
    masker = library_of(request, row).masker_for(found)
    return page(context, "files.html", masker, files=found, of_node=node)


@router.get("/runs/{run_id}/outlook")
def outlook(
    request: Request,
    context: Here,
    row: Run,
    start: Annotated[str | None, Query(alias="from")] = None,
    reload: bool = False,
    rewind: bool = False,
    provider: str = "",
    model: str = "",
) -> Response:
    """The dialog that says what a resume on these terms would run."""
    asked = Resumption(start, reload, rewind, provider=provider.strip() or None, model=model.strip() or None)
    return page(
        context, "outlook.html", library_of(request, row).masker_of(row), row=row, offer=offer_of(context, row, asked)
    )


@router.get("/runs/{run_id}/edits")
def edits(request: Request, context: Here, row: Run) -> Response:
    """The dialog with the two ways on from `files_changed`."""
    root = context.store.runs.get(row.root_id)
    found = hand_edits_of(context, root)
    if found is None:
        raise RefusedError("not_found", "The files are as the run left them again. Try once more.")
    nodes = list(map(Labels(context.store.log.read(root.id, provider_events=False)).of, found.nodes))
    starts = list(dict.fromkeys(re.split(r"[.\[]", name)[0] for name in nodes))
    shown: dict[str, Any] = {"row": root, "files": found.files, "nodes": nodes, "starts": starts}
    return page(context, "edits.html", library_of(request, root).masker_of(root), **shown)


@router.get("/runs/{run_id}/output")
def output(context: Here, row: Run, node: str | None = None) -> Response:
    found = read_output(context, row, node)
    if found.size is not None:
        found.whole_file()  # Once the reply has begun, it is too late to say that the file is lost.
    return StreamingResponse(found.chunks(), 200, INERT, "text/plain")


@router.get("/runs/{run_id}/export")
def export(context: Here, row: Run) -> Response:
    attachment = {"Content-Disposition": f'attachment; filename="run-{row.id[:8]}.html"'}
    return HTMLResponse(run_page(context, row), headers=attachment)


@router.get("/workflows")
def workflows(context: Here) -> Response:
    return page(context, "workflows.html", workflows=offered_workflows(context))


@router.get("/workflows/{name:path}")
def start_form(context: Here, name: str) -> Response:
    plan = compile_discovered(context, name, StartRequest()).require()
    return page(context, "start.html", name=name, plan=plan, fields=fields_of(plan))
