"""Reads values out of an event, or a poll's item, by dotted path."""

from __future__ import annotations

from collections.abc import Mapping

from wf.errors import RefusedError
from wf.language.inputs import value_problem
from wf.language.plan import Json
from wf.language.values import canonical
from wf.runs.triggers.catalog import Trigger


def value_at(value: Json, path: str) -> Json:
    """None if there is none. A key that meets an array gives an array, with that key of each element."""
    key, _, rest = path.partition(".")
    if not key:
        return value
    if isinstance(value, dict):
        return value_at(value.get(key), rest)
    if not isinstance(value, list):
        return None
    if key.isdecimal():
        return value_at(value[int(key)], rest) if int(key) < len(value) else None
    return [found for each in value if (found := value_at(each, path)) is not None]


def matches(payload: Json, wanted: Mapping[str, Json]) -> bool:
    return all(_holds(value_at(payload, path), value) for path, value in wanted.items())


def _holds(found: Json, wanted: Json) -> bool:
    if isinstance(found, list):
        return any(_holds(each, wanted) for each in found)
    return (found is None) == (wanted is None) and canonical(found) == canonical(wanted)


def inputs_from(trigger: Trigger, payload: Json) -> dict[str, Json]:
    """One that the payload lacks is left to its default. Raises RefusedError if it is required."""
    inputs: dict[str, Json] = {}
    for name, path in trigger.keys.get("inputs", {}).items():
        spec, value = trigger.compiled.require().inputs[name], value_at(payload, path)
        if value is not None:
            inputs[name] = canonical(value) if value_problem(spec, value) else value
        elif spec.required:
            raise RefusedError("invalid_inputs", f"There is nothing at `{path}` for the required input `{name}`.")
    return inputs
