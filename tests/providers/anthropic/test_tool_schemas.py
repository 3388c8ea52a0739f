import pytest

from wf.providers.anthropic.tool_schemas import acceptable

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def test_an_ordinary_schema_is_left_alone():
    schema = {"type": "object", "properties": {"a": {"anyOf": [TEXT | {"pattern": r"\p{L}"}, NUMBER]}}}
    assert acceptable("Finds.", schema) == ("Finds.", schema)


@pytest.mark.parametrize("combinator", ["anyOf", "oneOf", "allOf"])
def test_branches_at_the_top_become_one_object_and_the_model_is_shown_them(combinator):
    named = {"ById": {"properties": {"key": NUMBER, "id": NUMBER}, "required": ["id"]}}
    schema = {combinator: [{"properties": {"key": TEXT}}, {"$ref": "#/$defs/ById"}], "$defs": named}
    description, sent = acceptable("Finds.", schema)
    assert sent == {"type": "object", "properties": {"key": {"anyOf": [TEXT, NUMBER]}, "id": NUMBER}, "$defs": named}
    assert combinator in description


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object", "properties": {"ids[]": TEXT}},
        {"type": "object", "properties": {"a": {"type": "text"}}},
        {"anyOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": {"$ref": "#/$defs/a"}}},
        {"anyOf": 5},
    ],
)
def test_a_schema_beyond_repair_is_given_in_words(schema):
    description, sent = acceptable("Finds.", schema)
    assert sent == {"type": "object"} and "JSON Schema" in description
