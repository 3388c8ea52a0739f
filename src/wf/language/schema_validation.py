"""The one module that imports `jsonschema`, which takes a tenth of a second. No `$ref` is ever fetched."""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any, TypeAlias

from jsonschema import Draft7Validator, Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from wf.language.diagnostics import closest
from wf.language.plan import Json

Path: TypeAlias = tuple[str | int, ...]

MOST_ERRORS = 20
LONGEST_MESSAGE = 300
_NOT_VALIDATORS = ("$defs", "deprecated", "writeOnly", "minContains", "maxContains", "contentSchema")
_KEYWORDS = sorted({*Draft202012Validator.VALIDATORS, *Draft7Validator.META_SCHEMA["properties"], *_NOT_VALIDATORS})


def value_errors(document: Mapping[str, Json], value: Json) -> list[str]:
    try:
        errors = _validator(json.dumps(document, default=dict)).iter_errors(value)
        return [f"{error.json_path}: {_shorten(error.message)}" for error in islice(errors, MOST_ERRORS)]
    except SchemaError as error:
        return [f"the schema is invalid: {_shorten(error.message)}"]
    except Unresolvable as error:
        return [f"the schema's $ref {error.ref!r} is not inside the schema"]
    except RecursionError:
        return ["the value or the schema's $ref is nested too deeply to check"]


def schema_problem(document: Mapping[str, Json]) -> tuple[tuple[str | int, ...], str] | None:
    """Where and why a schema does not compile."""
    try:
        validator = _validator(json.dumps(document))
    except SchemaError as error:
        return tuple(error.path), _shorten(error.message)
    root = specification_with(validator.ID_OF(validator.META_SCHEMA)).create_resource(validator.schema)
    pending: list[tuple[Any, Any]] = [(root, Registry().resolver_with_root(root))]
    while pending:
        resource, resolver = pending.pop()
        if isinstance(resource.contents, dict) and "$ref" in resource.contents:
            try:
                resolver.lookup(resource.contents["$ref"])
            except (Unresolvable, ValueError):
                return (), f"$ref {resource.contents['$ref']!r} is not inside the schema, and nothing is fetched"
        pending += [(child, resolver.in_subresource(child)) for child in resource.subresources()]
    return None


def unknown_keywords(schema: Json, path: Path = ()) -> Iterator[tuple[Path, str | None]]:
    """Where each stands in a valid schema, and the keyword that may have been meant."""
    for key, value in schema.items() if isinstance(schema, dict) else ():
        if key not in _KEYWORDS and not key.startswith(("x-", "$")):
            yield (*path, key), closest(key, _KEYWORDS, cutoff=0.8)
        elif key in ("items", "additionalProperties"):
            yield from unknown_keywords(value, (*path, key))
        elif key in ("properties", "$defs", "definitions", "allOf", "anyOf", "oneOf") and isinstance(
            value, dict | list
        ):
            for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
                yield from unknown_keywords(inner, (*path, key, step))


@lru_cache(maxsize=256)
def _validator(text: str) -> Any:
    schema = json.loads(text)
    names_a_draft = isinstance(schema.get("$schema"), str)
    draft: Any = validator_for(schema, Draft202012Validator) if names_a_draft else Draft202012Validator
    try:
        draft.check_schema(schema)
    except SchemaError:
        if names_a_draft:
            raise
        # Schemas written for Archon follow draft 7, where `items` may be a list.
        draft = Draft7Validator
        draft.check_schema(schema)
    return draft(schema, registry=Registry())


def _shorten(message: str) -> str:
    """A message quotes the value first and gives the reason last, so the middle goes."""
    half = LONGEST_MESSAGE // 2
    return message if len(message) <= LONGEST_MESSAGE else f"{message[:half]} ... {message[-half:]}"
