"""What a `workflow` node gives its child runs now, and which of the runs that it already has can go on with that."""

from __future__ import annotations

import os
from collections import defaultdict, deque
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from wf.engine.base.launch import Launch
from wf.engine.base.outputs import as_json
from wf.engine.context.attempt import Attempt
from wf.engine.nodes.fan_out import handed_down, items_of
from wf.errors import WorkflowError
from wf.host.files.folders import sources_folder
from wf.language.compiler import Compiled, compile_child
from wf.language.plan import Action, Child, Json
from wf.language.values import canonical
from wf.providers.catalog import capabilities
from wf.records.file_changes import SOURCES_WRITTEN
from wf.records.traces import AMENDED, Trace, is_dependency
from wf.store.ids import child_id_of

GIVEN = ("source", "message", "inputs", "defaulted", "upstream")
"""The part of a child's launch that its nodes' traces are taken from."""


class Match(NamedTuple):
    instance: Mapping[str, Any]
    """The item, and the key that its run's id follows from unless that is its place in the first list."""
    child_id: str | None = None
    """Set if that run exists."""
    request: dict[str, Any] | None = None
    """Set if it has to begin a new pass."""


class ChildTerms:
    def __init__(self, attempt: Attempt[Action], action: Child) -> None:
        self._attempt, self._action, self._run = attempt, action, attempt.run
        self._shared = {name: as_json(attempt.reader.bound(binding)) for name, binding in action.inputs.items()}
        self.items: list[Json] = items_of(attempt, action.fan_out) if action.fan_out else [None]

    def given(self, launch: Launch, target: Compiled, index: int) -> Launch:
        """Raises WorkflowError if the inputs do not fit the target."""
        action, item, inputs = self._action, self.items[index], self._shared
        if action.fan_out is None:
            message = self._attempt.reader.text(action.message) if action.message else ""
        else:
            message = canonical(item)
            inputs = {**inputs, action.fan_out.item_name: item} if action.fan_out.item_name else inputs
        return launch._replace(
            source=target.source.digest,
            file=target.require().file,
            message=message,
            upstream=self._upstream,
            rebound=self._run.launch.rebound,
            no_sandbox=self._run.launch.no_sandbox and not target.require().config.container,
            parent_source=self._run.launch.source,
        ).with_inputs(target.require(), inputs)

    @cached_property
    def target(self) -> Compiled:
        """Frozen and known to the driver, unless it has errors."""
        run, action, sources = self._run, self._action, sources_folder(self._run.services.home)
        written = {os.path.normpath(os.path.join(run.cwd, path)) for path in run.history.files.written_sources}
        where = (run.places, capabilities, f"{sources}/{run.launch.source}", run.cwd)
        compiled = compile_child(action.target, action.origin, *where, run.launch.overrides, written)
        if compiled.plan is not None:
            compiled.source.freeze(sources)
            compiled = run.services.plans.setdefault((compiled.source.digest, run.launch.overrides), compiled)
            if action.target not in run.compiled.source.callees and compiled.source.entry not in written:
                run.journal.add(SOURCES_WRITTEN, None, {"files": [os.path.relpath(compiled.source.entry, run.cwd)]})
        return compiled

    async def match(self, statuses: Mapping[str, str]) -> list[Match]:
        """For each item. One that was in the list before keeps its run, wherever it stands now."""
        entry = self._attempt.entry
        if not statuses:
            return [Match({"item": item}) for item in self.items]
        earlier: defaultdict[str, deque[Any]] = defaultdict(deque)
        for index, instance in enumerate(entry.progress.instances or [{"item": None}]):
            earlier[canonical([instance["item"]])].append(instance.get("key", index))
        matches = []
        for index, item in enumerate(self.items):
            keys, match = earlier[canonical([item])], None
            if keys:
                instance = {"item": item} if (key := keys.popleft()) == index else {"item": item, "key": key}
                child_id = child_id_of(entry.invocation_id, instance, index)
                is_new = child_id not in statuses
                match = Match(instance) if is_new else await self._revisit(Match(instance, child_id), index)
            matches.append(match or Match({"item": item, "key": f"{self._run.history.passes}.{index}"}))
        return matches

    async def _revisit(self, match: Match, index: int) -> Match | None:
        """None if the item needs a new run, because what it is given has changed and the old one cannot go on."""
        run, child_id = self._run, str(match.child_id)
        row, launch = run.store.runs.get(child_id), Launch.load(run.store, child_id, run.vault)
        target = await self._target_for(launch, row.status)
        target.require()
        try:
            now = self.given(launch, target, index)
        except WorkflowError:
            return None
        last = run.store.log.last(child_id, (AMENDED, "workflow_resumed"))
        # Its caller has amended its traces since its last pass began. A migration or a set-up is the child's own doing.
        amendment = last["data"] if last and last["event_type"] == AMENDED else None
        is_discarded = amendment is not None and {"migrated", "only_set_up"}.isdisjoint(amendment)
        has_changed = is_discarded or any(
            canonical([getattr(now, k)]) != canonical([getattr(launch, k)]) for k in GIVEN
        )
        workspace = None if row.is_remote else row.document["workspace"]
        if row.status == "cancelled" or (
            row.status == "completed" and workspace and not os.path.isdir(workspace["path"])
        ):
            return None if has_changed else match
        if row.status == "failed":
            is_due = not self._attempt.is_recheck
        else:
            has_rechecks = run.definitions.of(self._attempt.node).has_rechecks and not self._attempt.scope.is_past
            has_new_terms = (now.rebound, now.no_sandbox) != (launch.rebound, launch.no_sandbox)
            # A fork's child has yet to set up for itself what the first run's child had.
            is_copy = run.root.history.is_forks_first_pass
            is_due = has_rechecks or (row.status != "completed" and (has_new_terms or is_copy))
        if not (has_changed or is_due):
            return match
        changes = {key: value for key, value in now._asdict().items() if value != getattr(launch, key) or key in GIVEN}
        return match._replace(request={"launch": changes})

    async def _target_for(self, launch: Launch, status: str) -> Compiled:
        """The file that a completed child came from may since have been written over, or deleted, by later nodes."""
        run = self._run
        is_done = status == "completed" and (launch.parent_source, launch.upstream) == (
            run.launch.source,
            self._upstream,
        )
        if not is_done and (self.target.plan or all(each.code != "not_found" for each in self.target.diagnostics)):
            return self.target
        if run.placement:
            await run.placement.fetch_source(launch.source)
        return run.services.compiled(launch)

    @cached_property
    def _upstream(self) -> Trace | None:
        """The caller's dependencies that have changed since it first started. The child's first nodes inherit them."""
        attempt, fan_out = self._attempt, self._action.fan_out
        now = handed_down(attempt.scope.dependencies(attempt.node), fan_out)
        first = handed_down({k: v for k, v in (attempt.entry.first_trace or {}).items() if is_dependency(k)}, fan_out)
        return {name: now.get(name, "none") for name in {**first, **now} if now.get(name) != first.get(name)} or None
