"""One run's page: which boxes are open, which is selected, and the answers that its templates ask for."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from heapq import nlargest
from typing import NamedTuple

from wf.engine.base.launch import Launch
from wf.engine.base.ownership import has_live_owner
from wf.errors import WfError
from wf.records.clock import epoch_seconds
from wf.runs.context import Context
from wf.runs.diffs import host_of
from wf.runs.documents import Document, pending_of
from wf.runs.edits import edited_files
from wf.runs.holds import is_held
from wf.runs.node_names import label_of
from wf.runs.outputs import read_output
from wf.runs.review import Printed, is_shared, printed_by
from wf.server.view.boxes import Box, Builder, box_at_work, find_box, first_failure
from wf.server.view.files import Files, Room, files_of_node
from wf.server.view.ledger import Attempt
from wf.server.view.library import Library, status_of
from wf.server.view.questions import Question, key_of, questions_of
from wf.server.view.stakes import Stakes, stakes_of
from wf.server.view.timeline import Axis
from wf.store.rows import ENDED, RunRow

MOST_CARDS = 150
"""A graph with more is drawn as tiles."""
MOST_TILES = 10_000
MOST_NOTABLE = 8
MOST_TRACKS = 500
MOST_PARTS = 30
"""More iterations, items or child runs than this are drawn as tiles."""
MOST_PAUSES = 20
SMALL_GRAPH = 15
MOST_EXPORTED = 20_000
MOST_SAVED_DIFFS = 30
PRINTED_BYTES = 32_000
URGENCY = ("failed", "interrupted", "waiting", "running", "partial", "cancelled", "pending", "completed", "skipped")


class Choice(NamedTuple):
    """What the reader has picked. All but `seen` is kept in the page's address."""

    view: str = "graph"
    node: str | None = None
    opened: Collection[str] = ()
    shut: Collection[str] = ()
    seen: Collection[str] = ()
    """The questions that the page shows already. They stay once they are answered, but not after a reload."""


