"""The plain values that records are made of."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AllowInfNan, BeforeValidator, Field, GetPydanticSchema, WithJsonSchema


def doc(description: str) -> Any:
    """Documents a field. Attribute docstrings would do, but pydantic parses the source file to find them."""
    return Field(description=description)


def _boolean(value: object) -> object:
    # To Python, and so to a Literal, 1 equals True.
    if not isinstance(value, bool):
        raise ValueError("must be a boolean")
    return value


Number: TypeAlias = Annotated[
    float,
    # Validating as a float alone would turn a count of 90 into 90.0.
    GetPydanticSchema(lambda _, handler: handler(int | Annotated[float, AllowInfNan(False)])),
    WithJsonSchema({"type": "number"}),
]
Timestamp: TypeAlias = Annotated[str, WithJsonSchema({"type": "string", "format": "date-time"})]
OnlyTrue: TypeAlias = Annotated[Literal[True], BeforeValidator(_boolean)]
OnlyFalse: TypeAlias = Annotated[Literal[False], BeforeValidator(_boolean)]
