"""Which controls a run's page offers. The operation behind each has the last word."""

from __future__ import annotations

from typing import NamedTuple

from wf.engine.base.ownership import has_live_owner
from wf.language.plan import Agent, Loop
from wf.records.conversations import STEER_RECEIVED
from wf.runs.edits import edited_files
from wf.runs.holds import is_held
from wf.server.view.boxes import UNSETTLED, Box
from wf.server.view.run_view import RunView


class Sent(NamedTuple):
    """A person's message to an agent."""

    text: str
    at: str
    is_delivered: bool


class Controls:
    def __init__(self, view: RunView) -> None:
        self._view = view

    @property
    def is_held(self) -> bool:
        return is_held(self._view.context, self._view.row)

    @property
    def can_pause(self) -> bool:
        """A run that only waits for an answer, or that is already held, would not notice."""
        view = self._view
        may_move = view.run.status != "paused" or (bool(view.waits) and not self.is_held)
        return view.row.parent_id is None and view.run.is_going and may_move

    @property
    def can_fork(self) -> bool:
        view, row = self._view, self._view.row
        is_at_rest = row.status not in ("pending", "running") and not has_live_owner(row)
        return is_at_rest and not (view.is_export or row.parent_id or row.is_remote)

    @property
    def edited(self) -> list[str]:
        """The workflow's edited files, while a resume could take them."""
        return edited_files(self._view.context, self._view.run.launch) if self._view.can_rerun else []

    def is_agent(self, box: Box) -> bool:
        return box.node is not None and isinstance(box.node.action, Agent | Loop)

    def is_listening(self, box: Box) -> bool:
        return box.state in UNSETTLED

    def sent_to(self, box: Box) -> list[Sent]:
        events = box.entry.steering if box.entry else []
        delivered = {key for event in events for key in event["data"].get("ids", ())}
        # A message that arrives as the run changes owners may be logged twice.
        received = {event["data"]["id"]: event for event in events if event["event_type"] == STEER_RECEIVED}
        return [Sent(each["data"]["text"], each["created_at"], key in delivered) for key, each in received.items()]
