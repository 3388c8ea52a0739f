"""The fields of the form that starts a workflow."""

from __future__ import annotations

from typing import NamedTuple

from wf.language.plan import InputSpec, Json, Plan
from wf.language.values import canonical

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
        return self.spec.required

    @property
    def note(self) -> str:
        return "required" if self.is_required else "optional"


def fields_of(plan: Plan) -> list[Field]:
    return [Field(name, spec) for name, spec in plan.inputs.items()]