class RunView:
    def __init__(self, library: Library, row: RunRow, choice: Choice, is_export: bool = False) -> None:
        self.context, self.row, self.choice, self.is_export = library.context, row, choice, is_export
        self.library, self.run = library, library.read(row)
        self.boxes = Builder(library).run(self.run)
        self.selected = find_box(self.boxes, choice.node) if choice.node else None
        self.pending = pending_of(self.context, row)
        self.began = epoch_seconds(row.document["started_at"])
        self.now = last_moment(row, self.run.status) or time.time()
        self._hosts = {} if row.parent_id else {row.id: self.run}
        self._saved: dict[tuple[str, str], Files] = {}
        self._room = Room()

    @property
    def version(self) -> str:
        return version_of(self.context, self.row, self.run.ledger.length)

    @property
    def questions(self) -> list[Document]:
        return [pause for pause in self.pending if "form" in pause]

    @cached_property
    def questions_by_run(self) -> dict[str, list[Question]]:
        """Those of one run share its diff."""
        shown = [each for at, each in enumerate(self.questions) if at < MOST_PAUSES or key_of(each) in self.choice.seen]
        by_run: dict[str, list[Question]] = {}
        for question in questions_of(self.library, self.row.root_id, shown, self.choice.seen):
            by_run.setdefault(question.run.row.id, []).append(question)
        return by_run

    @property
    def waits(self) -> list[Document]:
        return [pause for pause in self.pending if "form" not in pause]

    @property
    def shown_waits(self) -> list[Document]:
        return self.waits[:MOST_PAUSES]

    def stakes(self, question: Question) -> Stakes:
        boxes = self.boxes if question.run.row.id == self.row.id else Builder(self.library).run(question.run)
        return stakes_of(question.data, box_at_work(boxes, question.asked.entry))

    def label(self, pause: Document) -> str:
        return label_of(self.context, pause["run_id"], pause["path"])

    @property
    def pauses_left_out(self) -> int:
        return len(self.questions[MOST_PAUSES:]) + len(self.waits[MOST_PAUSES:])

    @cached_property
    def axis(self) -> Axis:
        return Axis(self.run.ledger, self.began, self.now)

    @cached_property
    def failure(self) -> Box | None:
        return first_failure(self.boxes)

    @cached_property
    def can_rerun(self) -> bool:
        """Whether to offer it. `request_resume` has the last word."""
        row = self.row
        return not (self.is_export or row.parent_id or row.status == "cancelled" or has_live_owner(row))

    @property
    def can_resume(self) -> bool:
        return self.can_rerun and awaits_resuming(self.context, self.row)

    @property
    def can_cancel(self) -> bool:
        return not self.is_export and self.row.status not in ENDED

    def is_open(self, box: Box, siblings: Sequence[Box]) -> bool:
        """As the reader chose; otherwise what failed or is going on is open, as are a small graph's containers."""
        if box.fill is None or box.key in self.choice.shut:
            return False
        if box.key in self.choice.opened or (self.choice.node or "").startswith(f"{box.key}/"):
            return True
        if self.failure and self.failure.key.startswith(f"{box.key}/"):
            return True
        if self.choice.view == "timeline" and box.entry and len(box.entry.items or box.entry.iterations) > MOST_PARTS:
            return False  # They take a row each here, and would push the other nodes out of sight.
        if box.failed_items:
            return True
        if box.is_part:
            return box is siblings[-1] and (box.kind == "iteration" or len(siblings) == 1)
        return len(siblings) <= SMALL_GRAPH and ("/" not in box.key or box.state != "completed")

    def has_inside(self, box: Box, siblings: Sequence[Box]) -> bool:
        """Whether the page holds the box's inside. An exported page cannot come back for it later."""
        return box.key in self._exported_insides if self.is_export else self.is_open(box, siblings)

    def is_dense(self, boxes: Sequence[Box]) -> bool:
        return len(boxes) > (MOST_PARTS if boxes and boxes[0].is_part else MOST_CARDS)

    def shown(self, boxes: Sequence[Box]) -> Sequence[Box]:
        """Of too many boxes, those that need a look, in their order."""
        if len(boxes) <= MOST_TILES:
            return boxes
        kept = set(sorted(boxes, key=lambda box: URGENCY.index(box.state))[:MOST_TILES])
        return [box for box in boxes if box in kept]

    def notable(self, boxes: Sequence[Box]) -> list[Box]:
        """The tiles that also get a card: what the reader has opened, and the first of those that need a look."""
        picked, opened = f"{self.choice.node}/", self.choice.opened
        kept = (box for box in boxes if box.fill and (box.key in opened or picked.startswith(f"{box.key}/")))
        urgent = sorted((box for box in boxes if box.state in URGENCY[:4]), key=lambda box: URGENCY.index(box.state))
        return list(dict.fromkeys([*kept, *urgent[:MOST_NOTABLE]]))

    def tracks(self, boxes: Sequence[Box], critical: Collection[str]) -> Sequence[Box]:
        """The timeline's rows. Of too many, the failed, the critical and the longest, in their order."""

        def interest(box: Box) -> tuple[bool, bool, float]:
            seconds = sum((each.ended or self.now) - each.began for each in box.attempts)
            return box.state in URGENCY[:4], box.key in critical, seconds

        kept = set(nlargest(MOST_TRACKS, boxes, interest))
        return [box for box in boxes if box in kept]

    def top_of(self, box: Box) -> Box | None:
        """The top-level node that holds the box, if it has begun. A run can only be resumed from one of those."""
        top = find_box(self.boxes, box.key.partition("/")[0])
        return top if top is not None and top.node is not None and top.attempts else None

    def tally(self, boxes: Sequence[Box]) -> list[tuple[str, int]]:
        counts = Counter(box.look for box in boxes)
        return [(state, counts[state]) for state in URGENCY if counts[state]]

    def exported_boxes(self) -> Iterator[Box]:
        yield from self.shown(self.boxes)
        for box in self._exported_insides.values():
            yield from (*self.shown(box.inside), *box.earlier)

    @cached_property
    def _exported_insides(self) -> dict[str, Box]:
        """Breadth first, for as long as there is room."""
        queue, included = list(self.shown(self.boxes)), {}
        for box in queue:
            if box.fill is not None and len(queue) < MOST_EXPORTED:
                included[box.key] = box
                queue += (*self.shown(box.inside), *box.earlier)
        return included

    def times_changed(self, box: Box) -> int:
        """How often the node has changed files. That is logged by the run whose checkout it is."""
        run = box.run.row
        if run.id not in self._hosts:
            self._hosts[run.id] = self.library.read(host_of(self.context, run))
        return self._hosts[run.id].ledger.changes[run.id, box.path] if box.path and box.attempts else 0

    def saved_changes(self, box: Box) -> Files:
        """A node's diff for a saved page, which cannot fetch it later. Each costs a reading of the log."""
        run, path = box.run.row, box.path or ""
        if (run.id, path) not in self._saved:
            if is_shared(self._hosts[run.id].row) or len(self._saved) == MOST_SAVED_DIFFS:
                return Files(run, why_no_changes=f"Not on this page. `wf diff {run.id[:8]} NODE` shows them.")
            self._saved[run.id, path] = files_of_node(self.context, run, path, self._room)
        return self._saved[run.id, path]

    def printed(self, box: Box, attempt: Attempt) -> list[tuple[str, Printed]]:
        """The streams that the attempt wrote to, by name. What a completed command printed is its output already."""
        if box.kind not in ("bash", "script", "loop") or not attempt.ids:
            return []
        try:
            stdout, stderr = printed_by(self.context, box.run.row, attempt.ids[-1], PRINTED_BYTES)
        except WfError:
            return []  # A remote run's logs are out of reach. Its recorded output and error still show.
        is_output = attempt.state == "completed" and box.kind != "loop"
        return [pair for pair in (("Stdout", stdout), ("Stderr", stderr))[is_output:] if pair[1].size]

    def is_result_prose(self, result: str) -> bool:
        """Whether an agent said it, and not as JSON."""
        rows = (box.attempts[-1].data for box in self.boxes if box.is_spoken and box.attempts)
        return any("structured_output" not in row and result.startswith(row.get("node_output") or "\0") for row in rows)

    def result(self) -> str:
        try:
            return read_output(self.context, self.row).text if self.row.status == "completed" else ""
        except WfError as error:
            return error.flagless_message


def awaits_resuming(context: Context, row: RunRow) -> bool:
    return status_of(row) in ("failed", "abandoned") or is_held(context, row)


def last_moment(row: RunRow, status: str) -> float | None:
    """When the run's clock stopped. None while it runs on."""
    if status in ENDED or status == "abandoned":
        return epoch_seconds(row.document["completed_at"] or row.last_activity_at or row.document["started_at"])
    return None


def version_of(context: Context, row: RunRow, log_length: int) -> str:
    """All that the page of an ended run depends on."""
    edited = edited_files(context, Launch.load(context.store, row.id)) if row.status in ENDED else ()
    return f"{row.status}-{log_length}-{row.epoch}-{row.owner is None}-{len(edited)}"
