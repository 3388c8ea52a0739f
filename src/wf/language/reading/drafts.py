"""A workflow file after its keys are checked, and before its texts are. Whatever was invalid has been left out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from wf.language.diagnostics import Reporter
from wf.language.documents import Where
from wf.language.library import Dialect
from wf.language.plan import InputSpec, Json


class DraftNode:
    """`kind` is the mode key, or None for a node too broken to have one, which others may still name."""

    __slots__ = ("body", "depends_on", "id", "keys", "kind", "target", "where")

    def __init__(self, node_id: str, kind: str | None, keys: dict[str, Json], where: Where) -> None:
        self.id, self.kind, self.keys, self.where = node_id, kind, keys, where
        self.depends_on: dict[str, None] = {}
        self.body: DraftGraph | None = None
        self.target: DraftFile | None = None
        """The file that an include names."""

    @property
    def block(self) -> DraftFile | None:
        """The file whose nodes take this one's place."""
        return None if "fan_out" in self.keys else self.target


class DraftGraph(NamedTuple):
    nodes: Mapping[str, DraftNode]
    order: list[str]
    """Dependencies first. The members of a cycle, and what follows them, are missing."""
    sinks: tuple[str, ...]
    size: int
    """How many nodes it has at any depth, with includes expanded."""
    include_depth: int
    nameless: list[DraftNode]
    """Nodes without a usable id. They are only checked."""


class DraftFile(NamedTuple):
    path: str
    name: str
    dialect: Dialect
    keys: Mapping[str, Json]
    inputs: Mapping[str, InputSpec]
    graph: DraftGraph
    where: Where
    report: Reporter

    @property
    def result(self) -> DraftNode | None:
        """The node that `$include.output` reads."""
        return self.graph.nodes.get(self.keys.get("returns") or next(iter(self.graph.sinks), ""))
