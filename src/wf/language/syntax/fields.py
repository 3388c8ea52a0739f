"""Field types that the models share."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, PlainValidator, ValidationError, WithJsonSchema, WrapValidator
from pydantic_core import PydanticCustomError
from typing_extensions import TypedDict

from wf.language import durations
from wf.language.parsing.references import NAME

KEBAB_CASE = r"^[a-z0-9]+(-[a-z0-9]+)*$"
IDENTIFIER = f"^{NAME}$"
VARIABLE_NAME = r"^[A-Za-z_][A-Za-z0-9_]*$"
NOT_BLANK = r"\S"
LABEL_KEY = r"^[^=\s]+$"
PATTERN_NAMES = {
    KEBAB_CASE: "lower-case words joined by hyphens",
    IDENTIFIER: "letters, digits, `_` and `-`, starting with a letter or `_`",
    VARIABLE_NAME: "letters, digits and `_`, not starting with a digit",
    NOT_BLANK: "text that is not blank",
    LABEL_KEY: "text without `=` or spaces",
}


class Keys(TypedDict, total=False):
    """The base of every model. Values are checked as written, with no coercion."""

    __pydantic_config__ = ConfigDict(strict=True, extra="forbid")  # type: ignore[misc]


def doc(description: str, **facts: Any) -> Any:
    """A field's documentation, and any constraint. A `default` is only documented: the compiler applies it."""
    shown = {"default": facts.pop("default")} if "default" in facts else None
    return Field(description=description, json_schema_extra=shown, **facts)


def either(expected: str) -> WrapValidator:
    """Report a union's miss as one problem, where pydantic would report one for each member."""

    def check(value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise PydanticCustomError("expected", "{expected}", {"expected": expected}) from None

    return WrapValidator(check)


def _duration(allow_zero: bool) -> Any:
    def check(value: Any) -> Any:
        try:
            if durations.parse_duration(value) > 0 or allow_zero:
                return value
        except ValueError:
            pass
        expected = "a positive duration within the limit of 1000 years: milliseconds, or text such as 90s, 5m, 2h or 3d"
        raise PydanticCustomError("expected", "{expected}", {"expected": expected})

    return PlainValidator(check)


def _duration_schema(bound: str) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": [{"type": "number", bound: 0}, {"type": "string", "pattern": durations.PATTERN}]})


Duration = Annotated[float | str, _duration(allow_zero=False), _duration_schema("exclusiveMinimum")]
Delay = Annotated[float | str, _duration(allow_zero=True), _duration_schema("minimum")]
Words = Annotated[str, Field(pattern=NOT_BLANK)]
Count = Annotated[int, Field(ge=1)]
KebabId = Annotated[str, Field(pattern=KEBAB_CASE)]
InputName = Annotated[str, Field(pattern=IDENTIFIER)]
Scalar = Annotated[str | float | bool, either("text, a number, true or false")]
Environment = dict[Annotated[str, Field(pattern=VARIABLE_NAME)], Scalar]
Effort = Literal["minimal", "low", "medium", "high", "xhigh", "max", "ultra", "persistent"]
Model = Annotated[Words | Annotated[list[Words], Field(min_length=1)], either("a model's name, or a list of names")]
Thinking = Annotated[
    Literal["adaptive", "enabled", "disabled", "off"] | Effort | dict[str, Any],
    either(
        "`adaptive`, `enabled`, `disabled`, a level for `pi`, or a mapping such as {type: enabled, budgetTokens: 8000}"
    ),
]
TemplateStyle = Literal["references", "jinja"]


class FallbackModel(Keys, total=False):
    """A provider, a model, or both."""

    provider: Annotated[Words, doc("By default, the node's own.")]
    model: Annotated[Words, doc("A tier, an `@alias` or an id. By default, the provider's own.")]


Fallback = Annotated[
    list[Annotated[Words | FallbackModel, either("a tier, an `@alias`, or {provider, model}")]],
    doc("What to turn to, in order, when a provider is out of quota or stays overloaded."),
]
