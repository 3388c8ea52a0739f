"""The pages for trying another way: the form that forks a run, and two runs side by side."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from starlette.responses import RedirectResponse, Response

from wf.runs.context import Context
from wf.runs.edits import edited_files
from wf.runs.searching import Wanted, newest_runs
from wf.server.api import Here, Run
from wf.server.console import Refresh, library_of, page
from wf.server.view.comparison import side_of
from wf.server.view.library import status_of
from wf.server.view.run_view import version_of
from wf.store.rows import RunRow

MOST_OFFERED = 50

router = APIRouter()


@router.get("/runs/{run_id}/fork")
def fork_form(request: Request, context: Here, row: Run, node: Annotated[str, Query(alias="from")] = "") -> Response:
    library = library_of(request, row)
    with library.lock:
        launch, plan = library.terms(row)
    terms: dict[str, Any] = {
        "launch": launch,
        "inputs": plan.inputs if plan else {},
        "edited": edited_files(context, launch),
    }
    return page(context, "fork.html", library.masker, row=row, node=node, **terms)


@router.get("/runs/{run_id}/compare")
def compare(
    request: Request,
    context: Here,
    run_id: str,
    row: Run,
    other_id: Annotated[str, Query(alias="with")] = "",
    refresh: Refresh = None,
) -> Response:
    offered = [] if refresh is not None else _offered(context, row)
    other = context.find(other_id) if other_id else _likeliest(context, row, offered)
    # The address names both runs in full, so that neither turns into another under its reader's eyes.
    if refresh is None and (run_id, other_id) != (row.id, other.id if other else ""):
        return RedirectResponse(f"/runs/{row.id}/compare" + (f"?with={other.id}" if other else ""), 303)
    rows = [other, row] if other else []
    versions = [f"{status_of(each)}-{version_of(context, each, context.store.log.length(each.id))}" for each in rows]
    if refresh == "+".join(versions):
        return Response(status_code=204)
    sides = [side_of(library_of(request, each), each) for each in rows]
    values = {"row": row, "other": other, "offered": offered, "sides": sides, "versions": versions}
    return page(context, "compare.html", library_of(request, row).masker_of(row), refresh, **values)


def _offered(context: Context, row: RunRow) -> list[RunRow]:
    found = newest_runs(context, (), MOST_OFFERED, Wanted(workflow=row.document["workflow_name"]))
    return [each for each in found if each.id != row.id]


def _likeliest(context: Context, row: RunRow, offered: list[RunRow]) -> RunRow | None:
    """The run that it is a fork of, or else its newest fork, or else the newest of its workflow."""
    first = row.document["metadata"].get("forked_from")
    forks = [each for each in offered if each.document["metadata"].get("forked_from") == row.id]
    return (context.store.runs.find(first) if first else None) or next(iter(forks or offered), None)
