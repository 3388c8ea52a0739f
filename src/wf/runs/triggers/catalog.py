"""The triggers of a project's own workflows, compiled from its base."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

from wf.errors import WfError
from wf.language.compiler import Compiled
from wf.language.copied_project import compile_from_copy
from wf.language.cron import Cron, zone_named
from wf.language.discovery import Entry, discover, match_name
from wf.language.documents import UnreadableError
from wf.language.durations import parse_duration
from wf.language.loading import parse_document, read_bytes
from wf.language.places import Places, find_roots
from wf.language.plan import Json
from wf.providers.catalog import capabilities
from wf.runs.triggers.base import Base
from wf.store.ids import derived_id

Kind = Literal["schedule", "webhook", "poll"]


class Trigger(NamedTuple):
    workflow: str
    kind: Kind
    keys: Mapping[str, Json]
    compiled: Compiled

    @property
    def label(self) -> str:
        """Tells it from its workflow's other triggers, wherever it stands in the file."""
        if self.kind == "schedule":
            return f"schedule-{derived_id(json.dumps(self.keys, sort_keys=True))[:8]}"
        return self.kind

    @property
    def id(self) -> str:
        return f"{self.workflow} {self.label}"

    @property
    def cron(self) -> Cron:
        zone = zone_named(self.keys.get("timezone", "UTC"))
        assert zone is not None
        return Cron(self.keys["cron"], zone)

    @property
    def every(self) -> float:
        """Seconds between two polls."""
        return parse_duration(self.keys["every"]) / 1000

    def secret(self, env: Mapping[str, str]) -> str:
        return env.get(self.keys["secret"], "").strip()


class Catalog(NamedTuple):
    commit: str | None
    stamp: list[tuple[str, int, int]]
    triggers: dict[str, Trigger]
    """By id."""
    broken: dict[str, str]
    """By workflow: why its triggers start nothing."""

    def without_secret(self, env: Mapping[str, str]) -> list[str]:
        return [each.id for each in self.triggers.values() if each.kind == "webhook" and not each.secret(env)]


def read_catalog(base: Base, places: Places, earlier: Catalog | None = None) -> Catalog:
    """Compiles nothing if nothing has changed since `earlier`."""
    commit = base.update()
    catalog = Catalog(commit, list(_stamp(base)), {}, {})
    if earlier and (earlier.commit, earlier.stamp) == (commit, catalog.stamp):
        return earlier
    entries = [entry for entry in discover(base.places, with_bundled=False) if entry.scope == "project"]
    for entry in filter(_has_triggers, entries):
        try:
            if entry.path in (namesakes := match_name(entry.name, entries)):
                catalog.triggers.update((each.id, each) for each in _triggers_of(entry, namesakes, base, places))
        except WfError as error:
            catalog.broken[entry.name] = error.message
    return catalog


def _triggers_of(entry: Entry, namesakes: list[str], base: Base, places: Places) -> list[Trigger]:
    if len(namesakes) > 1:
        raise WfError("ambiguous", f"Several files are named {entry.name!r}.")
    compiled = compile_from_copy(entry.path, base.places, places, capabilities)
    plan = compiled.require()
    if base.branch and plan.worktree is False:
        raise WfError("worktree_conflict", "A triggered run gets a worktree. Remove `worktree.enabled: false`.")
    kinds: tuple[Kind, ...] = ("webhook", "poll")
    return [
        *(Trigger(entry.name, "schedule", keys, compiled) for keys in plan.triggers.get("schedule", ())),
        *(Trigger(entry.name, kind, plan.triggers[kind], compiled) for kind in kinds if kind in plan.triggers),
    ]


def _has_triggers(entry: Entry) -> bool:
    data = b""
    try:
        value = parse_document(entry.path, data := read_bytes(entry.path), None).tree.value
    except UnreadableError:
        return re.search(rb"(?m)^\W{0,3}(?<! )on\W?:", data) is not None
    return isinstance(value, dict) and "on" in value


def _stamp(base: Base) -> Iterator[tuple[str, int, int]]:
    """Of the files that no commit speaks for."""
    for root in find_roots(base.places):
        if root.scope == "home" or base.branch is None:
            walks = (os.walk(f"{root.folder}/{name}") for name in ("workflows", "commands", "scripts"))
            files = [f"{folder}/{name}" for walk in walks for folder, _, names in walk for name in names]
            for path in (f"{root.folder}/config.yaml", *files):
                with suppress(OSError):
                    status = os.stat(path)
                    yield path, status.st_mtime_ns, status.st_size
