"""The fields of the form that starts a workflow."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from wf.language.plan import InputRef, InputSpec, Json, LoopGroup, Node, Plan
from wf.language.values import canonical
from wf.language.walk import downstream, inner_graph, parts_in
from wf.records.wording import some_of

EXAMPLES = {
    "array": 'a JSON array, such as ["a", "b"]',
    "object": 'a JSON object, such as {"key": "value"}',
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "null": "null",
}


class Field(NamedTuple):
    name: str
    spec: InputSpec
    readers: dict[str, bool]
    """The nodes that fail without it, each with whether every run reaches that node."""

    @property
    def default(self) -> str:
        return canonical(self.spec.default.value) if self.spec.default else ""

    @property
    def options(self) -> tuple[Json, ...]:
        return self.spec.enum or ((True, False) if self.spec.type == "boolean" else ())

    @property
    def json_types(self) -> tuple[str, ...]:
        """What its text has to spell. Empty if any text will do."""
        types = (self.spec.type,) if isinstance(self.spec.type, str) else self.spec.type or ()
        return () if "string" in types else types

    @property
    def wanted(self) -> str:
        return " or ".join(EXAMPLES[each] for each in self.json_types) or "a value"

    @property
    def is_required(self) -> bool:
        return self.spec.required or any(self.readers.values())

    @property
    def may_be_empty(self) -> bool:
        """A default that is cleared gives the empty text, which a number or an array cannot be."""
        return not (self.is_required or (self.default and self.json_types and not self.options))

    @property
    def note(self) -> str:
        if self.is_required:
            return "required"
        return f"needed if the run reaches {some_of(list(self.readers))}" if self.readers else "optional"


def fields_of(plan: Plan) -> list[Field]:
    readers: defaultdict[str, dict[str, bool]] = defaultdict(dict)
    unsure = set(downstream(plan.graph, {node.id for node in plan.graph.nodes.values() if _may_do_without(node)}))
    for node in plan.graph.nodes.values():
        for name in _inputs_read_by(node):
            readers[name][node.id] = node.id not in unsure
    return [Field(name, spec, {} if spec.default else readers[name]) for name, spec in plan.inputs.items()]


def _may_do_without(node: Node) -> bool:
    """Whether it, or a part of it, can be passed over or fail in a run that completes."""
    has_parts = inner_graph(node) is not None or getattr(node.action, "fan_out", None) is not None
    return bool(node.when or node.allow_failure or has_parts or any(gate.when for gate in node.include_gates))


def _inputs_read_by(node: Node) -> set[str]:
    """Those of the run: a name that an include or a `with` binds is another input."""
    names = _inputs_in(node.action, node.when, node.env, node.produces)
    if isinstance(node.action, LoopGroup):
        names.update(*map(_inputs_read_by, node.action.body.nodes.values()))
    for frame in reversed(node.frames):
        names = names - frame.keys() | _inputs_in(frame)
    return names


def _inputs_in(*pieces: object) -> set[str]:
    return {part.name for part in parts_in(*pieces) if isinstance(part, InputRef)}
