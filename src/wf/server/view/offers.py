"""What the resume dialog offers: a request, and what that very request would run or why it is refused."""

from __future__ import annotations

from typing import Any, NamedTuple

from wf.engine.base.launch import Launch
from wf.errors import WfError
from wf.records.labels import Labels
from wf.runs.context import Context
from wf.runs.edits import edited_files
from wf.runs.resume import Resumption, outlook_document
from wf.server.view.run_view import awaits_resuming
from wf.store.rows import RunRow


class Offer(NamedTuple):
    asked: Resumption
    must_reload: bool
    """Without a reload, the run would have nothing to go on with."""
    launch: Launch
    edited: list[str]
    nodes: list[dict[str, Any]]
    refusal: str

    @property
    def body(self) -> dict[str, Any]:
        """As the API takes it."""
        terms = self.asked._asdict()
        return {"from" if name == "from_node" else name: value for name, value in terms.items() if value}


def offer_of(context: Context, row: RunRow, asked: Resumption) -> Offer:
    must_reload = asked.from_node is None and not awaits_resuming(context, row)
    asked = asked._replace(reload=asked.reload or must_reload)
    asked = asked._replace(rewind=asked.rewind and asked.is_directed)
    try:
        nodes, refusal = outlook_document(context, row, asked)["nodes"], ""
    except WfError as error:
        nodes, refusal = [], error.flagless_message
    labels, launch = Labels(context.store.log.read(row.id, provider_events=False)), Launch.load(context.store, row.id)
    labelled = [{**node, "label": labels.of(node["path"])} for node in nodes]
    return Offer(asked, must_reload, launch, edited_files(context, launch), labelled, refusal)
