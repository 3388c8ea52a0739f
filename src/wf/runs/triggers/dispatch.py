"""Gives triggered runs their processes. A run that waits for a slot is only a row, with a server as its owner.

Everything follows from the store, so a server that starts after a crash carries on where the last one stopped.
"""

from __future__ import annotations

import os
import threading
import time
from collections import defaultdict, deque
from typing import Any

import psutil

from wf.engine.base.ownership import has_live_owner, is_live_owner
from wf.errors import WfError
from wf.host.files.folders import sources_folder
from wf.host.processes.identity import this_process
from wf.language.plan import Plan
from wf.records.clock import epoch_seconds
from wf.runs.context import Context
from wf.runs.detach import detach
from wf.runs.resume import Resumption, request_resume
from wf.runs.triggers.memory import Memory
from wf.store.queues import Place
from wf.store.rows import ENDED, UNFINISHED, RunRow

AT_ONCE = 4
"""How many of a project's triggered runs work at the same time, of those that name no resource."""
MOST_REVIVALS = 3
SURVEY_SECONDS = 5.0
SOONEST_SURVEY_SECONDS = 0.5
CREATION_SECONDS = 3600
"""How long a run that has been announced may take to be stored."""

Note = dict[str, Any]


class Dispatcher:
    """`expect` and `notice` are for any thread, and the rest for one."""

    def __init__(self, context: Context, memory: Memory) -> None:
        self._context, self._store, self._memory = context, context.store, memory
        self._me = this_process()._asdict()
        self._lines: dict[str, deque[tuple[Place, Note]]] = {}
        self._joined: set[str] = set()
        self._launching: set[str] = set()
        self._surveyed_at, self._has_news = -SURVEY_SECONDS, False

    def expect(self, run_id: str, trigger_id: str, plan: Plan) -> None:
        """Call before the run is stored, so that no crash leaves one that no server knows of."""
        queue, capacity = f"trigger slot of {self._memory.project}", AT_ONCE
        if plan.resource:
            queue, capacity = f"resource {plan.resource.name}", plan.resource.capacity
        note = {"trigger": trigger_id, "queue": queue, "capacity": capacity, "tries": 0, "at": time.time()}
        self._memory.unfinished.swap(run_id, self._memory.unfinished.get(run_id), note)

    def notice(self) -> None:
        self._has_news = True

    def tick(self) -> None:
        if time.monotonic() - self._surveyed_at >= (SOONEST_SURVEY_SECONDS if self._has_news else SURVEY_SECONDS):
            self.survey()
        for line in self._lines.values():
            while line and self._sends_off(*line[0]):
                line.popleft()

    def survey(self) -> None:
        self._surveyed_at, self._has_news = time.monotonic(), False
        notes = self._memory.unfinished.all()
        rows = {row.id: row for row in reversed(self._context.newest(UNFINISHED))} if notes else {}
        for run_id in notes.keys() - rows.keys():
            self._settle(run_id, notes[run_id])
        ours = [row for row in rows.values() if row.id in notes and not row.is_remote]
        for row in ours:
            if row.epoch and row.status != "paused" and not has_live_owner(row):
                self._revive(row, notes[row.id])
        waiting = [row for row in ours if not row.epoch and (row.owner == self._me or self._is_orphan(row))]
        self._line_up(self._store.runs.stand_for(waiting, self._me) if waiting else [], notes)

    def _is_orphan(self, row: RunRow) -> bool:
        """With a shared database, it may be that of another machine, which alone has its files."""
        sources = sources_folder(self._context.home)
        return not has_live_owner(row) and os.path.isdir(f"{sources}/{self._store.runs.launch(row.id)['source']}")

    def _line_up(self, run_ids: list[str], notes: dict[str, Note]) -> None:
        """In the order of the store's queues, since a place gets no slot while those before it could."""
        places = [_place(run_id, notes[run_id]) for run_id in run_ids if run_id not in self._launching]
        for place in (each for each in places if each.run_id not in self._joined):
            self._store.queues.join(place)
        self._joined = set(run_ids)
        order = {place.run_id: index for index, place in enumerate(self._store.queues.waiting() if places else ())}
        self._lines = defaultdict(deque)
        for place in sorted(places, key=lambda each: order.get(each.run_id, -1)):
            self._lines[place.name].append((place, notes[place.run_id]))

    def _sends_off(self, place: Place, note: Note) -> bool:
        """Whether the run waits no longer."""
        row = self._store.runs.find(place.run_id)
        if row is None or row.epoch:
            return True
        if not self._store.queues.take(place, note["capacity"], is_live_owner):
            return False
        if not note.get("failed") or self._may_try_again(row, note):
            self._launching.add(row.id)
            threading.Thread(target=self._launch, args=(row, note), daemon=True).start()
        return True

    def _revive(self, row: RunRow, note: Note) -> None:
        """Waits for its process, so that the runs in the queue find its slot taken."""
        is_here = os.path.isdir(self._context.folders(row).node_logs)
        if is_here and row.id not in self._launching and self._may_try_again(row, note):
            self._launch(row, note)

    def _may_try_again(self, row: RunRow, note: Note) -> bool:
        """Counts the try. A run that has used up its tries is left to a person."""
        if note["tries"] < MOST_REVIVALS:
            return self._memory.unfinished.swap(row.id, note, {**note, "tries": note["tries"] + 1})
        advice = f"`wf resume {row.id[:8]}` tries again, and `wf cancel {row.id[:8]}` ends it"
        self._memory.set_error(note["trigger"], f"The process of run {row.id[:8]} keeps dying. {advice}.")
        self._store.runs.stand_for([row], None)
        self._release(row.id, note)
        return False

    def _launch(self, row: RunRow, note: Note) -> None:
        try:
            if row.status == "failed":
                request_resume(self._context, row, Resumption())
            detach(self._context, row, stay=0)
        except (WfError, OSError) as error:
            self._memory.set_error(note["trigger"], str(error))
            self._memory.unfinished.update(row.id, failed=True)
        finally:
            self._launching.discard(row.id)

    def _settle(self, run_id: str, note: Note) -> None:
        """For a run that is not among the unfinished."""
        row = self._store.runs.find(run_id)
        if row and _was_stopped_by_shutdown(row):
            self._revive(row, note)
        elif row.status in ENDED if row else time.time() - note["at"] > CREATION_SECONDS:
            self._release(run_id, note)

    def _release(self, run_id: str, note: Note) -> None:
        self._store.queues.leave(_place(run_id, note))
        self._memory.unfinished.swap(run_id, note, None)


def _place(run_id: str, note: Note) -> Place:
    return Place(note["queue"], run_id, run_id, 0)


def _was_stopped_by_shutdown(row: RunRow) -> bool:
    """An orderly one sends SIGTERM, which fails a run. So may a person, but a server sees that before any reboot."""
    reason = row.document["metadata"].get("stop_reason") or {}
    is_stopped = row.status == "failed" and not row.is_remote and reason.get("signal") in ("SIGTERM", "SIGHUP")
    return is_stopped and epoch_seconds(row.document["completed_at"]) < psutil.boot_time()
