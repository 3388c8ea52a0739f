"""JSON Schemas for workflow and config files, generated from the models that validate them."""

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from wf.language.syntax.config_file import ConfigFile
from wf.language.syntax.kinds import MODE_KEYS, model_of
from wf.language.syntax.workflow import Workflow


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: Any, parent_key: str | None = None) -> Any:
        """Keep keys in the order that the models declare them."""
        return value

    def typed_dict_schema(self, schema: Any) -> dict[str, Any]:
        return {**super().typed_dict_schema(schema), "patternProperties": {"^x-": {}}}


def workflow_schema() -> dict[str, Any]:
    """`$defs.Node` is a choice among the kinds: `$defs.PromptNode`, `$defs.BashNode` and so on."""
    schema = _generate(Workflow, "wf workflow")
    definitions = schema["$defs"]
    kinds = [model_of(kind) for kind in MODE_KEYS]
    for model in kinds:
        generated = TypeAdapter(model).json_schema(schema_generator=_Generator)
        definitions.update(generated.pop("$defs", {}))
        definitions[model.__name__] = generated
    # The compiler picks a node's model by its mode key, so the models leave the items of `nodes` open.
    definitions["Node"] = {
        "description": "One step. Its mode key decides its kind.",
        "oneOf": [{"$ref": f"#/$defs/{model.__name__}"} for model in kinds],
    }
    for holder in (schema, definitions["LoopGroup"]):
        holder["properties"]["nodes"]["items"] = {"$ref": "#/$defs/Node"}
    return schema


def config_schema() -> dict[str, Any]:
    return _generate(ConfigFile, "wf config")


def _generate(model: Any, title: str) -> dict[str, Any]:
    schema = TypeAdapter(model).json_schema(schema_generator=_Generator)
    return {"$schema": _Generator.schema_dialect, **schema, "title": title}
