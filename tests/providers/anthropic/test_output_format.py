import copy

import pytest

from wf.providers.anthropic.output_format import native_schema


def holding(schema, **more):
    return {"type": "object", "required": ["x"], "properties": {"x": schema}, **more}


def test_the_api_gets_its_own_subset_and_the_model_the_whole_schema(agent):
    schema = holding({"type": "integer", "minimum": 3})
    original = copy.deepcopy(schema)
    assert agent.call({"text": '{"x": 4}'}, schema=schema).text == '{"x": 4}'
    sent = agent.bodies[0]["output_config"]["format"]["schema"]
    assert sent["additionalProperties"] is False and "minimum" not in sent["properties"]["x"]
    assert '"minimum": 3' in agent.bodies[0]["system"][0]["text"] and schema == original


def test_an_open_object_is_asked_for_in_words(agent):
    assert agent.call({"text": 'Here: {"any": 1}'}, schema={"type": "object"}).text == '{"any": 1}'
    assert "output_config" not in agent.bodies[0]


def test_a_fence_from_a_server_that_ignored_the_format_is_removed(agent):
    assert agent.call({"text": '```json\n{"x": 4}\n```'}, schema=holding({"type": "integer"})).text == '{"x": 4}'


@pytest.mark.parametrize(
    "schema",
    [
        holding({"type": ["string", "null"]}),
        holding({"enum": ["a", 1]}),
        holding({"type": "array", "items": holding({"type": "string"})}),
        holding({"anyOf": [{"type": "string"}, {"type": "null"}]}),
        holding({"$ref": "#/$defs/a"}, **{"$defs": {"a": {"type": "string"}}}),
    ],
)
def test_ordinary_schemas_are_native(schema):
    assert native_schema(schema)["required"] == ["x"]


@pytest.mark.parametrize(
    "schema",
    [
        holding({"type": "object"}),
        holding({"type": "array"}),
        holding({}),
        holding(True),
        holding({"$ref": "#"}),
        holding({"$ref": "#/$defs/a"}, **{"$defs": {"a": holding({"$ref": "#/$defs/a"})}}),
        holding({"type": "string"}, additionalProperties={"type": "string"}),
        holding({"type": "string"}, required=["x", "y"]),
        holding({"type": "string"}, anyOf=[{"required": ["x"]}]),
        {"type": "object", "properties": {f"p{n}": {"type": "string"} for n in range(25)}},
    ],
)
def test_a_schema_that_the_api_would_change_or_refuse_is_not_native(schema):
    assert native_schema(schema) is None
