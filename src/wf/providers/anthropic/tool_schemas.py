"""An MCP tool's input schema in a form that the API takes. One that it refuses would fail every request."""

import json
import re

from jsonschema import Draft202012Validator, FormatChecker, SchemaError

from wf.language.plan import Json

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_PROPERTY_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)


def acceptable(description: str, schema: dict[str, Json]) -> tuple[str, dict[str, Json]]:
    """A schema that has to be loosened moves to the description. The server still checks the input against it."""
    if _is_accepted(schema):
        return description, schema
    try:
        loose = _flattened(schema)
    except (LookupError, TypeError, AttributeError, RecursionError):
        loose = {}
    description += f"\n\nThe input must match this JSON Schema: {json.dumps(schema, ensure_ascii=False)}"
    return description, loose if _is_accepted(loose) else {"type": "object"}


def _is_accepted(schema: dict[str, Json]) -> bool:
    if schema.get("type") != "object" or schema.keys() & _COMBINATORS:
        return False
    try:
        # Formats are not checked: a pattern need not be one that Python can read.
        Draft202012Validator.check_schema(schema, format_checker=FormatChecker(formats=()))
    except SchemaError:
        return False
    return all(_PROPERTY_NAME.fullmatch(name) for name in schema.get("properties", ()))


def _flattened(schema: dict[str, Json]) -> dict[str, Json]:
    """One object with the properties of every branch."""
    forms: dict[str, list[Json]] = {}
    for part in _parts(schema, schema):
        for name, form in part.get("properties", {}).items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    properties = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in forms.items()}
    kept = {key: schema[key] for key in ("required", "$defs", "definitions") if key in schema}
    return {"type": "object", "properties": properties} | kept


def _parts(part: Json, root: Json) -> list[Json]:
    branches = [branch for key in _COMBINATORS for branch in part.get(key, ())]
    if "$ref" in part:
        section, _, name = part["$ref"].removeprefix("#/").partition("/")
        branches.append(root[section][name])
    return [part, *(each for branch in branches for each in _parts(branch, root))]
