"""What a run, or one of its nodes, changed in a checkout, read from the checkpoints.

A patch holds no change that was charged to others only. Where someone else edited a file between two of the changes
asked for, the file appears once for each stretch.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

from wf.engine.log.journal import fold_history
from wf.errors import RefusedError, WfError
from wf.host.checkpoints.checkout import Checkout
from wf.host.checkpoints.places import Watched
from wf.language.diagnostics import closest
from wf.records.events import path_of
from wf.records.file_changes import CHANGED, CHECKOUT, Address, FileChange, Lineage, State
from wf.records.labels import Labels
from wf.records.node_states import STATE_OF_ROW
from wf.records.wording import some_of
from wf.runs.context import Context
from wf.store.ids import child_id_of
from wf.store.rows import RunRow

Spans: TypeAlias = dict[str, tuple[State, State]]
Tell: TypeAlias = Callable[[str], None]

_WORK = ("agent", "exec", "loop")
"""The kinds of node that change files themselves, rather than through others."""


class Selection(NamedTuple):
    host: RunRow
    """The run whose checkout it is."""
    changes: list[FileChange]
    """All that the checkout went through, in order."""
    covers: Callable[[Address], bool]

    def includes(self, change: FileChange) -> bool:
        return any(self.covers(lineage[-1]) for lineage in (*change.by, *change.cleanups))


def patch_of(context: Context, row: RunRow, node: str | None, tell: Tell) -> bytes:
    """Of a run on this machine. The files as they stand count for the nodes that are at work."""
    selection = select(context, row, node, tell)
    host, changes, _ = selection
    checkout = _checkout_of(context, host)
    if changes and (at_work := tuple(_at_work(context, host))) and checkout.path == host.document["working_path"]:
        changes.append(FileChange("", CHECKOUT, changes[-1].after, checkout.sample().state, at_work, 0))
    _tell_of_doubts(context, selection, tell)
    return b"".join(map(checkout.patch, spans_of(selection, checkout)))


def select(context: Context, row: RunRow, node: str | None = None, tell: Tell = lambda note: None) -> Selection:
    """Raises RefusedError if there is no such node, or if the run has no checkpoints."""
    family = _Nodes(context, row, "")
    host = host_of(context, row)
    if node is not None:
        named = family.named(node)
        hosts = {each.id: each for each in (host_of(context, run.row) for run, path in named if run.is_work(path))}
        host = next(iter(hosts.values())) if len(hosts) == 1 else host
        apart = [each[:8] for each in hosts if each != host.id]
        covered = {(run.row.id, path) for run, path in named}
    else:
        rows = family_of(context, row)
        apart = [each.id[:8] for each in rows[1:] if each.document["workspace"]]
        ids = {each.id for each in rows}
    if apart:
        tell(f"These child runs have a checkout of their own, which `wf diff CHILD` shows: {some_of(apart)}.")

    def covers(address: Address) -> bool:
        return address[:2] in covered if node is not None else (row.id == host.id or address.run_id in ids)

    changes = [each for each in fold_history(context.store, host.id).files.changes if each.place == CHECKOUT]
    _require_checkpoints(host, changes)
    return Selection(host, changes, covers)


def spans_of(selection: Selection, place: Watched) -> list[Spans]:
    """What `place.patch` takes, for as few patches as leave out the changes of others. They apply in order."""
    changes = [each for each in selection.changes if each.is_recorded]
    patches: list[Spans] = []
    finished: dict[str, int] = {}
    """By path: how many of the patches have it in a stretch that someone else's change has ended."""
    for change, paths in zip(changes, place.changed([each.span for each in changes]), strict=True):
        is_included, (before, after) = selection.includes(change), change.span
        for path in paths:
            number = finished.get(path, 0)
            if is_included:
                patches += [{}] if number == len(patches) else []
                patches[number][path] = (patches[number].get(path, (before,))[0], after)
            elif number < len(patches) and path in patches[number]:
                finished[path] = number + 1
    return patches


def host_of(context: Context, row: RunRow) -> RunRow:
    """The run whose checkout this one works in."""
    while row.parent_id is not None and not (row.document["workspace"] or row.is_placed):
        row = context.store.runs.get(row.parent_id)
    return row


def family_of(context: Context, top: RunRow) -> list[RunRow]:
    """Each run comes after its parent."""
    found = [top]
    for row in found:
        found += context.store.runs.children(row.id)
    return found


def predates_checkpoints(context: Context, host: RunRow) -> bool:
    """Whether a version of wf that kept none began the run. Otherwise the first is logged before any node starts."""
    if (host.document["checkout_baseline"] or {}).get("kind") != "git":
        return False
    for event in context.store.log.read(host.id, provider_events=False):
        if event["event_type"] in (CHANGED, "node_started"):
            return bool(event["event_type"] != CHANGED)
    return False


