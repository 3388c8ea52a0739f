"""Where a node is being lowered: which file, which graph, and so which names it can see."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from wf.language.diagnostics import Reporter
from wf.language.documents import Document, Where
from wf.language.models import ModelResolver
from wf.language.plan import NOTHING, Code, Frame, ModelChoice, Schema, Template
from wf.language.reading.drafts import DraftFile, DraftGraph, DraftNode
from wf.language.reading.order import not_upstream
from wf.language.source import Recording


class Overrides(NamedTuple):
    """Replace the `provider` and `model` at the top of the workflow, and of the files that it includes."""

    provider: str | None = None
    model: str | None = None


class Call(NamedTuple):
    """A `workflow` node whose target exists already."""

    node: DraftNode
    path: str
    inputs: Frame
    report: Reporter


class Unit:
    """What all the files of one plan share."""

    def __init__(self, library: Recording, models: ModelResolver, overrides: Overrides) -> None:
        self.library, self.models, self.overrides = library, models, overrides
        self.calls: list[Call] = []
        self.commands: dict[str, Document | None] = {}
        self.code: dict[tuple[str, str, tuple[int, ...]], Code] = {}
        self.schemas: dict[DraftNode, Schema | None] = {}
        self.scripts: dict[str, str] = {}


class Scope:
    """One use of a draft graph. A file that is included twice has two."""

    def __init__(
        self, unit: Unit, file: DraftFile, graph: DraftGraph, prefix: str, supplied: frozenset[str] | None
    ) -> None:
        self.unit, self.file, self.graph, self.prefix, self.report = unit, file, graph, prefix, file.report
        self.supplied = supplied
        """The inputs that the include gives; None in the file that is run."""
        self.group: Site | None = None
        """The node whose body this is."""
        self.defaults = ModelChoice()
        self.env: Mapping[str, Template] = NOTHING
        self.read: set[str] = set()
        self._unless_upstream: dict[tuple[str, str], list[Callable[[], None]]] = {}

    def body_of(self, site: Site, defaults: ModelChoice) -> Scope:
        assert site.node is not None and site.node.body is not None
        body = Scope(self.unit, self.file, site.node.body, "", self.supplied)
        body.group, body.defaults, body.env = site, defaults, self.env
        return body

    def result_of(self, node: DraftNode) -> tuple[str, DraftNode]:
        """The node that holds this one's output, with its id in the plan. They differ for an include."""
        plan_id = self.prefix + node.id
        while node.block and node.block.result:
            node = node.block.result
            plan_id += "__" + node.id
        return plan_id, node

    def unless_upstream(self, reader: DraftNode, producer: str, complain: Callable[[], None]) -> None:
        """Indirect dependencies are looked for all at once, in `finish`."""
        if producer not in reader.depends_on and self.graph.nodes.get(reader.id) is reader:
            self._unless_upstream.setdefault((reader.id, producer), []).append(complain)

    def edges(self) -> dict[str, dict[str, None]]:
        return {node.id: node.depends_on for node in self.graph.nodes.values()}

    def finish(self) -> None:
        if self._unless_upstream:
            for pair in sorted(not_upstream(self.edges(), self.graph.order, self._unless_upstream)):
                for complain in self._unless_upstream[pair]:
                    complain()


class Site(NamedTuple):
    """Where a text is read. With no node, it is read after the whole graph, as a group's `until_bash` is."""

    scope: Scope
    node: DraftNode | None
    bound: frozenset[str] = frozenset()
    """The inputs that the node's own `with` and `fan_out` add."""

    @property
    def report(self) -> Reporter:
        return self.scope.report

    @property
    def draft(self) -> DraftNode:
        assert self.node is not None
        return self.node

    def at(self, *steps: str | int) -> Where:
        return self.draft.where.at(*steps)

    def outwards(self) -> Iterator[Site]:
        """This site, then that of each enclosing group."""
        site: Site | None = self
        while site is not None:
            yield site
            site = site.scope.group

    def owner_of(self, node_id: str) -> Site | None:
        return next((site for site in self.outwards() if node_id in site.scope.graph.nodes), None)
