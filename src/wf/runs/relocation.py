"""Rewrites what a run recorded, so that it tells of a copy of that run: its ids, its worktree and its artifacts.

Outputs are rewritten too. One that still named a path of the first run would lead the copy's nodes to work there.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from wf.records.calls import ESTIMATING_EVENTS
from wf.records.cleanups import CLEANUP_DUE
from wf.records.events import Event
from wf.records.measurements import NO_SPEND
from wf.records.traces import AMENDED, TRACED, Trace
from wf.store.ids import new_id

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
FLAT_SPEND = ("tokens", "cost_usd", "stop_reason", "num_turns")
NOT_COPIED = ("workspace_created", "workspace_ready", "merge_started", "merge_completed", "merge_undone")
"""What happened to the first run's worktree did not happen to the copy's."""


class Relocation:
    def __init__(self, ids: Mapping[str, str], places: Mapping[str, str]) -> None:
        """Both map the old to the new. `places` are paths and branches, which count only as whole words."""
        self._names = {**ids, **places}
        longest_first = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![\w.-])(?:{longest_first})(?![\w-]|\.\w)|{UUID}")
        self.digests: dict[tuple[str, str | None], str | None] = {}
        """By a trace's name and digest: the digest of the same thing, once moved."""

    def moved(self, value: Any) -> Any:
        """Of plain JSON."""
        if isinstance(value, str):
            return self._pattern.sub(lambda found: self._names.get(found[0], found[0]), value)
        if isinstance(value, dict):
            return {self.moved(key): self.moved(each) for key, each in value.items()}
        return [self.moved(each) for each in value] if isinstance(value, list | tuple) else value

    def restamped(self, trace: Trace) -> Trace:
        return {name: new for name, old in trace.items() if (new := self.digests.get((name, old), old)) is not None}

    def events(self, log: Iterable[Event], lost_sessions: Collection[str]) -> Iterator[Event]:
        """Without spend, which the first run accounts for."""
        left_out = {*NOT_COPIED, *ESTIMATING_EVENTS}
        for event in (each for each in log if each["event_type"] not in left_out):
            data = self.moved({key: value for key, value in event["data"].items() if key not in FLAT_SPEND})
            if "spend" in data:
                data["spend"] = NO_SPEND
            if data.get("session_id") in lost_sessions:
                del data["session_id"]
            elif "session_id" in data and "binding" in data:
                data["binding"]["sessionPreview"] = data["session_id"][:8]
            if event["event_type"] == CLEANUP_DUE:
                data["inherited"] = True
            elif event["event_type"] == TRACED:
                data["trace"] = self.restamped(data["trace"])
            elif event["event_type"] == AMENDED:
                for _, _, names in data["nodes"]:
                    names.update(self.restamped(names))
            yield {**event, "id": new_id(), "workflow_run_id": self.moved(event["workflow_run_id"]), "data": data}
