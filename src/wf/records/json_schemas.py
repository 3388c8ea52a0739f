"""The record and document models as JSON Schemas. Importing this loads pydantic."""

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from wf.records import (
    authoring_documents,
    documents,
    listing_documents,
    models,
    stats_documents,
    trigger_documents,
    workspace_documents,
)

RECORD_MODELS: dict[str, Any] = {
    "execution-record": models.ExecutionRecord,
    "execution-metadata": models.ExecutionMetadata,
    "cache-record": models.CacheRecord,
    "persisted-event-data": models.PersistedEventData,
}
"""By file stem. Their schemas hold no `$ref`, so every field path can be read straight off them."""

_OTHER_MODELS: dict[str, Any] = {
    "event": models.EventEnvelope,
    "run": documents.RunDocument,
    "runs": documents.RunsDocument,
    "stats": stats_documents.StatsDocument,
    "outlook": documents.OutlookDocument,
    "status": documents.StatusDocument,
    "steer": documents.SteerDocument,
    "validate": documents.ValidateDocument,
    "merge": workspace_documents.MergeDocument,
    "clean": workspace_documents.CleanDocument,
    "output": listing_documents.OutputDocument,
    "artifacts": listing_documents.ArtifactsDocument,
    "report": listing_documents.ReportDocument,
    "list": listing_documents.ListDocument,
    "doctor": listing_documents.DoctorDocument,
    "triggers": trigger_documents.TriggersDocument,
    "dry-run": authoring_documents.DryRunDocument,
    "test": authoring_documents.FixturesDocument,
    "graph": authoring_documents.GraphDocument,
    "add": authoring_documents.AddDocument,
    "error": documents.ErrorDocument,
}


def record_schemas() -> dict[str, dict[str, Any]]:
    """Every schema, by the stem of its file in `schemas/`."""
    schemas = {stem: _export(model) for stem, model in (RECORD_MODELS | _OTHER_MODELS).items()}
    for stem in RECORD_MODELS:
        definitions = schemas[stem].pop("$defs")
        schemas[stem] = _inlined(schemas[stem], definitions)
    return schemas


class _PlainSchema(GenerateJsonSchema):
    """Leaves out what pydantic adds for OpenAPI: a title that repeats each field's name, and `discriminator`."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def tagged_union_schema(self, schema: Any) -> dict[str, Any]:
        return {"oneOf": super().tagged_union_schema(schema)["oneOf"]}


def _export(model: Any) -> dict[str, Any]:
    schema = TypeAdapter(model).json_schema(mode="validation", schema_generator=_PlainSchema)
    return {"$schema": _PlainSchema.schema_dialect, **schema}


def _inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    if isinstance(schema, list):
        return [_inlined(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    own = {key: _inlined(value, definitions) for key, value in schema.items() if key != "$ref"}
    if "$ref" not in schema:
        return own
    # A field's own description is more to the point than its type's.
    return _inlined(definitions[schema["$ref"].rpartition("/")[2]], definitions) | own
