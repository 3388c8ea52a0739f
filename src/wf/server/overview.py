"""The console's pages about the project as a whole."""

from typing import Any

from fastapi import APIRouter
from starlette.responses import Response

from wf.errors import WfError
from wf.runs.triggers.listing import triggers_document
from wf.server.api import Here
from wf.server.console import Refresh, _page
from wf.server.view.run_list import queues_of

router = APIRouter()


@router.get("/triggers")
def triggers(context: Here, refresh: Refresh = None) -> Response:
    try:
        listing = triggers_document(context)
    except WfError as error:  # The queues need no base branch.
        listing = {"triggers": [], "error": error.message}
    shown: dict[str, Any] = {"listing": listing, "queues": queues_of(context), "run_named": context.store.runs.get}
    return _page(context, "triggers.html", context.masker, refresh, **shown)
