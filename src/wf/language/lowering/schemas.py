"""Checks an `output_format`, and works out what it declares."""

from collections.abc import Iterator, Mapping

from wf.language.diagnostics import Reporter
from wf.language.documents import Where
from wf.language.lowering.scopes import Site
from wf.language.plan import FieldPaths, Json, Schema

_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_COMBINERS = ("allOf", "anyOf", "oneOf")


def lower_schema(site: Site) -> Schema | None:
    node, known = site.draft, site.scope.unit.schemas
    if "output_format" not in node.keys:
        return None
    if node not in known:
        document = node.keys["output_format"]
        known[node] = Schema(document, declared_paths(document))
        if not _is_plain(document):
            from wf.language.schema_validation import schema_problem, unknown_keywords

            if problem := schema_problem(document):
                message = f"`output_format` is not a valid JSON Schema: {problem[1]}"
                fix = "write a schema such as {type: object, properties: {name: {type: string}}, required: [name]}"
                site.report.error(site.at("output_format", *problem[0]), "invalid_schema", message, fix)
            for path, meant in () if problem else unknown_keywords(document):
                message = f"`{path[-1]}` is not a JSON Schema keyword, so nothing checks it"
                fix = f"did you mean `{meant}`?" if meant else "declare a field under `properties`"
                site.report.warning(site.draft.where.key("output_format", *path), "unknown_key", message, fix)
    return known[node]


def _is_plain(schema: Json) -> bool:
    """Whether a schema is surely valid. Most are this simple, and need not wait for `jsonschema` to import."""
    return isinstance(schema, dict) and all(_is_plain_keyword(key, value) for key, value in schema.items())


def _is_plain_keyword(key: str, value: Json) -> bool:
    if key == "properties":
        return isinstance(value, dict) and all(map(_is_plain, value.values()))
    if key in ("items", "additionalProperties"):
        return isinstance(value, bool) or _is_plain(value)
    if key == "required":
        return isinstance(value, list) and all(isinstance(v, str) for v in value) and len(set(value)) == len(value)
    if key in ("minimum", "maximum"):
        return type(value) in (int, float)
    if key in ("minItems", "maxItems", "minLength", "maxLength"):
        return type(value) is int and value >= 0
    if key in ("description", "title"):
        return isinstance(value, str)
    return value in _TYPES if key == "type" else key == "enum" and isinstance(value, list)


def _alternatives(schema: Json) -> Iterator[Mapping[str, Json]]:
    if isinstance(schema, dict):
        yield schema
        for combiner in _COMBINERS:
            for branch in schema[combiner] if isinstance(schema.get(combiner), list) else ():
                yield from _alternatives(branch)


def _properties(schema: Json) -> Iterator[tuple[str, Json]]:
    for alternative in _alternatives(schema):
        if isinstance(alternative.get("properties"), dict):
            yield from alternative["properties"].items()


def _paths(schema: Json, prefix: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for name, child in _properties(schema):
        yield (*prefix, name)
        yield from _paths(child, (*prefix, name))


def declared_paths(schema: Json) -> FieldPaths | None:
    return tuple(dict.fromkeys(_paths(schema, ()))) or None


def is_scalar_field(schema: Json, field: str) -> bool:
    declared = dict(_properties(schema)).get(field)
    return isinstance(declared, dict) and declared.get("type") in ("string", "number", "integer", "boolean")


def optional_part(schema: Json, path: tuple[str, ...]) -> str | None:
    """The first field along a path that a valid output may lack. One that is not declared is another's to report."""
    declared = declared_paths(schema)
    if not isinstance(schema, dict) or "$ref" in schema or (declared and path not in declared):
        return None
    starts = (path[: depth + 1] for depth in range(len(path) if declared else 1))
    return next((".".join(start) for start in starts if not _requires(schema, start)), None)


def _requires(schema: Json, path: tuple[str, ...]) -> bool:
    """Whether the last field of the path must be there if those before it are."""
    if not isinstance(schema, dict):
        return False
    for combiner in _COMBINERS:
        branches = schema[combiner] if isinstance(schema.get(combiner), list) else ()
        if branches and (any if combiner == "allOf" else all)(_requires(branch, path) for branch in branches):
            return True
    if len(path) == 1:
        return isinstance(schema.get("required"), list) and path[0] in schema["required"]
    return isinstance(schema.get("properties"), dict) and _requires(schema["properties"].get(path[0]), path[1:])


def check_deciding_field(schema: Json, field: str, key: str, where: Where, report: Reporter) -> None:
    """The key must name a required boolean. `returns.outcome` may also name a choice among names."""
    properties, takes_names = dict(_properties(schema)), key == "returns.outcome"
    required = (each["required"] for each in _alternatives(schema) if isinstance(each.get("required"), list))
    if field not in properties:
        problem = "`output_format` has no such property"
        fix = report.suggest(field, properties, f"declare `{field}: {{type: boolean}}` under `properties`")
    elif not any(field in names for names in required):
        problem, fix = "that property is optional", f"add `{field}` to the schema's `required`"
    elif takes_names and _is_a_choice_of_names(properties[field]):
        return
    elif isinstance(properties[field], dict) and properties[field].get("type", "boolean") != "boolean":
        problem, fix = "that property is not a boolean", "give it `type: boolean`" + " or an `enum`" * takes_names
    else:
        return
    report.error(where, "invalid_field", f"`{key}` names `{field}`, but {problem}", fix)


def _is_a_choice_of_names(schema: Json) -> bool:
    choices = schema.get("enum") if isinstance(schema, dict) else None
    return isinstance(choices, list) and all(isinstance(each, str) for each in choices)


def strictness_problem(schema: Json) -> str | None:
    """Why a provider that enforces schemas strictly would refuse this one."""
    for each in _alternatives(schema):
        properties, required = each.get("properties"), each.get("required")
        if each.get("type") == "object" and not isinstance(properties, dict):
            return "an object has no `properties`"
        children = properties if isinstance(properties, dict) else {}
        if optional := [name for name in children if not isinstance(required, list) or name not in required]:
            return f"the property `{optional[0]}` is not in `required`"
        if problem := next(filter(None, map(strictness_problem, [*children.values(), each.get("items")])), None):
            return problem
    return None
