"""`output_format` in the subset of JSON Schema that the API can enforce."""

import json
from collections.abc import Iterator, Mapping

from anthropic import transform_schema

from wf.language.plan import Json
from wf.providers.structured import find_answer

# The API refuses a schema whose grammar would be larger than this.
_MAX_OPTIONAL_PROPERTIES = 24
_MAX_UNIONS = 16
_MAX_PARTS = 2_000


class _NotExpressibleError(Exception):
    pass


def native_schema(schema: Mapping[str, Json]) -> dict[str, Json] | None:
    """None if enforcing it would change its meaning.

    The API closes every object, so under `{type: object}` the model could only ever answer `{}`.
    """
    document = json.loads(json.dumps(dict(schema)))
    if document.get("type") != "object":
        return None
    optional = unions = 0
    try:
        for count, part in enumerate(_parts(document, document.get("$defs", {}), ())):
            optional += len(part.get("properties", {}).keys() - set(part.get("required", ())))
            unions += "anyOf" in part or "oneOf" in part or isinstance(part.get("type"), list)
            if optional > _MAX_OPTIONAL_PROPERTIES or unions > _MAX_UNIONS or count > _MAX_PARTS:
                return None
        return transform_schema(document)
    except (_NotExpressibleError, ValueError, TypeError, RecursionError):
        return None


def document_in(text: str, schema: Mapping[str, Json]) -> str:
    """A model that was only asked for JSON may wrap it, as may one whose server ignored the format."""
    if text.lstrip().startswith("```") or native_schema(schema) is None:
        return find_answer(text, schema).document
    return text


def _parts(schema: Json, definitions: Json, open_references: tuple[str, ...]) -> Iterator[Json]:
    if not isinstance(schema, dict) or schema.keys() & {"allOf", "patternProperties", "prefixItems", "if"}:
        raise _NotExpressibleError
    yield schema
    if "$ref" in schema:
        name = schema["$ref"].removeprefix("#/$defs/")
        if name not in definitions or name in open_references or "properties" in schema:
            raise _NotExpressibleError
        yield from _parts(definitions[name], definitions, (*open_references, name))
    else:
        for child in _children(schema):
            yield from _parts(child, definitions, open_references)


def _children(schema: Json) -> list[Json]:
    types = schema.get("type", [])
    types = [types] if isinstance(types, str) else types
    children = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    if children and (types or "properties" in schema):
        raise _NotExpressibleError
    if "object" in types:
        properties, extra = schema.get("properties", {}), schema.get("additionalProperties")
        is_open = extra is not False and (extra is not None or not properties)
        if is_open or not properties.keys() >= set(schema.get("required", ())):
            raise _NotExpressibleError
        children += properties.values()
    if "array" in types:
        children.append(schema.get("items"))
    return children
