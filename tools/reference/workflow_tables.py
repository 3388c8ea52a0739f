"""The key tables for workflow and config files, from their JSON Schemas."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from .markdown import NOTHING, code, table

_PLAIN_TYPES = {"string": "text", "boolean": "boolean", "object": "mapping", "array": "list"}


def workflow_tables(schema: Mapping[str, Any]) -> str:
    definitions = schema["$defs"]
    kinds = {_mode_key(definitions[_name(each)]): definitions[_name(each)] for each in definitions["Node"]["oneOf"]}
    modes = [(code(key), _type(kind["properties"][key]), kind["description"]) for key, kind in kinds.items()]
    blocks = [
        "## Top level",
        _keys(schema),
        "## Node",
        "A node has exactly one of these mode keys.",
        table(("Mode key", "Value", "The node"), modes, padded=False),
        "It may also have these.",
        table(("Key", "Value", "Default", "On", "Meaning"), list(_node_rows(kinds)), padded=False),
    ]
    nodes = {"Node", *map(_name, definitions["Node"]["oneOf"])}
    return "\n\n".join(blocks + _sections({name: each for name, each in definitions.items() if name not in nodes}))


def config_tables(schema: Mapping[str, Any]) -> str:
    return "\n\n".join(["## Top level", _keys(schema), *_sections(schema["$defs"])])


def _sections(definitions: Mapping[str, Any]) -> list[str]:
    ordered = sorted(definitions.items())
    return [block for name, each in ordered for block in (f"## {name}", each["description"], _keys(each))]


def _name(reference: Mapping[str, Any]) -> str:
    return str(reference["$ref"].rpartition("/")[2])


def _mode_key(kind: Mapping[str, Any]) -> str:
    (key,) = set(kind["required"]) - {"id"}
    return str(key)


def _keys(schema: Mapping[str, Any]) -> str:
    rows = [_cells(key, schema) for key in schema["properties"]]
    return table(("Key", "Value", "Default", "Meaning"), rows, padded=False)


def _cells(key: str, owner: Mapping[str, Any]) -> tuple[str, str, str, str]:
    field = owner["properties"][key]
    default = code(_literal(field["default"])) if "default" in field else NOTHING
    return code(key), _type(field), "required" if key in owner.get("required", ()) else default, field["description"]


def _node_rows(kinds: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    """One row for each meaning of a key, with the kinds that it has that meaning on."""
    users: dict[tuple[str, str, str, str], list[str]] = {}
    for mode, kind in kinds.items():
        for key in kind["properties"]:
            if key != mode:
                users.setdefault(_cells(key, kind), []).append(mode)
    for (key, value, default, meaning), modes in sorted(users.items(), key=lambda row: -len(row[1])):
        yield key, value, default, "all" if len(modes) == len(kinds) else ", ".join(modes), meaning


def _literal(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _type(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "any"
    if "$ref" in schema:
        return f"[{_name(schema)}](#{_name(schema).lower()})"
    if branches := schema.get("anyOf"):
        if [branch.get("type") for branch in branches] == ["number", "string"] and "pattern" in branches[1]:
            return "duration"
        return " or ".join(dict.fromkeys(_type(branch) for branch in branches if branch.get("type") != "null"))
    if "enum" in schema or "const" in schema:
        return ", ".join(code(_literal(value)) for value in schema.get("enum") or [schema["const"]])
    kind = schema.get("type", "any")
    entries = (
        schema.get("items") or schema.get("additionalProperties") or [*schema.get("patternProperties", {}).values()]
    )
    entry = _type(entries[0] if entries and isinstance(entries, list) else entries)
    if "enum" in schema.get("propertyNames", {}):
        return f"mapping from {_type(schema['propertyNames'])} to {entry}"
    if entry != "any":
        return f"{_PLAIN_TYPES[kind]} of {f'({entry})' if ' or ' in entry or ', ' in entry else entry}"
    if "maximum" in schema:
        return f"{schema['minimum']} to {schema['maximum']}"
    return str(_PLAIN_TYPES.get(kind, kind))
