"""Works out each node's state from a run's events. The engine, the documents and the console all take it from here.

A node has a `Standing` in each iteration of the loops around it. A path's state is that of its last row, in whichever
iteration, and even a damaged row gives that.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Final, Generic, Literal, NamedTuple, TypeAlias, TypeVar, cast

from wf.records.events import EXECUTION_EVENT_TYPES, NodePath, Position, RowData, RowState, event_data
from wf.records.traces import VERIFIED

Data: TypeAlias = Mapping[str, Any]
LoopKey: TypeAlias = tuple[int, ...]

START = Position(0)
STATE_OF_ROW = {event_type: state for state, event_type in EXECUTION_EVENT_TYPES.items()}
REPLAYED: Final = "node_skipped_prior_success"
STATE_AFTER = {
    "node_started": "running",
    "node_suspended": "running",
    "node_completed": "completed",
    REPLAYED: "completed",
    "node_always_run_reset": "pending",
    "node_prior_cache_invalidated": "pending",
    "node_failed": "failed",
    "node_skipped": "skipped",
}
"""A path's state as documents spell it, by the type of its last row."""
DROPPED: Final = "nodes_dropped"
"""The event that lists the `paths` which a resumed run no longer has."""

_DETAILS: Mapping[str, Mapping[str, type]] = {"failed": {"error": str}, "skipped": {"reason": str, "cause": dict}}


def loop_key(loop_path: Sequence[Data]) -> LoopKey:
    return tuple(step["iteration"] for step in loop_path)


class Standing:
    """One node in one iteration of its enclosing loops. A reader that keeps more about it subclasses this."""

    __slots__ = ("at", "began_at", "data", "invocation_id", "path", "result", "state", "worked_at")

    def __init__(self, path: NodePath) -> None:
        self.path = path
        self.state: RowState | Literal["cleared"] = "cleared"
        self.data: RowData = {}
        self.at = START
        """The position at which a pass last dealt with it."""
        self.worked_at = START
        """The position of its last row, not counting a skip that only repeats the one before."""
        self.begin_invocation("", START)

    def begin_invocation(self, invocation_id: str, position: Position) -> None:
        self.invocation_id = invocation_id
        self.began_at = position
        self.result: RowData | None = None
        """The row with which it completed. That outlasts a pass which fails before it gets this far."""

    def take_row(self, state: RowState, data: RowData, position: Position) -> None:
        is_unreached = state == "skipped" and data["cause"]["kind"] == "upstream_failed" and self.result is not None
        if not is_unreached:
            if data["invocation"]["id"] != self.invocation_id:
                self.begin_invocation(data["invocation"]["id"], position)
            if state != "skipped" or self.state != "skipped":
                self.worked_at = position
            self.result = data if state == "completed" else None
        self.state, self.data, self.at = state, data, position

    def restore_result(self) -> None:
        if self.result is not None:
            self.state, self.data = "completed", self.result


S = TypeVar("S", bound=Standing)


class LastRow(NamedTuple):
    state: str
    data: Data
    at: Position


class NodeStates(Generic[S]):
    """With `strict`, a damaged row raises. Otherwise it gives its path a state, and changes no standing."""

    def __init__(self, new_standing: Callable[[NodePath], S], strict: bool = False) -> None:
        self._new_standing, self._is_strict = new_standing, strict
        self.position = START
        self.entries: dict[tuple[str, LoopKey], S] = {}
        self.latest: dict[str, S] = {}
        """By path: the standing that the last event with that path was about."""
        self.last_rows: dict[str, LastRow] = {}
        """By path, in the order first seen. A dropped path has none."""

    def __contains__(self, path: str) -> bool:
        return path in self.last_rows

    def find(self, path: str, key: LoopKey, floor: Position = START) -> S | None:
        """None too if no pass has dealt with it since `floor`."""
        entry = self.entries.get((path, key))
        return entry if entry is not None and entry.at > floor else None

    def apply(self, event: Data) -> S | None:
        """Fold the next event in. Returns the standing that it is about, if any."""
        self.position = Position(self.position + 1)
        kind, path, data = event["event_type"], event.get("step_name"), event_data(event)
        if not path:
            for dropped in data.get("paths", ()) if kind == DROPPED else ():
                self.last_rows.pop(dropped, None)
            return None
        if kind in STATE_AFTER:
            self.last_rows[path] = LastRow(STATE_AFTER[kind], data, self.position)
        try:
            if kind in STATE_OF_ROW:
                return self._execution_row(STATE_OF_ROW[kind], path, cast("RowData", data))
            return self._cache_row(kind, path) if kind in STATE_AFTER else self._node_event(kind, path, data)
        except (KeyError, TypeError):
            if self._is_strict:
                raise
            return None

    def nodes(self, seed_ids: Iterable[str] = ()) -> list[dict[str, Any]]:
        """One entry per path: the seeds, pending until a row says otherwise, then the rest as first seen."""
        rows = dict.fromkeys(seed_ids, LastRow("pending", {}, START)) | self.last_rows
        return [{"node_id": path, "state": row.state, **_details(row)} for path, row in rows.items()]

    def first_failed(self) -> str | None:
        """Of the nodes still failed, the one whose last failure came first."""
        failed = (path for path, row in self.last_rows.items() if row.state == "failed")
        return min(failed, key=lambda path: self.last_rows[path].at, default=None)

    def _execution_row(self, state: RowState, path: NodePath, data: RowData) -> S | None:
        if "invocation" not in data:
            return None
        key = (path, loop_key(data["invocation"]["loopPath"]))
        entry = self.entries.get(key) or self._new_standing(path)
        entry.take_row(state, data, self.position)
        self.entries[key] = self.latest[path] = entry
        return entry

    def _cache_row(self, kind: str, path: str) -> S | None:
        """It has no loop path. Where that matters, the `node_verified` before it has one."""
        if entry := self.latest.get(path):
            entry.at = self.position
            if kind == REPLAYED:
                entry.restore_result()
            else:
                entry.state = "cleared"
        return entry

    def _node_event(self, kind: str, path: str, data: Data) -> S | None:
        if "loopPath" not in data:
            return None
        entry = self.entries.get((data.get("path", path), loop_key(data["loopPath"])))
        if entry and kind == VERIFIED:
            if "kept" in data:
                entry.at = self.position
            else:
                self.latest[entry.path] = entry
        return entry


def _details(row: LastRow) -> dict[str, Any]:
    wanted = _DETAILS.get(row.state, {})
    return {key: row.data[key] for key, kind in wanted.items() if isinstance(row.data.get(key), kind)}
