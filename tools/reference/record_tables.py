"""The node record tables: a row for every field path in every alternative."""

import json
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from .markdown import NOTHING, GenerationError, code, table

# A schema's file stem, its heading, and whether each top-level field gets a table to itself.
_SECTIONS = (
    ("execution-record", "Execution record", True),
    ("execution-metadata", "Execution metadata", True),
    ("cache-record", "Cache record", False),
    ("persisted-event-data", "Persisted event data", False),
)
_HEADER = ("Field path", "Type / values", "Presence", "Alternative")
# The rows cannot express these, and to pass over one would document a looser shape than the real one.
_UNSUPPORTED = ("$ref", "$defs", "allOf", "not", "if", "prefixItems", "patternProperties")


class Row(NamedTuple):
    path: str
    type: str
    presence: str
    alternative: str


def record_tables(schemas: Mapping[str, Any]) -> str:
    blocks = []
    for stem, heading, split in _SECTIONS:
        schema = schemas[stem]
        blocks += [f"### {heading}", schema["description"]]
        if not split:
            blocks.append(_table(list(rows(schema))))
            continue
        for field, field_rows in groupby(rows(schema), key=lambda row: row.path.partition(".")[0]):
            blocks += [f"#### {code(field)}", schema["properties"][field].get("description"), _table(list(field_rows))]
    return "\n\n".join(filter(None, blocks))


def rows(schema: Any, path: str = "", presence: str = "", labels: tuple[str, ...] = ()) -> Iterator[Row]:
    """Walks a schema without references, depth first and in property order."""
    schema = _supported(schema, path)
    if branches := schema.get("oneOf") or schema.get("anyOf"):
        for number, branch in enumerate(branches, 1):
            yield from rows(branch, path, presence, (*labels, _label(_supported(branch, path), path, number)))
        return
    if path:
        yield Row(path, _type(schema, path), presence, "; ".join(labels))
    for key, child in schema.get("properties", {}).items():
        required = key in schema.get("required", ())
        yield from rows(child, _joined(path, key), "required" if required else "optional", labels)
    if schema.get("type") == "array":
        yield from rows(schema["items"], f"{path}[]", "item", labels)
    if isinstance(schema.get("additionalProperties"), dict):
        yield from rows(schema["additionalProperties"], _joined(path, "*"), "entry", labels)


def _supported(schema: Any, path: str) -> Mapping[str, Any]:
    if schema is True:
        return {}
    where = path or "the root"
    if schema is False:
        raise GenerationError(f"{where}: a false schema has no row")
    for keyword in _UNSUPPORTED:
        if keyword in schema:
            raise GenerationError(f"{where}: the tables cannot express {keyword}")
    if schema.get("type") == "array" and not isinstance(schema.get("items"), dict):
        raise GenerationError(f"{where}: an array needs one schema for its items")
    return dict(schema)


def _label(branch: Mapping[str, Any], path: str, number: int) -> str:
    constants = [
        f"{_joined(path, key)} = {json.dumps(child['const'])}"
        for key, child in branch.get("properties", {}).items()
        if key in branch.get("required", ()) and isinstance(child, dict) and "const" in child
    ]
    return ", ".join(constants) or f"{path} alternative {number}"


def _type(schema: Mapping[str, Any], path: str) -> str:
    if "const" in schema:
        return json.dumps(schema["const"])
    if "enum" in schema:
        return " | ".join(map(json.dumps, schema["enum"]))
    if schema.get("type") == "array":
        return f"array<{_type(_supported(schema['items'], f'{path}[]'), f'{path}[]')}>"
    return str(schema.get("type", "unknown"))


def _joined(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def _table(table_rows: list[Row]) -> str:
    cells = [
        (code(row.path), code(row.type), row.presence, code(row.alternative) if row.alternative else NOTHING)
        for row in table_rows
    ]
    return table(_HEADER, cells)
