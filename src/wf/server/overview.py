"""The console's pages about the project as a whole."""

from typing import Any

from fastapi import APIRouter
from starlette.responses import Response

from wf.errors import WfError
from wf.records import wording
from wf.runs.triggers.listing import triggers_document
from wf.server.api import Here
from wf.server.console import Refresh, page
from wf.server.view.run_list import queues_of, workflow_choices
from wf.server.view.statistics import Statistics

router = APIRouter()


@router.get("/triggers")
def triggers(context: Here, refresh: Refresh = None) -> Response:
    try:
        listing = triggers_document(context)
    except WfError as error:  # The queues need no base branch.
        listing = {"triggers": [], "error": error.flagless_message}
    shown: dict[str, Any] = {"listing": listing, "queues": queues_of(context), "run_named": context.store.runs.get}
    return page(context, "triggers.html", context.masker, refresh, **shown)


@router.get("/stats")
def stats(context: Here, workflow: str = "", since: str = "30d") -> Response:
    figures = Statistics(context, workflow or None, since or None)
    names = workflow_choices(context, [workflow, *figures.versions])
    chosen: dict[str, Any] = {"workflow": workflow, "since": since, "workflows": names}
    return page(context, "stats.html", stats=figures, cost=wording.summed_cost, rate=wording.rate, **chosen)
