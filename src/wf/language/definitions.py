"""What a node's trace takes from the plan: digests of how the node is written, and the references that it reads.

The digests are of a canonical form, by field name and without defaults, so a field that a later wf adds changes none.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from wf.language.plan import (
    Agent,
    Child,
    Code,
    ExecutionRef,
    Gate,
    Graph,
    InputRef,
    Instance,
    JinjaTemplate,
    Json,
    Loop,
    LoopGroup,
    ModelChoice,
    Node,
    OutputRef,
    Ref,
    ScriptFile,
    VariableRef,
)
from wf.language.source import Source
from wf.language.walk import Part, all_nodes, inner_graph, parts_in
from wf.records.traces import CHECK, DEFINITION, INSIDE, Trace, digest

LIMITS = {
    "timeout_ms", "idle_timeout_ms", "check_timeout_ms", "skip_on_timeout", "retry", "max_turns", "max_iterations",
    "max_parallel", "max_rejections", "in_tmux", "fallback",
    "cleanup", "every_ms", "deadline_ms", "sandbox", "secrets",
}  # fmt: skip
"""The fields that no trace covers. They limit, confine or tidy up after the work, so editing one repeats nothing."""
DERIVED = {"layers", "paths", "origin", "slots", "text"}
"""They follow from other fields, or from where a file lies."""
BUDGET_OPTION = "maxBudgetUsd"
NOT_OF_A_CHILDS_WORK = (
    "name", "description", "file", "config", "budget", "deprecation", "warnings", "resource", "notify", "triggers",
)  # fmt: skip
"""The fields of a child workflow that its caller's trace leaves out. The config is traced under other names."""


class Definition(NamedTuple):
    digests: Trace
    reads: tuple[Ref, ...]
    """What it, or a node inside it, reads from outside."""
    check_reads: tuple[Ref, ...]
    """The same, for what only a loop's completion test or `produces` reads."""
    reads_all_inputs: bool
    outer_sessions: tuple[str, ...]
    """The nodes outside whose conversations those inside it fork."""
    has_rechecks: bool
    """Whether a node inside it has `always_run` or `produces`, so that a resume enters it although its trace holds."""

    @property
    def has_inside(self) -> bool:
        return INSIDE in self.digests


class Definitions:
    """Those of one compiled workflow, each worked out once."""

    def __init__(self, source: Source, callers: tuple[str, ...] = ()) -> None:
        self._source, self._callers = source, callers
        self._known: dict[int, tuple[object, Definition]] = {}

    def of(self, node: Node) -> Definition:
        shared = node.action.block if isinstance(node.action, Instance) else node
        if id(shared) not in self._known:
            self._known[id(shared)] = (shared, self._define(node))
        return self._known[id(shared)][1]

    def has_rechecks(self, graph: Graph) -> bool:
        return any(node.always_run or node.produces or self._calls_rechecks(node) for _, node in all_nodes(graph))

    def _calls_rechecks(self, node: Node) -> bool:
        """There is no telling what is in a workflow that the run has yet to write."""
        if not isinstance(node.action, Child):
            return False
        nodes = (each for plan in self._source.children for _, each in all_nodes(plan.graph))
        return node.action.target not in self._source.callees or any(
            each.always_run or each.produces or isinstance(each.action, Child) for each in nodes
        )

    def _define(self, node: Node) -> Definition:
        action = node.action
        # What a gate was asked does not depend on how it would have had the work redone.
        inner = None if isinstance(action, Gate) else inner_graph(node)
        inside = [each for _, each in all_nodes(inner)] if inner else []
        control = action.control if isinstance(action, Loop | LoopGroup) else None
        work = (_without(action, "control", "rework", "ordinal"), node.env)
        check = (control and control._replace(fresh_context=False), node.produces)
        described = node.description if isinstance(action, Agent | Loop) else None
        traits = (node.schema, node.output_type, node.read_only, node.dialect, described)
        written = self._plain((work, traits, control and control.fresh_context), whole=False)
        digests = {DEFINITION: digest([type(action).__name__, written])}
        if any(check):
            digests[CHECK] = digest(self._plain(check, whole=False))
        if inner or isinstance(action, Child):
            digests[INSIDE] = digest(self._plain(inner or action, whole=True))
        own = {each.id for each in inside} if isinstance(action, LoopGroup) else set()
        resumed = (each.action.resume_from for each in inside if isinstance(each.action, Agent))
        work_parts, check_parts = list(parts_in(work)), list(parts_in(check))
        return Definition(
            digests,
            tuple(dict.fromkeys(_reads(work_parts))),
            tuple(dict.fromkeys(ref for ref in _reads(check_parts) if getattr(ref, "node", None) not in own)),
            any(isinstance(part, JinjaTemplate) and part.inputs is None for part in (*work_parts, *check_parts)),
            tuple(each for each in resumed if each and each not in {one.id for one in inside}),
            self.has_rechecks(inner) if inner else self._calls_rechecks(node),
        )

    def _plain(self, value: Any, whole: bool) -> Json:
        """Unless `whole` is set, without the nodes inside and the choice of model, which have names of their own."""
        if not isinstance(value, (tuple, list, Mapping)):
            return value
        if isinstance(value, Graph | ModelChoice) and not whole:
            return None
        if isinstance(value, Code):
            return [value.language, value.written]
        if isinstance(value, ScriptFile):
            return [value.name, self._source.scripts.get(value.path)]
        if isinstance(value, JinjaTemplate):
            return {"jinja": value.source}
        if isinstance(value, Mapping):
            return {str(key): self._plain(each, whole) for key, each in value.items() if key != BUDGET_OPTION}
        if not hasattr(value, "_fields"):
            return [self._plain(each, whole) for each in value]
        fields = {name: self._plain(each, whole) for name, each in _without(value).items()}
        if isinstance(value, Child) and whole:
            fields["target"] = [self._callee(each) for each in self._source.callees.get(value.target, ())]
        return [type(value).__name__, fields]

    def _callee(self, source: Source) -> Json:
        """A child workflow, without its limits. One that would end up calling itself fails when it is called."""
        if source.plan is None or source.entry in self._callers:
            return None
        inner = Definitions(source, (*self._callers, source.entry))
        return digest(inner._plain(_without(source.plan, *NOT_OF_A_CHILDS_WORK), whole=True))


def _without(record: Any, *names: str) -> dict[str, Any]:
    defaults = record._field_defaults
    return {
        name: value
        for name, value in record._asdict().items()
        if not (name in LIMITS or name in DERIVED or name in names or (name in defaults and value == defaults[name]))
    }


def _reads(parts: Iterable[Part]) -> Iterator[Ref]:
    for part in parts:
        if isinstance(part, Graph):
            inner = _reads(parts_in(*part.nodes.values()))
            # The inputs that the nodes inside see are made of the container's own, which its trace has in full.
            outer = (ref for ref in inner if not isinstance(ref, InputRef))
            yield from (ref for ref in outer if getattr(ref, "node", None) not in part.nodes)
        elif isinstance(part, JinjaTemplate):
            yield from _jinja_reads(part)
        else:
            yield part


def _jinja_reads(template: JinjaTemplate) -> Iterator[Ref]:
    yield VariableRef("ARGUMENTS")
    yield from map(InputRef, template.inputs or ())
    for ref in template.nodes.values():
        yield from (OutputRef(ref.node), ExecutionRef(ref.node, "status", block=ref.block))
        yield ExecutionRef(ref.node, "error", block=ref.block)