class _Nodes:
    """The nodes that one run has reached, by the names that people are shown."""

    def __init__(self, context: Context, row: RunRow, prefix: str) -> None:
        self._context, self.row, self._prefix = context, row, prefix
        self._labels = Labels()
        self._callers: dict[str, tuple[str, str]] = {}
        """By child run: the path of the node that started it, and its place among the items, as in `[2]`."""

    def is_work(self, path: str) -> bool:
        return self._kinds[path] in _WORK

    def named(self, name: str) -> list[tuple[_Nodes, str]]:
        """The node of that name and all inside it. Without an item's number, as in `each.lint`, it is in every item."""
        everything = list(self._all())
        wanted = self._labels.of(name)
        words = (re.escape(word) for word in wanted.split("."))
        pattern = re.compile(r"(?:\[\w+\])?\.".join(words) + r"(?:$|[.:\[]|__)")
        found = [(run, path) for run, path, label in everything if pattern.match(label)]
        if not found:
            meant = closest(name, [label for _, _, label in everything])
            hint = f"Did you mean '{meant}'?" if meant else f"`wf get {self.row.id[:8]}` lists them."
            raise WfError("not_found", f"Run {self.row.id[:8]} has no record of a node {name!r}. {hint}")
        return found

    def label(self, address: Address) -> str:
        return self._label_by_place.get(address[:2], address.path)

    @cached_property
    def _label_by_place(self) -> dict[tuple[str, str], str]:
        return {(run.row.id, path): label for run, path, label in self._all()}

    def _all(self) -> Iterator[tuple[_Nodes, str, str]]:
        for path in self._kinds:
            yield self, path, self._prefix + self._labels.of(path)
        for child in self._context.store.runs.children(self.row.id):
            if caller := self._callers.get(child.id):
                prefix = f"{self._prefix}{self._labels.of(caller[0])}{caller[1]}."
                yield from _Nodes(self._context, child, prefix)._all()

    @cached_property
    def _kinds(self) -> dict[str, str]:
        """By path. Reading the log also fills in the labels and the callers."""
        kinds: dict[str, str] = {}
        calls: dict[str, tuple[str, bool]] = {}
        for event in self._context.store.log.read(self.row.id, provider_events=False):
            self._labels.learn(event)
            path, data = path_of(event), event["data"]
            if event["event_type"] in STATE_OF_ROW and "invocation" in data:
                kinds[path] = data["node"]["kind"]
                if kinds[path] == "workflow":
                    calls[path] = (data["invocation"]["id"], "fanOut" in data["node"])
                    self._callers.setdefault(child_id_of(calls[path][0], {}, 0), (path, ""))
            elif event["event_type"] == "fan_out_children":
                invocation, fans_out = calls[path]
                for index, instance in enumerate(data["instances"]):
                    self._callers[child_id_of(invocation, instance, index)] = (path, f"[{index}]" if fans_out else "")
        return kinds


def _at_work(context: Context, run: RunRow) -> Iterator[Lineage]:
    """Also those that died with their owner, since the next one will charge them with what it finds."""
    if run.status != "running":
        return
    for (path, iterations), entry in fold_history(context.store, run.id).entries.items():
        if entry.state == "started" and entry.data["node"]["kind"] in _WORK:
            yield (Address(run.id, path, iterations),)
    for child in context.store.runs.children(run.id, ["running"]):
        if not child.document["workspace"]:
            yield from _at_work(context, child)


def _checkout_of(context: Context, host: RunRow) -> Checkout:
    """Once a worktree is gone, its repository still has the contents that the checkpoints borrow."""
    folders, path, workspace = context.folders(host), host.document["working_path"], host.document["workspace"]
    if not os.path.isdir(folders.checkpoints):
        raise RefusedError("checkpoint_missing", f"The checkpoints of run {host.id[:8]} have been deleted.")
    if workspace and not os.path.isdir(path):
        path = workspace["repository"]
    return Checkout(path, folders.checkpoints, [context.home, folders.artifacts])


def _require_checkpoints(host: RunRow, changes: Sequence[FileChange]) -> None:
    if any(change.after for change in changes):
        return
    name, baseline = f"Run {host.id[:8]}", host.document["checkout_baseline"]
    if baseline is None:
        raise RefusedError("checkpoint_missing", f"{name} has not got as far as its checkout.")
    if baseline["kind"] == "not_git":
        problem = f"{name} works in {host.document['working_path']}, which is outside git"
        raise RefusedError("not_a_repository", f"{problem}. There wf keeps no checkpoints, so it has no diff.")
    cause = "an earlier version of wf ran it" if baseline["kind"] == "git" else "its checkout could not be read"
    raise RefusedError("checkpoint_missing", f"{name} has no checkpoints: {cause}.")


def _tell_of_doubts(context: Context, selection: Selection, tell: Tell) -> None:
    nodes = _Nodes(context, selection.host, "")
    included = [change for change in selection.changes if selection.includes(change)]
    shown = (change for change in included if change.is_recorded and change.before != change.after)
    others = {each[-1] for change in shown for each in change.by if not selection.covers(each[-1])}
    if others:
        names = some_of(sorted(set(map(nodes.label, others))))
        tell(f"Also at work in the checkout, so some of these changes may be theirs: {names}.")
    if predates_checkpoints(context, selection.host) or not all(change.is_recorded for change in included):
        tell("Some of the work left no checkpoint, and is not shown.")
