"""A run's progress on stderr, as plain lines. On a terminal, `live.LiveProgress` adds to it."""

from __future__ import annotations

from collections.abc import Sequence

from wf.cli.narration import Line, narrate
from wf.cli.printing import say
from wf.engine.log.readers import Observer
from wf.language.plan import Node, Plan
from wf.records.calls import RowEstimates
from wf.records.events import Event
from wf.records.labels import Labels
from wf.records.wording import first_line
from wf.store.rows import RunRow


class Progress(Observer):
    def __init__(self, root_id: str) -> None:
        self.root_id = root_id
        self._child_names: dict[str, str] = {}
        self._top_nodes: dict[str, Node] = {}
        self._has_header = False
        self._labels, self._estimates = Labels(), RowEstimates()

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def driving(self, row: RunRow, plan: Plan, checkout: str, facts: Sequence[str]) -> None:
        if row.id != self.root_id:
            self._child_names[row.id] = f"{plan.name}[{row.id[:8]}]/"
        elif not self._has_header:
            self._has_header, self._top_nodes = True, dict(plan.graph.nodes)
            detail = ", ".join([f"dialect {plan.dialect}", f"checkout {checkout}", *facts])
            self.write(Line("run", f"{plan.name} {row.id[:8]}", detail))

    def event(self, event: Event) -> None:
        run_id, line = event["workflow_run_id"], narrate(event, self._estimates.apply(event))
        self._labels.learn(event)
        if event["event_type"] in ("workflow_completed", "workflow_failed", "workflow_cancelled"):
            self._child_names.pop(run_id, None)
        if line is None:
            return
        if line.word == "started" and run_id == self.root_id and (node := self._top_nodes.get(line.subject)):
            line = line._replace(detail=first_line(node.description or ""))
        self.write(line._replace(subject=self.label(run_id, line.subject)))

    def stderr(self, run_id: str, path: str, tail: str) -> None:
        self.write(Line("stderr", self.label(run_id, path), tail.strip()))

    def warn(self, message: str) -> None:
        self.write(Line("warning", "", message))

    def label(self, run_id: str, path: str) -> str:
        return self._child_names.get(run_id, "") + self._labels.of(path)

    def write(self, line: Line) -> None:
        say(str(line))
