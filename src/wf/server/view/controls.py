"""Which controls a run's page offers. The operation behind each has the last word."""

from __future__ import annotations

from wf.runs.holds import is_held
from wf.server.view.run_view import RunView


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
